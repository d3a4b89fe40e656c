"""What the names of a table's columns say about boxes. They serve to check, and never to guess."""

import re
from collections.abc import Iterable, Iterator, Sequence

from beam_jobs.errors import Rejected, UsageError
from beam_jobs.sources.box_cells import box_in_columns, boxes_in_cell
from beam_jobs.sources.names import as_utf8, column_key, quoted, quoted_list
from beam_jobs.sources.roles import Row
from beam_jobs.sources.source import Source

_PARTS = {
    name: re.compile(rf"(?:b?box|roi)?(?:{words})")
    for name, words in {
        "left": "xmin|minx|x1|left",
        "top": "ymin|miny|y1|top",
        "right": "xmax|maxx|x2|right",
        "bottom": "ymax|maxy|y2|bottom",
        "x": "x",
        "y": "y",
        "cx": "cx|xc|xcent(?:er|re)|cent(?:er|re)x",
        "cy": "cy|yc|ycent(?:er|re)|cent(?:er|re)y",
        "w": "w|width",
        "h": "h|height",
    }.items()
}
# The parts that each format has, in its order. A bare x may be a corner's or a centre's.
_ORDERS = [
    ("xyxy", ("left", "top", "right", "bottom")),
    ("yxyx", ("top", "left", "bottom", "right")),
    ("xywh", ("left", "top", "w", "h")),
    ("xywh", ("x", "y", "w", "h")),
    ("center_xywh", ("cx", "cy", "w", "h")),
    ("center_xywh", ("x", "y", "w", "h")),
    ("center_yxhw", ("cy", "cx", "h", "w")),
    ("center_yxhw", ("y", "x", "h", "w")),
]
_LIST = re.compile(r"(?:b|bounding)?box(?:es)?")
_OF_POINTS = re.compile(r"(?:.*(?:keypoints?|landmarks?|bbox(?:es)?)|polygons?|kpts?)[xy]?\d*")


def _part(column: str) -> str | None:
    return next((part for part, name in _PARTS.items() if name.fullmatch(column_key(column))), None)


def _four(columns: Iterable[str]) -> tuple[str, list[str]] | None:
    """The first format whose parts are all there, and their columns in its order."""
    found = {_part(column): column for column in columns}
    fitting = (order for order in _ORDERS if set(order[1]) <= found.keys())
    return next(((name, [found[part] for part in parts]) for name, parts in fitting), None)


def _is_list(column: str) -> bool:
    return bool(_LIST.fullmatch(column_key(column.rpartition(".")[2])))


def looks_like_coordinates(columns: Iterable[str]) -> list[str]:
    """An x, a left or a width alone may be anything."""
    parts = {column: _part(column) for column in columns}
    present = set(parts.values())
    pairs = [("left", "top"), ("right", "bottom"), ("x", "y"), ("cx", "cy")]
    paired = {part for pair in pairs if present.issuperset(pair) for part in pair}
    return [
        column
        for column, part in parts.items()
        if part in paired
        or _is_list(column)
        or _OF_POINTS.fullmatch(column_key(column))
        or re.fullmatch("[xy](?:min|max|[12])", column_key(column))
    ]


def check_order(columns: Sequence[str], box_format: str) -> None:
    """Open Images has XMin, XMax, YMin, YMax, which is no format's order."""
    parts, plain = tuple(map(_part, columns)), box_format.removeprefix("rel_")
    if (plain, parts) not in _ORDERS and (found := _four(columns)):
        name = box_format.removesuffix(plain) + found[0]
        raise UsageError(
            f"Recipe key columns.boxes: by their names, {quoted_list(columns)} are not in the "
            f'order of boxes.format "{box_format}". Set columns.boxes = [{quoted_list(found[1])}] '
            f'and boxes.format = "{name}".'
        )


def check_unit(source: Source, head: Sequence[Row]) -> None:
    """Shares read as pixels would all lie within the first one."""
    roles, box_format = source.reader.roles, source.recipe.boxes.format
    if not box_format or box_format.startswith("rel_") or source.reader.rows_fn:
        return
    numbers = []
    for row in head:
        try:
            if roles.box_columns:
                boxes = box_in_columns(row, roles.box_columns, lambda _: _last_mark)
            else:
                boxes = boxes_in_cell(role.cell(row)) if (role := roles.given.get("boxes")) else []
        except Rejected:
            continue
        numbers += [number for box in boxes for number in box]
    if any(0 < number < 1 for number in numbers) and max(numbers) < 1.5:
        raise UsageError(
            f"{as_utf8(source.path)}: its boxes reach no further than {max(numbers):g}, but "
            f'boxes.format "{box_format}" is in pixels. For shares of the image\'s sides, set '
            f'boxes.format = "rel_{box_format}".'
        )


def _last_mark(text: str) -> str:
    return text[-4]


def unused_boxes(source: Source, head: Sequence[Row]) -> Iterator[str]:
    reader = source.reader
    if source.recipe.columns.boxes is not None or source.recipe.columns.mask or reader.rows_fn:
        return
    used = reader.roles.columns()
    unused = [column for column in reader.columns if column not in used]
    path = reader.roles.given.get("path")
    names = [str(row.get(path.column)) for row in head] if path and path.column else []
    repeats = len(set(names)) < len(names)
    if (four := _four(unused)) and (four[0] == "xyxy" or repeats):
        columns, value = four[1], f"[{quoted_list(four[1])}]"
    elif columns := list(filter(_is_list, unused))[:1]:
        value = quoted(columns[0])
    else:
        return
    loss = " Rows that repeat a file count as duplicates or conflicts." * repeats
    yield (
        f"it has boxes ({quoted_list(columns)}), which are not used.{loss} For detection, set "
        f"columns.boxes = {value} and boxes.format, with columns.box_labels for their classes. "
        "To do without, set columns.boxes = false."
    )
