"""Checks a source's objects against their picture, and brings them to its stored form."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_jobs import annotations
from beam_jobs.errors import Rejected, UsageError
from beam_jobs.media.image import outlines
from beam_jobs.media.image.geometry import Geometry
from beam_jobs.media.image.picture import Picture, turn_upright, upright_size
from beam_jobs.media.image.stored import mask_bits
from beam_jobs.media.limits import MAX_DECODED_BYTES
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.keypoints import keypoint_flip
from readers.media.pictures import Size
from readers.ops.op import BadResult
from readers.ops.picture_objects import Objects

# Files round their numbers, so a box that ends at the edge may pass it by a little.
_TOLERANCE_PX = 0.1
_FAR_OUTSIDE = 0.5


@dataclass(slots=True)
class _ToStored:
    """The map from the picture that was annotated to the stored one."""

    size_px: Size
    orientation: int
    geometry: Geometry

    def points(self, xy: np.ndarray) -> np.ndarray:
        if self.orientation != 1:
            xy = xy[..., ::-1] if self.orientation > 4 else xy
            flips = [self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)]
            xy = np.where(flips, upright_size(self.size_px, self.orientation)[::-1] - xy, xy)
        return self.geometry.points(xy)

    def resample(self, values: np.ndarray, beyond: int | None, blends: bool) -> np.ndarray:
        return self.geometry.fit_mask(turn_upright(values, self.orientation), beyond or 0)


class Placed:
    """The objects of one picture. Raises `Rejected` where they cannot have been drawn on it."""

    def __init__(
        self, given: annotations.Objects, picture: Picture, geometry: Geometry, recipe: Recipe
    ) -> None:
        self._given, self._recipe = given, recipe
        orientation, self.is_guessed = _orientation(given, picture, recipe)
        size_px = upright_size(picture.size_px, picture.orientation if orientation == 1 else 1)
        self._map = _ToStored(size_px, orientation, geometry)
        self._unit_px = np.array(size_px[::-1] if given.is_relative else (1, 1), float)
        self.corrections: list[str] = []
        _check_scale(given)

    def objects(self) -> Objects:
        """Their labels are their places among the given ones."""
        spec, size_px = self._recipe.boxes, self._map.geometry.final_px
        boxes = self._usable_boxes()
        instances = [self._given.instances[place] for place in boxes]
        objects = Objects(
            np.array(list(boxes.values()), float).reshape(-1, 4),
            np.array(list(boxes), np.int64),
            np.array([instance.is_crowd for instance in instances], bool),
            min_visible=spec.min_visible,
        )
        if spec.keypoints:
            keypoints = [self._named(self._keypoints, place) for place in boxes]
            objects.keypoints = np.reshape(
                keypoints, (len(boxes), len(spec.keypoint_names or ()), 3)
            )
            objects.keypoint_flip = keypoint_flip(spec)
        if self._recipe.augment.ops and any(instance.outline for instance in instances):
            objects.outlines = [self._named(outlines.hull_of, place) for place in boxes]
        try:
            objects = objects.moved(self._map, size_px)
        except BadResult as error:
            raise Rejected(f"its orientation tag mirrors it, and {error}") from None
        places = objects.labels.tolist()
        for place in sorted(boxes.keys() - places):
            self._correct("dropped", place, annotations.CUT_OFF)
        if spec.instances:
            if len(places) * math.prod(size_px) > MAX_DECODED_BYTES:
                raise Rejected(
                    f"too large: its {len(places):,} instance masks have over "
                    f"{MAX_DECODED_BYTES:,} pixels. Set image.short_side_px to shrink it"
                )
            objects.instances = np.empty((len(places), *size_px), bool)
            for mask, place in zip(objects.instances, places, strict=True):
                mask[:] = self._stored_mask(place)
        return objects

    def painted(self) -> np.ndarray:
        """Class ids, with 0 for the background. Smaller objects lie on larger ones."""
        recipe, geometry, instances = self._recipe, self._map.geometry, self._given.instances
        if not (classes := recipe.source.classes):
            raise UsageError(
                "columns.mask paints a mask from the objects, which takes their class ids. List "
                'the classes in source.classes, starting with "background".'
            )
        mask = np.zeros(geometry.final_px, f"u{mask_bits(recipe) // 8}")
        if recipe.mask.ignore_index is not None:
            is_picture = geometry.fit_mask(np.ones(geometry.source_px, bool), False)
            mask[~is_picture] = recipe.mask.ignore_index
        areas = [(x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (each.box for each in instances)]
        for place in sorted(
            np.flatnonzero(np.greater(areas, 0)).tolist(), key=lambda at: -areas[at]
        ):
            if (label := instances[place].label) not in classes:
                raise Rejected(f"its label {label!r} is not in source.classes")
            mask[self._stored_mask(place) > 0] = classes.index(label)
        return mask

    def _usable_boxes(self) -> dict[int, tuple[float, ...]]:
        """By their places, in pixels and within the picture."""
        (height, width), (x, y) = self._map.size_px, self._unit_px.tolist()
        boxes: dict[int, tuple[float, ...]] = {}
        seen = set()
        for place, instance in enumerate(self._given.instances):
            left, top, right, bottom = instance.box
            left, top, right, bottom = left * x, top * y, right * x, bottom * y
            box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
            if right < left or bottom < top:
                self._correct("dropped", place, "has a negative width or height")
            elif right == left or bottom == top:
                self._correct("dropped", place, "is empty")
            elif box[2] <= box[0] or box[3] <= box[1]:
                self._correct("dropped", place, f"lies outside the picture of {width} x {height}")
            elif (instance.label, instance.box) in seen:
                self._correct("dropped", place, "repeats an earlier one")
            else:
                if max(-left, -top, right - width, bottom - height) > _TOLERANCE_PX:
                    self._correct("clipped", place, f"passes the picture of {width} x {height}")
                seen.add((instance.label, instance.box))
                boxes[place] = box
        return boxes

    def _keypoints(
        self, instance: annotations.Instance, unit_px: np.ndarray, _: Size
    ) -> np.ndarray:
        count = len(self._recipe.boxes.keypoint_names or ())
        values = np.array(instance.keypoints or [0] * 3 * count, float)
        if len(values) != 3 * count or not np.isfinite(values).all():
            raise Rejected(
                f"it needs x, y and a visibility for each of the {count} boxes.keypoint_names, "
                f"and has {np.isfinite(values).sum()} numbers"
            )
        return values.reshape(count, 3) * [*unit_px, 1]

    def _stored_mask(self, place: int) -> np.ndarray:
        return self._map.resample(self._named(outlines.mask_of, place), 0, False)

    def _named(self, read: Callable[..., Any], place: int) -> Any:
        try:
            return read(self._given.instances[place], self._unit_px, self._map.size_px)
        except Rejected as error:
            raise Rejected(f"{_name(self._given, place)}: {error}") from None

    def _correct(self, action: str, place: int, cause: str) -> None:
        self.corrections.append(f"{action}: {_name(self._given, place)} {cause}")


def _name(given: annotations.Objects, place: int) -> str:
    instance = given.instances[place]
    corners = ", ".join(f"{value:g}" for value in instance.box)
    return f"the {instance.label} box [{corners}] ({instance.place or f'number {place + 1}'})"


def _orientation(given: annotations.Objects, picture: Picture, recipe: Recipe) -> tuple[int, bool]:
    """The turn that the objects still need, and whether that is a guess."""
    sizes = {
        "upright": upright_size(picture.size_px, picture.orientation),
        "stored": picture.size_px,
    }
    views = [view for view, size in sizes.items() if tuple(given.size_px or size) == size]
    if not views:
        assert given.size_px
        raise Rejected(
            f"size mismatch: its annotation is of a picture of {given.size_px[1]} x "
            f"{given.size_px[0]} pixels, and the image is {sizes['upright'][1]} x "
            f"{sizes['upright'][0]}. Use the picture that was annotated, or scale the annotation"
        )
    said = recipe.boxes.orientation
    is_guessed = bool(views[1:] and picture.orientation != 1 and given.instances and not said)
    return picture.orientation if (
        said if said in views else views[0]
    ) == "stored" else 1, is_guessed


def _check_scale(given: annotations.Objects) -> None:
    for place, instance in enumerate(given.instances):
        if not math.isfinite(sum(instance.box)):
            raise Rejected(f"{_name(given, place)} has a corner that is no number")
        if given.is_relative and max(-min(instance.box), max(instance.box) - 1) > _FAR_OUTSIDE:
            raise Rejected(
                f"{_name(given, place)} should be in shares of the picture's sides, from 0 to 1. "
                "If those are pixels, divide them by the sides, or for a table set boxes.format"
            )
    corners = [value for instance in given.instances for value in instance.box]
    if not given.is_relative and corners and 0 < max(corners) <= 1 and any(v % 1 for v in corners):
        raise Rejected(
            f"{_name(given, 0)} should be in pixels, but no corner is above 1. If those are "
            'shares of the sides, multiply them, or for a table use a "rel_" boxes.format'
        )
