"""Things that are taught from one pass on the real conveyor clip."""

from itertools import count

import av
import numpy as np
import pytest

from fewsight.runtime import AdaptOptions, Recognizer, adapt
from fewsight.runtime.adaptation import editing
from fewsight.runtime.sources.video import read_video
from support.command import fewsight

EXPECTED = ["apple", "broccoli", None, None]  # The cauliflower and the orange are not taught.


def recoded(source, target, change, quality):
    with av.open(str(source)) as clip, av.open(str(target), "w") as output:
        stream = output.add_stream("libx264", 10, {"crf": str(quality), "threads": "1"})
        stream.width, stream.height = clip.streams.video[0].width, clip.streams.video[0].height
        for frame in clip.decode(video=0):
            pixels = change(frame.to_ndarray(format="rgb24")).clip(0, 255).astype(np.uint8)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.copy(), format="rgb24")))
        output.mux(stream.encode())
    return target


@pytest.fixture(scope="module")
def belt(data, tmp_path_factory):
    root, clip = tmp_path_factory.mktemp("belt"), data / "videos" / "fruit_conveyor.mp4"
    for name, start, end in (("apple", "0.4", "1.4"), ("broccoli", "3.2", "4.1")):
        folder = root / "examples" / name
        fewsight("capture", clip, "-o", folder, "--objects", "--start", start, "--end", end)
    random = np.random.default_rng(0)
    changes = {
        "upside-down": (lambda pixels: pixels[::-1, ::-1], 20),
        "grainy": (lambda pixels: pixels + random.normal(0, 12, pixels.shape), 20),
        "compressed": (lambda pixels: pixels, 38),
    }
    clips = {n: recoded(clip, root / f"{n}.mp4", *how) for n, how in changes.items()}
    return root / "examples", clips | {"plain": clip}


def labels(model, clip):
    return [event.label for event in Recognizer.load(model).stream(clip, objects=True)]


def found(model, frames):
    tracking = Recognizer.load(model).track(find=True)
    events = [e for n, pixels in enumerate(frames) for e in tracking.update(pixels, n / 10)]
    return [event.label for event in events + tracking.finish() if event.type == "event"]


def touching(frames):
    """Without the belt between the apple and the broccoli."""
    cuts = (np.clip(564 - 17 * number, 0, 305) for number in range(50))
    return [
        np.hstack([f[:, :cut], f[:, cut + 175 :]]) for f, cut in zip(frames, cuts, strict=False)
    ]


def panning(frames):
    corners = ((round(60 + 60 * np.sin(n / 8)), round(20 + 20 * np.sin(n / 5))) for n in count())
    return [f[y : y + 230, x : x + 360] for f, (x, y) in zip(frames, corners, strict=False)]


@pytest.mark.parametrize("encoder", ["resnet18", "dinov2-small"])
def test_they_are_named_in_a_changed_clip_and_a_new_class_loosens_nothing(
    belt, data, tmp_path, encoder
):
    examples, clips = belt

    adapt(examples, tmp_path, AdaptOptions(encoder=encoder, detector=False))

    assert {n: labels(tmp_path, clip) for n, clip in clips.items()} == dict.fromkeys(
        clips, EXPECTED
    )
    shop_photos = sorted((data / "grocery" / "examples" / "Banana").iterdir())[:5]
    editing.add_examples(tmp_path, "banana", shop_photos)
    assert labels(tmp_path, clips["plain"]) == EXPECTED


def test_a_lone_thing_is_known_on_its_next_pass(belt, tmp_path):
    examples, clips = belt
    broccoli = {"broccoli": sorted((examples / "broccoli").iterdir())}

    adapt(broccoli, tmp_path, AdaptOptions(encoder="resnet18", detector=False))

    assert labels(tmp_path, clips["grainy"]) == [None, "broccoli", None, None]


def test_their_detector_parts_touching_things_and_follows_a_panning_camera(belt, tmp_path):
    examples, clips = belt
    frames = [pixels for _, pixels in read_video(clips["plain"])]

    adapt(examples, tmp_path)

    assert found(tmp_path, touching(frames)) == EXPECTED[:2]
    assert found(tmp_path, panning(frames)) == EXPECTED
