"""Tables for a terminal."""

import unicodedata
from collections.abc import Sequence

from beam_jobs.wording import printable


def table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """Lines with the first column to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        right = "".join(f"  {pad}{cell}" for cell, pad in zip(row[1:], pads[1:], strict=True))
        lines.append(f"{indent}{row[0]}{pads[0]}{right}".rstrip())
    return lines


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )
