"""A decoded image, and its orientation."""

from dataclasses import dataclass

import cv2
import numpy as np

# The builder's parallelism is its workers, which OpenCV's own pool would only fight.
cv2.setNumThreads(1)


@dataclass(slots=True)
class Picture:
    pixels: np.ndarray
    """uint8 and opaque, [h, w] or [h, w, 3], as the file holds them: not yet upright."""
    size_px: tuple[int, int]
    """The file's height and width, not yet upright."""
    lossy: bool
    orientation: int = 1
    profile: bytes | None = None
    """The ICC profile that `pixels` are in."""
    reduction: int = 1
    """How many of the file's pixels, along each side, went into one of `pixels`."""
    plain: bytes | None = None
    """The file without its metadata, if it is a JPEG or PNG that any decoder reads as `pixels`."""
    remarks: int = 0
    extremes: tuple[float, float] = (0, 0)
    """The file's lowest and highest value, if it has more than 8 bits."""


def upright_size(size_px: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size_px[1], size_px[0]) if orientation > 4 else size_px


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Applies an EXIF orientation, 1 to 8."""
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    axis = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if axis is None else cv2.flip(pixels, axis)
