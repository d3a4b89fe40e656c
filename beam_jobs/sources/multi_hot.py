"""Classes given as ones and zeros: a vector in one cell, or a column for each class."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from beam_jobs.errors import Rejected
from beam_jobs.sources.cells import as_text, whole_number
from beam_jobs.sources.names import quoted
from beam_jobs.sources.roles import Row

_FLAGS = {
    **dict.fromkeys(["1", "1.", "true", "yes"], True),
    **dict.fromkeys(["0", "0.", "-1", "false", "no"], False),
}
_BETWEEN = re.compile(r"[\s,;|]+")


def flag(cell: Any) -> bool | None:
    """None for a cell that says neither yes nor no."""
    try:
        return _FLAGS.get(whole_number(as_text(cell).strip()).lower())
    except Rejected:
        return None


def vector(cell: Any) -> list[bool] | None:
    """None unless the cell is a list of two or more flags."""
    if isinstance(cell, str):
        cell = _BETWEEN.split(cell.strip("[]() "))
    if not isinstance(cell, list | tuple) or len(cell) < 2:
        return None
    flags = [flag(item) for item in cell]
    return None if None in flags else [bool(is_set) for is_set in flags]


def vector_length(cells: Iterable[Any]) -> int:
    """0 unless the cells are vectors of one length. Lists of ids differ in length or in values."""
    vectors = [vector(cell) for cell in cells if cell not in ("", None)]
    lengths = [len(found) for found in vectors if found]
    if not lengths or len(lengths) < 0.9 * len(vectors):
        return 0
    usual = max(set(lengths), key=lengths.count)
    is_two_ids = all(found == [False, True] for found in vectors)
    return usual if lengths.count(usual) >= 0.9 * len(lengths) and not is_two_ids else 0


def set_classes(cell: Any, classes: Sequence[str]) -> tuple[str, ...]:
    flags = vector(cell)
    if flags is None or len(flags) != len(classes):
        raise Rejected(f"{quoted(cell)} is not a multi-hot vector of {len(classes)} zeros and ones")
    return tuple(name for name, is_set in zip(classes, flags, strict=True) if is_set)


def flag_columns(rows: Sequence[Row], columns: Iterable[str]) -> list[str]:
    def holds_flags(column: str) -> bool:
        cells = [cell for row in rows if (cell := row.get(column)) not in ("", None)]
        return bool(cells) and all(flag(cell) is not None for cell in cells)

    return list(filter(holds_flags, columns))


def set_columns(row: Row, columns: Sequence[str]) -> tuple[str, ...]:
    """An empty cell means no."""
    names = []
    for column in columns:
        is_set = flag(cell := row.get(column))
        if is_set is None and cell not in ("", None):
            raise Rejected(f"{quoted(cell)} in column {quoted(column)} is neither 0 nor 1")
        if is_set:
            names.append(column)
    return tuple(names)
