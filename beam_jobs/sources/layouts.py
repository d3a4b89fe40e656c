"""What several formats share: cells worked out from each file's name, and rows of speech."""

import contextlib
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from beam_jobs.errors import BuildError, Rejected
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.archives import is_media
from beam_jobs.sources.files import File
from beam_jobs.sources.finder import Finder, join
from beam_jobs.sources.names import as_utf8, has_junk, is_usual_split, quoted, split_name
from beam_jobs.sources.opening import find_root
from beam_jobs.sources.parts import Part
from beam_jobs.sources.patterns import Exclusions
from beam_jobs.sources.roles import Role
from beam_jobs.sources.source import Source
from beam_jobs.sources.tables.table import TableRow
from beam_jobs.sources.walk import walk

_PICTURES_OF_A_README = 10
TRANSCRIPT = {"columns.keep": {"text": "string"}}


def split_in(name: str) -> str | None:
    """The split that a file's or folder's name speaks of: "data/train-00000.parquet"."""
    for level in reversed(name.split("/")):
        words = [word for word in re.findall("[A-Za-z]+", level) if is_usual_split(word)]
        # "train_dev" is held out of train.
        if splits := [split_name(word) for word in words]:
            return next((split for split in splits if split != "train"), "train")
    return None


def first_files(whole: Part) -> list[File]:
    """Enough of a folder's files to see whether it holds shards."""
    found, media = [], 0
    # A folder that cannot be listed is for its format to report.
    with contextlib.suppress(BuildError):
        for file in walk(whole, Exclusions(()), []) if whole.file is None else ():
            if not (file.problem or has_junk(file.name)):
                found.append(file)
                media += is_media(file.name)
            if media > _PICTURES_OF_A_README or len(found) > 500:
                break
    return found


def cut_by_shard(
    whole: Part,
    recipe: Recipe,
    is_shard: Callable[[str], bool],
    split_of: Callable[[str], str | None],
) -> list[Part]:
    """A part for each shard, and one that accounts for the folder's other files."""
    if whole.file:
        return [whole]
    exclusions, parts, others = Exclusions(recipe.source.exclude), [], []
    for file in walk(whole, exclusions, []):
        if is_shard(file.name) and not (has_junk(file.name) or exclusions.reason(file.name)):
            if file.problem:
                raise BuildError(f"{as_utf8(file.path)}: {file.problem}. Download it again.")
            split = whole.split or (split_of(file.name) if recipe.columns.split is None else None)
            parts.append(replace(whole, file=file.path, folder=None, split=split))
        else:
            others.append((file.name, exclusions.reason(file.name) or "not one of the shards"))
    if not (whole.is_glob or recipe.source.exclude):
        _check_complete([part.file or "" for part in parts])
    return [*parts, replace(whole, format="", ignored=tuple(others))]


def _check_complete(paths: list[str]) -> None:
    """A download that has stopped early must not give a smaller dataset unasked."""
    found: dict[tuple[str, int], int] = Counter()
    for path in paths:
        if match := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})[^/]*", path):
            found[match[1], int(match[2])] += 1
    for (name, total), count in found.items():
        if count < total:
            raise BuildError(
                f"{as_utf8(name)}-*: only {count:,} of its {total:,} shards are there. Download "
                "the rest, or name those that you want by a glob or with source.exclude."
            )


def group_by_speaker(source: Source) -> None:
    """Unless speakers are the classes, which must then span the splits."""
    if source.recipe.columns.label != "speaker":
        source.reader.fallbacks["group"] = Role.of_column("speaker")
        source.reader.learn((), chosen=True)


class Described(Source):
    """A folder in which each media file is an input, and `cells` says what it is."""

    columns: tuple[str, ...] = ()

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        self.reader.learn(["path", *self.columns], chosen=True)

    def cells(self, file: File) -> dict[str, Any] | str:
        """Or why the file is ignored. Raises `Rejected` for one that should have had some."""
        raise NotImplementedError

    def inputs(self) -> Iterator[Input]:
        reader = self.reader
        for file in walk(self.part, reader.exclusions, self.notices):
            try:
                cells = reader.why_ignored(file) or self.cells(file)
            except Rejected as error:
                yield reader.unread(file, str(error), "rejected")
                continue
            if isinstance(cells, str):
                yield reader.unread(file, cells)
            else:
                yield from reader.read({"path": file.name, **cells}, file=file)

    def listing(self) -> Iterator[Input | Notice]:
        yield from self.inputs()
        yield from self.notices
        yield from self.reader.notices()


class Speech(Source):
    """Utterances in manifests, whose paths start wherever their author's scripts ran."""

    takes_root = True

    @staticmethod
    def defaults(part: Part, recipe: Recipe) -> dict[str, Any]:
        return TRANSCRIPT

    def utterances(self) -> Iterable[TableRow]:
        """Each place names its file. The cells are `path`, `speaker`, `text` and any others."""
        raise NotImplementedError

    def origin(self, place: str) -> str:
        return as_utf8(place)

    def rows(self) -> Iterator[TableRow]:
        group_by_speaker(self)
        rows = iter(self.utterances())
        head = list(itertools.islice(rows, 20))
        paths = [row["path"] for _, row, _ in head if isinstance(row.get("path"), str)]
        self._find_start(paths)
        for place, row, problem in itertools.chain(head, rows):
            yield place, {"text": None, "speaker": None} | row, problem

    def _find_start(self, paths: list[str]) -> None:
        part, kind = self.part, self.recipe.source.kind
        starts = [part.root if part.file else find_root(part.root, self.recipe, part.files)]
        if self.recipe.source.root is None:
            starts += [starts[0] + "/.." * count for count in (1, 2, 3)] + [os.getcwd()]
        for start in starts:
            finder = Finder(join(start, "."), kind, part.files)
            prefix = finder.drop_prefix(paths)
            if any(not finder.find(path).problem for path in paths) or len(starts) == 1:
                self.reader.finder = self.reader.fields.finder = finder
                if prefix:
                    self.notify(
                        "note", f"its paths were found without the prefix {quoted(prefix)}."
                    )
                return
