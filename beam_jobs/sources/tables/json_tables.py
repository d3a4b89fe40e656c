"""JSON Lines, and the shapes in which a JSON document holds a table.

Those are an array of objects, arrays or paths; an object around one such array; an object keyed by
file; and pandas' `columns`, `index` and `split` forms. Only an object is read whole.
"""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from beam_jobs.model import Notice
from beam_jobs.sources.tables import grid
from beam_jobs.sources.tables.table import Hints, Table, TableRow, flattened, tidy, unreadable
from beam_jobs.sources.tables.text import MAX_LINE_CHARS, read_lines

MAX_DOCUMENT_CHARS = 256 << 20

_HEAD_ROWS = 1000
_REMARK = ("//", "#", "```")
_DECODER = json.JSONDecoder(strict=False)
_GAP = re.compile(r"[\s,]*+")
_REMEDY = "Repair it there, or export it again"

Item = tuple[int, Any]
"""A line's number, and the value that starts on it or the error that it gave."""


def read_json(path: str, hints: Hints) -> Table:
    notices: list[Notice] = []
    head = _take(_lines(path, hints, [], in_pieces=True), MAX_LINE_CHARS // 4)
    first, second, *_ = [*(line for line in head.split("\n", 1000) if line.strip()), "", ""]
    if second and (_is_whole_row(first) or (_is_whole_row(second) and _is_broken_row(first))):
        return _from_items(path, _line_items(_lines(path, hints, notices)), hints, notices, "line")
    pieces = _lines(path, hints, notices, in_pieces=True)
    if first.lstrip().startswith("["):
        return _from_items(path, _array_items(path, pieces), hints, notices, "line")
    return _from_items(path, enumerate(_document_rows(path, pieces), 1), hints, notices, "row")


def json_rows(lines: Iterable[tuple[int, str]]) -> Iterator[TableRow]:
    """Of numbered lines that are known to be JSON Lines."""
    return (_row(f"line {number}", _parse(line)) for number, line in lines)


def _lines(
    path: str, hints: Hints, notices: list[Notice], in_pieces: bool = False
) -> Iterator[str]:
    """The file's text, with its remarks blanked."""
    at_start = True
    for piece in read_lines(path, hints, notices, in_pieces=in_pieces):
        yield "\n" if at_start and piece.startswith(_REMARK) else piece
        at_start = piece.endswith("\n")


def _parse(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        return error


def _is_whole_row(line: str) -> bool:
    return isinstance(_parse(line.strip().removesuffix(",")), dict | list)


def _is_broken_row(line: str) -> bool:
    return line.startswith('{"') and not line.rstrip().endswith(("[", ":", "},"))


def _line_items(lines: Iterable[str]) -> Iterator[Item]:
    for number, line in enumerate(lines, 1):
        if text := line.strip().removesuffix(","):
            yield number, _parse(text)


def _array_items(path: str, pieces: Iterator[str]) -> Iterator[Item]:
    """The array's values one by one, so that memory does not follow its length."""
    text, at, line, is_open, has_more = "", 0, 1, False, True
    while True:
        start = _GAP.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count("\n", at, start), start
        problem = "the file ends before its array does"
        if at < len(text) and not is_open:
            at, is_open = at + 1, True
            continue
        if text[at : at + 1] == "]":
            if (text[at + 1 :] + "".join(itertools.islice(pieces, 100))).strip():
                raise unreadable(path, f"text follows the array's end at line {line}", _REMEDY)
            return
        try:
            value, end = _DECODER.raw_decode(text, at)
            # A number at the end of what has been read may go on.
            if end < len(text) or not has_more:
                yield line, value
                line, at = line + text.count("\n", at, end), end
                continue
        except json.JSONDecodeError as error:
            if at < len(text):
                where = line + text.count("\n", at, error.pos)
                problem = f"line {where} is not valid JSON ({error.msg})"
        except (ValueError, RecursionError):
            problem = f"line {line} holds a value too long or too deep to read"
        if not has_more or len(text) - at > MAX_LINE_CHARS:
            raise unreadable(path, problem, _REMEDY)
        more = _take(pieces, max(len(text) - at, 1 << 16))
        text, at, has_more = text[at:] + more, 0, bool(more)


def _take(pieces: Iterator[str], chars: int) -> str:
    taken = []
    for piece in pieces:
        taken.append(piece)
        if (chars := chars - len(piece)) <= 0:
            break
    return "".join(taken)


def _document_rows(path: str, pieces: Iterator[str]) -> list[Any]:
    text = _take(pieces, MAX_DOCUMENT_CHARS)
    if len(text) >= MAX_DOCUMENT_CHARS:
        cause = f"a JSON object is read whole, and this one is over {MAX_DOCUMENT_CHARS >> 20} MB"
        raise unreadable(path, cause, "Save its rows as JSON Lines or as one array")
    document = _parse(text) if text.strip() else {}
    if isinstance(document, json.JSONDecodeError):
        raise unreadable(
            path, f"line {document.lineno} is not valid JSON ({document.msg})", _REMEDY
        )
    if not isinstance(document, dict):
        raise unreadable(path, "this JSON is not a table", "Save it as an array of objects")
    return _rows_of_object(path, document)


def _rows_of_object(path: str, document: dict[str, Any]) -> list[Any]:
    values = list(document.values())
    if not values:
        return []
    if grid.is_media_name(next(iter(document))):
        return [
            {"path": name, **(value if isinstance(value, dict) else {"label": value})}
            for name, value in document.items()
        ]
    if any(map(grid.is_media_name, values)):
        return [document]
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return [names, *data]
    if all(isinstance(value, dict) for value in values):
        # pandas writes column → index → cell, or index → column → cell.
        keys = list(dict.fromkeys(key for value in values for key in value))
        if keys and all(key.isdigit() for key in keys):
            return [{name: column.get(key) for name, column in document.items()} for key in keys]
        return [{"key": key, **row} for key, row in document.items()]
    lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
    tables = [name for name, value in lists.items() if isinstance(value[0], dict)]
    if len(tables) == 1:
        return lists[tables[0]]
    if not tables and len(lists) == len(values) and len(set(map(len, values))) == 1:
        of_files = sum(grid.is_media_name(value[0]) for value in values)
        if of_files < len(values) or len(values) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if not lists:
        return [document]
    cause = "this JSON object holds several lists, and no one table"
    raise unreadable(path, cause, "Save one row for each file, as an array of objects")


def _from_items(
    path: str, items: Iterator[Item], hints: Hints, notices: list[Notice], unit: str
) -> Table:
    head = list(itertools.islice(items, _HEAD_ROWS))
    every = itertools.chain(head, items)
    if not any(isinstance(value, dict | Exception) for _, value in head):
        lines = ((number, _cells(value)) for number, value in every)
        return grid.read_grid(path, lines, hints, notices, unit=unit)
    rows = (flattened(value) for _, value in head if isinstance(value, dict))
    columns = list(dict.fromkeys(name for row in rows for name in row))
    if not columns:
        raise unreadable(path, f"{unit} {head[0][0]} is not a row in valid JSON", _REMEDY)
    return Table(columns, (_row(f"{unit} {n}", value) for n, value in every), notices)


def _cells(value: Any) -> list[Any]:
    cells = value if isinstance(value, list) else [value]
    return ["" if cell is None else tidy(cell) for cell in cells]


def _row(place: str, value: Any) -> TableRow:
    if isinstance(value, dict):
        return place, flattened(value), ""
    if isinstance(value, json.JSONDecodeError):
        return place, {}, f"the row is not valid JSON: {value.msg} at column {value.colno}"
    return place, {}, "the row is not a JSON object"
