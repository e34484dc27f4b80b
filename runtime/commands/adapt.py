"""`adapt`, for each kind of thing that it is given."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...toolkit.common.errors import UsageError
from ...toolkit.common.validation import StrPath
from ...toolkit.model.changes import Change
from ..adaptation.options import AdaptOptions
from ..adaptation.pipeline import adapt_as
from ..adaptation.reading import ExampleSource
from ..adaptation.report import AdaptReport
from ..fleet.catalogue import is_catalogue
from ..fleet.importing import catalogue_examples
from ..fleet.pooling import pool


def adapt(
    examples: ExampleSource | Sequence[StrPath],
    output: StrPath | None = None,
    options: AdaptOptions | None = None,
) -> AdaptReport:
    """Teach a model and store it in the folder `output`, replacing a model that is there.

    Args:
        examples: A folder of `<class>/<picture>`, a boxed folder (COCO, YOLO or Pascal VOC), or a
            catalogue (CSV), or a mapping from class names to lists of paths, Pillow images or RGB
            arrays. Without `output` it is a model, which is taught again from the examples that it
            holds. Of a list, the first is a model, which learns from the models and the files of
            lessons that follow.
        output: The model folder to write.
        options: The encoder, the mode and all else that `fewsight adapt` can be told.

    Returns:
        What to expect of the model, and what looks wrong in the examples.

    Example:
        report = adapt({"apple": ["a1.jpg", "a2.jpg"], "pear": ["p1.jpg", "p2.jpg"]}, "shop")
        print(report.known_kept, report.notes)
    """
    options = options or AdaptOptions()
    if not isinstance(examples, str | os.PathLike | Mapping):
        if output is None:
            raise UsageError("Say where to store the joined model, with -o.")
        return pool(list(map(Path, examples)), Path(output), options)
    change = Change(action="adapt")
    if output is not None and not isinstance(examples, Mapping) and is_catalogue(Path(examples)):
        pictures, classes = catalogue_examples(Path(examples), Path(output), change)
        return adapt_as(change, pictures, output, options, classes)
    return adapt_as(change, examples, output, options)
