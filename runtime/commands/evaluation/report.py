"""`evaluate --report`: what fills `report.html`."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from ....toolkit.common.arrays import Floats, Pixels
from ....toolkit.common.text import percent, printable
from ....toolkit.data.pictures import read_picture
from ....toolkit.model.examples import Examples, compressed
from ....toolkit.model.history import list_versions
from ....toolkit.model.preprocessing import fitted
from ...detection.crops import square_crop
from ...inference.loaded_model import LoadedModel
from ...outputs.defect_picture import defect_picture
from . import summary
from .boxes import MatchedPicture
from .figures import Evaluation
from .judging import Answers, Judged

MISTAKES = 24
CATCHES = 12
SCENES = 12
MATRIX_CLASSES = 40
_BINS = 30
_SCENE_SIDE = 640


def render_report(
    model_folder: Path,
    model: LoadedModel,
    examples: Examples,
    test_folder: Path,
    found: Evaluation,
    answers: Answers,
) -> str:
    """Return one HTML page that needs no other file and runs no script."""
    judged = [j for j in answers.judged if not j.is_missed]
    # Escapes come first, since they cost most.
    wrong = [j for j in judged if not j.is_right]
    wrong.sort(key=lambda j: (j.is_good is not False, -abs(j.score)))
    caught = [j for j in judged if j.is_good is False and j.result.defects]
    caught.sort(key=lambda j: j.score)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"percent": percent, "printable": printable, "data_url": _data_url}
    template = Path(__file__).with_suffix(".html").read_text("utf-8")
    return environment.from_string(template).render(
        title=f"{model_folder.resolve().name} on {test_folder.resolve().name}",
        record=_record(model_folder, model, test_folder, found, answers),
        found=found,
        summary=summary,
        inspects=any(j.result.defect_score is not None for j in judged),
        mistakes=_cards(model, examples, wrong[:MISTAKES]),
        mistake_count=len(wrong),
        catches=_cards(model, examples, caught[:CATCHES]),
        catch_count=len(caught),
        scenes=_scenes(answers.matched),
        matrix=_confusion_matrix(judged),
        everything=answers.judged,
        **_charts(found, judged),
    )


def _record(
    model_folder: Path, model: LoadedModel, test_folder: Path, found: Evaluation, answers: Answers
) -> list[tuple[str, str]]:
    """Return what an auditor needs to tell which test this was, and to repeat it."""
    kept = next((v for v in list_versions(model_folder) if v.model == model.id), None)
    stored = f", version {kept.version} of {_date(kept.at)}" if kept else ""
    pictures = len(answers.matched or answers.judged)
    return [
        ("Date", _date(datetime.now())),
        ("Model", f"{model_folder.resolve().name}: {model.id}{stored}"),
        ("Software", f"fewsight {version('fewsight')}, {model.manifest.encoder.name}"),
        ("Engine", str(model.engine)),
        ("Test set", f"{'/'.join(test_folder.resolve().parts[-2:])}: {pictures} pictures"),
        ("Fingerprint", found.fingerprint),
    ]


def _date(moment: datetime) -> str:
    return moment.astimezone().isoformat(" ", "seconds")


def _charts(found: Evaluation, judged: Sequence[Judged]) -> dict[str, Any]:
    """Chart the scores of what should be accepted beside those of what should be rejected."""
    scores = [(j.is_good if found.inspection else j.is_known, j.score) for j in judged]
    sides = [[score for own, score in scores if own is side] for side in (True, False)]
    low, high = map(np.array, sides)
    is_scored = any(sides) and not (found.inspection and found.inspection.defect_auroc is None)
    has_curve = is_scored and all(sides)
    return {
        "histograms": _histograms(low, high) if is_scored else None,
        "curve": _trade_off(low, high) if has_curve else None,
        "point": ((low <= 0).mean(), (high > 0).mean()) if has_curve else None,
    }


def _data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _histograms(known: Floats, unknown: Floats) -> dict[str, Any]:
    """Return the bars' heights and the place of zero, as shares of the chart."""
    scores = np.concatenate([known, unknown, [0]])
    width = np.ptp(scores) / _BINS or 1
    # Zero is an edge, so that no bar mixes what is accepted with what is rejected.
    edges = width * np.arange(scores.min() // width - 1, scores.max() // width + 2)
    shares = np.array([np.histogram(s, edges)[0] / max(1, len(s)) for s in (known, unknown)])
    return {
        "bars": dict(zip(("known", "unknown"), shares / shares.max(), strict=True)),
        "zero": -edges[0] / (edges[-1] - edges[0]),
        "ends": [(0, edges[0]), (1, edges[-1])],
    }


def _trade_off(known: Floats, unknown: Floats) -> list[tuple[float, float]]:
    """Return the shares of knowns kept and of unknowns rejected, for a rising threshold."""
    thresholds = [-np.inf, *np.quantile(np.concatenate([known, unknown]), np.linspace(0, 1, 200))]
    return [((known <= value).mean(), (unknown > value).mean()) for value in thresholds]


def _cards(model: LoadedModel, examples: Examples, shown: list[Judged]) -> list[dict[str, Any]]:
    """Put each picture beside its nearest good part, or else beside its nearest example."""
    taught = examples.keeping(examples.labels >= 0)
    points = model.head.project(taught.embeddings)
    cards: list[dict[str, Any]] = []
    for judged in shown:
        crop = _crop(judged)
        if judged.result.heat_map:
            pictures = [compressed(defect_picture(crop, judged.result))]
            cards.append({"judged": judged, "pictures": pictures, "example_class": None})
            continue
        pixels = model.manifest.preprocessing.resize(crop)
        point = model.head.project(model.embed(pixels))
        row = int(np.square(points - point).sum(axis=1).argmin())
        pictures = [compressed(pixels), taught.pictures[row]]
        example_class = model.manifest.labels[taught.labels[row]]
        cards.append({"judged": judged, "pictures": pictures, "example_class": example_class})
    return cards


def _crop(judged: Judged) -> Pixels:
    whole = read_picture(judged.sample.picture)
    return square_crop(whole, box) if (box := judged.result.box) else whole


def _scenes(matched: Sequence[MatchedPicture]) -> list[dict[str, Any]]:
    """Draw the pictures with the most missed things and false boxes."""
    faulty = sorted(
        (m for m in matched if m.missed or m.false), key=lambda m: -len(m.missed) - len(m.false)
    )
    return [
        {
            "matched": picture,
            "file": Path(picture.source).name,
            "size": (pixels := read_picture(picture.source)).shape[1::-1],
            "picture": compressed(fitted(pixels, _SCENE_SIDE)),
        }
        for picture in faulty[:SCENES]
    ]


def _confusion_matrix(judged: Sequence[Judged]) -> dict[str, Any]:
    # None stands for unknown, which may also be the name of a class.
    counts = Counter((j.truth if j.is_known else None, j.result.label) for j in judged)
    totals = Counter[str | None]()
    errors = Counter[str]()
    for (truth, answer), count in counts.items():
        totals[truth] += count
        errors.update({n: count * (truth != answer) for n in (truth, answer) if n is not None})
    names = [*sorted(name for name, _ in errors.most_common(MATRIX_CLASSES)), None]
    return {"names": names, "counts": counts, "totals": totals, "is_cut": len(errors) >= len(names)}
