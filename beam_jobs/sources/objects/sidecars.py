"""`Sidecars`: the base of the formats with one annotation file for each image, which names it."""

import functools
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from beam_jobs.sources.files import File
from beam_jobs.sources.layouts import split_in
from beam_jobs.sources.objects.annotated import Annotated, Entry
from beam_jobs.sources.objects.layout import is_image_name, pairing_key, tail
from beam_jobs.sources.objects.shapes import class_name

_CLASS_LISTS = ("classes.txt", "labels.txt", "class_names.txt", "labelmap.txt", "label_list.txt")
NO_CLASSES = ("__ignore__", "_background_", "__background__")


class Sidecars(Annotated):
    ending = ""

    def entry(self, sidecar: File) -> Entry | None:
        """None if the file is of another kind after all."""
        raise NotImplementedError

    def entries(self) -> Iterator[Entry]:
        return filter(None, self.read_each(self.entry, self.sidecars))

    @functools.cached_property
    def sidecars(self) -> list[File]:
        files = (file for file in self.files if file.name.lower().endswith(self.ending))
        return [file for file in files if not self.is_skipped(file.name)]

    @functools.cached_property
    def images(self) -> dict[str, list[File]]:
        """By `pairing_key`."""
        found = defaultdict(list)
        for file in self.files:
            if is_image_name(file.name):
                found[pairing_key(file.name)].append(file)
        return dict(found)

    @functools.cached_property
    def _elsewhere(self) -> dict[str, list[File]]:
        """By stem, the images, if their folders and those of the annotations never correspond."""
        keys = [pairing_key(file.name) for file in self.sidecars]
        found: dict[str, list[File]] = defaultdict(list)
        if not any(key in self.images for key in keys):
            stems = Counter(tail(key, -1) for key in keys)
            for key, files in self.images.items():
                if stems[stem := tail(key, -1)] == 1:
                    found[stem] += [f for f in files if not self.is_skipped(f.name)]
        return dict(found)

    def image_of(self, sidecar: File, written: str = "") -> File:
        """The image of its own name comes first: renaming both leaves the written name stale."""
        folder, name = posixpath.dirname(sidecar.name), tail(written, -1)
        named = posixpath.join(folder, name)
        alike = self.images.get(pairing_key(sidecar.name)) or self.images.get(pairing_key(named))
        if not alike:
            found = self.finder.find(posixpath.join(folder, written)) if written else None
            if found and not found.problem:
                return found
            alike = self._elsewhere.get(pairing_key(tail(sidecar.name, -1)), [])
        alike = [f for f in alike if tail(f.name, -1) == name] or alike
        if len(alike) > 1:
            problem = f"it could describe {alike[0].name} or {alike[1].name}; name one in it"
            return File(sidecar.name, sidecar.path, problem=problem)
        if alike:
            return alike[0]
        problem = f"its image is missing: {name or 'none has its name'}"
        return File(sidecar.name, sidecar.path, problem=problem)

    def split_of(self, sidecar: File, image: File) -> str | None:
        return split_in(posixpath.dirname(sidecar.name)) or split_in(posixpath.dirname(image.name))

    def declared_classes(self) -> Sequence[str]:
        listed = (file for file in self.files if tail(file.name, -1).lower() in _CLASS_LISTS)
        if not (file := min(listed, key=lambda file: file.name.count("/"), default=None)):
            return ()
        names = [line for _, line in self.lines(file.name) if not line.startswith("#")]
        if file.name.lower().endswith("labelmap.txt"):
            # CVAT's, whose lines are NAME:COLOUR:PARTS:ACTIONS.
            names = [n for line in names if (n := line.partition(":")[0]) != "background"]
        classes = [name for name in dict.fromkeys(map(class_name, names)) if name not in NO_CLASSES]
        # A file of such a name may list anything.
        first = next(self.instances(), None)
        return classes if first is None or first.label in classes else ()
