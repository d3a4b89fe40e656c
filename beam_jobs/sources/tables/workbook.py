"""Excel workbooks."""

import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import openpyxl
from openpyxl.utils import column_index_from_string

from beam_jobs.errors import BuildError
from beam_jobs.model import Notice
from beam_jobs.sources.names import as_utf8, quoted, quoted_list
from beam_jobs.sources.tables import grid
from beam_jobs.sources.tables.table import Hints, Table, tidy, unreadable
from readers.errors import StoreError

MAX_UNPACKED_BYTES = 2 << 30

_MAX_CELL_BYTES = 1 << 20
_MAX_TEXT_BYTES = 256 << 20
_CELL_OR_ROW = re.compile(rb"<(?:\w+:)?(?:si|c|row|mergeCell|hyperlink|cfRule|dataValidation)\b")
_MAX_ROWS = 1_048_576
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')


def read_workbook(path: str, hints: Hints) -> Table:
    notices: list[Notice] = []
    return grid.read_grid(path, _lines(path, hints, notices), hints, notices, unit="row")


def _lines(path: str, hints: Hints, notices: list[Notice]) -> Iterator[grid.Line]:
    with hints.files.open(path) as file:
        try:
            sheet = _choose_sheet(path, _load(path, file), hints, notices)
            yield from _filled_down(_sheet_lines(path, sheet), _merged_down(sheet))
        except (BuildError, StoreError, MemoryError):
            raise
        # openpyxl has no error of its own: damage shows as that of zip, XML or a failed look-up.
        except Exception as error:
            cause = f"this workbook cannot be read ({type(error).__name__}: {error})"
            raise unreadable(path, cause, "Save it again, as .xlsx or CSV") from None


def _load(path: str, file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        cause = f"this workbook unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB"
        raise unreadable(path, cause, "Save the sheet as CSV")
    for member in archive.infolist():
        if member.file_size > _MAX_CELL_BYTES and member.filename.endswith(".xml"):
            _check_cells(path, archive, member)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of styles and extensions, which do not matter here.
        return openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)


def _check_cells(path: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """openpyxl holds a whole cell in memory, and all the shared strings."""
    holds_cells = "sharedStrings" in member.filename or "worksheets/" in member.filename
    with archive.open(member) as source:
        while holds_cells and len(piece := source.read(_MAX_CELL_BYTES)) == _MAX_CELL_BYTES:
            if not _CELL_OR_ROW.search(piece):
                cause = "a cell holds over a megabyte, and Excel allows 32,767 characters"
                raise unreadable(path, cause, "Shorten it, or save the sheet as CSV")
    if "sharedStrings" in member.filename and member.file_size > _MAX_TEXT_BYTES:
        cause = f"this workbook's text takes more than {_MAX_TEXT_BYTES >> 20} MB"
        raise unreadable(path, cause, "Save the sheet as CSV")


def _choose_sheet(path: str, book: Any, hints: Hints, notices: list[Notice]) -> Any:
    def promise(sheet: Any) -> tuple[bool, int]:
        rows = [cells for _, cells in itertools.islice(_sheet_lines(path, sheet), 30)]
        is_table = any(
            any(map(grid.is_media_name, cells)) or grid.known_names(cells, hints) for cells in rows
        )
        return is_table, 0 if is_table else sum(map(grid.filled, rows))

    sheets = [s for s in book.worksheets if s.sheet_state == "visible"] or book.worksheets
    scores = [promise(sheet) for sheet in sheets]
    chosen = sheets[scores.index(max(scores))]
    others = [s.title for s, score in zip(sheets, scores, strict=True) if score[0] and s != chosen]
    if others:
        message = (
            f"{as_utf8(path)}: only the sheet {quoted(chosen.title)} was read, not "
            f"{quoted_list(others)}. To use those, save each as a table of its own."
        )
        notices.append(Notice("warning", "table", message))
    return chosen


def _sheet_lines(path: str, sheet: Any) -> Iterator[grid.Line]:
    # Some writers state a wrong size, which would cut rows off.
    sheet.reset_dimensions()
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _MAX_ROWS:
            raise unreadable(path, "a sheet has more rows than Excel allows", "Save it as CSV")
        cells = [_value(cell) for cell in row]
        while cells and cells[-1] == "":
            cells.pop()
        if cells:
            yield number, cells


def _merged_down(sheet: Any) -> dict[int, dict[int, int]]:
    """From a row to the columns whose cell there is merged with those below, and its last row."""
    merged: dict[int, dict[int, int]] = {}
    # A streamed sheet does not offer its merged cells, which its XML lists after all rows.
    with sheet._get_source() as source:
        text = b""
        while piece := source.read(1 << 20):
            text = text[-100:] + piece
            for letters, top, bottom in _MERGED.findall(text) if b"mergeCell" in text else ():
                column = column_index_from_string(letters.decode()) - 1
                merged.setdefault(int(top), {})[column] = int(bottom)
    return merged


def _filled_down(
    lines: Iterator[grid.Line], merged: dict[int, dict[int, int]]
) -> Iterator[grid.Line]:
    """One label written across several rows is that of each."""
    spanning: dict[int, tuple[int, Any]] = {}
    for number, cells in lines:
        for column, (last, value) in spanning.items():
            if number <= last and value != "":
                cells += [""] * (column + 1 - len(cells))
                cells[column] = value
        for column, last in merged.get(number, {}).items():
            spanning[column] = last, cells[column] if column < len(cells) else ""
        yield number, cells


def _value(cell: Any) -> Any:
    value = cell.value
    # The format "000" is how a sheet shows the number 7 as 007.
    if type(value) is int and len(shown := cell.number_format) > 1 and not shown.strip("0"):
        return str(value).zfill(len(shown))
    return "" if value is None else tidy(value)
