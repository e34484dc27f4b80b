import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fewsight.toolkit.common.errors import FewsightError
from fewsight.toolkit.data.datasets import open_dataset
from fewsight.toolkit.data.episodes import EpisodeSampler
from fewsight.toolkit.data.picture_bank import at_size
from fewsight.toolkit.data.splits import Split
from fewsight.toolkit.encoders.few_shot import preprocessing
from fewsight.toolkit.training.validation import divide_classes

SHADES, LABELS = [10, 20, 30], [87, 81, 87]
PIXELS = np.stack([np.full((16, 16, 3), shade, np.uint8) for shade in SHADES])


def save(root, pattern):
    names = [pattern.format(row=row, label=label) for row, label in enumerate(LABELS)]
    for name, pixels in zip(names, PIXELS, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name)
    return names


def as_folders(root):
    save(root, "test/{label}/{row}.png")


def as_class_list(root):
    save(root, "part{row}/{label}/a.png")
    (root / "cifar-fs-test.txt").write_bytes(b"\xef\xbb\xbf81\r\n 87 \r\n\r\n")


def as_csv(root):
    save(root, "images/{row}.png")
    rows = "".join(f'"{row}.png", {label}\r\n' for row, label in enumerate(LABELS))
    (root / "test.csv").write_bytes(f"\ufeffFilename,Label\r\n{rows}\r\n".encode())


def as_json(root):
    names = [f"/elsewhere/CUB/{name}" for name in save(root, "images/{label}/{row}.png")]
    (root / "novel.json").write_text(json.dumps({"image_names": names, "image_labels": LABELS}))


def as_pickle(root, protocol=2):
    contents = pickle.dumps({"data": PIXELS, "labels": LABELS, "catname2label": {}}, protocol)
    (root / "miniImageNet_category_split_test.pickle").write_bytes(contents)
    (root / "miniImageNet_category_split_train_phase_test.pickle").touch()


def as_new_pickle(root):
    as_pickle(root, protocol=5)


def as_npz(root):
    np.savez_compressed(root / "test_images.npz", images=PIXELS)
    (root / "test_labels.pkl").write_bytes(pickle.dumps({"labels": np.array(LABELS)}))


@pytest.mark.parametrize("size", [16, 20])
@pytest.mark.parametrize(
    "write", [as_folders, as_class_list, as_csv, as_json, as_pickle, as_new_pickle, as_npz]
)
def test_every_form_gives_the_same_classes(tmp_path, write, size):
    write(tmp_path)

    split = at_size(open_dataset(tmp_path).split("test"), preprocessing(size))

    assert [split.pixels(m)[:, -1, -1, 0].tolist() for m in split.members()] == [[20], [10, 30]]
    assert split.pixels(np.arange(3)).shape == (3, size, size, 3)


def test_tiered_imagenet_stays_on_disk(tmp_path):
    as_npz(tmp_path)

    split = at_size(open_dataset(tmp_path).split("test"), preprocessing(16))

    assert isinstance(split.store, np.memmap)


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "test.pickle").write_bytes(pickle.dumps({"data": Trap(), "labels": []}))

    with pytest.raises(FewsightError, match="would run pathlib"):
        open_dataset(tmp_path).split("test")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"A title\nfilename,label\n0.png,a\n", "needs a first line"),
        ("filename,label\n0.png,a\n".encode("utf-16"), "Save it as UTF-8"),
        (b"filename,label\n0.png\n", "Line 2"),
        (b"filename,label\n9.png,a\n", "does not exist"),
        (b"filename,label\n", "lists no pictures"),
    ],
)
def test_a_faulty_csv_is_named(tmp_path, contents, cause):
    as_csv(tmp_path)
    (tmp_path / "test.csv").write_bytes(contents)

    with pytest.raises(FewsightError, match=cause):
        open_dataset(tmp_path).split("test")


@pytest.mark.parametrize("separator", [b";", b"\t"])
def test_a_csv_may_have_a_spreadsheets_separator(tmp_path, separator):
    as_csv(tmp_path)
    path = tmp_path / "test.csv"
    path.write_bytes(path.read_bytes().replace(b",", separator))

    split = open_dataset(tmp_path).split("test")

    assert (list(split.names), len(split)) == (["81", "87"], len(LABELS))


def test_a_damaged_picture_is_left_out_and_a_changed_one_read_again(tmp_path, caplog):
    as_folders(tmp_path)
    at_size(open_dataset(tmp_path).split("test"), preprocessing(16))
    (tmp_path / "test/81/1.png").write_bytes(b"damaged")

    split = at_size(open_dataset(tmp_path).split("test"), preprocessing(16))

    assert (split.names, len(split)) == (("87",), 2)
    assert "1.png is left out" in caplog.text


def test_splits_that_share_classes_are_refused(tmp_path):
    save(tmp_path, "train/{label}/{row}.png")
    save(tmp_path, "val/{label}/{row}.png")

    with pytest.raises(FewsightError, match="share 2 class"):
        divide_classes(open_dataset(tmp_path), 0)


def test_a_task_shares_no_picture_and_no_class_between_its_parts():
    split = Split.of_array(np.zeros((120, 1, 1, 3), np.uint8), list("abcdefghijkl") * 10, "")
    sampler = EpisodeSampler(split, ways=5, unknown_ways=5, shots=2, queries=4)

    for number in range(50):
        episode = sampler.draw(0, number)
        support, known, unknown = (
            split.labels[i] for i in (episode.support, episode.known, episode.unknown)
        )
        assert len({*episode.support, *episode.known, *episode.unknown}) == 10 + 20 + 20
        assert len(set(support)) == len(set(unknown)) == len({*support, *unknown}) / 2 == 5
        assert known.tolist() == support[::2][episode.known_labels].tolist()
    assert sampler.draw(0, 1).support.tolist() == sampler.draw(0, 1).support.tolist()
    assert sampler.draw(0, 1).support.tolist() != sampler.draw(1, 1).support.tolist()
