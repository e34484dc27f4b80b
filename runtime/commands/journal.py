"""`fewsight journal`: list a journal's entries, or export its parts as CSV and as pictures."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ...toolkit.common.files import require_file_target
from ...toolkit.common.progress import log
from ...toolkit.common.text import counted, percent, printable, table
from ..journal.entries import Entry, Filter
from ..journal.options import ListOptions, parse_time
from ..journal.store import Journal, NoSuchEventError
from ..learning.embeddings import best_picture

_TABLE_ROWS = 50
_COLUMNS = (
    *("recorded_at", "type", "event_id", "camera", "source", "status", "label", "class_id"),
    *("confidence", "unknown_score", "model", "frame", "time", "state", "passed", "error"),
    *("pictures", "corrected_to", "trigger_id", "defect_score", "defect_box"),
    *("region", "region_event_id", "failed_regions"),
)
_FOLLOW_UPS = ("state", "crossing")  # the types of message about a part that has had its event
# Where the list separator is a semicolon, a spreadsheet begins a new cell after each one.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def list_journal(folder: Path, options: ListOptions) -> Iterator[str]:
    """Yield the lines to print, the newest entry first."""
    wanted = Filter(
        status=options.status,
        label=_encodable(options.label),
        camera=_encodable(options.camera),
        since=parse_time("since", options.since),
        until=parse_time("until", options.until),
        has_failed=options.failed,
    )
    with closing(Journal(folder)) as journal:
        journal.page(wanted, 1)  # A wrong folder must not cost the user an earlier export.
        if options.save:
            newest = islice(journal.entries(wanted), options.limit)
            _save_pictures(journal, newest, Path(options.save))
        everything = journal.entries(wanted)
        if options.csv:
            first_pass = islice(_parts(journal.entries(wanted)), options.limit)
            shown = (_deciding_region(entry)[1] or entry.message for entry in first_pass)
            fields = {name for message in shown for name in message.get("data", ())}
            parts = (_fields(journal, e) for e in islice(_parts(everything), options.limit))
            count = _write_csv(parts, sorted(fields), Path(options.csv))
            yield f"Wrote {counted(count, 'row')} to {printable(str(options.csv))}."
        elif options.json:
            yield from (json.dumps(entry.to_dict()) for entry in islice(everything, options.limit))
        else:
            rows = map(_row, islice(everything, options.limit or _TABLE_ROWS))
            header = ("time", "answer", "confidence", "corrected to", "event", "source")
            yield table([header, *rows])
            if next(everything, None):
                yield "There are older entries; --limit shows more."


def _save_pictures(journal: Journal, entries: Iterable[Entry], folder: Path) -> None:
    """Write each event's best picture or, if it has defects, its heat map beside a good part."""
    folder.mkdir(parents=True, exist_ok=True)
    count = 0
    # The id names the file, and a journal may have come from elsewhere.
    for id in (entry.event_id for entry in entries if entry.pictures and entry.event_id.isalnum()):
        with suppress(NoSuchEventError):  # A run may have dropped it meanwhile.
            if jpeg := journal.defect_picture(id) or best_picture(journal, id):
                (folder / f"{id}.jpg").write_bytes(jpeg)
                count += 1
    log.info("Wrote %s to %s.", counted(count, "picture"), folder)


def _parts(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yield one entry for each part. A check is newer than its regions, and stands for them."""
    covered = set[str]()
    for entry in entries:
        covered.update(
            region.get("event_id") for region in entry.message.get("regions", {}).values()
        )
        if entry.event_id in covered:
            covered.remove(entry.event_id)
        elif entry.message["type"] not in _FOLLOW_UPS:
            yield entry


def _deciding_region(entry: Entry) -> tuple[str | None, dict[str, Any]]:
    """Return a check's first region that failed, or else its first, as the PLC is told."""
    regions: dict[str, dict[str, Any]] = entry.message.get("regions", {})
    name = min(regions, key=lambda name: regions[name]["passed"], default=None)
    return name, {} if name is None else regions[name]


def _fields(journal: Journal, entry: Entry) -> dict[str, Any]:
    fields: dict[str, Any] = entry.to_dict() | {"corrected_to": _corrected_to(entry)}
    name, region = _deciding_region(entry)
    if region:
        regions = entry.message["regions"]
        failed = ", ".join(name for name in regions if not regions[name]["passed"])
        fields = region | fields | {"region": name, "failed_regions": failed}
        with suppress(NoSuchEventError):  # The journal's limits drop the regions first.
            own = journal.event(region.get("event_id", ""))
            fields["region_event_id"] = own.event_id
            fields |= {"pictures": own.pictures, "corrected_to": _corrected_to(own)}
    defects: list[dict[str, Any]] = fields.get("defects", [])
    if defects:
        fields["defect_box"] = " ".join(map(str, defects[0]["box"]))
    return fields


def _write_csv(parts: Iterable[dict[str, Any]], class_fields: list[str], path: Path) -> int:
    """Write a row for each part, with a column for each class field, and return their number."""
    require_file_target(path)
    count = 0
    # Excel reads a file as UTF-8 only if it begins with a byte order mark.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*_COLUMNS, *(_cell(f"data.{name}") for name in class_fields)])
        for fields in parts:
            own = map(fields.get("data", {}).get, class_fields)
            writer.writerow(map(_cell, [*map(fields.get, _COLUMNS), *own]))
            count += 1
    return count


def _encodable(name: str | None) -> str | None:
    return name and name.encode(errors="replace").decode()


def _cell(value: object) -> object:
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value


def _corrected_to(entry: Entry) -> str:
    if (correction := entry.correction) is None:
        return ""
    return (correction.label or correction.status) + " (held)" * bool(correction.held)


def _row(entry: Entry) -> tuple[str, ...]:
    message = entry.message
    other = {True: "passed", False: "failed", None: message.get("state", message["type"])}
    answer = message.get("label") or message.get("status") or other[message.get("passed")]
    has_defect = message.get("label") and message.get("defects")
    return (
        f"{entry.at.astimezone():%Y-%m-%d %H:%M:%S}",
        f"{answer}: defect {message['defect_score']:+.2f}" if has_defect else answer,
        percent(message["confidence"]) if message.get("confidence") else "",
        _corrected_to(entry),
        entry.event_id,
        ": ".join(message[name] for name in ("camera", "source", "error") if message.get(name)),
    )
