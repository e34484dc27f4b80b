import os
import random
import shutil
import threading
from contextlib import closing

import pytest

from fewsight.runtime.journal import delivery, outbox
from fewsight.runtime.journal.delivery import Delivery, TryLaterError
from fewsight.runtime.journal.entries import NewEntry
from fewsight.runtime.journal.outbox import Outbox
from fewsight.runtime.journal.writer import Limits
from support.waiting import wait_until


class Receiver:
    """`judge` gives the cause of a refusal or None for a message's number, or raises."""

    name, address, is_connected, error = "notes", "receiver", True, None

    def __init__(self, judge, batch):
        self.judge, self.batch, self.accepted = judge, batch, []

    def send(self, messages):
        numbers = [message["number"] for message in messages]
        refusals = list(map(self.judge, numbers))
        self.accepted += [n for n, refusal in zip(numbers, refusals, strict=True) if not refusal]
        return refusals

    def close(self):
        pass


@pytest.fixture
def box(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "_RETRY_SECONDS", 0.001)
    monkeypatch.setattr(delivery, "_PATIENCE_SECONDS", 600)
    monkeypatch.setattr(outbox, "_RETRY_SECONDS", 0)
    with closing(Outbox(tmp_path / "journal", Limits(megabytes=0.5))) as opened:
        yield opened


def deliver(box, receiver):
    return closing(Delivery(receiver, box, lambda: None, threading.Event()))


def notes(numbers, picture_bytes=0):
    return [NewEntry({"type": "note", "number": n}, [os.urandom(picture_bytes)]) for n in numbers]


@pytest.mark.parametrize("batch", [1, 4])
def test_only_the_refused_messages_are_given_up(box, batch):
    receiver = Receiver(lambda n: "no" if n in (0, 1, 2, 6) else None, batch)
    with deliver(box, receiver) as sender:
        box.add(notes(range(9)))

    assert (receiver.accepted, sender.dropped) == ([3, 4, 5, 7, 8], 4)


@pytest.mark.parametrize("batch", [1, 4])
def test_nothing_is_given_up_while_everything_is_refused(box, batch):
    tried = []
    receiver = Receiver(lambda n: tried.append(n) or "no", batch)
    with deliver(box, receiver) as sender:
        box.add(notes(range(9)))
        wait_until(lambda: tried.count(8) > delivery.MAX_REFUSALS)
        state = sender.state()
        receiver.judge = lambda _: None

    assert (state.waiting, state.lost, state.error) == (9, 0, "Sending notes fails: no.")
    assert (sorted(receiver.accepted), sender.dropped) == (list(range(9)), 0)


def test_a_receiver_that_fails_at_random_loses_nothing(box):
    chance = random.Random(0)
    receiver = Receiver(lambda _: "no" if chance.random() < 0.5 else None, 1)
    with deliver(box, receiver) as sender:
        box.add(notes(range(200)))

    assert (sorted(receiver.accepted), sender.dropped) == (list(range(200)), 0)


def test_a_receiver_that_always_asks_for_a_pause_does_not_hold_the_exit(box, monkeypatch):
    monkeypatch.setattr(delivery, "_PATIENCE_SECONDS", 0.2)

    def always_busy(_):
        raise TryLaterError("busy", 0.01)

    with deliver(box, Receiver(always_busy, 1)) as sender:
        box.add(notes([0]))

    assert (sender.waiting, sender.dropped) == (1, 0)


def test_a_message_that_is_dropped_and_still_unanswered_at_the_exit_is_counted(box, monkeypatch):
    monkeypatch.setattr(delivery, "_PATIENCE_SECONDS", 0)
    is_asked, may_answer = threading.Event(), threading.Event()

    def hang(_):
        is_asked.set()
        may_answer.wait()
        raise ConnectionError("no reply")

    with deliver(box, Receiver(hang, 1)) as sender:
        box.add(notes([0], 300_000))
        wait_until(is_asked.is_set)
        box.add(notes([1], 300_000))
    may_answer.set()
    sender._thread.join()

    assert (sender.waiting, sender.dropped, sender.losses.count) == (1, 1, 1)


@pytest.mark.parametrize("disk_fails", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_each_message_is_delivered_or_counted_whatever_fails(box, seed, disk_fails):
    chance, count, moods = random.Random(seed), 0, ["works"]

    def judge(number):
        if moods[-1] == "is down":
            raise ConnectionError("down")
        return "no" if moods[-1] == "refuses" or number % 17 == 3 else None

    def allow_writing(is_allowed):
        with box.disk._database.reading() as connection:
            connection.execute(f"PRAGMA query_only = {not is_allowed}")

    faults = [
        lambda: moods.append(chance.choice(["works", "works", "refuses", "is down"])),
        lambda: allow_writing(not disk_fails or chance.random() < 0.7),
        lambda: chance.random() < 0.2 and shutil.rmtree(box.disk.folder, ignore_errors=True),
    ]
    receiver = Receiver(judge, batch=1 + seed)
    with deliver(box, receiver) as sender:
        for _ in range(60):
            chance.choice(faults)()
            box.add(notes(range(count, count := count + chance.randrange(6)), 40_000))
        allow_writing(True)
        moods.append("works")
        box.add(notes([17 * count]))  # which shows that the receiver works

    assert 0 < sender.dropped < count
    missing = count + 1 - len(set(receiver.accepted))
    # What arrives just as it moves from memory to the disk waits once more, and can then be lost.
    assert sender.dropped >= missing
    assert disk_fails or sender.dropped == missing
