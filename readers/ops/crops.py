"""Which part of each image becomes the output. Written once, for NumPy and for TensorFlow."""

import math
from types import ModuleType
from typing import Any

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
    if crop == "none":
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
