"""The embeddings of journalled events. Each is computed once, and kept in the journal."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress

from ...toolkit.common.arrays import Floats
from ...toolkit.common.errors import UnreadableError
from ...toolkit.common.parallel import ordered_map
from ...toolkit.common.progress import track
from ...toolkit.data.pictures import read_picture
from ...toolkit.model.manifest import Manifest
from ..inference.loaded_model import LoadedModel
from ..journal.database import JournalError
from ..journal.store import Journal, NoSuchEventError

_BATCH = 8


def encoder_key(manifest: Manifest) -> str:
    """Return a key that is the same for models whose embeddings are."""
    return f"{manifest.files['graph'].digest} {manifest.preprocessing.size}"


def embed_events(
    model: LoadedModel, journal: Journal, event_ids: Sequence[str], seconds: float = math.inf
) -> tuple[dict[str, Floats], int]:
    """Embed each event's best picture, and count the events that `seconds` left no time for."""
    end = time.monotonic() + seconds
    encoder = encoder_key(model.manifest)
    found = journal.embeddings(event_ids, encoder)
    lacking = [id for id in event_ids if id not in found]
    untried = len(lacking)

    def embed(picture: bytes) -> Floats:
        vector: Floats = model.embed(read_picture(picture))[0]
        return vector

    batches = [lacking[first : first + _BATCH] for first in range(0, len(lacking), _BATCH)]
    is_long = len(batches) > 1 and seconds == math.inf
    for batch in track(batches, "Comparing events", len(batches)) if is_long else batches:
        pictures = {id: best for id in batch if (best := best_picture(journal, id))}
        new = dict(zip(pictures, ordered_map(embed, pictures.values(), model.workers), strict=True))
        with suppress(JournalError):  # A full disk only makes it slower.
            journal.cache_embeddings(new, encoder)
        found |= new
        untried -= len(batch)
        if time.monotonic() > end:
            break
    return found, untried


def best_picture(journal: Journal, event_id: str) -> bytes | None:
    """Return an event's best picture that can be read, unless it has none or has been dropped."""
    with suppress(NoSuchEventError):
        for jpeg in journal.pictures(event_id):
            with suppress(UnreadableError):
                read_picture(jpeg)
                return jpeg
    return None
