"""Ways to write a box as four numbers, by Keras's names. Records hold "xyxy"."""

from collections.abc import Sequence
from typing import Any, Literal

BoxFormat = Literal[
    "xyxy",
    "yxyx",
    "xywh",
    "center_xywh",
    "center_yxhw",
    "rel_xyxy",
    "rel_yxyx",
    "rel_xywh",
    "rel_center_xywh",
]
"""Those that start with "rel_" are shares of the picture's sides."""


def to_corners(values: Sequence[Any], box_format: str) -> tuple[Any, Any, Any, Any]:
    """Left, top, right and bottom, in the same unit. Takes four numbers, arrays or tensors."""
    a, b, c, d = values
    if _is_y_first(box_format):
        a, b, c, d = b, a, d, c
    if "center" in box_format:
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, a + c, b + d) if box_format.endswith("wh") else (a, b, c, d)


def from_corners(corners: Sequence[Any], box_format: str) -> tuple[Any, Any, Any, Any]:
    """The inverse of `to_corners`."""
    a, b, c, d = corners
    if "center" in box_format:
        a, b, c, d = (a + c) / 2, (b + d) / 2, c - a, d - b
    elif box_format.endswith("wh"):
        c, d = c - a, d - b
    return (b, a, d, c) if _is_y_first(box_format) else (a, b, c, d)


def _is_y_first(box_format: str) -> bool:
    return box_format.endswith(("yxyx", "yxhw"))
