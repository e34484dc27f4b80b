"""`evaluate --report`: one HTML page that needs no other file and runs no script."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import numpy as np

from ..toolkit.arrays import Floats
from ..toolkit.data.pictures import read_picture
from ..toolkit.model.examples import StoredExamples, compressed
from ..toolkit.model.head import project
from ..toolkit.text import percent, printable
from .evaluation import Evaluation, Judged
from .loaded import LoadedModel

MISTAKES = 24
MATRIX_CLASSES = 40
_WIDTH, _HEIGHT, _BINS = 400, 220, 30
_KNOWN, _UNKNOWN = "#1b7f3b", "#b45309"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2937; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem }
.row { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem } .tile b { font-size: 1.8rem }
figure { margin: 0; max-width: 100% } svg { width: 28rem; max-width: 100%; font-size: 13px }
.mistake { width: 13.5rem; font-size: 13px; overflow-wrap: anywhere }
.mistake img { width: 49%; border-radius: 4px }
.matrix { overflow-x: auto } table { border-collapse: collapse; font-size: 13px }
td { border: 1px solid #e5e7eb; min-width: 1.5rem; text-align: center }
th { font-weight: normal; text-align: right; padding: 0 .4rem; white-space: nowrap }
thead th { writing-mode: vertical-rl; padding: .4rem 0 }
"""


def page(
    model: LoadedModel,
    examples: StoredExamples,
    found: Evaluation,
    judged: Sequence[Judged],
    title: str,
) -> str:
    known, unknown = (
        np.array([j.score for j in judged if j.is_known == side]) for side in (True, False)
    )
    figures = {
        "accuracy": found.accuracy,
        "AUROC": found.auroc,
        f"of {found.known_pictures} knowns kept": found.known_kept,
        f"of {found.unknown_pictures} unknowns rejected": found.unknown_rejected,
    }
    tiles = "".join(
        f'<div class="tile"><b>{percent(v, 1)}</b><br>{name}</div>' for name, v in figures.items()
    )
    charts = _histograms(known, unknown) if judged else ""
    charts += _trade_off(known, unknown) if len(known) and len(unknown) else ""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(title)}</title><style>{_STYLE}</style><h1>{_text(title)}</h1>"
        f'<p>Model {model.id}, {_text(str(model.engine))}.</p><div class="row">{tiles}</div>'
        f'<h2>Known and unknown</h2><div class="row">{charts}</div>'
        f"<h2>The worst mistakes</h2>{_mistakes(model, examples, judged)}"
        f"<h2>Confusion</h2>{_matrix(judged)}</html>\n"
    )


def _text(text: str) -> str:
    return escape(printable(text))


def _chart(shapes: str, ticks: Iterable[tuple[float, str]], caption: str) -> str:
    labels = "".join(
        f'<text x="{x:.0f}" y="{_HEIGHT + 18}" text-anchor="middle">{t}</text>' for x, t in ticks
    )
    return (
        f'<figure><svg role="img" viewBox="-44 -10 {_WIDTH + 66} {_HEIGHT + 34}">{shapes}'
        f'<path d="M0 0V{_HEIGHT}H{_WIDTH}" fill="none" stroke="#9ca3af"/>{labels}</svg>'
        f"<figcaption>{caption}</figcaption></figure>"
    )


def _histograms(known: Floats, unknown: Floats) -> str:
    edges = np.histogram_bin_edges(np.concatenate([known, unknown, [0]]), _BINS)
    shares = [np.histogram(side, edges)[0] / max(1, len(side)) for side in (known, unknown)]
    bars, width = "", _WIDTH / _BINS
    for colour, side in zip(
        (_KNOWN, _UNKNOWN), _HEIGHT * np.array(shares) / np.max(shares), strict=True
    ):
        for number, height in enumerate(side):
            place = f'x="{number * width:.1f}" y="{_HEIGHT - height:.1f}"'
            size = f'width="{width - 1:.1f}" height="{height:.1f}"'
            bars += f'<rect {place} {size} fill="{colour}" opacity=".6"/>'
    zero = _WIDTH * -edges[0] / (edges[-1] - edges[0])
    bars += f'<path d="M{zero:.1f} 0V{_HEIGHT}" stroke="#1f2937" stroke-dasharray="4"/>'
    ends = [
        (x, f"{edge:+.1f}")
        for x, edge in ((0, edges[0]), (_WIDTH, edges[-1]))
        if abs(x - zero) > 30
    ]
    caption = (
        f'Unknown scores of <b style="color:{_KNOWN}">known</b> and <b style="color:{_UNKNOWN}">'
        "unknown</b> pictures.<br>Right of the line is rejected."
    )
    return _chart(bars, [(zero, "0"), *ends], caption)


def _trade_off(known: Floats, unknown: Floats) -> str:
    def point(threshold: float) -> tuple[float, float]:
        return _WIDTH * (known <= threshold).mean(), _HEIGHT * (unknown <= threshold).mean()

    thresholds = [-np.inf, *np.quantile(np.concatenate([known, unknown]), np.linspace(0, 1, 200))]
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in map(point, thresholds))
    shapes = f'<polyline points="{line}" fill="none" stroke="#2563eb" stroke-width="2"/>'
    shapes += '<circle cx="{:.1f}" cy="{:.1f}" r="5" fill="#1f2937"/>'.format(*point(0))
    for share in (0, 0.5, 1):
        shapes += (
            f'<text x="-6" y="{_HEIGHT * (1 - share) + 4}" text-anchor="end">{share:.0%}</text>'
        )
    caption = (
        "Unknowns rejected (up) against knowns kept (across).<br>"
        "<code>fewsight calibrate</code> moves the dot along the curve."
    )
    return _chart(shapes, [(_WIDTH * share, f"{share:.0%}") for share in (0, 0.5, 1)], caption)


def _mistakes(model: LoadedModel, examples: StoredExamples, judged: Sequence[Judged]) -> str:
    if not (wrong := [j for j in judged if not j.is_right]):
        return "<p>There are none.</p>"
    taught, names = examples.keeping(examples.labels >= 0), model.manifest.classes
    points, cards = project(taught.embeddings, model.head.projection), []
    for mistake in sorted(wrong, key=lambda j: -abs(j.score))[:MISTAKES]:
        source = str(mistake.result.source)
        pixels = model.manifest.preprocessing.resize(read_picture(source))
        row = int(
            np.square(points - project(model.embed(pixels), model.head.projection))
            .sum(axis=1)
            .argmin()
        )
        images = "".join(
            f'<img alt="{alt}" src="data:image/jpeg;base64,{base64.b64encode(data).decode()}"> '
            for alt, data in (
                ("the picture", compressed(pixels)),
                ("its nearest example", taught.pictures[row]),
            )
        )
        truth = _text(mistake.truth) + " (not taught)" * (not mistake.is_known)
        cards.append(
            f'<div class="mistake">{images}<br>{truth}, called <b>{_text(mistake.answer)}</b> '
            f"({mistake.score:+.1f})<br>{_text(Path(source).name)}; the example is of "
            f"{_text(names[taught.labels[row]].name)}</div>"
        )
    lead = f"{len(cards)} of {len(wrong)}, the surest first, each beside its nearest example."
    return f'<p>{lead}</p><div class="row">{"".join(cards)}</div>'


def _matrix(judged: Sequence[Judged]) -> str:
    # None stands for unknown, which may also be the name of a class.
    counts = Counter((j.truth if j.is_known else None, j.result.label) for j in judged)
    totals, errors = Counter[str | None](), Counter[str]()
    for (truth, answer), count in counts.items():
        totals[truth] += count
        errors.update(
            {name: count * (truth != answer) for name in (truth, answer) if name is not None}
        )
    shown = [*sorted(name for name, _ in errors.most_common(MATRIX_CLASSES)), None]
    headings = ["<b>unknown</b>" if name is None else _text(name) for name in shown]
    rows = ""
    for truth, heading in zip(shown, headings, strict=True):
        cells = ""
        for answer in shown:
            count, tone = counts[truth, answer], "27,127,59" if truth == answer else "220,38,38"
            shade = (
                f' style="background:rgba({tone},{0.1 + 0.5 * count / totals[truth]:.2f})"'
                if count
                else ""
            )
            cells += f"<td{shade}>{count or ''}</td>"
        rows += f"<tr><th>{heading}</th>{cells}</tr>"
    cut = f" The {MATRIX_CLASSES} classes with most mistakes are shown." * (
        len(errors) > MATRIX_CLASSES
    )
    return (
        f'<p>Each row is a folder, and each column an answer.{cut}</p><div class="matrix"><table>'
        f"<thead><tr><th></th>{''.join(f'<th>{h}</th>' for h in headings)}</tr></thead>"
        f"{rows}</table></div>"
    )
