import csv
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest

from fewsight.runtime import Result, SourceChange
from fewsight.runtime.journal.entries import Correction, NewEntry
from fewsight.runtime.journal.writer import JournalWriter, Limits
from support.command import fewsight, json_lines

NOW = datetime.now(timezone.utc)
LABELS = ["Äpfel", "=1+1", " @A1", "a;-2", "x\r\n+3"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    known = {"status": "known", "confidence": 0.9, "unknown_score": -2.5, "data": {"plu": "=4011"}}
    messages = [
        *(Result(label=label, event_id=str(n), **known) for n, label in enumerate(LABELS)),
        Result(status="unknown", event_id="5"),
        SourceChange(source="camera", state="lost", at=NOW, error="no answer"),
    ]
    times = (NOW - timedelta(hours=6.5 - n) for n in range(7))
    with closing(JournalWriter(tmp_path_factory.mktemp("journal"), Limits())) as journal:
        journal.add([NewEntry(m.to_dict(), at=at) for m, at in zip(messages, times, strict=True)])
        journal.correct(["5"], Correction("known", "pear"))
        return journal.folder


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--status", "unknown"], ["5"]),
        (["--label", "Äpfel"], ["0"]),
        (["--label", "x\r\n+3"], ["4"]),
        (["--since", "4h", "--until", "120m"], ["4", "3"]),
        (["--until", (NOW - timedelta(hours=5)).isoformat()], ["1", "0"]),
        (["--limit", "2"], [None, "5"]),
    ],
)
def test_filters(folder, options, expected):
    rows = json_lines(fewsight("journal", folder, "--json", *options))

    assert [row.get("event_id") for row in rows] == expected


def test_the_table_shows_answers_and_corrections(folder):
    _, lost, unknown, more = fewsight("journal", folder, "--limit=2").stdout.splitlines()

    assert lost.split()[2:] == ["lost", "camera:", "no", "answer"]
    assert unknown.split()[2:] == ["unknown", "pear", "5"]
    assert "older entries" in more


def test_no_cell_of_the_export_is_a_formula(folder, tmp_path):
    fewsight("journal", folder, "--status=known", "--csv", path := tmp_path / "all.csv")

    assert path.read_bytes().startswith(b"\xef\xbb\xbfrecorded_at,")
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))[::-1]
    assert [row["label"] for row in rows] == ["Äpfel", "'=1+1", "' @A1", "a;'-2", "x\\r\\n+3"]
    assert (rows[0]["unknown_score"], rows[0]["data.plu"]) == ("-2.5", "'=4011")


def test_a_mistake_is_named_and_loses_nothing(folder, tmp_path):
    (export := tmp_path / "all.csv").write_text("earlier")

    assert "not a journal" in fewsight("journal", tmp_path, "--csv", export, status=1).stderr
    assert "--since needs a time" in fewsight("journal", folder, "--since=soon", status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
