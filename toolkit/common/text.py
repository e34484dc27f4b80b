"""Small pieces of text for a terminal or for JSON."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime


def printable(text: str) -> str:
    """Spell out the control characters of a user's text, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(count: int, one: str, several: str | None = None) -> str:
    return f"{count} {one if count == 1 else several or one + 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def percent(share: float | None, decimals: int = 0) -> str:
    return "n/a" if share is None else f"{share:.{decimals}%}"


def timestamp(moment: datetime) -> str:
    """Write a time as all JSON has it: RFC 3339, to the millisecond, with Z for UTC."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def table(rows: Sequence[Sequence[str]]) -> str:
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)
