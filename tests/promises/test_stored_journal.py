"""Journals and their models, as releases left them. These files never change.

Schema 1: two stills were delivered. Then the webhook and the broker failed, and a site gave nine
more messages. One event was learnt as "white", one correction is held, and one taught nothing.

Schema 2, of the model in `format-4`: one part was delivered. Then the webhook failed, and three
more came, two with defects. One of those was learnt as a good part, and one correction is held.
"""

import hashlib
import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from fewsight.runtime import Recognizer
from fewsight.runtime.journal.store import Journal
from support.command import fewsight, json_lines
from support.drawing import swatch
from support.journalling import corrections_in
from support.servers import mosquitto, program, webhook_receiver
from support.waiting import HANG_SECONDS

STORED = Path(__file__).with_name("journal-1")
ANSWERS = json.loads((STORED / "answers.json").read_text())
EVENTS = {entry["source"]: entry["event_id"] for entry in ANSWERS["entries"]}
SECOND = STORED.with_name("journal-2")
SECOND_ANSWERS = json.loads((SECOND / "answers.json").read_text())
STILL = STORED.with_name("format-1") / "pictures" / "red.png"
# The journal knows a destination by its address, so these ports are part of what is stored.
WEBHOOK_PORT, BROKER_PORT = 28431, 28432


@pytest.fixture
def stored(tmp_path):
    """The folders of the model and of the journal."""
    return [shutil.copytree(STORED / name, tmp_path / name) for name in ("model", "journal")]


@pytest.fixture
def second(tmp_path):
    """The same for schema 2. That journal knows its model as `../model`."""
    model = shutil.copytree(STORED.with_name("format-4") / "adapted", tmp_path / "model")
    return [model, shutil.copytree(SECOND / "journal", tmp_path / "journal")]


@pytest.fixture(params=["stored", "second"])
def either(request):
    """The folders of each schema, and its answers."""
    answers = ANSWERS if request.param == "stored" else SECOND_ANSWERS
    return request.getfixturevalue(request.param), answers


def holds(found, promised):
    """Whether `found` has all that was promised. Objects may have gained fields."""
    if isinstance(promised, dict) and isinstance(found, dict):
        return all(key in found and holds(found[key], value) for key, value in promised.items())
    return found == promised


def sha256(jpeg):
    return jpeg and hashlib.sha256(jpeg).hexdigest()


def assert_entries_are_whole(journal, answers):
    listed = json_lines(fewsight("journal", journal, "--json"))
    by_id = {entry["event_id"]: entry for entry in listed}
    for promised in answers["entries"]:
        assert holds(by_id[promised["event_id"]], promised), promised
    return listed


def run_once_more(stored, *outputs):
    """Return the id of the one new event."""
    model, journal = stored
    options = [f"--journal={journal}", "--journal-days=100000", "--device-id=till-1", "--json"]
    (result,) = json_lines(fewsight("run", model, STILL, *options, *outputs))
    return result["event_id"]


def test_every_entry_is_listed_in_order_with_its_correction(either):
    stored, answers = either

    listed = assert_entries_are_whole(stored[1], answers)

    assert [e["event_id"] for e in listed] == [e["event_id"] for e in answers["entries"]]
    corrections = [entry["correction"] for entry in listed if entry["correction"]]
    assert sum(bool(correction["held"]) for correction in corrections) == 1 < len(corrections)


def test_every_picture_is_there(either):
    stored, answers = either
    with closing(Journal(stored[1])) as journal:
        for event_id, digests in answers["pictures"].items():
            assert list(map(sha256, journal.pictures(event_id))) == digests
        for event_id, digest in answers.get("defect pictures", {}).items():
            assert sha256(journal.defect_picture(event_id)) == digest


def test_the_review_shows_the_same_groups_and_the_held_correction(either):
    stored, answers = either
    groups = {group["id"]: group for group in json_lines(fewsight("review", *stored, "--json"))}

    assert list(groups) == [group["id"] for group in answers["review"]]
    for promised in answers["review"]:
        assert set(groups[promised["id"]]["events"]) == set(promised["events"])
        assert holds(groups[promised["id"]]["correction"], promised["correction"])


def test_a_group_that_was_shown_is_named_by_its_id(stored):
    group = ANSWERS["review"][0]

    outcomes = json_lines(fewsight("correct", *stored, group["id"], "--as=yellow", "--json"))

    assert {outcome["event_id"] for outcome in outcomes} == set(group["events"])
    assert Recognizer.load(stored[0]).predict(swatch("yellow", 50)).label == "yellow"


def test_what_a_correction_taught_is_withdrawn_by_the_next(stored):
    assert "white" in Recognizer.load(stored[0]).labels

    fewsight("correct", *stored, EVENTS["later/white.png"], "--as=paper")

    assert set(Recognizer.load(stored[0]).labels) == {"navy", "green", "red", "paper"}


def test_a_correction_of_the_second_schema_follows_an_undo_and_a_redo(second):
    model, journal = second
    before = corrections_in(journal)
    (learnt,) = (event_id for event_id, said in before.items() if said and not said["held"])

    fewsight("rollback", model)
    assert corrections_in(journal) == before | {learnt: None}

    fewsight("rollback", model)
    assert corrections_in(journal) == before


def test_the_webhook_gets_just_what_it_had_not_been_sent(either):
    stored, answers = either
    with webhook_receiver(WEBHOOK_PORT) as requests:
        new = run_once_more(stored, f"--webhook=http://127.0.0.1:{WEBHOOK_PORT}/events")

    assert [json.loads(request[1])["event_id"] for request in requests] == [*answers["unsent"], new]
    assert_entries_are_whole(stored[1], answers)


def test_so_does_the_broker(stored, tmp_path):
    broker = mosquitto(tmp_path, BROKER_PORT)
    # A lasting session keeps the messages between these two connections.
    subscribe = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(BROKER_PORT), "-q", "1"]
    subscribe += ["-c", "-i", "reader", "-t", "shop/till-1/results", "-t", "shop/till-1/checks"]
    try:
        subprocess.run([*subscribe, "-E"], check=True)
        new = run_once_more(stored, f"--mqtt=mqtt://127.0.0.1:{BROKER_PORT}/shop")
        expected = [*ANSWERS["unsent"], new]
        reading = [*subscribe, "-C", str(len(expected)), "-W", str(int(HANG_SECONDS))]
        received = subprocess.check_output(reading).splitlines()
    finally:
        broker.kill()

    assert [json.loads(message)["event_id"] for message in received] == expected
