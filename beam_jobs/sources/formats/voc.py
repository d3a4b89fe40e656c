"""Pascal VOC: an XML file for each image, and lists of the splits in ImageSets/Main/.

An object's `part` is no object. XML that declares entities is rejected. With `boxes.instances`, the
lists are those in ImageSets/Segmentation/.
"""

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
from beam_jobs.sources.objects.shapes import (
    bounds,
    class_name,
    numbers,
    numbers_in_png,
    rle_of,
    stated_size,
    turned,
)
from beam_jobs.sources.objects.sidecars import Sidecars
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_START = re.compile(r"<annotation[\s>].*<(?:object|size|filename)[\s>]", re.DOTALL)
_LIST = r"(|.*/)ImageSets/(?:{}/)?(train|val|valid|test|trainval)\.txt"
_OBJECT_MASK = re.compile(r"(|.*/)SegmentationObject/(.*\.png)", re.IGNORECASE)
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
        lists, outside, unmasked = dict(self._lists), [], []
        self.left_out |= {f.path: "a mask" for f in self.files if _MASKS.search(f.name)}
        for sidecar, entry in self.read_each(lambda file: (file, self.entry(file)), self.sidecars):
            places = lists.pop(pairing_key(sidecar.name), {})
            if not entry:
                continue
            if self._masks and pairing_key(sidecar.name) not in self._masks:
                unmasked.append(entry.file.name)
                self.left_out[entry.file.path] = "it has no mask in SegmentationObject"
            elif places or not self._lists or self.recipe.columns.split is False:
                yield from (entry._replace(split=split) for split in places or [entry.split])
            else:
                outside.append(entry.file.name)
                self.left_out[entry.file.path] = "it is in none of the lists in ImageSets"
        yield from self._without_xml(lists)
        remedy = "To take them, add them to a list, or split afresh with columns.split = false."
        self.warn_of(outside, "image", "in none of the lists in ImageSets, and left out", remedy)
        remedy = "To take them, do without boxes.instances."
        self.warn_of(
            unmasked, "image", "without a mask in SegmentationObject, and left out", remedy
        )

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
        names = [file.name for file in self.files if not self.is_skipped(file.name)]
        # Only some images have masks, and those have splits of their own.
        for task in ["Segmentation"] * bool(self._masks) + ["Main"]:
            pattern = re.compile(_LIST.format(task), re.IGNORECASE)
            if any(matches := list(map(pattern.fullmatch, names))):
                break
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

    @functools.cached_property
    def _masks(self) -> dict[str, File]:
        """By `pairing_key`, if instances are asked for."""
        files = self.files if self.recipe.boxes.instances else []
        matches = (
            (_OBJECT_MASK.fullmatch(f.name), f) for f in files if not self.is_skipped(f.name)
        )
        return {pairing_key(match[1] + match[2]): file for match, file in matches if match}

    def entry(self, sidecar: File) -> Entry | None:
        written, objects, problem = "", None, ""
        try:
            if (root := self._parse(sidecar)).tag.rpartition("}")[2] != "annotation":
                return None
            written = _text(root, "filename")
            found = enumerate(root.iterfind("{*}object"), 1)
            instances = tuple(self._instance(element, f"object {n}") for n, element in found)
            if mask := self._masks.get(pairing_key(sidecar.name)):
                instances = self._with_masks(instances, mask)
            size_px = stated_size(_text(root, "size/{*}height"), _text(root, "size/{*}width"))
            objects = Objects(instances, size_px=size_px)
        except Rejected as error:
            problem = str(error)
        image = self.image_of(sidecar, written)
        return Entry(image, sidecar.name, objects, self.split_of(sidecar, image), problem)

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
        box = left, top, right, bottom
        if rotation := _text(element, "attributes/attribute[name='rotation']/value"):
            (degrees,) = numbers([rotation], f"the rotation of {place}")
            if degrees:
                polygons = (turned(box, degrees),)
                box, outline = bounds(polygons), polygons if self.with_outlines else ()
        return Instance(label, box, is_difficult, (), outline, place)

    def _with_masks(self, instances: tuple[Instance, ...], file: File) -> tuple[Instance, ...]:
        """A pixel's value is its object's place in the XML, counted from 1."""
        try:
            with self.part.files.open(file.path) as opened:
                numbered = numbers_in_png(opened.read())
        except (OSError, Rejected) as error:
            raise Rejected(f"{file.name}: {error}") from None
        masked = []
        for number, instance in enumerate(instances, 1):
            mask = numbered == number
            left, top, right, bottom = (max(round(edge), 0) for edge in instance.box)
            if not 0 < mask.sum() <= 2 * mask[top : bottom + 1, left : right + 1].sum():
                raise Rejected(
                    f"the pixels of value {number} in {file.name} do not lie in the box of "
                    f"{instance.place}. Number the masks from 1, in the order of the XML"
                )
            masked.append(instance._replace(outline=rle_of(mask)))
        return tuple(masked)

    def _outline(self, element: "Element", place: str) -> tuple[tuple[float, ...], ...]:
        """Roboflow adds <polygon><x1>…</x1><y1>…</y1>."""
        points = [child.text for child in element.iterfind("polygon/*") if child.tag[0] in "xy"]
        return (numbers(points, f"the <polygon> of {place}"),) if points else ()


def _text(element: "Element", path: str) -> str:
    return element.findtext("{*}" + path, "").strip()
