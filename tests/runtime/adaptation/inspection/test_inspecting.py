import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fewsight import runtime
from fewsight.export.engines.providers import Cpu
from fewsight.export.precision.reference_probes import InspectorProbes
from fewsight.runtime import AdaptOptions, FewsightError, Recognizer, adapt
from fewsight.runtime.adaptation.inspection.learning import turned
from fewsight.runtime.inference.inspector import defects_in
from fewsight.toolkit.model.examples import Examples
from fewsight.toolkit.model.good_parts import GoodParts, as_detail
from fewsight.toolkit.model.storage import StoredModel
from support.cameras import mjpeg_camera
from support.clips import save_clip
from support.command import fewsight, free_port, json_lines, running
from support.drawing import save_classes
from support.journalling import journalled
from support.parts import STAIN, is_around, part, parts
from support.serving import serving_by_hand
from support.stations import Plc
from support.waiting import wait_until

MANUAL = (Path(__file__).parents[4] / "docs" / "inspection.md").read_text()
SLACK = 24  # three patches
REQUEST, REASON = 16, 17  # registers


@pytest.fixture(scope="module", autouse=True)
def only_fp32():
    """Trying every precision for each model would take most of the time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cpu, "fallback_orders", lambda *_: [("fp32",)])
        patch.setenv("FEWSIGHT_CACHE", os.environ["FEWSIGHT_CACHE"] + "-fp32")
        yield


@pytest.fixture(scope="module")
def teach(with_centre, tmp_path_factory):
    def teach(classes, **options):
        options = AdaptOptions(
            encoder=with_centre, size=64, mode="instant", inspect=True, **options
        )
        return adapt(classes, tmp_path_factory.mktemp("inspecting") / "model", options).path

    return teach


@pytest.fixture(scope="module")
def inspecting(teach):
    return teach(parts())


@pytest.fixture
def own(inspecting, tmp_path):
    return shutil.copytree(inspecting, tmp_path / "model")


def references(model):
    stored = StoredModel.open(model)
    counts = (len(good.pictures) for good in GoodParts.read_all(stored))
    return dict(zip(stored.manifest.labels, counts, strict=True))


def limits(model):
    return np.array(StoredModel.open(model).manifest.inspection.limits)


def verdicts(model, *pictures):
    return [(r.label, bool(r.defects)) for r in Recognizer.load(model).predict(list(pictures))]


def test_each_part_is_named_and_compared_with_its_own_class(inspecting):
    recognizer = Recognizer.load(inspecting)

    for colour in ("green", "red"):
        good, stained = recognizer.predict([part(colour, 0), part(colour, 0, STAIN)])

        assert (good.label, good.to_dict()["defects"], stained.label) == (colour, [], colour)
        assert good.defect_score < 0 < stained.defect_score == stained.defects[0].score
        assert is_around(stained.to_dict()["defects"][0]["box"], STAIN, SLACK)
        assert stained.heat_map.area == (0, 0, 128, 64)


def test_a_foreign_thing_is_unknown_and_has_a_score_too(teach):
    lone = Recognizer.load(teach(parts(["red"])))

    foreign, stained = lone.predict([part("blue", 0), part("red", 0, STAIN)])

    assert (foreign.status, stained.status) == ("unknown", "known")
    assert min(foreign.defect_score, stained.defect_score) > 0


def test_without_the_flag_nothing_is_inspected_or_kept(with_centre, tmp_path):
    adapt(parts(["red"]), model := tmp_path / "model", AdaptOptions(encoder=with_centre, size=64))

    answer = Recognizer.load(model).predict(part("red", 0)).to_dict()

    assert not answer.keys() & {"defect_score", "defects"}
    assert not any(Examples.read(StoredModel.open(model)).details)
    with pytest.raises(FewsightError, match="larger pictures"):
        adapt(model, options=AdaptOptions(inspect=True))


def test_the_summary_of_a_run_counts_the_defective_parts(inspecting, tmp_path):
    pictures = [part("red", 0), part("red", 0, STAIN), part("green", 0, STAIN)]
    folder = save_classes(tmp_path / "parts", {"mixed": pictures})

    assert "3 known (2 defective), 0 unknown" in fewsight("run", inspecting, folder).stderr


def test_the_page_warns_before_a_version_that_does_not_inspect(with_centre, own):
    plain = AdaptOptions(encoder=with_centre, size=64, mode="instant")
    adapt(parts(), own, plain)

    with serving_by_hand(own) as client:
        before = [client.get(f"/api/history/{n}/warnings").json() for n in (1, 2)]
        client.post("/api/rollback").raise_for_status()
        after = [client.get(f"/api/history/{n}/warnings").json() for n in (1, 2)]

    assert before == [[], []]
    assert after == [[], ["That version does not inspect, so defective parts would pass."]]


def test_defects_of_a_region_and_of_a_box_are_in_the_frame(inspecting, tmp_path):
    frame = np.tile(part("red", 0), (5, 3, 1))
    frame[128:192, 128:256] = part("red", 0, STAIN)
    Image.fromarray(frame).save(picture := tmp_path / "frame.png")

    (region,) = json_lines(
        fewsight("run", inspecting, picture, "--roi", "128,128,128,64", "--json")
    )
    (boxed,) = Recognizer.load(inspecting).predict(frame, boxes=[(160, 120, 80, 60)])

    assert is_around(region["defects"][0]["box"], (200, 144, 24, 16), SLACK)
    x, y, width, height = boxed.defects[0].box
    assert 150 <= x < x + width <= 250
    assert 100 <= y < y + height <= 200
    assert boxed.heat_map.area == (150, 100, 100, 100)


def test_a_part_that_is_swapped_for_a_stained_twin_is_a_new_event(teach):
    def scale(seed, stain=None):
        frame = np.full((96, 160, 3), 120, np.uint8)
        frame[16:80, 16:144] = part("red", seed, stain)
        return frame

    model = teach({"red": [scale(seed) for seed in range(6)]})
    frames = [np.full_like(scale(0), 120)] * 15 + [scale(0)] * 10 + [scale(0, STAIN)] * 10

    tracking = Recognizer.load(model).track(events=True)
    events = [event for n, frame in enumerate(frames) for event in tracking.update(frame, n / 10)]

    assert [(event.label, bool(event.defects)) for event in events] == [
        ("red", False),
        ("red", True),
    ]
    assert is_around(events[1].defects[0].box, (88, 32, 24, 16), 30)


def test_a_passing_things_map_covers_the_square_of_its_crop(inspecting, tmp_path):
    frames = np.full((40, 160, 240, 3), 120, np.uint8)
    for number, frame in enumerate(frames[20:]):
        frame[60:100, 60 + 2 * number : 100 + 2 * number] = part("red", 0)[:40, :40]
    clip = save_clip(tmp_path / "belt.mp4", frames)

    (event,) = Recognizer.load(inspecting).stream(clip, objects=True, roi=(20, 10, 200, 140))

    x, y, width, height = event.box
    side = 1.25 * max(width, height)
    square = x + (width - side) / 2, y + (height - side) / 2, side, side
    assert event.heat_map.area == pytest.approx(square, abs=1)


def test_each_peak_above_zero_gets_a_box_the_worst_first():
    heat = np.full((8, 8), -0.5)
    heat[1, 1:4] = -0.1, 0.1, -0.05  # A faint defect reaches below the limit.
    heat[5:7, 4:7] = 0.2, 2.0, 1.5

    assert [(d.box, d.score) for d in defects_in(heat)] == [((5, 5, 2, 2), 2), ((1, 1, 3, 1), 0.1)]
    assert defects_in(heat - 2) == ()
    assert len(defects_in(np.array([[2, 0.1, 0.1, 0.1, 1.5]]))) == 2


def test_edits_keep_each_class_with_its_own_references(own):
    runtime.add_examples(own, "blue", parts(["blue"], 4)["blue"])
    added = references(own)
    runtime.remove_class(own, "green")
    removed = verdicts(own, part("red", 0), part("blue", 0), part("blue", 0, STAIN))
    runtime.merge_classes(own, "blue", "red")
    merged = references(own)
    runtime.rollback(own)
    before = limits(own)
    adapt(own)

    assert (added, merged) == ({"green": 6, "red": 6, "blue": 4}, {"red": 10})
    assert removed == [("red", False), ("blue", False), ("blue", True)]
    assert references(own) == {"red": 6, "blue": 4}
    assert (limits(own) == before).all()


def test_pooled_models_bring_their_good_parts(inspecting, teach, tmp_path):
    adapt([inspecting, teach(parts(["blue", "red"], 3, start=10))], tmp_path / "pooled")

    assert references(tmp_path / "pooled") == {"green": 6, "red": 9, "blue": 3}


def test_a_class_needs_three_parts(own):
    with pytest.raises(FewsightError, match=r"3 or more good parts .* blue would have fewer"):
        runtime.add_examples(own, "blue", parts(["blue"], 2)["blue"])

    assert references(own) == {"green": 6, "red": 6}


def test_references_are_bounded_however_many_examples_come(own):
    runtime.add_examples(own, "red", parts(["red"], 45, start=10)["red"])

    assert references(own) == {"green": 6, "red": 30}
    assert sum(map(bool, Examples.read(StoredModel.open(own)).details)) == 36


def test_frames_of_one_clip_are_held_out_together(teach, tmp_path):
    for clips, expected in ((3, "of 3 held-out"), (1, "frames of fewer than 3 parts")):
        (folder := tmp_path / str(clips) / "red").mkdir(parents=True)
        for number in range(6):
            name = f"clip{number % clips}-frame{number}.png"
            Image.fromarray(part("red", number)).save(folder / name)

        assert expected in fewsight("info", teach(folder.parent)).stdout


def test_a_rejected_part_that_was_good_becomes_a_reference(own, tmp_path):
    marked, other = part("red", 0, STAIN), part("red", 1, STAIN)
    ids = journalled(own, tmp_path / "journal", [marked, marked])
    before = verdicts(own, other)

    found = runtime.correct(own, tmp_path / "journal", ids, "red")
    score = Recognizer.load(own).predict(marked).defect_score
    held_out = len(GoodParts.read_all(StoredModel.open(own))[1].held_out)
    runtime.rollback(own)

    assert sorted(outcome.outcome for outcome in found) == ["learnt", "noted"]
    assert (before, score < 0, held_out) == ([("red", True)], True, 6)
    assert verdicts(own, marked) == [("red", True)]


def test_calibrating_moves_the_limits_and_leaves_the_head(own, tmp_path):
    good = save_classes(tmp_path / "good", parts(count=4, start=4))  # Two of each were taught.
    bad = save_classes(tmp_path / "bad", parts(count=3, start=20, stain=STAIN))
    first, default = StoredModel.open(own).manifest, limits(own)

    runtime.calibrate(own, keep=0.99)
    lenient = StoredModel.open(own).manifest
    runtime.calibrate(own, threshold=0.5)
    shifted = limits(own)
    runtime.calibrate(own, known=good, unknown=bad, keep=0.9)
    notes = " ".join(runtime.add_examples(own, "red", part("red", 30)).notes)

    assert (np.array(lenient.inspection.limits) > default).all()
    assert shifted == pytest.approx(1.5 * default)
    assert lenient.id != first.id
    assert lenient.files["head"] == first.files["head"]
    assert re.search(r"10% false rejects.* of 17 held-out good parts.* 0 of 6 bad parts", notes)


@pytest.mark.parametrize(
    ("options", "cause"), [({"reject": 0.9}, "needs bad parts"), ({"threshold": -1}, "above -1")]
)
def test_an_aim_that_cannot_be_met_is_refused(own, options, cause):
    with pytest.raises(FewsightError, match=cause):
        runtime.calibrate(own, **options)


def test_a_part_may_lie_at_any_angle_only_if_the_orientation_says_so(teach):
    def striped(seed):
        pixels = part("red", seed)[:, :64]
        pixels[:, 8:24] = 250
        return pixels

    examples, lying = {"red": list(map(striped, range(6)))}, np.rot90(striped(0))

    assert verdicts(teach(examples), lying)[0][1]
    assert verdicts(teach(examples, orientation="any"), lying) == [("red", False)]


def test_a_turned_copy_is_turned_before_it_is_stretched(inspecting):
    detail = StoredModel.open(inspecting).manifest.detail
    picture = np.zeros((64, 128, 3), np.uint8)
    picture[28:36, 84:92] = 255  # 24 pixels right of the middle

    copy = turned(detail.resize(picture), as_detail(picture, detail), 90)

    assert np.argwhere(copy[..., 0] > 127).mean(axis=0) == pytest.approx((15.5, 63.5), abs=0.6)


def test_engines_give_the_same_score_and_a_wrong_one_is_refused(inspecting):
    probes = InspectorProbes.read(StoredModel.open(inspecting))
    noise = np.random.default_rng(0).normal(0, 1, probes.reference.shape).astype(np.float32)

    exact, *others = (
        Recognizer.load(inspecting, engine=name, precision="fp32").predict(part("red", 9, STAIN))
        for name in ("cpu", "openvino", "torch")
    )

    assert [r.defect_score for r in others] == pytest.approx([exact.defect_score] * 2, rel=0.01)
    assert probes.judge(probes.reference + 1e-4 * noise).holds
    assert not probes.judge(probes.reference + noise).holds
    assert not probes.judge(probes.reference * np.nan).holds


def test_inspecting_and_editing_need_no_torch(own):
    program = f"""
import sys, numpy
from fewsight.runtime import Recognizer, add_examples
add_examples({str(own)!r}, "red", picture := numpy.full((9, 9, 3), (220, 30, 30), "uint8"))
print(Recognizer.load({str(own)!r}).predict(picture).defects, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "() False\n"


@pytest.mark.slow
def test_the_recipe_leads_from_ten_good_parts_to_a_plc(with_centre, tmp_path):
    commands, site = re.findall(r"^```\w+\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
    *offline, station = (shlex.split(line, comments=True)[1:] for line in commands.splitlines())
    good, bad = (parts(["red"], 20, stain=stain)["red"] for stain in (None, STAIN))
    folders = {"examples/cap": good[:10], "good": good[10:15], "bad": bad[:5]}
    save_classes(tmp_path, folders | {"test/cap": good[15:], "test/defective": bad[15:]})
    Image.fromarray(bad[9]).save(tmp_path / "part.jpg")
    offline[0] += ["--encoder", with_centre, "--size", 64]

    *_, still = [fewsight(*words, cwd=tmp_path) for words in offline]

    shown, port, seen = [good[0]], free_port(), []
    with mjpeg_camera(free_port(), lambda: shown[0], 10) as camera:
        site = site.replace('"0"', f'"{camera}"\ndeadline = 600').replace("5020", str(port))
        (tmp_path / station[-1]).write_text(site)
        with running(*station[:-1], tmp_path / station[-1], "--json"):
            plc = Plc(port)
            plc.wait(lambda registers: registers.ready)

            def check():
                plc.write(REQUEST, len(seen) + 1)
                seen.append(plc.wait(lambda r: r.status and r.trigger_id == len(seen) + 1))
                seen[-1].reason = int(plc.ask(4, REASON).stdout.split()[-1])
                plc.write(REQUEST, 0)
                return seen[-1]

            passed = check()
            shown[0] = bad[0]
            rejected = wait_until(lambda: not (found := check()).passed and found)

    assert is_around(json_lines(still)[0]["defects"][0]["box"], STAIN, SLACK)
    assert (tmp_path / "report.html").exists()
    assert any((tmp_path / "marked").iterdir())
    assert (passed.passed, passed.reason, rejected.reason) == (1, 0, 1)
