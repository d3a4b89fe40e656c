"""What every kind of table file is read into."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from beam_jobs.errors import BuildError
from beam_jobs.model import Notice
from beam_jobs.sources.files import DISK, Files
from beam_jobs.sources.names import as_utf8

TableRow = tuple[str, dict[str, Any], str]
"""A row's place ("line 12"), its cells, and why it cannot be used, if so."""


@dataclass(frozen=True)
class Hints:
    """What helps to read a table, and to tell its header from a title and from data."""

    wanted: tuple[str, ...] = ()
    """The columns that the recipe names."""
    is_file: Callable[[str], bool] = lambda text: False
    encoding: str | None = None
    """`source.encoding`."""
    files: Files = DISK
    classes: Sequence[str] | None = None
    """`source.classes`."""
    numbers: Sequence[str] = ()
    """The columns that are kept as numbers."""
    fewest_columns: int = 0
    """Of a table with no header, whose usual row may be shorter than others."""


@dataclass
class Table:
    columns: list[str]
    rows: Iterator[TableRow]
    """Read as they are asked for."""
    notices: list[Notice] = field(default_factory=list)
    """Complete once all rows have been read."""
    has_header: bool = True
    repeated: frozenset[str] = frozenset()
    """Names that head more than one column."""
    separator: str | None = None
    classes: dict[str, list[str]] = field(default_factory=dict)
    """By column, the names that its schema gives its ids. Its cells hold those names."""


def unreadable(path: str, cause: str, remedy: str) -> BuildError:
    return BuildError(f"{as_utf8(path)}: {cause}. {remedy}.")


def tidy(cell: Any) -> Any:
    return cell.strip() if type(cell) is str else cell


def flattened(row: dict[str, Any], depth: int = 4) -> dict[str, Any]:
    """Adds "objects.category" beside "objects", so that a recipe can name what is nested."""
    flat = {}
    for name, cell in row.items():
        name = name.strip()
        flat[name] = tidy(cell)
        if depth and type(cell) is dict:
            flat.update({f"{name}.{key}": v for key, v in flattened(cell, depth - 1).items()})
    return flat
