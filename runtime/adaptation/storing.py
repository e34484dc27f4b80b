"""From a fitted draft to a stored version: the last steps of `adapt` and of every edit."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...toolkit.model.changes import Change
from ...toolkit.model.classes import ClassEntry
from ...toolkit.model.manifest import DETECTOR_FORMAT, FORMAT_VERSION, Manifest
from ...toolkit.model.storage import ModelWriter

if TYPE_CHECKING:  # A change that fits no head must not load ONNX.
    from .heads.draft import ModelDraft
    from .inspection.draft import InspectionDraft

_PROVISIONAL = (
    "The last lesson is learnt without its altered views so far. If it was interrupted, teach it "
    "again or calibrate."
)


def is_provisional(manifest: Manifest) -> bool:
    """Tell whether a version's last lesson still lacks its views."""
    return _PROVISIONAL in manifest.operating_point.notes


def with_references(
    draft: ModelDraft, inspection: InspectionDraft | None
) -> tuple[ModelDraft, InspectionDraft | None]:
    """If the model inspects, make its references follow the draft's examples."""
    from .inspection.draft import lenient, without_spare_details

    if inspection is None:
        return draft, None
    examples = without_spare_details(draft.examples)
    draft = replace(draft, head=lenient(draft.head, examples), examples=examples)
    kernel = draft.scoring().kernel
    is_turned = kernel is not None and kernel.orientation == "any"
    return draft, inspection.refitted(examples, draft.names, is_turned)


def with_draft(
    writer: ModelWriter[Manifest],
    fields: dict[str, Any],
    draft: ModelDraft,
    inspection: InspectionDraft | None = None,
) -> dict[str, Any]:
    """Calibrate and write a draft, and return a manifest's `fields` with those that describe it."""
    from .encoder_choice import advice

    head, point = draft.calibrated()
    if draft.is_provisional:
        notes = [_PROVISIONAL]
    else:
        notes = advice(fields["encoder"], fields["adaptation"], draft.examples)
    if inspection:
        fields = inspection.stored(writer, fields)
        notes += inspection.notes(draft.examples, draft.names)
    point = point.model_copy(update={"notes": (*point.notes, *notes)})
    files = {role: file for role, file in fields["files"].items() if role != "frames"}
    files |= draft.examples.write(writer)
    files["head"] = writer.add_arrays(head.to_arrays())
    files |= {role: writer.add_arrays(arrays) for role, arrays in draft.stored_arrays().items()}
    keeps_scoring = draft.is_provisional or fields["files"].get("examples") == files["examples"]
    formats = [draft.format_version]
    if files.keys() & {"frames", "detector"}:
        formats.append(DETECTOR_FORMAT)
    detector_encoder = getattr(fields.get("detector"), "encoder", None)
    if inspection or detector_encoder or fields["encoder"].needs_fourth_format:
        formats.append(FORMAT_VERSION)
    return fields | {
        "format_version": max(formats),
        "scoring": fields["scoring"] if keeps_scoring else draft.scoring(),
        "operating_point": point,
        "files": files,
    }


def next_manifest(
    writer: ModelWriter[Manifest],
    fields: dict[str, Any],
    classes: Sequence[ClassEntry],
    corrections: frozenset[str],
    change: Change,
) -> Manifest:
    """Return a manifest of `fields`, for the writer to commit.

    The `classes` among the fields are those that it had so far. `corrections` are those that its
    examples came with.
    """
    files = dict(fields["files"])
    if change.action == "correct":
        corrections = corrections | {change.id}
    if corrections:
        files["corrections"] = writer.add(json.dumps(sorted(corrections)).encode(), "json")
    used_ids = [writer.next_class_id, fields["next_class_id"], *(c.id + 1 for c in classes)]
    own = {"classes": classes, "next_class_id": max(used_ids), "files": files, "change": change}
    uids = {uid for entry in classes for uid in entry.uids}
    earlier = *fields.get("removed_classes", ()), *fields.get("classes", ())
    own["removed_classes"] = [
        entry.model_copy(update={"data": {}}) for entry in earlier if entry.uid not in uids
    ]
    return Manifest.model_validate(fields | own)
