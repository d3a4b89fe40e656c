"""A table, in which each row is an input."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from beam_jobs.errors import BuildError, Rejected, UsageError
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources import box_columns, cells, remarks
from beam_jobs.sources.decimal_marks import DecimalMarks
from beam_jobs.sources.gathering import gathered
from beam_jobs.sources.names import as_utf8, columns_sentence, quoted
from beam_jobs.sources.parts import Part
from beam_jobs.sources.roles import Role, Row, find_column
from beam_jobs.sources.source import Source
from beam_jobs.sources.split_columns import find_split
from beam_jobs.sources.table_labels import check_list_of_labels, find_labels
from beam_jobs.sources.tables import grid, open_table
from beam_jobs.sources.tables.table import Table, TableRow
from beam_jobs.sources.walk import Names

_SAMPLE_ROWS = 200


class TableFile(Source):
    takes_root = True

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return whole.file is not None

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        self.table = table = self.open()
        self.header, self.is_numbered = table.columns, not table.has_header
        self.notices, self.separator = table.notices, table.separator
        self.head = list(itertools.islice(table.rows, _SAMPLE_ROWS))
        reader, has_semicolons = self.reader, table.separator == ";"
        marks = DecimalMarks(self, lambda: self.open().rows, has_semicolons)
        reader.fields.decimal_mark, reader.fields.has_semicolons = marks.settle, has_semicolons
        if "path" not in reader.roles.given and (column := self._column_of_files()):
            reader.fallbacks["path"] = Role.of_column(column)
        reader.learn([role for role in part.levels if role not in reader.roles.given], chosen=True)
        head = [row for _, row, problem in self.head if not problem]
        self._drop_prefix(head[:20])
        find_split(self, head, self._all_rows)
        if recipe.columns.boxes:
            self._take_box_classes()
        elif not recipe.columns.events:
            self._take_named_classes(head)
            find_labels(self, head, self._all_rows)
        if repeated := sorted(table.repeated & reader.roles.columns()):
            raise UsageError(
                f"{as_utf8(self.path)}: more than one column is called {quoted(repeated[0])}. "
                "Rename all but the one that is meant."
            )

    def open(self) -> Table:
        return open_table(self.path, self.hints)

    def rows(self) -> Iterator[TableRow]:
        return itertools.chain(self.head, self.table.rows)

    def inputs(self) -> Iterator[Input]:
        return remarks.watched(super().inputs(), self)

    def whole_inputs(self) -> Iterator[Input]:
        return gathered(self.inputs(), self.recipe, self.notices)

    def check(self) -> Iterator[Notice]:
        name, roles, columns = as_utf8(self.path), self.reader.roles, self.table.columns
        if not self.head:
            raise BuildError(f"{name} has a header but no rows. Export it again.")
        check_list_of_labels(self, [row for _, row, _ in self.head], self._all_rows)
        if "path" not in roles.given and not self.recipe.source.rows_fn and "data" not in columns:
            wanted = roles.missing.get("columns.path")
            cause = f"has no column {quoted(wanted)}" if wanted else "has no one column of files"
            raise UsageError(
                f"{name} {cause}. {columns_sentence(columns, self.is_numbered)} "
                "Set columns.path to the one that names the files."
            )
        box_columns.check_unit(self, [row for _, row, _ in self.head])
        if self.part.folder is not None:
            yield Notice("note", "table", f"{name} describes its folder, and was used.")

    def choices(self) -> Iterator[Notice]:
        name = as_utf8(self.path)
        for message in remarks.chosen_columns(self.reader):
            yield Notice("note", "columns", f"{name}: {message}")
        unused = box_columns.unused_boxes(self, [row for _, row, _ in self.head])
        for message in (*remarks.ignored_roles(self.reader), *unused):
            yield Notice("warning", "columns", f"{name}: {message}")

    def _take_box_classes(self) -> None:
        role, named = self.reader.roles.box_labels(), self.table.classes
        name = ".".join((role.column, *role.keys)) if role and role.column else ""
        if column := find_column(name, named):
            self.classes = named[column]
            self.reader.fields.classes = self.reader.fields.classes or dict.fromkeys(self.classes)

    def _take_named_classes(self, head: Sequence[Row]) -> None:
        """A column whose schema names its classes is the label, whatever it is called."""
        reader, named = self.reader, self.table.classes
        role = reader.roles.given.get("label") or reader.roles.given.get("labels")
        is_open = self.recipe.columns.label is None and self.recipe.columns.labels is None
        column = role.column if role else next((c for c in named if "." not in c and is_open), None)
        if column not in named or "mask" in reader.roles.given:
            return
        self.classes = named[column]
        reader.fields.classes = reader.fields.classes or dict.fromkeys(self.classes)
        if is_open:
            is_list = any(isinstance(row.get(column), list) for row in head)
            reader.label_role = "labels" if is_list else "label", Role.of_column(column)
            reader.learn((), chosen=False)

    def _all_rows(self) -> Iterator[Row]:
        is_whole = len(self.head) < _SAMPLE_ROWS
        rows = self.head if is_whole else self.open().rows
        return (row for _, row, problem in rows if not problem)

    def _drop_prefix(self, rows: Sequence[Row]) -> None:
        with contextlib.suppress(Rejected):
            role = self.reader.roles.given.get("path")
            written = [text for row in rows if role and (text := role.text(row))]
            if "data" not in self.table.columns and (prefix := self.finder.drop_prefix(written)):
                self.notify(
                    "note",
                    f"its paths are another machine's. Without the prefix {quoted(prefix)}, the "
                    f"files were found in {as_utf8(self.part.root)}.",
                )

    def _column_of_files(self) -> str | None:
        """The only column whose cells are files, or look like them."""
        if self.recipe.columns.path is not None:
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
            targets = (self.reader.roles.given.get(name) for name in ("mask", "pair", "events"))
            for column in (column for role in targets if role for column in role.columns()):
                if len([count for count in counts.values() if count]) > 1:
                    counts.pop(column, None)
            found = [name for name, count in counts.items() if count * 2 > max(counts.values())]
            if found:
                return found[0] if len(found) == 1 else None
        return columns[0] if len(columns) == 1 else None
