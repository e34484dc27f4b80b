"""What changed from one version of a model to the next, in words."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .manifest import ClassEntry, Manifest

_LISTED = 3


def describe_change(before: Manifest | None, after: Manifest) -> str:
    """One sentence, from the two manifests alone."""
    if before is None:
        return f"Adapted to {_counted(len(after.classes), 'class', 'classes')}."
    text = "; ".join(_changes(before, after)) or _change_of_threshold_or_pictures(before, after)
    return f"{text[0].upper()}{text[1:]}."


def _changes(before: Manifest, after: Manifest) -> Iterator[str]:
    if (before.adaptation, before.files["graph"]) != (after.adaptation, after.files["graph"]):
        yield f"adapted again ({after.adaptation.mode})"
    if before.files.get("detector") != after.files.get("detector"):
        yield "learnt a detector" if after.detector else "removed the detector"
    old, new = ({entry.name: entry for entry in m.classes} for m in (before, after))
    # Another model may use the same ids for other things, but it has other pictures too.
    if _has_same_pictures(before, after):
        names = {entry.id: entry.name for entry in after.classes}
        renamed = {n: names[c.id] for n, c in old.items() if names.get(c.id, n) != n}
        yield from _listed("renamed", (f"{was} to {now}" for was, now in renamed.items()))
        old = {renamed.get(name, name): entry for name, entry in old.items()}
    yield from _changes_of_classes(old, new)
    changed = (name for name in new if name in old and new[name].data != old[name].data)
    yield from _listed("set the fields of", changed)


def _changes_of_classes(old: dict[str, ClassEntry], new: dict[str, ClassEntry]) -> Iterator[str]:
    gone = [name for name in old if name not in new]
    gains = {n: d for n in new if n in old and (d := new[n].examples - old[n].examples)}
    if len(gone) == 1 and list(gains.values()) == [old[gone[0]].examples]:
        yield f"merged {gone[0]} into {next(iter(gains))}"
        gone, gains = [], {}
    yield from _listed("added", (name for name in new if name not in old))
    yield from _listed("removed", gone)
    for verb, word, sign in (("added", "to", 1), ("removed", "from", -1)):
        counts = {name: sign * gain for name, gain in gains.items() if sign * gain > 0}
        examples = _counted(sum(counts.values()), "example", "examples")
        yield from _listed(f"{verb} {examples} {word}", counts)


def _change_of_threshold_or_pictures(before: Manifest, after: Manifest) -> str:
    if (target := after.operating_point.target) != before.operating_point.target:
        aim = f"to {target.aim} {target.share:.0%}" if target else "back to the balance"
        return f"set the threshold {aim}"
    if not _has_same_pictures(before, after):
        return "changed the pictures of other things, or exchanged examples"
    return "fitted again to the same examples"


def _has_same_pictures(before: Manifest, after: Manifest) -> bool:
    return before.files.get("pictures") == after.files.get("pictures")


def _listed(words: str, items: Iterable[str]) -> Iterator[str]:
    if every := list(items):
        more = f" and {len(every) - _LISTED} more" if len(every) > _LISTED else ""
        yield f"{words} {', '.join(every[:_LISTED])}{more}"


def _counted(count: int, one: str, several: str) -> str:
    return f"{count} {one if count == 1 else several}"
