"""Pictures as events of a journal."""

import uuid

from support.command import fewsight, json_lines
from support.drawing import save_classes


def journalled(model, journal, pictures, *options):
    """The ids of the pictures' events, in order. There may be ten pictures at most."""
    folder = save_classes(journal.with_name(uuid.uuid4().hex), {"shown": pictures})
    done = fewsight("run", model, folder, "--json", "--journal", journal, *options)
    return [row["event_id"] for row in json_lines(done)]


def corrections_in(journal):
    rows = json_lines(fewsight("journal", journal, "--json"))
    return {row["event_id"]: row["correction"] for row in rows}
