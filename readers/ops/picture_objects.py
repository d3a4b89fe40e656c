"""The objects of one image, and how they follow a map of its pixels."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .maps import Map
from .op import BadResult

_AXES = np.array([[0.0, 0], [1, 0], [0, 1]])
_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]
NO_FLIP = (
    "nothing tells which keypoints change places in a mirror. Set boxes.keypoint_flip, or "
    'boxes.keypoint_names with "left" and "right" in them'
)


@dataclass(slots=True)
class Objects:
    """Every array has one entry for each object."""

    boxes: np.ndarray
    """[n, 4]: left, top, right, bottom."""
    labels: np.ndarray
    crowd: np.ndarray
    keypoints: np.ndarray | None = None
    """[n, k, 3]: x, y, visibility."""
    instances: np.ndarray | None = None
    """bool [n, height, width]."""
    outlines: Sequence[np.ndarray] | None = None
    """Convex polygons, [corners, 2]. They keep a box that is turned twice from growing twice."""
    is_turned: bool = False
    """From then on its corners may be empty, so each box is fitted afresh after every cut."""
    visible: Any = 1.0
    """The share of its first area that each box still has."""
    min_visible: float = 0.25
    keypoint_flip: Sequence[int] | None = None

    def moved(self, by: Map, size_px: Sequence[int]) -> "Objects":
        """Into a picture of this height and width, without those that have mostly left it."""
        origin, *axes = by.points(_AXES)
        (xx, yx), (xy, yy) = axes - origin
        is_turned = self.is_turned or min(abs(xy) + abs(yx), abs(xx) + abs(yy)) > 1e-9
        frame = np.array(size_px[1::-1], float)
        moved = replace(self, is_turned=is_turned)
        if self.instances is not None:
            moved.instances = np.empty((len(self.boxes), *size_px[:2]), bool)
            for new, old in zip(moved.instances, self.instances, strict=True):
                new[:] = by.resample(old.view(np.uint8), 0, False)
        corners = by.points(self.boxes[:, _CORNERS].astype(float))
        if is_turned or self.outlines is not None:
            whole = list(corners) if self.outlines is None else list(map(by.points, self.outlines))
            moved.outlines = [_within(outline, frame) for outline in whole]
        if is_turned:
            moved.boxes = moved._fitted()
            pairs = zip(moved.outlines or (), whole, strict=True)
            share = np.array([_area(part) / (_area(all_) or 1) for part, all_ in pairs])
        else:
            low, high = corners.min(axis=1), corners.max(axis=1)
            inner = low.clip(0, frame), high.clip(0, frame)
            moved.boxes = np.concatenate(inner, axis=1)
            share = (inner[1] - inner[0]).prod(axis=1) / (high - low).prod(axis=1)
        moved.visible = self.visible * share
        if self.keypoints is not None:
            moved.keypoints = self._keypoints(by, frame, is_mirrored=xx * yy < xy * yx)
        stored = moved.boxes.astype(np.float32)
        has_area = (stored[:, 2:] > stored[:, :2]).all(axis=1)
        return moved.only(has_area & (moved.visible >= self.min_visible - 1e-9))

    def only(self, kept: Any) -> "Objects":
        if kept.all():
            return self
        names = ("boxes", "labels", "crowd", "keypoints", "instances", "visible")
        arrays = {name: getattr(self, name) for name in names}
        arrays = {name: values[kept] for name, values in arrays.items() if np.ndim(values)}
        outlines = self.outlines and list(itertools.compress(self.outlines, kept))
        return replace(self, outlines=outlines, **arrays)

    def _fitted(self) -> np.ndarray:
        """Around each mask, or around the outline where there is none or it is too thin to show."""
        boxes = np.zeros((len(self.boxes), 4))
        for at, outline in enumerate(self.outlines or ()):
            if self.instances is not None and (mask := self.instances[at]).any():
                xs, ys = (np.flatnonzero(mask.any(axis=axis)) for axis in (0, 1))
                boxes[at] = xs[0], ys[0], xs[-1] + 1, ys[-1] + 1
            elif len(outline):
                boxes[at] = *outline.min(axis=0), *outline.max(axis=0)
        return boxes

    def _keypoints(self, by: Map, frame: np.ndarray, is_mirrored: bool) -> np.ndarray:
        assert self.keypoints is not None
        xy, visibility = by.points(self.keypoints[..., :2].astype(float)), self.keypoints[..., 2:]
        is_shown = (visibility > 0) & ((xy >= 0) & (xy <= frame)).all(axis=-1, keepdims=True)
        keypoints = np.where(is_shown, np.concatenate([xy, visibility], axis=-1), 0)
        if not is_mirrored:
            return keypoints
        if self.keypoint_flip is None:
            raise BadResult(NO_FLIP)
        return keypoints[:, self.keypoint_flip]


def _within(polygon: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The part of a convex polygon that is in the picture, cut by one side after another."""
    for axis in (0, 1):
        for edge, inwards in ((0, 1), (frame[axis], -1)):
            depths = (polygon[:, axis] - edge) * inwards
            if (depths >= 0).all():
                continue
            corners = []
            for at, depth in enumerate(depths):
                if (depth >= 0) != (depths[at - 1] >= 0):
                    part = depth / (depth - depths[at - 1])
                    corners.append(polygon[at] + part * (polygon[at - 1] - polygon[at]))
                if depth >= 0:
                    corners.append(polygon[at])
            polygon = np.reshape(corners, (-1, 2))
    return polygon.clip(0, frame)


def _area(polygon: np.ndarray) -> float:
    x, y = polygon.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
