"""COCO: JSON files of images, annotations and categories, usually one for each split.

Of a folder's files, `instances*` are read if there are any, else all with boxes, else the captions.
One whose images are all absent is passed over. An image's other keys are columns.
"""

import contextlib
import functools
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from beam_jobs.annotations import Objects
from beam_jobs.errors import BuildError, Rejected, UsageError
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import File
from beam_jobs.sources.finder import join
from beam_jobs.sources.layouts import split_in
from beam_jobs.sources.names import as_utf8, is_junk, quoted
from beam_jobs.sources.objects import coco_objects, layout
from beam_jobs.sources.objects.annotated import Annotated, Entry
from beam_jobs.sources.objects.coco_file import CocoFile, Content, Wanted, content_of, id_key
from beam_jobs.sources.objects.shapes import stated_size
from beam_jobs.sources.opening import find_root
from beam_jobs.sources.parts import Part
from beam_jobs.sources.tables.table import Hints
from beam_jobs.sources.tables.text import open_text, text_of_head
from beam_jobs.sources.walk import Names, names_in

_TASK = re.compile(r"(?:instances|person_keypoints|captions)(?=_[^/]*\Z)")
_CAPTIONS = ("caption", "captions")
_SAMPLED_IMAGES = 20
# A folder with more JSON files has one for each image.
_MAX_FILES = 40

_parsed: dict[str, tuple[object, CocoFile]] = {}
"""By path, from the survey until the listing ends, so that a file is parsed once."""
_contents: dict[tuple[str, int, str], Content] = {}
"""By path, size and version. To learn one may take reading a file's whole list of images."""


def _content(part: Part, path: str, hints: Hints) -> Content | None:
    file, head = part.files.file(path, ""), None
    if (key := (path, file.size_bytes, file.version)) in _contents:
        return _contents[key]
    if not file.problem:
        with contextlib.suppress(OSError, BuildError), open_text(path, hints) as raw:
            head = text_of_head(raw.read(4096), hints.encoding)
    if content := content_of(path, head, hints) if head is not None else None:
        _contents[key] = content
    return content


def _candidates(whole: Part, top: Names) -> Iterator[str]:
    if whole.file:
        yield from [whole.file] * whole.file.lower().endswith((".json", ".json.gz"))
    for folder, files in layout.near_folders(whole, top):
        names = sorted(name for name in files if name.lower().endswith(".json"))
        names = (
            names if len(names) <= _MAX_FILES else [n for n in names if "coco" in n][:_MAX_FILES]
        )
        yield from (f"{whole.root}/{folder}{name}" for name in names)


class Coco(Annotated):
    title = "COCO"
    takes_root = True
    unlisted = "no annotation file lists it"
    unlisted_remedy = 'If they are backgrounds, add them to "images".'

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        fitting = ("objects", "captions", "images", "other")[: 4 if whole.file else 2]
        hints = Hints(files=whole.files)
        # The files of held-out splits are the shorter.
        paths = sorted(_candidates(whole, top), key=lambda path: "train" in layout.tail(path, -1))
        return any(_content(whole, path, hints) in fitting for path in paths)

    @staticmethod
    def cut(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> list[Part]:
        """A file in annotations/ names its inputs as the dataset's folder does."""
        above, _, name = whole.root.rpartition("/")
        if whole.file and recipe.source.root is None and layout.ANNOTATIONS.fullmatch(name):
            return [replace(whole, root=above)]
        return [whole]

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        self._asks_captions = any(name in self.hints.wanted for name in _CAPTIONS)
        self._opened: set[str] = set()
        own = {*self.reader.columns, *_CAPTIONS}
        self._image_keys = tuple(sorted(set(self.hints.wanted) - own))

    @functools.cached_property
    def _paths(self) -> list[str]:
        """The files that give the inputs. Those named for a split come first."""
        part = self.part
        if part.file:
            return [part.file]
        found = self._contents_of(_candidates(part, names_in(part.root, part.files)))
        if not any(found.values()):
            found = self._contents_of(f.path for f in self.files if f.name.endswith(".json"))
        best = "objects" if "objects" in found.values() else "captions"
        main = [path for path, content in found.items() if content == best]
        # The official download has other views of the same images beside the instances.
        main = [path for path in main if layout.tail(path, -1).startswith("instances")] or main
        main += [
            path for path, content in found.items() if content == "images" and self._split_of(path)
        ]
        if not main:
            raise BuildError(
                f"{as_utf8(part.root)} has no COCO file of boxes or captions. Give the file as "
                "the source, or check source.format."
            )
        return sorted(main, key=lambda path: self._split_of(path) is None)

    def _contents_of(self, paths: Iterable[str]) -> dict[str, Content | None]:
        paths = (path for path in paths if not self.is_skipped(self._relative(path)))
        return {path: _content(self.part, path, self.hints) for path in paths}

    def _relative(self, path: str) -> str:
        return path.removeprefix(f"{self.part.root}/")

    def _split_of(self, path: str) -> str | None:
        return None if self.part.file else split_in(self._relative(path))

    def _file(self, path: str) -> CocoFile:
        file = self.part.files.file(path, "")
        wanted = Wanted(self.with_outlines, self.with_keypoints, self._image_keys)
        state = (file.size_bytes, file.version, self.hints.encoding, wanted)
        if (held := _parsed.get(path)) is None or held[0] != state:
            held = _parsed[path] = state, CocoFile(path, self.hints, wanted)
        self._opened.add(path)
        return held[1]

    def _beside(self, path: str, task: str) -> CocoFile:
        """The file of the same images for another task, if there is one, and else this file."""
        folder, _, name = path.rpartition("/")
        other = f"{folder}/{task}{name[match.end() :]}" if (match := _TASK.match(name)) else path
        return self._file(other if self.has(other) else path)

    @functools.cached_property
    def _has_only_captions(self) -> bool:
        file = self._file(self._paths[0])
        first = next((a for id_ in file.places for a in file.annotations(id_)), None)
        return bool(first and first.caption is not None and not (first.bbox or first.segmentation))

    def own_defaults(self) -> dict[str, Any]:
        found = super().own_defaults()
        if not self._has_only_captions:
            return found
        if self.recipe.columns.boxes:
            raise UsageError(
                f"{as_utf8(self.path)} has captions and no boxes. Remove columns.boxes."
            )
        return {"columns.keep": {"caption": "string"}}

    def declared_classes(self) -> Sequence[str]:
        files = map(self._file, self._paths)
        return list(dict.fromkeys(c for f in files for c in coco_objects.declared_classes(f)))

    def has_outlines(self) -> bool:
        return any(self._file(path).has_outlines for path in self._paths)

    def keypoint_defaults(self) -> dict[str, Any]:
        files = [self._beside(path, "person_keypoints") for path in self._paths]
        return {"boxes.keypoint_names": n} if (n := coco_objects.keypoint_names(files)) else {}

    def listing(self) -> Iterator[Input | Notice]:
        try:
            yield from super().listing()
        finally:
            for path in self._opened:
                _parsed.pop(path, None)

    def entries(self) -> Iterator[Entry]:
        splits: dict[str, set[str | None]] = {}
        absent = [p for p in self._paths if len(self._file(p).images) > _SAMPLED_IMAGES]
        absent = [path for path in absent if self._start(path) is None]
        for path in self._paths:
            name, split = self._relative(path), self._split_of(path)
            if path in absent and len(absent) < len(self._paths):
                remedy = "If they belong in the dataset, put them in a folder named for the split."
                self.notify(
                    "warning", f"the images of {name} are not there, so it is not read. {remedy}"
                )
                continue
            own, repeated = [], []
            for entry in self._entries(path, name, split):
                earlier = splits.get(entry.file.path)
                if earlier and (split is None or split in earlier):
                    repeated += [entry.file.name] * (entry.objects is not None)
                else:
                    own.append(entry.file.path)
                    yield entry
            for image in own:
                splits.setdefault(image, set()).add(split)
            fate = f"in an earlier file too, so what {as_utf8(name)} says of it is not read"
            self.warn_of(repeated, "image", fate, "To read that file, give it as the source.")

    def _entries(self, path: str, name: str, split: str | None) -> Iterator[Entry]:
        file = self._file(path)
        posed = self._beside(path, "person_keypoints") if self.with_keypoints else None
        described = self._beside(path, "captions") if self._asks_captions else None
        names, ids = coco_objects.class_names(file), Counter(id_key(i["id"]) for i in file.images)
        start, dropped = self._start(path) or (self._starts(path)[0], 0)
        if (lies_in := split_in(start)) and split and lies_in != split:
            self.notify(
                "warning", f"the images of {name} were found in {quoted(start)}. Check that."
            )
        is_annotated = bool(file.places) or split in ("train", "validation")
        is_annotated &= not self._has_only_captions
        for image in file.images:
            id_, objects, problem = id_key(image["id"]), None, ""
            origin = f"{name}, image {id_[:50]}"
            cells = {key: image[key] for key in self._image_keys if image[key] is not None}
            if described:
                texts = (a.caption for a in described.annotations(id_) if a.caption is not None)
                if caption := "\n".join(" ".join(str(text).split()) for text in texts):
                    cells |= dict.fromkeys(_CAPTIONS, caption)
            try:
                if ids[id_] > 1:
                    raise Rejected("another image has its id, so their annotations are mixed")
                objects = self._objects(image, file, posed, names) if is_annotated else None
            except Rejected as error:
                problem = str(error)
            found = File(origin, origin, problem="it has no file_name")
            if written := _written(image):
                found = self.finder.find(layout.within(start, written, dropped))
            yield Entry(found, origin, objects, split, problem, cells)
        shared = [
            n for n, count in Counter(coco_objects.declared_classes(file)).items() if count > 1
        ]
        fate = f"that of several categories in {as_utf8(name)}, which become one class"
        self.warn_of(shared, "name", fate, "To keep them apart, rename them.")
        strays = [id_ for id_ in file.places if id_ not in ids]
        fate = f'named by annotations in {as_utf8(name)} but not in its "images", so those are lost'
        self.warn_of(strays, "image id", fate, "Add the images, or remove the annotations.")

    def _objects(
        self, image: dict[str, Any], file: CocoFile, posed: CocoFile | None, names: dict[str, str]
    ) -> Objects:
        id_, count = id_key(image["id"]), len(self.recipe.boxes.keypoint_names or ())
        poses = {a.id: a for a in posed.annotations(id_)} if posed and posed is not file else {}
        instances = []
        for annotation in file.annotations(id_):
            pose = poses.get(annotation.id, annotation) if poses else annotation
            keypoints = coco_objects.keypoints_of(pose, posed, count) if posed else ()
            instance = coco_objects.instance_of(annotation, names, self.with_outlines, keypoints)
            instances.append(instance)
        return Objects(tuple(instances), size_px=stated_size(image["height"], image["width"]))

    def _start(self, path: str) -> tuple[str, int] | None:
        images = self._file(path).images
        sample = filter(None, map(_written, images[:: len(images) // _SAMPLED_IMAGES + 1]))
        return layout.find_start(self.finder, self._starts(path), list(sample))

    def _starts(self, path: str) -> list[str]:
        """The folders in which a file's images may lie, the likeliest first."""
        root, files = self.part.root, self.part.files
        here = posixpath.dirname(path)
        words = layout.tail(path, -1).partition(".")[0].split("_")
        # instances_train2017.json is of train2017/.
        named = [name for n in range(len(words)) if (name := "_".join(words[n:]))]
        given = root if self.part.file else find_root(root, self.recipe, files)
        bases = [given] if self.recipe.source.root else [here, posixpath.dirname(here), root]
        within = [f for name in named for f in (name, f"images/{name}", f"{name}/images")]
        starts = [join(base, f) for f in [*within, ".", "images", "data"] for base in bases]
        others = sorted(name for name in names_in(given, files).folders if not is_junk(name))
        others.sort(key=lambda name: split_in(name) != split_in(self._relative(path)))
        starts += [f"{given}/{name}{end}" for name in others[:20] for end in ("", "/images")]
        starts = [
            s for s in dict.fromkeys(starts) if s == given or s.startswith((f"{root}/", given))
        ]
        starts = [s for s in starts if s == given or ((e := files.stat(s)) and e.is_folder)]
        return ["" if start == root else f"{self._relative(start)}/" for start in starts]


def _written(image: dict[str, Any]) -> str:
    # LVIS has only links, which end in the folder and the name.
    return str(image["file_name"] or "/".join(str(image["coco_url"] or "").split("/")[-2:])).strip()
