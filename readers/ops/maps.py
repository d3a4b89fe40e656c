"""The affine maps by which an image moves, and all that belongs to it."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np

from .libraries import cv2
from .op import BadResult


class Map(Protocol):
    def points(self, xy: np.ndarray) -> np.ndarray:
        """Where the points [..., 2] go. The first pixel spans (0, 0) to (1, 1)."""

    def resample(self, values: np.ndarray, beyond: int | None, blends: bool) -> np.ndarray:
        """Moves an image or a mask. What is uncovered is `beyond`, or with None a reflection."""


@dataclass(slots=True)
class Mirror:
    axis: int
    length_px: int

    def points(self, xy: np.ndarray) -> np.ndarray:
        return np.where([self.axis == 1, self.axis == 0], self.length_px - xy, xy)

    def resample(self, values: np.ndarray, beyond: int | None, blends: bool) -> np.ndarray:
        return cv2.flip(values, self.axis)

    def scaled(self, scale: Fraction) -> "Mirror":
        return Mirror(self.axis, int(self.length_px * scale))


@dataclass(slots=True)
class Crop:
    """Pads each side, cuts (top, left, height, width), and resizes to `size_px` if given."""

    box: tuple[int, int, int, int]
    size_px: tuple[int, int] | None = None
    padding_px: int = 0

    def points(self, xy: np.ndarray) -> np.ndarray:
        scale = np.divide(self.size_px or self.box[2:], self.box[2:])
        return (xy + self.padding_px - self.box[1::-1]) * scale[::-1]

    def resample(self, values: np.ndarray, beyond: int | None, blends: bool) -> np.ndarray:
        if self.padding_px:
            sides = [self.padding_px] * 4
            values = cv2.copyMakeBorder(values, *sides, _border(beyond), value=[beyond or 0])
        top, left, height, width = self.box
        values = values[top : top + height, left : left + width]
        if not self.size_px:
            return values
        # From half the size down, linear interpolation skips whole pixels, and fine detail aliases.
        skips = height > 2 * self.size_px[0] or width > 2 * self.size_px[1]
        smooth = cv2.INTER_AREA if skips else cv2.INTER_LINEAR
        # Plain INTER_NEAREST samples at corners, half a pixel away from where the image does.
        method = smooth if blends else cv2.INTER_NEAREST_EXACT
        return cv2.resize(values, self.size_px[::-1], interpolation=method)

    def scaled(self, scale: Fraction) -> "Crop":
        """The same cut of a picture `scale` times as large, moved onto its whole pixels."""
        if any(side % scale.denominator for side in self.size_px or self.box[2:]):
            raise BadResult(
                f"the pair is {scale.denominator} times smaller than its image, so size_px must "
                f"be a multiple of {scale.denominator}"
            )
        top, left, height, width = (int(value * scale) for value in self.box)
        size_px = self.size_px and (int(self.size_px[0] * scale), int(self.size_px[1] * scale))
        box = top, left, max(height, 1), max(width, 1)
        return Crop(box, size_px, -int(-self.padding_px * scale // 1))


@dataclass(slots=True)
class Warp:
    """Any affine map that keeps the size."""

    matrix: np.ndarray
    """[2, 3], as OpenCV takes it: (0, 0) is the centre of the first pixel."""

    def points(self, xy: np.ndarray) -> np.ndarray:
        return (xy - 0.5) @ self.matrix[:, :2].T + self.matrix[:, 2] + 0.5

    def resample(self, values: np.ndarray, beyond: int | None, blends: bool) -> np.ndarray:
        method = cv2.INTER_LINEAR if blends else cv2.INTER_NEAREST
        border = {"borderMode": _border(beyond), "borderValue": [beyond or 0]}
        return cv2.warpAffine(values, self.matrix, values.shape[1::-1], flags=method, **border)

    def scaled(self, scale: Fraction) -> "Warp":
        first_centre = np.full(2, 0.5 / float(scale))
        shift = self.points(first_centre) * float(scale) - 0.5
        return Warp(np.column_stack([self.matrix[:, :2], shift]))


def by_channels(change: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray) -> np.ndarray:
    """Four at a time, which is the most that all of OpenCV's functions take."""
    if pixels.ndim == 2 or pixels.shape[2] <= 4:
        return change(pixels)
    parts = (pixels[..., first : first + 4] for first in range(0, pixels.shape[2], 4))
    return np.dstack([change(np.ascontiguousarray(part)) for part in parts])


def _border(beyond: int | None) -> int:
    return cv2.BORDER_REFLECT if beyond is None else cv2.BORDER_CONSTANT
