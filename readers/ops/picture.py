"""A decoded image, and the affine maps by which it and its mask move."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from .libraries import cv2
from .op import BadResult

Fill = Literal["black", "reflect"] | None


class Map(Protocol):
    def points(self, xy: np.ndarray) -> np.ndarray:
        """Where the points [..., 2] go. The first pixel spans (0, 0) to (1, 1)."""

    def resample(self, values: np.ndarray, beyond: int | None, blends: bool) -> np.ndarray:
        """Moves an image or a mask. What is uncovered is `beyond`, or with None a reflection."""


@dataclass(slots=True)
class Picture:
    pixels: np.ndarray
    """uint8 [height, width, channels]; RGB or grey."""
    mask: np.ndarray | None = None
    """Class ids, [height, width]."""
    ignore_index: int | None = None

    def with_pixels(self, pixels: np.ndarray, mask: np.ndarray | None = None) -> "Picture":
        # OpenCV drops the last axis of a grey image.
        pixels = pixels if pixels.ndim == 3 else pixels[..., None]
        return Picture(pixels, self.mask if mask is None else mask, self.ignore_index)

    def moved(self, by: Map, fill: Fill = None) -> "Picture":
        """Every built-in change of geometry comes through here. A mask's values never blend."""
        mask = None if self.mask is None else by.resample(self.mask, self.ignore_index, False)
        # With no `ignore_index`, any constant would label the border as some class. A reflection of
        # both shows real things under their real labels.
        reflects = fill == "reflect" or (mask is not None and self.ignore_index is None)
        return self.with_pixels(by.resample(self.pixels, None if reflects else 0, True), mask)

    def sized_as(self, original: "Picture") -> "Picture":
        if self.pixels.shape != original.pixels.shape:
            raise BadResult(
                f"it returned an image of size {list(self.pixels.shape[:2])}, which is not "
                "image.size_px. Keep the size, or follow it with the op random_resized_crop"
            )
        return self

    def mirrored(self, axis: int = 1) -> "Picture":
        return self.moved(Mirror(axis, self.pixels.shape[axis]))


@dataclass(slots=True)
class Mirror:
    axis: int
    length_px: int

    def points(self, xy: np.ndarray) -> np.ndarray:
        return np.where([self.axis == 1, self.axis == 0], self.length_px - xy, xy)

    def resample(self, values: np.ndarray, beyond: int | None, blends: bool) -> np.ndarray:
        return cv2.flip(values, self.axis)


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


def _border(beyond: int | None) -> int:
    return cv2.BORDER_REFLECT if beyond is None else cv2.BORDER_CONSTANT
