"""YOLO: a text file of relative boxes for each image, in labels/ or beside it, and maybe a YAML.

The splits are the folders or lists that the YAML names, else train.txt and valid.txt, else split
folders. A `val` that is the same as `train` is read as train.
"""

import contextlib
import functools
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from beam_jobs.annotations import Objects
from beam_jobs.errors import BuildError, Rejected
from beam_jobs.model import Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import File
from beam_jobs.sources.layouts import split_in
from beam_jobs.sources.names import (
    as_utf8,
    composed,
    has_junk,
    is_usual_split,
    quoted,
    quoted_list,
    split_name,
    stem_of,
)
from beam_jobs.sources.objects import layout, uses
from beam_jobs.sources.objects.annotated import Annotated, Entry
from beam_jobs.sources.objects.shapes import class_name
from beam_jobs.sources.objects.yolo_config import (
    YAML_ENDINGS,
    Config,
    configs_in,
    find_config,
    read_config,
)
from beam_jobs.sources.objects.yolo_rows import FIRST_ROW, RowForm
from beam_jobs.sources.parts import Part
from beam_jobs.sources.patterns import Exclusions
from beam_jobs.sources.tables.text import read_lines
from beam_jobs.sources.walk import Names, names_in, walk
from beam_jobs.wording import counted

_NAMES = re.compile(r"(?:.*/)?(?:classes\.txt|[^/]*\.names|_darknet\.labels)", re.IGNORECASE)

Splits = list[tuple[str | None, list[File]]]


class Yolo(Annotated):
    title = "a YOLO dataset"
    unlisted = "it is in none of the dataset's folders and lists"
    unlisted_remedy = "If they belong in it, name their folder in the YAML."
    keeps_unlisted_tests = False

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        if whole.file:
            head = layout.head_text(whole, whole.file) if _is_yaml(whole.file) else ""
            # A list of paths is a table under any name.
            return bool(re.search(r":(?:\s|$)", head))
        if {"images", "labels"} <= set(top.folders) and configs_in(whole, top.files):
            # Its labels may lie in folders of any name, but they may also be masks.
            first = itertools.islice(walk(replace(whole, folder="labels/"), Exclusions(()), []), 20)
            return any(file.name.endswith(".txt") for file in first)
        return layout.has_annotation(whole, top, ".txt", FIRST_ROW.match)

    @staticmethod
    def cut(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> list[Part]:
        """A YAML may lie anywhere, and the inputs' names start at the folder that it names."""
        if whole.file and (config := (source := Yolo(whole, recipe))._config).splits:
            written = config.splits[0][1].strip("./")
            path = config.locate(config.splits[0][1], source.part) or ""
            if path.endswith(f"/{written}"):
                return [replace(whole, root=path.removesuffix(f"/{written}"))]
        return [whole]

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        self._label_files: dict[str, dict[str, File]] = {}

    @functools.cached_property
    def _config(self) -> Config:
        part = self.part
        path = part.file or find_config(part, names_in(part.root, part.files).files)
        if not path:
            # A download may have a README beside the one folder that holds the dataset.
            names = [file.name for file in self.files if not has_junk(file.name)]
            top = posixpath.commonprefix(list(filter(layout.is_image_name, names)))
            deeper = (n for n in filter(_is_yaml, names) if top.startswith(n[: n.rfind("/") + 1]))
            path = find_config(part, list(deeper))
        return read_config(path, self.hints) if path else Config()

    @functools.cached_property
    def _names(self) -> dict[int, str]:
        if self._config.names:
            return self._config.names
        lists = [f for f in self.files if _NAMES.fullmatch(f.name) and not self.is_skipped(f.name)]
        if lists:
            depth = min(file.name.count("/") for file in lists)
            return self._names_in([file for file in lists if file.name.count("/") == depth])
        classes = self.recipe.source.classes or ()
        return dict(enumerate(classes[1:] if uses.paints_mask(self.recipe) else classes))

    def _names_in(self, lists: list[File]) -> dict[int, str]:
        """labelImg leaves a list in each folder, and adds to it as new classes turn up."""
        found: dict[int, tuple[str, File]] = {}
        for file in lists:
            lines = enumerate(map(class_name, read_lines(file.path, self.hints, self.notices)))
            for id_, name in lines:
                if name and (first := found.setdefault(id_, (name, file)))[0] != name:
                    raise BuildError(
                        f"{as_utf8(self.path)}: class {id_} is {quoted(first[0])} in "
                        f"{as_utf8(first[1].name)} and {quoted(name)} in {as_utf8(file.name)}. "
                        "Give each folder as a source of its own, or remove the wrong list."
                    )
        return {id_: name for id_, (name, _) in sorted(found.items())}

    def declared_classes(self) -> Sequence[str]:
        if self._names:
            return list(dict.fromkeys(self._names.values()))
        last = max((int(instance.label) for instance in self.instances()), default=-1)
        return list(map(str, range(last + 1)))

    def keypoint_defaults(self) -> dict[str, Any]:
        names, flip = self._config.keypoint_names, self._config.flip
        found = {"boxes.keypoint_names": names, "boxes.keypoint_flip": names and flip}
        return {key: value for key, value in found.items() if value}

    def check(self) -> Iterator[Notice]:
        if not self._names:
            message = (
                f"{as_utf8(self.path)} has no YAML or classes.txt that names its classes, so they "
                "are called by their ids. To name them, list them in source.classes."
            )
            yield Notice("note", "yolo", message)

    def entries(self) -> Iterator[Entry]:
        config = self._config
        keypoints = len(config.keypoint_names), config.keypoint_width
        form = RowForm(self._names, *keypoints, self.with_keypoints, self.with_outlines)
        for split, images in self._splits:
            pairs = [(image, self._label_of(image)) for image in images]
            is_annotated = any(label for _, label in pairs)
            if not is_annotated and split != "test":
                self.notify(
                    "warning",
                    f"no image of {split or 'it'} has a label file, so they are not annotated. The "
                    "labels of images/NAME.jpg are sought in labels/NAME.txt, and beside it.",
                )
            if is_annotated and (bare := [image.name for image, label in pairs if not label]):
                self.notify(
                    "warning" if 2 * len(bare) > len(pairs) else "note",
                    f"no label file was found for {counted(len(bare), 'image')} "
                    f"({quoted_list(bare, 3)}), so each is a background.",
                )
            read = functools.partial(
                self._entry, form, split, Objects(()) if is_annotated else None
            )
            yield from self.read_each(read, pairs)
        yield from self._without_images()

    def _entry(
        self,
        form: RowForm,
        split: str | None,
        empty: Objects | None,
        pair: tuple[File, File | None],
    ) -> Entry:
        image, label = pair
        if not label:
            return Entry(image, "", empty, split)
        try:
            return Entry(image, label.name, form.objects(self.text_of(label)), split)
        except Rejected as error:
            return Entry(image, label.name, None, split, str(error))

    def _label_of(self, image: File) -> File | None:
        folder, _, name = image.path.rpartition("/")
        labels, name = self._labels_for(folder), composed(name)
        return labels.get(stem_of(name)) or labels.get(name)

    def _labels_for(self, folder: str) -> dict[str, File]:
        """By stem, the text files beside a folder's images and in its counterpart in labels/."""
        if folder not in self._label_files:
            levels = folder.split("/")
            at = max(
                (n for n, name in enumerate(levels) if layout.IMAGES.fullmatch(name)), default=0
            )
            others = ("annotations", "Labels", "labels") if at else ()
            folders = [folder, *("/".join([*levels[:at], o, *levels[at + 1 :]]) for o in others)]
            self._label_files[folder] = {
                composed(stem_of(file.name)): file
                for each in folders
                for file in self._files_in(each)
                if file.name.lower().endswith(".txt") and not self.is_skipped(file.name)
            }
        return self._label_files[folder]

    def _files_in(self, folder: str) -> Iterator[File]:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            for entry in self.part.files.list_folder(folder):
                if not entry.is_folder:
                    yield File.of(self._name(path := f"{folder}/{entry.name}"), path, entry)

    def _name(self, path: str) -> str:
        name = path.removeprefix(f"{self.part.root}/")
        return name if name != path or "://" in path else posixpath.relpath(path, self.part.root)

    def _without_images(self) -> Iterator[Entry]:
        images = (image for _, own in self._splits for image in own)
        used = {label.path for image in images if (label := self._label_of(image))}
        for folder, labels in self._label_files.items():
            for stem, label in labels.items():
                if label.path in used:
                    continue
                # One that is there is in no list, or is spelled another way.
                image = self.finder.find(f"{folder}/{stem}")
                is_alone = image.problem or not self._label_of(image)
                if is_alone and FIRST_ROW.match(layout.head_text(self.part, label.path)):
                    problem = (
                        f"its image is missing: there is none of its name in {as_utf8(folder)}"
                    )
                    yield Entry(replace(label, problem=problem), "", None, None)

    @functools.cached_property
    def _splits(self) -> Splits:
        splits = self._of_config() or self._of_lists() or self._of_folders()
        if not any(self._label_of(image) for _, images in splits for image in images):
            raise BuildError(
                f"{as_utf8(self.path)}: no image with a label file was found. YOLO has "
                "labels/NAME.txt for images/NAME.jpg, or NAME.txt beside it. Check the folders, "
                "and the keys path, train and val in the YAML."
            )
        return splits

    def _of_config(self) -> Splits:
        config, found = self._config, dict[str, str]()
        for split, written in config.splits:
            said = f"{quoted(written)}, which {layout.tail(config.path, -1)} names for {split},"
            if not (path := config.locate(written, self.part)):
                level = "note" if split == "test" else "warning"
                self.notify(level, f"{said} is not there. Check it, or remove the key.")  # type: ignore[arg-type]
            elif found.setdefault(path, split) != split:
                self.notify(
                    "warning", f"{said} is also its {found[path]}, and is read only as that."
                )
        splits: dict[str | None, dict[str, File]] = {}
        for path, split in found.items():
            splits.setdefault(split, {}).update((f.path, f) for f in self._images_at(path))
        return [(split, list(images.values())) for split, images in splits.items()]

    def _of_lists(self) -> Splits:
        """Darknet's train.txt and valid.txt."""
        return [
            (split_name(file.name[:-4]), self._images_at(file.path))
            for file in self.files
            if is_usual_split(file.name.removesuffix(".txt"))
            and layout.is_image_name(layout.head_text(self.part, file.path).split("\n")[0].strip())
        ]

    def _of_folders(self) -> Splits:
        images = [
            f for f in self.files if layout.is_image_name(f.name) and not self.is_skipped(f.name)
        ]
        labelled = {posixpath.dirname(file.name) for file in images if self._label_of(file)}
        splits: dict[str | None, list[File]] = {}
        for file in images:
            folders = (folder := posixpath.dirname(file.name)).split("/")
            is_in_place = any(map(layout.IMAGES.fullmatch, folders)) or is_usual_split(folder)
            if folder in labelled or is_in_place:
                splits.setdefault(split_in(folder), []).append(file)
        return list(splits.items())

    @functools.cached_property
    def files(self) -> list[File]:
        folder = replace(self.part, folder="")
        return sorted(walk(folder, self.reader.exclusions, self.notices), key=str)

    def _images_at(self, path: str) -> list[File]:
        """Those in a folder, or in a list."""
        if (entry := self.part.files.stat(path)) and entry.is_folder:
            files = walk(replace(self.part, root=path, folder=""), self.reader.exclusions, [])
            named = (
                replace(f, name=self._name(f.path)) for f in files if layout.is_image_name(f.name)
            )
            return sorted((file for file in named if not self.is_skipped(file.name)), key=str)
        lines = [line for _, line in self.lines(path)]
        starts = [f"{posixpath.dirname(path)}/", ""]
        sample = lines[:: len(lines) // 20 + 1]
        start, dropped = layout.find_start(self.finder, starts, sample) or (starts[0], 0)
        return [self.finder.find(layout.within(start, line, dropped)) for line in lines]


def _is_yaml(name: str) -> bool:
    return name.lower().endswith(YAML_ENDINGS)
