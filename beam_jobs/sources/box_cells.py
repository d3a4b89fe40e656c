"""Reads a row's cells as the objects of its image."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

from beam_jobs.annotations import Instance, Objects
from beam_jobs.errors import Rejected, UsageError
from beam_jobs.sources import cells
from beam_jobs.sources.names import quoted, quoted_list
from readers.format.boxes import BoxFormat, to_corners

ONLY_CLASS = "object"

Box = Sequence[float]

# What pandas writes for a cell that holds arrays.
_NUMPY_WORDS = re.compile(r",\s*dtype=\w+|np\.\w+|array")
_BETWEEN_BOXES = re.compile(r"[\[\]();|\n]")
_BETWEEN_NUMBERS = re.compile(r"\s*,\s*|\s+")


def nested(cell: Any, keys: Sequence[str]) -> Any:
    """What "objects.bbox" names, where `cell` is an object, a list of such, or the text of one."""
    if not keys:
        return cell
    if isinstance(cell, str) and not cells.is_missing(cell):
        cell = _parsed(cell)
    if cells.is_missing(cell):
        return None
    if isinstance(cell, Mapping):
        if cell and keys[0] not in cell:
            raise Rejected(f"the cell has no {quoted(keys[0])}, only {quoted_list(cell)}")
        return nested(cell.get(keys[0]), keys[1:])
    if not isinstance(cell, Iterable) or isinstance(cell, str | bytes):
        raise Rejected(f"{quoted(cell)} is not an object with {quoted(keys[0])}")
    return [nested(item, keys) for item in cell]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text) if '"' in text[:20] else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise Rejected(f"{quoted(text)} is not an object as JSON or Python writes one") from None


def boxes_in_cell(cell: Any) -> list[Box]:
    """One box or a list of them, be it as text."""
    if cells.is_missing(cell):
        return []
    if isinstance(cell, str):
        texts = (text.strip(", \t") for text in _BETWEEN_BOXES.split(_NUMPY_WORDS.sub("", cell)))
        items: list[Any] = [_BETWEEN_NUMBERS.split(text) for text in texts if text]
        # "(x, y), (x, y)" and "x;y;w;h" are one box.
        if sum(map(len, items)) == 4:
            items = [number for item in items for number in item]
    else:
        items = _items(cell, cell)
    if items and not _is_list(items[0]):
        items = [items]
    boxes = [
        [cells.read_float(number, cells.point_in_lists) for number in _items(item, cell)]
        for item in items
    ]
    if any(len(box) != 4 or None in box for box in boxes):
        raise _no_boxes(cell)
    return [[number for number in box if number is not None] for box in boxes]


def _is_list(cell: Any) -> bool:
    return isinstance(cell, Iterable) and not isinstance(cell, str | bytes)


def _items(value: Any, cell: Any) -> list[Any]:
    if not _is_list(value) or isinstance(value, Mapping):
        raise _no_boxes(cell)
    return list(value.tolist() if hasattr(value, "tolist") else value)


def _no_boxes(cell: Any) -> Rejected:
    return Rejected(
        f"{quoted(cell)} is not a box of four numbers or a list of such, as in [[8, 4, 60, 45]]"
    )


def box_in_columns(
    row: Mapping[str, Any], columns: Sequence[str], mark: Callable[[str], cells.DecimalMark]
) -> list[Box]:
    """None where all four cells are empty."""
    numbers = [cells.read_float(row.get(column), mark(column)) for column in columns]
    box = [number for number in numbers if number is not None]
    if 0 < len(box) < 4:
        raise Rejected(f"the box has no {quoted(columns[numbers.index(None)])}")
    return [box] if box else []


def objects_of(
    boxes: Sequence[Box],
    labels: Sequence[str],
    crowds: Sequence[bool],
    box_format: str | None,
    origin: str,
) -> Objects:
    if box_format is None:
        raise UsageError(
            "Recipe key columns.boxes needs boxes.format, since four numbers do not show what they "
            'mean. Set it to "xyxy" for corners, "xywh" for a corner and a size, or one of '
            f'{", ".join(get_args(BoxFormat))}, where "rel_" is for shares of the image\'s sides.'
        )
    if len(labels) != len(boxes):
        raise Rejected(f"the boxes and their labels differ in number: {len(boxes)}, {len(labels)}")
    if "" in labels:
        raise Rejected("a box has no label")
    places = [origin]
    if len(boxes) != 1:
        places = [f"{origin}, box {n + 1}".removeprefix(", ") for n in range(len(boxes))]
    instances = (
        Instance(label, to_corners(box, box_format), is_crowd, place=place)
        for box, label, is_crowd, place in zip(boxes, labels, crowds, places, strict=True)
    )
    return Objects(tuple(instances), is_relative=box_format.startswith("rel_"))
