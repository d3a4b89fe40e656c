"""Image operations that change pixels where they are. None of them touches a target."""

import functools
import math
import statistics
from dataclasses import replace
from typing import Annotated, Self

import numpy as np

from ..validation import between
from .libraries import cv2
from .maps import by_channels
from .op import Op, Probability, Range, Rng, Settings, WholeRange, draw, draw_whole
from .picture import Picture

Factor = Annotated[Range | None, between(0, 10)]

_LUMA = np.array([0.299, 0.587, 0.114])
_IDENTITY = np.eye(3)
_ABOUT_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
"""The cross product with the unit vector along the greys."""
NORMAL_UNIT = 4096


class ColorJitter(Op):
    """With no amount given: factors of 0.8 to 1.2, and ±10°.

    Once one is given, the others change nothing. Hue turns colours about the grey axis.
    """

    brightness: Factor = None
    contrast: Factor = None
    saturation: Factor = None
    hue_degrees: Annotated[Range | None, between(-180, 180)] = None
    needs_8_bits = True
    needs = (cv2,)

    def resolve(self, settings: Settings, key: str) -> Self:
        if (self.brightness, self.contrast, self.saturation, self.hue_degrees) != (None,) * 4:
            return self
        both = replace(self, brightness=(0.8, 1.2), contrast=(0.8, 1.2))
        if settings.image_channels == 1:
            return both
        return replace(both, saturation=(0.8, 1.2), hue_degrees=(-10, 10))

    def warning(self, settings: Settings) -> str | None:
        if settings.image_channels == 1 and (self.saturation, self.hue_degrees) != (None, None):
            return "finds no saturation or hue to change, as image.channels is 1. Remove them."
        for name in ("brightness", "contrast", "saturation"):
            factor = getattr(self, name)
            # Other libraries read such a number as the half-width of a range.
            if isinstance(factor, float) and 0 < factor <= 0.5:
                return (
                    f"multiplies {name} by exactly {factor:g}. To vary it by that much, "
                    f"write {name} = [{1 - factor:g}, {1 + factor:g}]."
                )
        return None

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        factors = (self.brightness, self.contrast, self.saturation)
        brightness, contrast, saturation = (1 if f is None else draw(f, rng) for f in factors)
        return adjust(picture, brightness, contrast, saturation, draw(self.hue_degrees or 0, rng))


class Grayscale(Op):
    """Sets all channels to the luma."""

    p: Probability = 0.5
    needs_8_bits = True
    needs = (cv2,)

    def warning(self, settings: Settings) -> str | None:
        if settings.image_channels == 1:
            return "changes nothing, as image.channels is 1. Remove it."
        return None

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        if picture.pixels.shape[2] == 1:
            return picture
        grey = cv2.cvtColor(picture.pixels, cv2.COLOR_RGB2GRAY)
        return picture.with_pixels(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))


class Blur(Op):
    """Gaussian blur."""

    sigma_px: Annotated[Range, between(0, 100)] = (0.3, 1.5)
    needs = (cv2,)

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        sigma_px = draw(self.sigma_px, rng)
        if not sigma_px:
            return picture
        blurred = by_channels(lambda part: cv2.GaussianBlur(part, (0, 0), sigma_px), picture.pixels)
        return picture.with_pixels(blurred)


class Noise(Op):
    """Adds Gaussian noise, in levels of 255."""

    sigma_levels: Annotated[Range, between(0, 255)] = (2, 12)
    needs_8_bits = True
    needs = (cv2,)

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        weight = draw(self.sigma_levels, rng) / NORMAL_UNIT
        pixels = picture.pixels
        # Sixteen random bits and a table make a normal number several times faster than NumPy does.
        bits = rng.bit_generator.random_raw(pixels.size // 4 + 1).view(np.uint16)[: pixels.size]
        noise = normal_quantiles().take(bits, mode="wrap").reshape(pixels.shape)
        return picture.with_pixels(cv2.addWeighted(pixels, 1, noise, weight, 0, dtype=cv2.CV_8U))


class Jpeg(Op):
    """Adds compression artefacts."""

    quality: Annotated[WholeRange, between(1, 100)] = (30, 90)
    needs_8_bits = True
    needs = (cv2,)

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        options = [cv2.IMWRITE_JPEG_QUALITY, draw_whole(self.quality, rng)]
        in_color = picture.pixels.shape[2] == 3
        pixels = cv2.cvtColor(picture.pixels, cv2.COLOR_RGB2BGR) if in_color else picture.pixels
        done, data = cv2.imencode(".jpg", pixels, options)
        if not done:
            raise ValueError("JPEG holds at most 65,500 pixels a side")
        decoded = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
        assert decoded is not None
        if in_color:
            cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB, dst=decoded)
        return picture.with_pixels(decoded)


class Cutout(Op):
    """Fills random boxes with grey."""

    area: Annotated[Range, between(0, 1)] = (0.02, 0.15)
    count: Annotated[WholeRange, between(0, 1000)] = 1
    level: Annotated[WholeRange, between(0, 255)] = 128
    needs_8_bits = True

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        pixels = picture.pixels.copy()
        for _ in range(draw_whole(self.count, rng)):
            side = math.sqrt(draw(self.area, rng))
            height, width = round(side * pixels.shape[0]), round(side * pixels.shape[1])
            top = draw_whole((0, pixels.shape[0] - height), rng)
            left = draw_whole((0, pixels.shape[1] - width), rng)
            pixels[top : top + height, left : left + width] = draw_whole(self.level, rng)
        return picture.with_pixels(pixels)


def adjust(
    picture: Picture,
    brightness: float = 1,
    contrast: float = 1,
    saturation: float = 1,
    hue_degrees: float = 0,
) -> Picture:
    """All four are linear in RGB, so they take one pass, rounded and clipped once."""
    pixels = picture.pixels
    is_grey = pixels.shape[2] == 1
    gain, offset = brightness * contrast, 0.0
    if contrast != 1:
        means = cv2.mean(pixels)
        mean = means[0] if is_grey else float((_LUMA * means[:3]).sum())
        offset = brightness * (1 - contrast) * mean
    if is_grey or (saturation == 1 and hue_degrees == 0):
        return picture.with_pixels(cv2.addWeighted(pixels, gain, pixels, 0, offset))
    cos, sin = math.cos(math.radians(hue_degrees)), math.sin(math.radians(hue_degrees))
    turn = cos * _IDENTITY + sin * _ABOUT_GREY + (1 - cos) / 3
    matrix = np.full((3, 4), offset)
    matrix[:, :3] = gain * (saturation * turn + (1 - saturation) * _LUMA)
    return picture.with_pixels(cv2.transform(pixels, matrix))


@functools.cache
def normal_quantiles() -> np.ndarray:
    """65,536 equally likely values of the standard normal distribution, in fixed point."""
    inverse = statistics.NormalDist(sigma=NORMAL_UNIT).inv_cdf
    return np.rint([inverse((i + 0.5) / 65536) for i in range(65536)]).astype(np.int16)
