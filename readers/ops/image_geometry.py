"""Image operations that move pixels. Each draws a map, and `Picture.moved` applies it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np

from ..validation import Invalid, between, ends
from .libraries import cv2
from .maps import Crop, Warp
from .op import Op, Probability, Range, Rng, Settings, draw, draw_whole
from .picture import Fill, Picture
from .picture_objects import NO_FLIP

Size = Annotated[int | tuple[int, int] | None, between(1, 16384)]
"""[height, width], or one number for a square."""

_USUAL_SIZE_PX = (224, 224)


class Uncovering(Op):
    """An operation that can bring into view what lies beyond the image."""

    fill: Fill = None
    needs = (cv2,)

    def resolve(self, settings: Settings, key: str) -> Self:
        if self.fill == "reflect" and settings.has_boxes:
            raise Invalid(
                f'{key}.fill is "reflect", which would show objects that have no box. Remove it.'
            )
        has_background = settings.has_boxes or settings.ignore_index is not None
        if self.fill == "black" and settings.has_masks and not has_background:
            raise Invalid(
                f'{key}.fill is "black", but no mask value stands for such pixels. '
                'Set mask.ignore_index, or use fill = "reflect".'
            )
        return self


class RandomCrop(Uncovering):
    """Pads, then cuts at a random place. The size defaults to `image.size_px`, or 224.

    A smaller image is first enlarged to cover the crop.
    """

    size_px: Size = None
    padding_px: Annotated[int | None, between(0, 4096)] = None
    sets_size = True

    def resolve(self, settings: Settings, key: str) -> Self:
        super().resolve(settings, key)
        size_px, padding_px = _crop_size(self.size_px, settings), self.padding_px
        if padding_px is None and self.size_px is None and settings.size_px:
            # A crop as large as the image needs room to move.
            padding_px = max(min(size_px) // 8, 1)
        return replace(self, size_px=size_px, padding_px=padding_px)

    def warning(self, settings: Settings) -> str | None:
        if self.size_px == settings.size_px and not self.padding_px:
            return (
                "is as large as image.size_px, so it has no room to move. "
                "Store larger images, or give it padding_px."
            )
        return _enlargement_warning(self.size_px, self.padding_px or 0, settings)

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        assert isinstance(self.size_px, tuple)
        (height, width), padding_px = self.size_px, self.padding_px or 0
        full = [side + 2 * padding_px for side in picture.pixels.shape[:2]]
        # Enlarging only what is kept: all of a long, thin image might not fit in memory.
        part = min(full[0] / height, full[1] / width, 1)
        box = _draw_box(height * part, width * part, full, rng)
        return picture.moved(Crop(box, self.size_px if part < 1 else None, padding_px), self.fill)


class RandomResizedCrop(Op):
    """Resizes a random box to `size_px`. Its ratio defaults to 3/4 to 4/3 of that size's."""

    size_px: Size = None
    area: Annotated[Range, between(0.001, 1)] = (0.3, 1.0)
    aspect_ratio: Annotated[Range | None, between(0.01, 100)] = None
    sets_size = True
    needs = (cv2,)

    def resolve(self, settings: Settings, key: str) -> Self:
        height, width = size_px = _crop_size(self.size_px, settings)
        ratio = self.aspect_ratio or (width / height * 3 / 4, width / height * 4 / 3)
        return replace(self, size_px=size_px, aspect_ratio=ratio)

    def warning(self, settings: Settings) -> str | None:
        return _enlargement_warning(self.size_px, 0, settings)

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        assert isinstance(self.size_px, tuple) and self.aspect_ratio is not None
        full_height, full_width = picture.pixels.shape[:2]
        low, high = ends(self.aspect_ratio)
        for _ in range(10):
            area = draw(self.area, rng) * full_height * full_width
            ratio = low * (high / low) ** rng.random()
            height, width = math.sqrt(area / ratio), math.sqrt(area * ratio)
            part = min(full_height / height, full_width / width, 1)
            if part == 1:
                break
        box = _draw_box(height * part, width * part, (full_height, full_width), rng)
        return picture.moved(Crop(box, self.size_px))


class Flip(Op):
    """Mirrors the image."""

    direction: Literal["horizontal", "vertical"] = "horizontal"
    p: Probability = 0.5
    needs = (cv2,)

    def resolve(self, settings: Settings, key: str) -> Self:
        if not settings.can_mirror:
            raise Invalid(f"{key} flips the image, but {NO_FLIP}.")
        return self

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        return picture.mirrored(axis=int(self.direction == "horizontal"))


class Rotate(Uncovering):
    """Turns anticlockwise, and keeps the size."""

    degrees: Annotated[Range, between(-360, 360)] = (-15, 15)

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        return warp(picture, self.fill, degrees=draw(self.degrees, rng))


class Affine(Uncovering):
    """With no amount given: ±10°, a scale and a move of ±10%, and a shear of ±5°.

    Once one is given, the others change nothing. There is one interpolation for all four.
    """

    degrees: Annotated[Range | None, between(-360, 360)] = None
    scale: Annotated[Range | None, between(0.1, 10)] = None
    translate: Annotated[Range | None, between(-1, 1)] = None
    shear_degrees: Annotated[Range | None, between(-60, 60)] = None

    def resolve(self, settings: Settings, key: str) -> Self:
        super().resolve(settings, key)
        if (self.degrees, self.scale, self.translate, self.shear_degrees) != (None,) * 4:
            return self
        return replace(
            self, degrees=(-10, 10), scale=(0.9, 1.1), translate=(-0.1, 0.1), shear_degrees=(-5, 5)
        )

    def __call__(self, picture: Picture, rng: Rng) -> Picture:
        return warp(
            picture,
            self.fill,
            degrees=draw(self.degrees or 0, rng),
            scale=draw(self.scale or 1, rng),
            translate=(draw(self.translate or 0, rng), draw(self.translate or 0, rng)),
            shear=(math.tan(math.radians(draw(self.shear_degrees or 0, rng))), 0),
        )


def warp(
    picture: Picture,
    fill: Fill,
    *,
    degrees: float = 0,
    scale: float = 1,
    translate: tuple[float, float] = (0, 0),
    shear: tuple[float, float] = (0, 0),
) -> Picture:
    """Shears, scales and turns about the centre, then moves. Pairs are (x, y).

    `degrees` is anticlockwise, `translate` a fraction of each side, and `shear` a slope.
    """
    height, width = picture.pixels.shape[:2]
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    xx, xy = cos + sin * shear[1], cos * shear[0] + sin
    yx, yy = cos * shear[1] - sin, cos - sin * shear[0]
    x, y = (width - 1) / 2, (height - 1) / 2
    matrix = np.array(
        [
            [xx, xy, x + translate[0] * width - xx * x - xy * y],
            [yx, yy, y + translate[1] * height - yx * x - yy * y],
        ]
    )
    return picture.moved(Warp(matrix), fill)


def _draw_box(
    height: float, width: float, within: Sequence[int], rng: Rng
) -> tuple[int, int, int, int]:
    height, width = max(round(height), 1), max(round(width), 1)
    top = draw_whole((0, within[0] - height), rng)
    return top, draw_whole((0, within[1] - width), rng), height, width


def _crop_size(given: int | tuple[int, int] | None, settings: Settings) -> tuple[int, int]:
    if isinstance(given, int):
        return given, given
    return given or settings.size_px or _USUAL_SIZE_PX


def _enlargement_warning(size_px: Size, padding_px: int, settings: Settings) -> str | None:
    assert isinstance(size_px, tuple)
    stored_px = 0 if settings.size_px else settings.short_side_px
    if not stored_px or min(size_px) <= stored_px + 2 * padding_px:
        return None
    return (
        f"enlarges images to {min(size_px)} px after image.short_side_px has shrunk them to "
        f"{stored_px} px. Raise image.short_side_px to keep their detail."
    )
