"""skipped.csv: each input that is not in the dataset, for a person with a spreadsheet."""

import csv
import io
from collections.abc import Iterable

SKIPPED_FILE = "skipped.csv"

_STARTS_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def skipped_csv(rows: Iterable[tuple[str, str, str]]) -> bytes:
    """Takes (source, status, reason). `inputs.parquet` has the same values with nothing added."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["source", "status", "reason"])
    writer.writerows([_as_text(cell) for cell in row] for row in rows)
    return text.getvalue().encode()


def has_unread_files(table: bytes) -> bool:
    """Whether a file was rejected for a cause, such as a permission, that no listing shows."""
    return b",rejected,cannot be read" in table or b',rejected,"cannot be read' in table


def _as_text(cell: str) -> str:
    """A spreadsheet takes a cell that starts with an apostrophe for text."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_STARTS_FORMULA) else cell
