"""How boxes and keypoints follow the reader's crops. Written once, for NumPy and for TensorFlow.

All of a batch's objects are in one list, so the work does not grow with the padding. `crops` is
float32, with a row of `crops.draw_crops` for each object.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..format.boxes import from_corners
from ..format.transform import Batch
from ..request import Request


def edge_mover(xp: Any) -> Callable[..., tuple[Any, Any]]:
    """The function keeps to what Numba compiles, which spares a lone example some forty calls."""

    def move_edges(boxes: Any, crops: Any, min_visible: Any) -> tuple[Any, Any]:
        """The boxes, clipped and moved, and which have enough of their area left."""

        def along(axis: int, is_mirrored: Any) -> tuple[Any, Any, Any]:
            start, side = crops[:, 1 - axis], crops[:, 3 - axis]
            new_start, new_side = crops[:, 6 - axis], crops[:, 8 - axis]
            end, scale = start + side, new_side / side
            low = xp.minimum(xp.maximum(boxes[:, axis], start), end)
            high = xp.minimum(xp.maximum(boxes[:, axis + 2], start), end)
            first = xp.where(is_mirrored, end - high, low - start) * scale
            last = xp.where(is_mirrored, end - low, high - start) * scale
            first, last = xp.minimum(first, new_side), xp.minimum(last, new_side)
            return first + new_start, last + new_start, high - low

        left, right, width = along(0, crops[:, 4] > 0)
        top, bottom, height = along(1, crops[:, 4] < 0)  # No picture is turned upside down.
        area = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
        stays = (width > 0) & (height > 0) & (width * height >= min_visible * area)
        return xp.stack((left, top, right, bottom), 1), stays

    return move_edges


class Library(NamedTuple):
    """NumPy or TensorFlow."""

    xp: ModuleType
    take: Callable[..., Any]
    move_edges: Callable[..., tuple[Any, Any]]
    """From `edge_mover`."""


def _formatted(xp: ModuleType, request: Request, boxes: Any) -> Any:
    box_format = request.options.box_format or "xyxy"
    if box_format.startswith("rel_"):
        boxes = boxes / np.array(request.image_size[::-1] * 2, np.float32)
    if box_format.endswith("xyxy"):
        return boxes
    return xp.stack(from_corners([boxes[:, edge] for edge in range(4)], box_format), 1)


def _keypoints(xp: ModuleType, points: Any, crops: Any) -> Any:
    top, left, height, width, flip, down, across, rows, columns = (
        crops[:, n, None] for n in range(9)
    )
    x, y, visibility = points[..., 0] - left, points[..., 1] - top, points[..., 2]
    is_seen = (visibility > 0) & (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
    x = xp.minimum(xp.where(flip > 0, width - x, x) * (columns / width), columns) + across
    y = xp.minimum(y * (rows / height), rows) + down
    return xp.where(is_seen[..., None], xp.stack([x, y, visibility], 2), np.float32(0))


def follow_crops(
    library: Library, request: Request, listed: Batch, crops: Any
) -> tuple[Batch, Any]:
    """The objects on the delivered pictures, and which of them stay."""
    xp, moved = library.xp, dict(listed)
    stays: Any = None
    crowds = None
    for name, values in listed.items():
        feature = request.features[name]
        if feature.geometry == "corners":
            boxes, stays = library.move_edges(values, crops, np.float32(feature.min_visible))
            moved[name] = _formatted(xp, request, boxes)
        elif feature.geometry == "points":
            if request.options.flip:
                swapped = library.take(values, feature.mirrored, axis=1)
                values = xp.where(crops[:, 4, None, None] > 0, swapped, values)
            moved[name] = _keypoints(xp, values, crops)
        elif feature.is_flag and not feature.geometry and request.selection.for_detector:
            crowds = values
    return moved, stays if crowds is None else stays & ~crowds
