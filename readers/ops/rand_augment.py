"""RandAugment (Cubuk and others, 2020): a few of fourteen changes, all of one magnitude."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from ..validation import between
from .image_color import adjust
from .image_geometry import Uncovering, warp
from .libraries import cv2
from .op import Range, Rng, WholeRange, draw, draw_whole, pick
from .picture import Fill, Picture

_LEVELS = np.arange(256, dtype=np.uint8)
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


class RandAugment(Uncovering):
    """RandAugment's fourteen changes, at a magnitude of up to 30.

    At 30 they are: a shear in x or y by ±0.3; a move in x or y by ±45%; a turn by ±30°; brightness,
    contrast, saturation or sharpness by ±90%; posterize to 4 bits; and solarize every level.
    Auto-contrast, equalize and identity have no magnitude.
    """

    count: Annotated[WholeRange, between(0, 100)] = 2
    magnitude: Annotated[Range, between(0, 30)] = 9
    needs_8_bits = True

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        changes = list(CHANGES.values())
        for _ in range(draw_whole(self.count, rng)):
            change = pick(changes, rng)
            strength = draw(self.magnitude, rng) / 30
            picture = change(picture, strength if rng.random() < 0.5 else -strength, self.fill)
        return picture


def _sharpen(picture: Picture, amount: float) -> Picture:
    kernel = -amount * _SMOOTH
    kernel[1, 1] += 1 + amount
    return picture.with_pixels(cv2.filter2D(picture.pixels, -1, kernel))


def _posterize(picture: Picture, dropped_bits: int) -> Picture:
    return picture.with_pixels(picture.pixels & np.uint8(256 - (1 << dropped_bits)))


def _solarize(picture: Picture, threshold: float) -> Picture:
    table = np.where(threshold < _LEVELS, 255 - _LEVELS, _LEVELS)
    return picture.with_pixels(cv2.LUT(picture.pixels, table))


def _auto_contrast(picture: Picture) -> Picture:
    planes = []
    for plane in cv2.split(picture.pixels):
        low, high = int(plane.min()), int(plane.max())
        gain = 255 / (high - low) if high > low else 0
        planes.append(cv2.convertScaleAbs(plane, alpha=gain, beta=-low * gain) if gain else plane)
    return picture.with_pixels(cv2.merge(planes))


def _equalize(picture: Picture) -> Picture:
    return picture.with_pixels(cv2.merge([cv2.equalizeHist(p) for p in cv2.split(picture.pixels)]))


# Each takes a strength from -1 to 1.
CHANGES: dict[str, Callable[[Picture, float, Fill], Picture]] = {
    "identity": lambda picture, s, fill: picture,
    "shear_x": lambda picture, s, fill: warp(picture, fill, shear=(0.3 * s, 0)),
    "shear_y": lambda picture, s, fill: warp(picture, fill, shear=(0, 0.3 * s)),
    "translate_x": lambda picture, s, fill: warp(picture, fill, translate=(0.45 * s, 0)),
    "translate_y": lambda picture, s, fill: warp(picture, fill, translate=(0, 0.45 * s)),
    "rotate": lambda picture, s, fill: warp(picture, fill, degrees=30 * s),
    "brightness": lambda picture, s, fill: adjust(picture, brightness=1 + 0.9 * s),
    "contrast": lambda picture, s, fill: adjust(picture, contrast=1 + 0.9 * s),
    "saturation": lambda picture, s, fill: adjust(picture, saturation=1 + 0.9 * s),
    "sharpness": lambda picture, s, fill: _sharpen(picture, 0.9 * s),
    "posterize": lambda picture, s, fill: _posterize(picture, round(4 * abs(s))),
    "solarize": lambda picture, s, fill: _solarize(picture, 255 * (1 - abs(s))),
    "auto_contrast": lambda picture, s, fill: _auto_contrast(picture),
    "equalize": lambda picture, s, fill: _equalize(picture),
}
