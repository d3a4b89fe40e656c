"""`Annotated`: the base of the formats that say which objects each image holds."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from beam_jobs.annotations import Instance, Objects
from beam_jobs.errors import BuildError, Rejected
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import File, Tree
from beam_jobs.sources.layouts import split_in
from beam_jobs.sources.names import as_utf8, has_junk, quoted_list
from beam_jobs.sources.objects import uses
from beam_jobs.sources.objects.layout import is_image_name, is_structure, photo_of
from beam_jobs.sources.parts import Part
from beam_jobs.sources.source import Source
from beam_jobs.sources.tables.text import read_lines
from beam_jobs.sources.walk import walk
from beam_jobs.wording import counted
from readers import io as storage

T = TypeVar("T")
R = TypeVar("R")

_MAX_FILE_BYTES = 256 << 20


class Entry(NamedTuple):
    """One image, and what the source says of it."""

    file: File
    origin: str
    objects: Objects | None
    split: str | None
    problem: str = ""
    """What is wrong with its annotations."""
    cells: Mapping[str, Any] = {}


class Annotated(Source):
    """A format defines `recognises` and `entries`, and what it can of the classes and keypoints."""

    columns: tuple[str, ...] = ()
    """The keys of an entry's `cells`."""
    unlisted = "no annotation file describes it"
    """Why an image that is no entry is left out."""
    unlisted_remedy = "If they are backgrounds, give each an annotation file with no objects."
    keeps_unlisted_tests = True

    @classmethod
    def defaults(cls, part: Part, recipe: Recipe) -> dict[str, Any]:
        return cls(part, recipe).own_defaults()

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        self.with_outlines = uses.uses_outlines(recipe)
        self.with_keypoints = recipe.boxes.keypoints
        self.left_out: dict[str, str] = {}
        """By path, the images that are no entries for a reason of their own."""
        self._used: set[str] = set()
        self._has_tests = False
        names = ["path", "split", "group", uses.BOXES, uses.SEGMENTATION, *self.columns]
        self.reader.learn(names, chosen=True)

    def entries(self) -> Iterable[Entry]:
        raise NotImplementedError

    def declared_classes(self) -> Sequence[str]:
        return ()

    def keypoint_defaults(self) -> dict[str, Any]:
        """The names, and the flip if it is stated. Nothing if there are no keypoints."""
        return {}

    def has_outlines(self) -> bool:
        return any(instance.outline for instance in self.instances())

    def instances(self) -> Iterator[Instance]:
        return (i for entry in self.entries() if entry.objects for i in entry.objects.instances)

    def own_defaults(self) -> dict[str, Any]:
        recipe = self.recipe
        found = uses.box_defaults(recipe)
        if uses.needs_outlines(recipe) and not self.has_outlines():
            raise uses.no_outlines(recipe, self.path)
        if self.with_keypoints:
            if not (keypoints := self.keypoint_defaults()):
                raise uses.no_keypoints(self.path)
            found |= keypoints
        if uses.paints_mask(recipe) and not recipe.source.classes:
            classes = self.declared_classes() or sorted({i.label for i in self.instances()})
            found |= uses.mask_classes(classes)
        return found

    def inputs(self) -> Iterator[Input]:
        self.classes = self.declared_classes()
        needs_outlines, boxed = uses.needs_outlines(self.recipe), []
        for entry in self.entries():
            self._has_tests |= entry.split == "test"
            if needs_outlines and entry.objects:
                boxed += [entry.file.name] * any(not i.outline for i in entry.objects.instances)
            yield from self._read(entry)
        fate = "annotated with an object that has no polygon or mask, whose whole box is its mask"
        self.warn_of(boxed, "image", fate, "Outline those, or leave the images out.")

    def _read(self, entry: Entry) -> Iterator[Input]:
        file, is_painted = entry.file, uses.paints_mask(self.recipe)
        self._used.add(file.path)
        if is_painted and entry.objects is None and not entry.problem:
            yield self.reader.unread(file, "it is not annotated, so it has no mask")
            return
        row = {
            "path": file,
            "split": entry.split,
            "group": photo_of(file.name),
            uses.BOXES: entry.objects,
            uses.SEGMENTATION: entry.objects,
            **entry.cells,
        }
        is_read = self.recipe.columns.boxes is not False or is_painted
        problem = entry.problem if is_read and not self.is_skipped(file.name) else ""
        for item in self.reader.read(row, as_utf8(entry.origin), problem=problem):
            if is_painted and item.objects is None:
                item.objects = entry.objects
            yield item

    def listing(self) -> Iterator[Input | Notice]:
        yield from self.inputs()
        yield from self._other_files() if self.part.folder is not None else ()
        yield from self.notices
        yield from self.reader.notices()

    def _other_files(self) -> Iterator[Input]:
        unlisted = []
        for file in self.files:
            if file.path in self._used:
                continue
            if reason := self.reader.why_ignored(file) or self.left_out.get(file.path):
                yield self.reader.unread(file, reason)
            elif self._is_unlisted_test(file):
                yield from self._read(Entry(file, "", None, "test"))
            else:
                unlisted.append(file.name)
                yield self.reader.unread(file, self.unlisted)
        self.warn_of(unlisted, "image", f"left out, since {self.unlisted}", self.unlisted_remedy)

    def _is_unlisted_test(self, file: File) -> bool:
        """A test set is often published without annotations."""
        folder = file.name.rpartition("/")[0]
        is_test = split_in(folder) == "test" and all(map(is_structure, folder.split("/")))
        is_open = self.keeps_unlisted_tests and not self._has_tests
        return is_test and is_open and is_image_name(file.name)

    @functools.cached_property
    def files(self) -> list[File]:
        """All those of the folder, by name."""
        return sorted(walk(self.part, self.reader.exclusions, self.notices), key=str)

    def is_skipped(self, name: str) -> bool:
        return has_junk(name.lstrip("./")) or bool(self.reader.exclusions.reason(name))

    def warn_of(self, names: Sequence[str], noun: str, fate: str, remedy: str) -> None:
        if names:
            some = quoted_list(names, 3)
            self.notify(
                "warning", f"{counted(len(names), noun)} ({some}): each is {fate}. {remedy}"
            )

    def text_of(self, file: File) -> str:
        """Of one image's annotation file. Raises `Rejected`, since the other images are sound."""
        if file.problem:
            raise Rejected(f"its annotation file cannot be read: {file.problem}")
        if file.size_bytes > _MAX_FILE_BYTES:
            raise Rejected(f"its annotation file is over {_MAX_FILE_BYTES >> 20} MB")
        notices: list[Notice] = []
        try:
            text = "".join(read_lines(file.path, self.hints, notices, in_pieces=True))
        except (BuildError, OSError) as error:
            raise Rejected(f"its annotation file cannot be read: {error}") from None
        if notices and not any(notice.topic == "encoding" for notice in self.notices):
            self.notices += notices
        return text

    def read_each(self, read: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order. In a store, each small file has a wait of its own."""
        is_slow = storage.is_remote(self.part.root) and not isinstance(self.part.files, Tree)
        return storage.map_ahead(read, items) if is_slow else map(read, items)
