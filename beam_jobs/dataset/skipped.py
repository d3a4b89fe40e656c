"""skipped.csv: each input that is not in the dataset, for a person with a spreadsheet."""

import contextlib
import csv
import io
import re
from collections.abc import Iterable

SKIPPED_FILE = "skipped.csv"

_PASSING = re.compile(
    "(?:its (?:mask|pair) .*: )?(?:cannot be read|missing: no such file)|cut short: the file shrank"
    "|its decoder "
)
_STARTS_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def skipped_csv(rows: Iterable[tuple[str, str, str]]) -> bytes:
    """Takes (source, status, reason). `inputs.parquet` has the same values with nothing added."""
    return as_csv(["source", "status", "reason"], rows)


def as_csv(header: list[str], rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows([as_cell(cell) for cell in row] for row in rows)
    return text.getvalue().encode()


def unread_rows(table: bytes) -> dict[str, str]:
    """By source, as a cell has it, the reasons that lie in the moment and not in the file."""
    rows = csv.reader(io.StringIO(table.decode(errors="replace"), newline=""))
    with contextlib.suppress(csv.Error, IndexError):
        return {row[0]: row[2] for row in rows if row[1] == "rejected" and _PASSING.match(row[2])}
    return {}


def as_cell(cell: str) -> str:
    """A spreadsheet takes a cell that starts with an apostrophe for text."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_STARTS_FORMULA) else cell


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    return cell[1:] if as_cell(cell[1:]) == cell else cell
