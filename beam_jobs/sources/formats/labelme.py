"""labelme: a JSON file of shapes for each image, which may hold the image too."""

import base64
import json
import math
import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from beam_jobs.annotations import Instance, Objects, Rle
from beam_jobs.errors import Rejected
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import File
from beam_jobs.sources.names import quoted
from beam_jobs.sources.objects import shapes
from beam_jobs.sources.objects.annotated import Entry
from beam_jobs.sources.objects.layout import has_annotation
from beam_jobs.sources.objects.sidecars import NO_CLASSES, Sidecars
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names

_START = re.compile(r'"shapes"\s*:\s*\[.*"(?:points|imagePath)"|"imageData"\s*:', re.DOTALL)
_FEWEST_POINTS = {"rectangle": 2, "circle": 2, "mask": 2, "polygon": 3, "oriented_rectangle": 4}
_CIRCLE = [math.tau * step / 64 for step in range(64)]


class _Shape(NamedTuple):
    label: str
    type: str
    points: tuple[float, ...]
    group: str | None
    mask: Any
    place: str


class Labelme(Sidecars):
    title = "labelme's annotations"
    ending = ".json"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return has_annotation(whole, top, ".json", _START.search, needs_image=False)

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        self._point_names: dict[str, None] = {}
        self._with_unread_shapes: set[str] = set()

    def keypoint_defaults(self) -> dict[str, Any]:
        for _ in self.entries():
            pass
        return {"boxes.keypoint_names": list(self._point_names)} if self._point_names else {}

    def inputs(self) -> Iterator[Input]:
        yield from super().inputs()
        fate = "read without its lines and points, which are no objects"
        remedy = "To store points, set boxes.keypoints = true."
        self.warn_of(sorted(self._with_unread_shapes), "file", fate, remedy)

    def entry(self, sidecar: File) -> Entry | None:
        image, objects, problem, cells = self.image_of(sidecar), None, "", {}
        try:
            document = _parse(self.text_of(sidecar))
            if not (isinstance(document, dict) and isinstance(document.get("shapes"), list)):
                return None
            image = self.image_of(sidecar, written := str(document.get("imagePath") or ""))
            if image.problem and document.get("imageData"):
                name = sidecar.name[: -len(self.ending)] + posixpath.splitext(written)[1]
                cells = {"path": name, "data": _decoded(document["imageData"], "imageData")}
            objects = self._objects(document, sidecar.name)
        except Rejected as error:
            problem = str(error)
        return Entry(image, sidecar.name, objects, self.split_of(sidecar, image), problem, cells)

    def _objects(self, document: dict[str, Any], name: str) -> Objects:
        size_px = shapes.stated_size(document.get("imageHeight"), document.get("imageWidth"))
        # Shapes with one label and one group_id are the pieces of one object.
        pieces: dict[tuple[str, str], list[_Shape]] = {}
        points = []
        for shape in (_shape(each, f"shape {n}") for n, each in enumerate(document["shapes"], 1)):
            if shape.type == "point" and self.with_keypoints:
                points.append(shape)
            elif shape.type not in _FEWEST_POINTS:
                self._with_unread_shapes.add(name)
            elif shape.label not in NO_CLASSES:
                is_alone = shape.group is None or shape.type == "mask"
                key = shape.place if is_alone else str(shape.group)
                pieces.setdefault((shape.label, key), []).append(shape)
        self._point_names |= dict.fromkeys(point.label for point in points)
        owned = _points_by_owner(points, [own[0] for own in pieces.values()])
        instances = (self._instance(own, owned[own[0].place], size_px) for own in pieces.values())
        return Objects(tuple(instances), size_px=size_px)

    def _instance(
        self, pieces: list[_Shape], points: dict[str, _Shape], size_px: tuple[int, int] | None
    ) -> Instance:
        first, polygons = pieces[0], tuple(map(_polygon, pieces))
        box = shapes.bounds(polygons)
        outline: tuple[tuple[float, ...], ...] | Rle = polygons if self.with_outlines else ()
        if first.type == "mask":
            # Its corners are those of its first and last pixel.
            box = (box[0], box[1], box[2] + 1, box[3] + 1)
            if outline and size_px:
                corner = int(box[0]), int(box[1])
                outline = shapes.rle_of_png(_decoded(first.mask, first.place), size_px, corner)
        names = self.recipe.boxes.keypoint_names or ()
        if names and (unknown := sorted(points.keys() - set(names))):
            raise Rejected(f"the point {quoted(unknown[0])} is not in boxes.keypoint_names")
        each = ((*points[n].points[:2], 2.0) if n in points else (0.0, 0.0, 0.0) for n in names)
        keypoints = tuple(value for triple in each for value in triple) if points else ()
        return Instance(first.label, box, False, keypoints, outline, first.place)


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Rejected(f"its annotation file is not valid JSON: {error}") from None


def _decoded(text: Any, what: str) -> bytes:
    try:
        return base64.b64decode(text)
    except (ValueError, TypeError):
        raise Rejected(f"{what} is not in base64") from None


def _shape(shape: Any, place: str) -> _Shape:
    if not (isinstance(shape, dict) and (label := shapes.class_name(shape.get("label")))):
        raise Rejected(f"{place} has no label")
    kind, pairs = str(shape.get("shape_type") or "polygon").lower(), shape.get("points")
    if kind not in (*_FEWEST_POINTS, "rotation", "point", "points", "line", "linestrip"):
        raise Rejected(f"{place} is of the unknown type {quoted(kind)}")
    kind = "polygon" if kind == "rotation" else kind
    fewest = _FEWEST_POINTS.get(kind, 1)
    is_list = isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs)
    if not (is_list and pairs and len(pairs) >= fewest):
        raise Rejected(f"{place} is a {kind}, and needs {fewest} or more points as [x, y]")
    points = shapes.numbers([value for pair in pairs for value in pair], f"the points of {place}")
    group = None if shape.get("group_id") is None else str(shape["group_id"])
    return _Shape(label, kind, points, group, shape.get("mask"), place)


def _polygon(shape: _Shape) -> tuple[float, ...]:
    if shape.type == "circle":
        (x, y), radius = shape.points[:2], math.dist(shape.points[:2], shape.points[2:4])
        rim = ((x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in _CIRCLE)
        return tuple(value for point in rim for value in point)
    if shape.type in ("rectangle", "mask"):
        left, top, right, bottom = shapes.bounds([shape.points])
        return left, top, right, top, right, bottom, left, bottom
    return shape.points


def _points_by_owner(points: list[_Shape], objects: list[_Shape]) -> dict[str, dict[str, _Shape]]:
    """A point is of the object with its group_id, or of the only one."""
    owned: dict[str, dict[str, _Shape]] = {shape.place: {} for shape in objects}
    for point in points:
        owners = [shape for shape in objects if shape.group == point.group] or objects
        if len(owners) != 1:
            raise Rejected(
                f"{point.place} is a point of no one object. Give it its object's group_id"
            )
        if owned[owners[0].place].setdefault(point.label, point) is not point:
            raise Rejected(f"{point.place} is a second point {quoted(point.label)} of one object")
    return owned
