"""Pascal VOC: an XML file for each image, and lists of the splits in ImageSets/Main/."""

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from beam_jobs.annotations import Instance, Objects
from beam_jobs.errors import Rejected
from beam_jobs.sources.files import File
from beam_jobs.sources.names import quoted, split_name
from beam_jobs.sources.objects.annotated import Entry
from beam_jobs.sources.objects.layout import has_annotation, is_image_name, pairing_key
from beam_jobs.sources.objects.shapes import class_name, numbers, stated_size
from beam_jobs.sources.objects.sidecars import Sidecars
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_START = re.compile(r"<annotation[\s>].*<(?:object|size|filename)[\s>]", re.DOTALL)
_LIST = re.compile(r"(|.*/)ImageSets/(?:Main/)?(train|val|valid|test|trainval)\.txt", re.IGNORECASE)
_MASKS = re.compile(r"(?:^|/)Segmentation(?:Class|Object)")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class Voc(Sidecars):
    title = "Pascal VOC"
    ending = ".xml"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return has_annotation(whole, top, ".xml", _START.search)

    def entries(self) -> Iterator[Entry]:
        lists, outside = dict(self._lists), []
        self.left_out |= {f.path: "a mask" for f in self.files if _MASKS.search(f.name)}
        for sidecar, entry in self.read_each(lambda file: (file, self.entry(file)), self.sidecars):
            places = lists.pop(pairing_key(sidecar.name), {})
            if not entry:
                continue
            if places or not self._lists or self.recipe.columns.split is False:
                yield from (entry._replace(split=split) for split in places or [entry.split])
            else:
                outside.append(entry.file.name)
                self.left_out[entry.file.path] = "it is in none of the lists in ImageSets"
        yield from self._without_xml(lists)
        remedy = "To take them, add them to a list, or split afresh with columns.split = false."
        self.warn_of(outside, "image", "in none of the lists in ImageSets, and left out", remedy)

    def _without_xml(self, lists: dict[str, dict[str, str]]) -> Iterator[Entry]:
        for key, places in lists.items():
            absent = File(key, f"{self.part.root}/{key}", problem="there is no image of this name")
            file = self.images.get(key, [absent])[0]
            for split, place in places.items():
                problem = "" if split == "test" or file.problem else "it has no XML file"
                yield Entry(file, place, None, split, problem)

    @functools.cached_property
    def _lists(self) -> dict[str, dict[str, str]]:
        """By `pairing_key`, the splits that list an image, each with the line."""
        found: dict[str, dict[str, str]] = {}
        matches = (_LIST.fullmatch(f.name) for f in self.files if not self.is_skipped(f.name))
        # trainval repeats train and val, so it counts only for what they leave.
        for match in sorted(filter(None, matches), key=lambda m: m[2].lower() == "trainval"):
            is_both = match[2].lower() == "trainval"
            for number, line in self.lines(match[0]):
                has_ending = is_image_name(line) or line.lower().endswith(".xml")
                key = pairing_key(match[1] + line.replace("\\", "/") + ("" if has_ending else "."))
                places = found.setdefault(key, {})
                if not (is_both and places.keys() - {"test"}):
                    split = "train" if is_both else split_name(match[2]) or ""
                    places.setdefault(split, f"{match[0]}, line {number}")
        return found

    def entry(self, sidecar: File) -> Entry | None:
        written, objects, problem = "", None, ""
        try:
            if (root := self._parse(sidecar)).tag.rpartition("}")[2] != "annotation":
                return None
            written = _text(root, "filename")
            found = enumerate(root.iterfind("{*}object"), 1)
            instances = tuple(self._instance(element, f"object {n}") for n, element in found)
            size_px = stated_size(_text(root, "size/{*}height"), _text(root, "size/{*}width"))
            objects = Objects(instances, size_px=size_px)
        except Rejected as error:
            problem = str(error)
        image = self.image_of(sidecar, written)
        return Entry(image, sidecar.name, objects, self.split_of(sidecar), problem)

    def _parse(self, sidecar: File) -> "Element":
        from defusedxml import DefusedXmlException, ElementTree

        try:
            return ElementTree.fromstring(self.text_of(sidecar).lstrip())
        except DefusedXmlException:
            raise Rejected("its XML declares entities, which are not read. Remove them") from None
        except ElementTree.ParseError as error:
            raise Rejected(f"its XML is malformed: {error}") from None

    def _instance(self, element: "Element", place: str) -> Instance:
        if not (label := class_name(_text(element, "name"))):
            raise Rejected(f"{place} has no <name>")
        texts = [_text(element, f"bndbox/{{*}}{corner}") for corner in _CORNERS]
        if "" in texts:
            raise Rejected(f"{place} has no <{_CORNERS[texts.index('')]}> in a <bndbox>")
        # VOC counts from 1 and many tools from 0. As written, both are right within a pixel.
        left, top, right, bottom = numbers(texts, f"the <bndbox> of {place}")
        if (is_difficult := _FLAGS.get((flag := _text(element, "difficult")).lower())) is None:
            raise Rejected(f"<difficult> of {place} must be 0 or 1, and is {quoted(flag)}")
        outline = self._outline(element, place) if self.with_outlines else ()
        return Instance(label, (left, top, right, bottom), is_difficult, (), outline, place)

    def _outline(self, element: "Element", place: str) -> tuple[tuple[float, ...], ...]:
        """Roboflow adds <polygon><x1>…</x1><y1>…</y1>."""
        points = [child.text for child in element.iterfind("polygon/*") if child.tag[0] in "xy"]
        return (numbers(points, f"the <polygon> of {place}"),) if points else ()


def _text(element: "Element", path: str) -> str:
    return element.findtext("{*}" + path, "").strip()
