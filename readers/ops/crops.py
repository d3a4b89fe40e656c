"""Which part of each image becomes the output. Written once, for NumPy and for TensorFlow."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ..request import Request

DRAWS = 5
"""Uniform numbers for each image: top, left, area, aspect ratio, flip."""
FLIP_DRAW = 4
MAX_PLAIN_SHRINK = 1.5
"""Beyond this, bilinear sampling skips enough pixels to alias, and is filtered first."""

_MIN_AREA = 0.08
_MAX_RATIO = 4 / 3


def crop_boxes(
    xp: ModuleType, heights: Any, widths: Any, draws: Any, size: tuple[int, int], crop: str | None
) -> Any:
    """Rows of (top, left, height, width) in whole pixels, as float32 like the inputs.

    A box of another size than `size` is to be resized to it.
    """
    if crop in ("none", "pad"):
        box_heights, box_widths = heights, widths
    elif crop == "random_resized":
        ratio = xp.exp((2 * draws[:, 3] - 1) * math.log(_MAX_RATIO))
        # Drawing the area from what fits at this ratio needs no second tries.
        largest = xp.minimum(heights * heights * ratio, widths * widths / ratio)
        smallest = xp.minimum(_MIN_AREA * heights * widths, largest)
        area = smallest + draws[:, 2] * (largest - smallest)
        box_heights, box_widths = xp.sqrt(area / ratio), xp.sqrt(area * ratio)
    else:
        scale = xp.minimum(xp.minimum(heights / size[0], widths / size[1]), 1)
        box_heights, box_widths = size[0] * scale, size[1] * scale
    box_heights = xp.minimum(xp.maximum(xp.round(box_heights), 1), heights)
    box_widths = xp.minimum(xp.maximum(xp.round(box_widths), 1), widths)
    corner = [
        xp.floor(spare / 2) if crop == "center" else xp.minimum(xp.floor(draw * (spare + 1)), spare)
        for spare, draw in (
            (heights - box_heights, draws[:, 0]),
            (widths - box_widths, draws[:, 1]),
        )
    ]
    return xp.stack([*corner, box_heights, box_widths], axis=1)


def _fitted_boxes(xp: ModuleType, heights: Any, widths: Any, size: tuple[int, int]) -> list[Any]:
    """Top, left, height and width of pictures that keep their shape in the middle of `size`.

    The sides are int64, so that every library rounds them alike.
    """
    rows, columns = (
        xp.minimum(xp.maximum((2 * side * size[1 - axis] + other) // (2 * other), 1), size[axis])
        for axis, (side, other) in enumerate([(heights, widths), (widths, heights)])
    )
    return [(size[0] - rows) // 2, (size[1] - columns) // 2, rows, columns]


def draw_crops(
    xp: ModuleType, cast: Callable[[Any, Any], Any], request: "Request", sizes_px: Any, draws: Any
) -> Any:
    """Rows of nine int64: a box of `crop_boxes`, 1 to flip it, and the box it fills in the output.

    `sizes_px` is int64 [picture, (height, width)], and `cast` is `xp`'s.
    """
    # Whole pixels of the coarsest picture are counted, so that a pair stays aligned.
    grid, options = request.grid_px, request.options
    size, sides = (request.image_size[0] // grid, request.image_size[1] // grid), sizes_px // grid
    heights, widths = (cast(sides[:, axis], np.float32) for axis in (0, 1))
    boxes = cast(crop_boxes(xp, heights, widths, draws, size, options.crop), np.int64)
    flips = cast((draws[:, FLIP_DRAW] < 0.5) & bool(options.flip), np.int64)
    if options.crop == "pad":
        places = _fitted_boxes(xp, sides[:, 0], sides[:, 1], size)
    else:
        zeros = xp.zeros_like(flips)
        places = [zeros, zeros, zeros + size[0], zeros + size[1]]
    crops = xp.stack([*(boxes[:, n] for n in range(4)), flips, *places], axis=1)
    return scaled_layout(xp, crops, (grid, 1))


def scaled_layout(xp: ModuleType, layout: Any, scale: tuple[int, int]) -> Any:
    """For a picture with that `Feature.scale`. Sizes may precede a row of `draw_crops`."""
    if scale == (1, 1):
        return layout
    is_flip = np.arange(layout.shape[1])[::-1] == 4
    return xp.where(is_flip, layout, layout * scale[0] // scale[1])
