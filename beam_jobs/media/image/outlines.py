"""From an object's polygons or run lengths to its mask and its convex hull."""

import warnings

import cv2
import numpy as np

from beam_jobs.annotations import Instance, Rle
from beam_jobs.errors import Rejected


def _polygons_of(
    instance: Instance, unit_px: np.ndarray, size_px: tuple[int, int]
) -> list[np.ndarray]:
    """Each [corners, 2] in pixels. An object that has none with an area has its box."""
    outline = () if isinstance(instance.outline, Rle) else instance.outline
    if any(len(polygon) % 2 for polygon in outline):
        raise Rejected("its polygon has an x without a y")
    left, top, right, bottom = instance.box
    found = [p for p in outline if len(p) >= 6] or [
        (left, top, right, top, right, bottom, left, bottom)
    ]
    polygons = [np.reshape(polygon, (-1, 2)) * unit_px for polygon in found]
    # Drawing takes time and memory in proportion to the sides' lengths.
    if not all((abs(polygon) <= 3 * max(size_px)).all() for polygon in polygons):
        raise Rejected("its polygon lies far outside the picture")
    return polygons


def mask_of(instance: Instance, unit_px: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """uint8 [height, width] of 0 and 1, as COCO's own library draws it."""
    from pycocotools import mask as coco

    if isinstance(instance.outline, Rle):
        return _decode(instance.outline, size_px)
    polygons = [polygon.ravel().tolist() for polygon in _polygons_of(instance, unit_px, size_px)]
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco.decode(coco.merge(coco.frPyObjects(polygons, *size_px)))


def hull_of(instance: Instance, unit_px: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """[corners, 2]. It is all of an outline that a turned box depends on."""
    box = _polygons_of(instance._replace(outline=()), unit_px, size_px)[0]
    points = np.concatenate(_polygons_of(instance, unit_px, size_px))
    if isinstance(instance.outline, Rle) and (mask := _decode(instance.outline, size_px)).any():
        pixels = cv2.convexHull(cv2.findNonZero(np.ascontiguousarray(mask)))
        points = (pixels.reshape(-1, 1, 2) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])).reshape(
            -1, 2
        )
    hull = cv2.convexHull(points.astype(np.float32)).reshape(-1, 2)
    return hull if len(hull) > 2 and cv2.contourArea(hull) else box


def _decode(rle: Rle, size_px: tuple[int, int]) -> np.ndarray:
    """COCO's library trusts the runs to fill the picture, and leaves the rest of it undefined."""
    runs = _runs_of(rle.counts) if isinstance(rle.counts, str) else list(rle.counts)
    height, width = size_px
    if tuple(rle.size_px) != size_px or sum(runs) != height * width or min(runs) < 0:
        raise Rejected(f"its mask's run lengths do not fill a picture of {width} x {height}")
    return np.repeat((np.arange(len(runs)) & 1).astype(np.uint8), runs).reshape(width, height).T


def _runs_of(text: str) -> list[int]:
    """Signed numbers, five bits to a letter. From the fourth on, each adds to the last but one."""
    runs: list[int] = []
    value = shift = 0
    for letter in text:
        code = ord(letter) - ord("0")
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32 or shift > 64:
            value -= bool(code & 16) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
