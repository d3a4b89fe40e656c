"""Lists a table: one input for each row."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from beam_jobs.errors import Rejected, UsageError
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources import cells, folders
from beam_jobs.sources.decimal_marks import DecimalMarks
from beam_jobs.sources.finder import File, Finder
from beam_jobs.sources.names import as_utf8, is_junk, quoted, quoted_list
from beam_jobs.sources.parts import Part
from beam_jobs.sources.roles import Role, wanted_columns
from beam_jobs.sources.row_reader import RowReader
from beam_jobs.sources.tables import grid, open_table
from beam_jobs.sources.tables.table import Hints, TableRow
from beam_jobs.sources.walk import walk

_SAMPLE_ROWS = 200
# Segments are gathered by file within runs of this many rows, which bounds the memory.
_GATHERED_ROWS = 200_000


class OpenTable:
    """An open table, whose columns have their roles."""

    def __init__(self, part: Part, recipe: Recipe) -> None:
        assert part.table is not None
        self.part, self.path = part, part.table
        self.name = as_utf8(self.path.rpartition("/")[2])
        if part.folder:
            self.name = as_utf8(part.folder) + self.name
        self._finder = Finder(part.root, recipe.source.kind, start=part.folder or "")
        self._hints = Hints(tuple(wanted_columns(recipe)), self._is_file)
        self.table = open_table(self.path, self._hints)
        self.head = list(itertools.islice(self.table.rows, _SAMPLE_ROWS))
        self.reader = RowReader(
            recipe, self._finder, prefix=part.prefix, split=part.split, header=self.table.columns
        )
        self.reader.layout = part.layout
        self.reader.fields.has_semicolons = self.table.separator == ";"
        self.reader.fields.decimal_mark = self._marks().settle
        if "path" not in self.reader.roles.given and (column := self._column_of_files()):
            self.reader.fallbacks["path"] = Role.of_column(column)
        layout = part.layout
        for role, is_there in (("split", layout.has_splits), ("label", layout.has_classes)):
            if is_there and role not in self.reader.roles.given:
                self.reader.learn([role], chosen=True)
        self.reader.learn((), chosen=False)
        if labels := self.reader.roles.given.get("labels"):
            column_cells = (labels.cell(row) for _, row, _ in self.head)
            self.reader.fields.label_separator = cells.label_separator(column_cells)
        if repeated := sorted(self.table.repeated & self.reader.roles.columns()):
            raise UsageError(
                f"{as_utf8(self.path)}: more than one column is called {quoted(repeated[0])}. "
                "Rename all but the one that is meant."
            )

    def _is_file(self, text: str) -> bool:
        # A column of links is no reason to call on other people's buckets.
        if "://" in text and not text.startswith(self.part.root):
            return False
        return 0 < len(text) < 1000 and not self._finder.find(text).problem

    def _column_of_files(self) -> str | None:
        """The only column whose cells are files, or look like them."""
        if self.reader.recipe.columns.path is not None:
            return None

        def texts(column: str) -> list[str]:
            try:
                return [
                    cells.whole_number(cells.as_text(row.get(column)))
                    for _, row, _ in self.head[:20]
                ]
            except Rejected:
                return []

        columns = self.table.columns[:100]
        for test in (self._is_file, grid.is_media_name):
            counts = {column: sum(map(test, texts(column))) for column in columns}
            for column in self.reader.roles.given.get("mask", Role((), None)).columns():
                if len([count for count in counts.values() if count]) > 1:
                    counts.pop(column, None)
            found = [name for name, count in counts.items() if count * 2 > max(counts.values())]
            if found:
                return found[0] if len(found) == 1 else None
        return columns[0] if len(columns) == 1 else None

    def _marks(self) -> DecimalMarks:
        def rows() -> Iterator[dict[str, Any]]:
            return (row for _, row, _ in open_table(self.path, self._hints).rows)

        def numeric_columns() -> set[str]:
            roles = self.reader.roles
            times = (roles.given.get(name) for name in ("start_s", "end_s"))
            kept = {c for _, c, kind in roles.kept if c and kind in ("int", "float")}
            return kept | {role.column for role in times if role and role.column}

        return DecimalMarks(rows, numeric_columns, self.table.separator == ";", self._note)

    def _note(self, level: Literal["note", "warning"], message: str) -> None:
        self.table.notices.append(Notice(level, "table", f"{as_utf8(self.path)}: {message}"))

    def read(self, rows: Iterable[TableRow]) -> Iterator[Input]:
        for place, row, problem in rows:
            yield self.reader.read(row, f"{self.name}, {place}", problem=problem)

    def inputs(self) -> Iterator[Input | Notice]:
        """All rows, then the files of a described folder that no row names, then the notices."""
        items = self._watched(self.read(itertools.chain(self.head, self.table.rows)))
        if self.reader.roles.given.keys() & {"start_s", "end_s"}:
            items = _gathered_by_file(items)
        if self.part.folder is None:
            yield from items
        else:
            yield from self._with_other_files(items)
        yield from self.table.notices
        yield from self.reader.notices()

    def _watched(self, items: Iterable[Input]) -> Iterator[Input]:
        """Says what is odd about the rows as a whole."""
        splits: set[str | None] = set()
        spaced, has_several = "", False
        gaps: dict[str, tuple[int, str]] = {}
        for item in items:
            splits.add(item.split)
            if item.kept and item.status == "kept":
                for name in (name for name, value in item.kept.items() if value is None):
                    count, first = gaps.get(name, (0, item.origin))
                    gaps[name] = count + 1, first
            if item.labels and not has_several:
                has_several = len(item.labels) > 1
                spaced = spaced or (item.origin if " " in item.labels[0] else "")
            yield item
        self._note_gaps(gaps)
        if spaced and not has_several:
            message = (
                f"no row has more than one label, but some labels hold spaces ({spaced}). "
                "If spaces part the labels, list the classes in source.classes."
            )
            self._note("warning", message)
        spellings = Counter(name.casefold() for name in splits if name)
        if alike := sorted(name for name in splits if name and spellings[name.casefold()] > 1):
            self._note(
                "warning", f"the splits {quoted_list(alike)} differ only in case. Use one form."
            )

    def _note_gaps(self, gaps: dict[str, tuple[int, str]]) -> None:
        """A missing number trains as 0 or spoils a loss as NaN, unless its user knows of it."""
        for name, column, kept_type in self.reader.roles.kept:
            if column is None or name not in gaps or kept_type not in ("int", "float"):
                continue
            count, first = gaps[name]
            given = f"0, with {name}_present false" if kept_type == "int" else "NaN"
            self._note(
                "warning",
                f"column {quoted(column)} has no value in {count:,} row{'s' * (count > 1)}, such "
                f"as {first}. The reader gives {given}. If it is a target, leave those rows out of "
                "the loss, or drop them with source.rows_fn.",
            )

    def _with_other_files(self, items: Iterable[Input]) -> Iterator[Input | Notice]:
        used: set[str | None] = {self.path}
        for item in items:
            used.update((item.path, item.mask_path))
            yield item
        left_out = []
        for file in walk(self.part, self.reader.exclusions):
            if not isinstance(file, File):
                yield file
            elif file.path not in used:
                is_hidden = any(map(is_junk, file.name.split("/")))
                reason = folders.JUNK if is_hidden else folders.why_ignored(file, self.reader)
                if not reason:
                    left_out.append(file.name)
                yield folders.unread_input(file, self.part, reason or f"not in {self.name}")
        if left_out:
            self._note(
                "warning",
                f"it does not list {len(left_out):,} of its folder's media files, which are left "
                f"out: {quoted_list(left_out, 3)}. If they belong in the dataset, add their rows.",
            )


def _gathered_by_file(items: Iterator[Input]) -> Iterator[Input]:
    """Puts the segments of one file next to each other, so that it is decoded once."""
    while run := list(itertools.islice(items, _GATHERED_ROWS)):
        yield from sorted(run, key=lambda item: item.path)
