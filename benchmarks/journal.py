"""A page of a large journal against one of a small journal, and the journal's cost to a stream.

MODEL is any model; the slower its encoder, the smaller the cost. DATA holds
`videos/fruit_conveyor.mp4`. Set TMPDIR to a folder on the disk that the journal will be on.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, timedelta, timezone
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from measuring import FEWSIGHT, Command, interleaved, machine, seconds
from PIL import Image

from fewsight.runtime.journal.entries import Filter, NewEntry
from fewsight.runtime.journal.store import Journal
from fewsight.runtime.journal.writer import JournalWriter, Limits
from fewsight.runtime.sources.video import read_video

SMALL, PAGE, CLASSES, DAYS = 1000, 20, 20, 30
NOW = datetime.now(timezone.utc)
FILTERS = {
    "newest": Filter(),
    "unknown": Filter(status="unknown"),
    "one class": Filter(label="class 7"),
    "a class that never came": Filter(label="absent"),
    "one class, long ago": Filter(label="class 7", until=NOW - timedelta(days=DAYS / 3)),
    "to review": Filter(needs_review=True),
}


def main(model: Path, data: Path, events: int = 1_000_000, rounds: int = 3) -> None:
    print(machine())
    with TemporaryDirectory() as scratch:
        stream_cost(model, data / "videos" / "fruit_conveyor.mp4", Path(scratch), rounds)
        pages(Path(scratch), events)


def pages(scratch: Path, events: int) -> None:
    with (
        closing(filled(scratch / "small", SMALL)) as small,
        closing(filled(scratch / "large", events)) as large,
    ):
        print(f"\nA page of {PAGE}, in ms with {SMALL} and with {events} events")
        for name, wanted in FILTERS.items():
            few, many = (milliseconds(partial(j.page, wanted, PAGE), 99) for j in (small, large))
            print(f"{name:24} {few:.3f}  {many:.3f}  {many / few:.2f} times")
        for days, hours in [(1, 1), (DAYS, 24)]:
            took = milliseconds(partial(large.periods, NOW - timedelta(days), hours), 5)
            print(f"Counts of {days} day(s), by {hours} h: {took:.1f} ms")


def filled(folder: Path, count: int) -> Journal:
    entries = drawn_entries(count)
    with closing(JournalWriter(folder, Limits(megabytes=10**6))) as writer:
        while batch := list(islice(entries, 50_000)):
            writer.add(batch)
    return Journal(folder)


def drawn_entries(count: int) -> Iterator[NewEntry]:
    """Without pictures, which a page only counts. One in ten is unknown."""
    chance = random.Random(0)
    for n in range(count):
        label = f"class {chance.randrange(CLASSES)}" if chance.random() > 0.1 else None
        message = {"type": "event", "event_id": f"{n:032x}", "label": label}
        answer = {"status": "known" if label else "unknown", "unknown_score": -1 if label else 1}
        yield NewEntry(message | answer, at=NOW - timedelta(days=DAYS * (1 - n / count)))


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    return 1000 * seconds(work, repeats)


def stream_cost(model: Path, clip: Path, scratch: Path, rounds: int) -> None:
    """Stills are the worst case: every answer is an event with a picture."""
    (stills := scratch / "stills").mkdir()
    for index, (_, pixels) in enumerate(islice(read_video(clip), 60)):
        Image.fromarray(pixels).save(stills / f"{index}.jpg", quality=90)
    streams: dict[str, Command] = {
        "every frame": [clip],
        "--objects": [clip, clip, clip, "--objects"],
        "stills": [stills],
    }
    for name, arguments in streams.items():
        plain: Command = [FEWSIGHT, "run", model, *arguments, "--json"]
        found = interleaved({"plain": plain, "kept": [*plain, "--journal", scratch / "j"]}, rounds)
        without, kept = found["plain"].rate, found["kept"].rate
        print(
            f"{name}: {without:.1f} answers/s, with a journal {kept:.1f}: {1 - kept / without:.1%}"
        )


if __name__ == "__main__":
    typer.run(main)
