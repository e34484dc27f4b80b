"""Messages that were written for a terminal, reworded for a page with no flags and no files."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ...toolkit.model.examples import Examples
from .schemas import Catalogue

_FLAG = r"(?<!\S)--[a-z][a-z-]*"
_ADVICE = re.compile(rf"{_FLAG}|`[a-z]")
_CLAUSE_END = re.compile(r"(?<=[.;])\s+")
_MEANINGS = {
    "--roi": "the region",
    "--keep": "that threshold",
    "--reject": "that threshold",
    "--unknown": "pictures of unknown things",
}


def for_page(text: str, model: Path) -> str:
    """Keep the cause, and drop advice that needs a terminal. `model` is an absolute path."""

    def of_model(found: re.Match[str]) -> str:
        words = "a file of the model" if found["file"] else "the model"
        return words.capitalize() if text[: found.start()][-2:] in ("", ". ") else words

    folder = rf"([Tt]he model )?{re.escape(str(model))}(?P<file>[/\\]\S*\w)?(?![\w-])"
    cause, *rest = _CLAUSE_END.split(re.sub(folder, of_model, text))
    cause = re.sub(_FLAG, lambda flag: _MEANINGS.get(flag[0], flag[0].lstrip("-")), cause)
    kept = " ".join([cause, *(clause for clause in rest if not _ADVICE.search(clause))])
    return re.sub(";$", ".", kept)


def catalogue_for_page(catalogue: Catalogue, examples: Examples, model: Path) -> Catalogue:
    """Reword the notes and findings, and name each example by its place in its class."""
    if (quality := catalogue.quality) is None:
        return catalogue
    files: dict[str, list[str]] = defaultdict(list)
    for label, source in zip(examples.labels.tolist(), examples.sources, strict=True):
        if label >= 0:
            files[catalogue.classes[label].name].append(source)
    findings = [
        replace(finding, text=for_page(_numbered(finding.text, files[finding.label]), model))
        for finding in quality.findings
    ]
    notes = [for_page(note, model) for note in quality.notes]
    return replace(catalogue, quality=replace(quality, findings=findings, notes=notes))


def _numbered(text: str, files: list[str]) -> str:
    def place(found: re.Match[str]) -> str:
        # A phone gives every photo the same name.
        is_unique = files.count(found[0]) == 1
        words = f"example {files.index(found[0]) + 1}" if is_unique else "an example"
        return words if found.start() else words.capitalize()

    names = "|".join(map(re.escape, sorted(filter(None, files), key=len, reverse=True)))
    return re.sub(rf"(?<!\S)(?:{names})(?= )", place, text) if names else text
