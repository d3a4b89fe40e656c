"""`Source`: recognises one layout of data, and yields its rows.

To add a format, subclass it and list it in `FORMATS`. Override `cut` to list in parallel parts, and
`defaults` to supply recipe keys. One that reads through `part.files` works in an archive too.
`layouts.py` has bases for speech, and for one input to a file.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from beam_jobs.errors import BuildError
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.finder import Finder, join
from beam_jobs.sources.names import as_utf8, quoted_list
from beam_jobs.sources.parts import Part
from beam_jobs.sources.roles import wanted_columns
from beam_jobs.sources.row_reader import RowReader
from beam_jobs.sources.tables.table import Hints, TableRow
from beam_jobs.sources.tables.text import read_lines
from beam_jobs.sources.walk import Names, walk


class Source:
    """The class knows a layout, and an instance reads one part of a source that has it.

    A format defines `recognises` and `rows`. The rest suits any whose rows name their files.
    """

    title = ""
    """For the summary."""
    takes_root = False
    """Whether `source.root` says where its paths start."""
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

    @staticmethod
    def defaults(part: Part, recipe: Recipe) -> dict[str, Any]:
        """Values for the recipe's dotted keys, which count where the recipe sets none."""
        return {}

    def __init__(self, part: Part, recipe: Recipe) -> None:
        self.part, self.recipe, self.path = part, recipe, part.file or part.root
        start = (part.folder or "") if part.file else ""
        self.name = as_utf8(start + self.path.rpartition("/")[2])
        self.finder = Finder(
            part.root, recipe.source.kind, part.files, start=start, has_arrays=part.has_arrays
        )
        self.notices: list[Notice] = []

    @functools.cached_property
    def reader(self) -> RowReader:
        reader = RowReader(self.part, self.recipe, self.finder, self.header)
        reader.pattern_wins = self.header is None
        return reader

    @functools.cached_property
    def hints(self) -> Hints:
        """For the tables that it opens."""
        source, keep = self.recipe.source, self.recipe.columns.keep
        numbers = [name for name, kept_type in keep.items() if kept_type != "string"]
        wanted = tuple(wanted_columns(self.recipe))
        return Hints(
            wanted, self._is_file, source.encoding, self.part.files, source.classes, numbers
        )

    def _is_file(self, text: str) -> bool:
        # A column of links is no reason to call on other people's buckets.
        if "://" in text and not text.startswith(self.part.root):
            return False
        return 0 < len(text) < 1000 and not self.finder.find(text).problem

    def has(self, name: str) -> bool:
        entry = self.part.files.stat(join(self.part.root, name))
        return bool(entry and not (entry.is_folder or entry.problem))

    def lines(self, name: str) -> Iterator[tuple[int, str]]:
        """Those of a text file that are not blank, with their numbers."""
        if not self.has(name):
            raise BuildError(
                f"{as_utf8(join(self.part.root, name))} is missing. Check source.format."
            )
        lines = read_lines(join(self.part.root, name), self.hints, self.notices)
        return ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip()))

    def rows(self) -> Iterable[TableRow]:
        raise NotImplementedError

    def inputs(self) -> Iterator[Input]:
        for number, (place, row, problem) in enumerate(self.rows()):
            if self.reader.derived:
                row = {"row0": number, "row1": number + 1} | row
            yield from self.reader.read(row, self.origin(place), problem=problem)

    def whole_inputs(self) -> Iterator[Input]:
        """Unlike `inputs`, it may read every row before it yields the first."""
        return self.inputs()

    def origin(self, place: str) -> str:
        return f"{self.name}, {place}"

    def listing(self) -> Iterator[Input | Notice]:
        """The inputs, then the files of the part's folder that none uses, then the notices."""
        items = self.whole_inputs()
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
            used.update((item.path, item.mask_path, item.pair.path if item.pair else None))
            yield item
        used |= self.reader.fields.events.used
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
