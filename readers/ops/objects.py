"""How boxes and keypoints follow the reader's crops. Written once, for NumPy and for TensorFlow.

All of a batch's objects are in one list, so the work does not grow with the padding.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..format.boxes import from_corners
from ..format.transform import Batch
from ..request import Request

_IS_X = np.array([True, False])


class _Maps:
    """From stored pixels to delivered ones. Points are [object, point, (x, y)]."""

    def __init__(self, xp: ModuleType, crops: Any) -> None:
        self._xp = xp
        self.low, self._sides, self._corner, self._new_sides = (
            crops[:, None, at : at + 2][..., ::-1] for at in (0, 2, 5, 7)
        )
        self.high = self.low + self._sides
        self.flips = crops[:, None, 4:5] > 0

    def clipped(self, points: Any) -> Any:
        return self._xp.minimum(self._xp.maximum(points, self.low), self.high)

    def moved(self, points: Any) -> Any:
        inside = self._xp.where(self.flips & _IS_X, self.high - points, points - self.low)
        # In this order, a crop that is not resized changes no number but by its offset.
        scaled = inside * (self._new_sides / self._sides)
        return self._xp.minimum(scaled, self._new_sides) + self._corner


def _area(corners: Any) -> Any:
    sides = corners[:, 1] - corners[:, 0]
    return sides[:, 0] * sides[:, 1]


def _boxes(xp: ModuleType, request: Request, name: str, boxes: Any, maps: _Maps) -> tuple[Any, Any]:
    corners = xp.reshape(boxes, [-1, 2, 2])
    visible = _area(clipped := maps.clipped(corners))
    stays = (visible > 0) & (visible >= request.features[name].min_visible * _area(corners))
    moved, box_format = maps.moved(clipped), request.options.box_format or "xyxy"
    if box_format.startswith("rel_"):
        moved = moved / np.array(request.image_size[::-1], np.float32)
    # A mirror swaps a box's left and right.
    first, second = moved[:, 0, 0], moved[:, 1, 0]
    edges = xp.minimum(first, second), moved[:, 0, 1], xp.maximum(first, second), moved[:, 1, 1]
    return xp.stack(from_corners(edges, box_format), axis=1), stays


def _keypoints(xp: ModuleType, points: Any, maps: _Maps) -> Any:
    within = xp.equal(maps.clipped(points[..., :2]), points[..., :2])
    is_seen = within[..., :1] & within[..., 1:] & (points[..., 2:] > 0)
    moved = maps.moved(points[..., :2])
    moved = xp.stack([moved[..., 0], moved[..., 1], points[..., 2]], axis=2)
    return xp.where(is_seen, moved, np.float32(0))


def follow_crops(
    xp: ModuleType, take: Callable[..., Any], request: Request, listed: Batch, crops: Any
) -> tuple[Batch, Any]:
    """The objects on the delivered pictures, and which of them stay. `take` is `xp`'s gather.

    `crops` is float32, with a row of `crops.draw_crops` for each object.
    """
    maps, moved, stays, crowds = _Maps(xp, crops), dict(listed), None, None
    for name, values in listed.items():
        feature = request.features[name]
        if feature.geometry == "corners":
            moved[name], stays = _boxes(xp, request, name, values, maps)
        elif feature.geometry == "points":
            if request.options.flip:
                values = xp.where(maps.flips, take(values, feature.mirrored, axis=1), values)
            moved[name] = _keypoints(xp, values, maps)
        elif feature.is_flag and not feature.geometry and request.selection.for_detector:
            crowds = values
    return moved, stays if crowds is None else stays & ~crowds
