// Prints the answers of `fewsight run MODEL PICTURE... --json`, from a model that was exported with
// `fewsight export MODEL -o model.onnx --with-head`. docs/embedding.md says how to build it.
//
//     recognise model.onnx PICTURE...

#include <algorithm>
#include <cmath>
#include <iostream>
#include <optional>
#include <vector>

#include <nlohmann/json.hpp>
#include <onnxruntime_cxx_api.h>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

using json = nlohmann::json;

// To the encoder's square. No step shrinks by more than two, so every pixel counts.
cv::Mat stretch(const cv::Mat& picture, int size) {
    int longest = std::max(picture.rows, picture.cols), side = size;
    while (2 * side < longest) side *= 2;
    cv::Mat resized;
    int method = longest < size ? cv::INTER_CUBIC : cv::INTER_LINEAR;
    cv::resize(picture, resized, {side, side}, 0, 0, method);
    for (side /= 2; side >= size; side /= 2)
        cv::resize(resized, resized, {side, side}, 0, 0, cv::INTER_AREA);
    return resized;
}

double quantile(std::vector<int> values, double share) {
    std::sort(values.begin(), values.end());
    double place = share * (values.size() - 1);
    int low = values[std::floor(place)], high = values[std::ceil(place)];
    return low + (place - std::floor(place)) * (high - low);
}

// The centre and the longer side of what differs from the border's colours, in shares.
std::optional<cv::Vec3d> foreground_box(cv::Mat small) {
    constexpr int side = 48;
    while (std::min(small.rows, small.cols) >= 2 * side) {
        cv::Size half(small.cols / 2, small.rows / 2);
        cv::resize(small(cv::Rect({}, half * 2)), small, half, 0, 0, cv::INTER_AREA);
    }
    cv::Mat plain, match, votes = cv::Mat::zeros(side, side, CV_8U);
    cv::resize(small, plain, {side, side});
    cv::blur(plain, plain, {2, 2});
    for (int step = 0; step < side; step += 6)
        for (cv::Point at : {cv::Point(step, 0), {step, side - 1}, {0, step}, {side - 1, step}}) {
            cv::Scalar colour = plain.at<cv::Vec3b>(at), contrast = cv::Scalar::all(18);
            cv::inRange(plain, colour - contrast, colour + contrast, match);
            votes += match / 255;
        }
    std::vector<cv::Point> points;
    cv::findNonZero(votes < 7, points);  // A fifth of the 32 colours make a pixel background.
    if (points.size() < 0.08 * 0.08 * side * side) return {};
    std::vector<int> xs, ys;
    for (cv::Point point : points) xs.push_back(point.x), ys.push_back(point.y);
    double left = quantile(xs, 0.01), right = quantile(xs, 0.99);
    double top = quantile(ys, 0.01), bottom = quantile(ys, 0.99);
    double longer = std::max(right - left, bottom - top) + 1;
    return cv::Vec3d((left + right) / 2, (top + bottom) / 2, longer) / side;
}

// A crop in which a small or off-centre thing is framed as the examples are.
std::optional<cv::Mat> closer_look(const cv::Mat& picture, const json& framing) {
    auto box = framing.is_null() ? std::nullopt : foreground_box(picture);
    if (!box) return {};
    double x = framing[0], y = framing[1], zoom = double(framing[2]) / (*box)[2];
    double shift = std::max(std::abs((*box)[0] - x), std::abs((*box)[1] - y));
    if (zoom > 4 || (zoom < 1.35 && (shift < 0.18 || zoom < 1 / 1.35))) return {};
    cv::Point2f centre(picture.cols * ((*box)[0] + (0.5 - x) / zoom),
                       picture.rows * ((*box)[1] + (0.5 - y) / zoom));
    auto zoomed = [&](int pixels) { return cvRound(std::max(pixels / zoom, 2.0)); };
    cv::Mat crop;
    cv::getRectSubPix(picture, {zoomed(picture.cols), zoomed(picture.rows)}, centre, crop);
    return crop;
}

class Recognizer {
public:
    explicit Recognizer(const char* path) : session_(environment_, path, Ort::SessionOptions()) {
        size_ = metadata("preprocessing").at("size");
        labels_ = metadata("labels"), ids_ = metadata("class_ids"), framing_ = metadata("framing");
        if (labels_.is_null()) throw std::runtime_error("Export the model with --with-head.");
    }

    json predict(const cv::Mat& rgb) {
        json first = answer(rgb);
        auto crop = first["status"] == "unknown" ? closer_look(rgb, framing_) : std::nullopt;
        if (!crop) return first;
        json second = answer(*crop);
        bool is_nearer = second["unknown_score"] < first["unknown_score"];
        return is_nearer && second["status"] != "empty" ? second : first;
    }

private:
    json metadata(const char* key) {
        Ort::AllocatorWithDefaultOptions allocator;
        auto text = session_.GetModelMetadata().LookupCustomMetadataMapAllocated(key, allocator);
        return text ? json::parse(text.get()) : json();
    }

    json answer(const cv::Mat& rgb) {
        cv::Mat pixels = stretch(rgb, size_);
        int64_t shape[] = {1, size_, size_, 3};
        auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
        auto input = Ort::Value::CreateTensor(memory, pixels.data, pixels.total() * 3, shape, 4);
        // Beside the embedding there are two outputs, or with an empty scene three.
        const char *source = "pixels", *wanted[] = {"probabilities", "unknown_score", "empty_score"};
        auto outputs = session_.Run({}, &source, &input, 1, wanted, session_.GetOutputCount() - 1);
        const float* shares = outputs[0].GetTensorData<float>();
        size_t best = std::max_element(shares, shares + labels_.size()) - shares;
        float score = *outputs[1].GetTensorData<float>();
        bool is_empty = outputs.size() > 2 && *outputs[2].GetTensorData<float>() > 0;
        bool is_known = score <= 0 && !is_empty;
        return {{"status", is_empty ? "empty" : is_known ? "known" : "unknown"},
                {"label", is_known ? labels_[best] : json()},
                {"class_id", is_known ? ids_[best] : json()},
                {"confidence", is_known ? json(shares[best]) : json()},
                {"unknown_score", score}};
    }

    Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
    Ort::Session session_;
    int size_;
    json labels_, ids_, framing_;
};

int main(int count, char** arguments) try {
    if (count < 3) throw std::runtime_error("Give an exported model and some pictures.");
    setenv("ORT_DISABLE_TELEMETRY", "1", 0);
    Recognizer recognizer(arguments[1]);
    bool has_failed = false;
    for (std::string path : std::vector<std::string>(arguments + 2, arguments + count)) {
        json result = {{"status", "error"}, {"error", "it cannot be read as a picture"}};
        if (cv::Mat picture = cv::imread(path); picture.empty()) {
            has_failed = true;
        } else {
            cv::cvtColor(picture, picture, cv::COLOR_BGR2RGB);
            result = recognizer.predict(picture);
        }
        result["source"] = path;
        std::cout << result.dump(-1, ' ', false, json::error_handler_t::replace) << '\n';
    }
    return has_failed;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
