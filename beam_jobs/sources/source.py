"""`Source`: recognises one layout of data, and yields its rows."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.finder import Finder
from beam_jobs.sources.names import as_utf8, quoted_list
from beam_jobs.sources.parts import Part
from beam_jobs.sources.row_reader import RowReader
from beam_jobs.sources.tables.table import TableRow
from beam_jobs.sources.walk import Names, walk


class Source:
    """The class knows a layout, and an instance reads one part of a source that has it.

    A format defines `recognises` and `rows`. The rest suits any whose rows name their files.
    """

    header: Sequence[str] | None = None
    """Columns that someone else named. Without one, a row's keys are the roles that they take."""
    is_numbered = False
    """Whether the columns have only their positions for names."""
    separator: str | None = None
    classes: Sequence[str] = ()
    """In their order, where the source declares them. They are classes even with no example."""

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        """`whole` is the folder or file that was given, and `top` is what lies directly in it."""
        raise NotImplementedError

    @staticmethod
    def cut(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> list[Part]:
        return [whole]

    def __init__(self, part: Part, recipe: Recipe) -> None:
        self.part, self.recipe, self.path = part, recipe, part.file or part.root
        start = (part.folder or "") if part.file else ""
        self.name = as_utf8(start + self.path.rpartition("/")[2])
        self.finder = Finder(part.root, recipe.source.kind, start=start)
        self.notices: list[Notice] = []

    @functools.cached_property
    def reader(self) -> RowReader:
        return RowReader(self.part, self.recipe, self.finder, self.header)

    def rows(self) -> Iterable[TableRow]:
        raise NotImplementedError

    def inputs(self) -> Iterator[Input]:
        for number, (place, row, problem) in enumerate(self.rows()):
            if self.reader.derived:
                row = {"row0": number, "row1": number + 1} | row
            yield self.reader.read(row, f"{self.name}, {place}", problem=problem)

    def listing(self) -> Iterator[Input | Notice]:
        """The inputs, then the files of the part's folder that none uses, then the notices."""
        items = self.inputs()
        yield from items if self.part.folder is None else self._with_other_files(items)
        yield from self.notices
        yield from self.reader.notices()

    def check(self) -> Iterable[Notice]:
        """For the survey, before it reads a row. Raises if the part is hopeless."""
        return ()

    def choices(self) -> Iterable[Notice]:
        """For the survey: what was taken, or not taken, without the recipe saying so."""
        return ()

    def notify(self, level: Literal["note", "warning"], message: str) -> None:
        self.notices.append(Notice(level, self.part.format, f"{as_utf8(self.path)}: {message}"))

    def _with_other_files(self, items: Iterable[Input]) -> Iterator[Input | Notice]:
        used = {self.part.file}
        for item in items:
            used.update((item.path, item.mask_path))
            yield item
        left_out = []
        for file in walk(self.part, self.reader.exclusions, self.notices):
            if file.path not in used:
                if not (reason := self.reader.why_ignored(file)):
                    left_out.append(file.name)
                yield self.reader.unread(file, reason or f"not in {self.name}")
        if left_out:
            self.notify(
                "warning",
                f"it does not list {len(left_out):,} of its folder's media files, which are left "
                f"out: {quoted_list(left_out, 3)}. If they belong in the dataset, add their rows.",
            )
