"""A table of events as the source, which stands for the recordings that it is about."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from beam_jobs.errors import BuildError, Rejected, UsageError
from beam_jobs.media.sniff import kind_of_name
from beam_jobs.model import Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.events.finding import OWN_TABLE
from beam_jobs.sources.events.recordings import OpenedTable, two_owners
from beam_jobs.sources.events.tables import is_known_kind, read_events
from beam_jobs.sources.files import File
from beam_jobs.sources.formats.table import TableFile
from beam_jobs.sources.names import as_utf8, is_usual_split, quoted, stem_of
from beam_jobs.sources.parts import Part
from beam_jobs.sources.patterns import Exclusions
from beam_jobs.sources.source import Source
from beam_jobs.sources.tables.table import TableRow
from beam_jobs.sources.walk import Names, first_folders, walk

_FOLDERS_OF_TABLES = (
    "label",
    "annotation",
    "event",
    "rttm",
    "selection",
    "table",
    "meta",
    "metadata",
)


def lists_events(whole: Part, recipe: Recipe) -> bool:
    """One that names files lists inputs, unless it is of a known kind and no key is about it."""
    columns, path = recipe.columns, whole.file or ""
    if recipe.source.rows_fn or columns.path or columns.start_s or recipe.source.kind == "image":
        return False
    try:
        plain = TableFile(replace(whole, format="table"), recipe)
    except (BuildError, OSError):
        return False
    header = plain.table.columns
    keys = (columns.events, columns.label, columns.labels, columns.keep or None)
    if is_known_kind(header) and all(key is None for key in keys):
        return True
    # A lone column is taken for the paths, whatever it holds.
    has_files = "data" in header or ("path" in plain.reader.roles.given and len(header) > 1)
    if has_files and not path.lower().endswith(".rttm"):
        return False
    try:
        table = read_events(whole.files.file(path, ""), plain.hints, None, 20)
        return any(table.events.values())
    except UsageError:
        return True  # Only a table with times gets as far as the choice of its label.
    except (Rejected, BuildError):
        return False


class Events(Source):
    title = "a table of events"
    takes_root = True

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        """That takes the recipe: see `lists_events`."""
        return False

    @staticmethod
    def cut(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> list[Part]:
        """From labels/ or metadata/train/, the recordings are sought in the folder above."""
        if not whole.file:
            raise UsageError('source.format = "events" takes a table as the source, not a folder.')
        for _ in range(2 * (recipe.source.root is None)):
            above, name = posixpath.split(whole.root)
            names = (n for _, own in first_folders(whole, Exclusions(())) for n in own.files)
            is_for_tables = name.lower().removesuffix("s") in _FOLDERS_OF_TABLES or is_usual_split(
                name
            )
            if not is_for_tables or "audio" in map(kind_of_name, names):
                break
            whole = replace(whole, root=above)
        return [whole]

    @staticmethod
    def defaults(part: Part, recipe: Recipe) -> dict[str, Any]:
        return {"columns.events": "events"}

    def rows(self) -> Iterator[TableRow]:
        file = self.part.files.file(self.path, posixpath.dirname(self.path))
        try:
            opened = OpenedTable(file, read_events(file, self.hints, self.recipe.events.label))
        except Rejected as error:
            raise BuildError(f"{error}.") from None
        if opened.names_recordings:
            sought = "the recordings that it names"
            found = [own for own in self._recordings() if opened.names_of(own.path, own.name)]
        else:
            match = OWN_TABLE.fullmatch(file.name)
            stem = match[1] if match else stem_of(file.name)
            sought = f"a recording called {quoted(stem)}"
            found = self._called(stem)
        if not found:
            raise BuildError(
                f"{as_utf8(self.path)} is a table of events, but {as_utf8(self.part.root)} does "
                f"not hold {sought}. Set source.root to the folder that does."
            )
        if found[1:] and len(opened.table.events) < 2:
            name = next(iter(opened.table.events), "") or file.name
            raise two_owners(file, name, found[0].path, found[1].path)
        for recording in found:
            yield recording.name, {"path": recording, "events": file.path}, ""

    def _called(self, stem: str) -> list[File]:
        beside = self.finder.find(stem)
        if not beside.problem and kind_of_name(beside.name) == "audio":
            return [beside]
        return [own for own in self._recordings() if stem_of(posixpath.basename(own.name)) == stem]

    def _recordings(self) -> list[File]:
        files = walk(self.part, self.reader.exclusions, self.notices)
        audio = (file for file in files if kind_of_name(file.name) == "audio")
        return sorted((f for f in audio if not self.reader.why_ignored(f)), key=lambda f: f.name)
