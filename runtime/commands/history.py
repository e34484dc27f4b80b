"""`fewsight history`: a model's kept versions, the newest first."""

from __future__ import annotations

import json
from pathlib import Path

from ...toolkit.common.text import table, timestamp
from ...toolkit.model.history import list_versions
from ...toolkit.model.storage import StoredModel


def history_text(folder: Path, as_json: bool) -> str:
    if not (versions := list_versions(folder)):
        StoredModel.open(folder)  # It says what the folder is instead.
    if as_json:
        objects = (vars(version) | {"at": timestamp(version.at)} for version in versions)
        return "\n".join(map(json.dumps, objects))
    rows = [
        (
            f"{v.version}{' *' * v.is_current}",
            f"{v.at.astimezone():%Y-%m-%d %H:%M}",
            v.model or "",
            v.by or "",
            v.change,
        )
        for v in versions
    ]
    return table([("version", "time", "model", "by", "change"), *rows])
