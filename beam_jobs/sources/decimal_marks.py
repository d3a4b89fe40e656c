"""Settles a cell such as "1,234", which is 1234 in one country and 1.234 in another.

Where no other cell decides, "1,234" stops the build. "1.234" has a decimal point, with a warning if
the file uses semicolons.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from beam_jobs.errors import BuildError
from beam_jobs.sources.cells import shown_mark
from beam_jobs.sources.names import quoted
from beam_jobs.sources.source import Source
from beam_jobs.sources.tables.table import TableRow

_ENOUGH_CELLS = 100


@dataclass
class DecimalMarks:
    """Goes by the cells that read only one way: of the same column, or else of the others."""

    source: Source
    read_rows: Callable[[], Iterable[TableRow]]
    """Reads the table again, which only a two-way cell calls for."""
    has_semicolons: bool
    """Spreadsheets use these where the comma is the decimal mark."""
    _shown: dict[str, set[str]] = field(default_factory=dict)
    _told: set[str] = field(default_factory=set)

    def settle(self, origin: str, column: str, text: str) -> str:
        if column not in self._shown:
            self._shown[column] = self._marks_shown(column)
        shown, has_comma = self._shown[column], "," in text
        if len(shown) > 1 or (has_comma and not shown):
            raise BuildError(
                f"{origin}: {quoted(text)} in column {quoted(column)} is ambiguous. Its mark may "
                "be a decimal one or part thousands, and the other cells do not settle it. Save "
                "the column with decimal points and no thousands separators, or convert it with "
                "source.rows_fn."
            )
        mark = min(shown, default=".")
        is_doubtful = not shown and self.has_semicolons
        if column not in self._told and (has_comma or mark == "," or is_doubtful):
            self._told.add(column)
            number = text.replace("," if mark == "." else ".", "").replace(",", ".")
            read = f"{quoted(text)} in column {quoted(column)} ({origin}) was read as {number}"
            if is_doubtful:
                self.source.notify("warning", f"{read}. If the point parts thousands, remove it.")
            else:
                self.source.notify(
                    "note", f"{read}, as other cells show {quoted(mark)} before decimals."
                )
        return mark

    def _marks_shown(self, column: str) -> set[str]:
        own: Counter[str] = Counter()
        others: set[str] = set()
        numeric = self.source.reader.roles.numeric_columns()
        for _, row, _ in self.read_rows():
            if mark := shown_mark(row.get(column)):
                own[mark] += 1
                if own.total() == _ENOUGH_CELLS:
                    break
            elif not own:
                others.update(filter(None, (shown_mark(row.get(name)) for name in numeric)))
        return set(own) or others
