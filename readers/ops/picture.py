"""A decoded image with its targets, which all move by one map."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from .maps import Crop, Map, Mirror, Warp, by_channels
from .op import BadResult
from .picture_objects import Objects

Fill = Literal["black", "reflect"] | None


@dataclass(slots=True)
class Picture:
    pixels: np.ndarray
    """[height, width, channels]. RGB or grey if uint8; else any channels of uint16 or float32."""
    mask: np.ndarray | None = None
    """Class ids, [height, width]."""
    ignore_index: int | None = None
    objects: Objects | None = None
    pair: np.ndarray | None = None
    """As `pixels`, and perhaps larger or smaller by a whole factor."""

    def with_pixels(self, pixels: np.ndarray) -> "Picture":
        # OpenCV drops the last axis of a grey image.
        return Picture(np.atleast_3d(pixels), self.mask, self.ignore_index, self.objects, self.pair)

    def moved(self, by: Crop | Mirror | Warp, fill: Fill = None) -> "Picture":
        """Every built-in change of geometry comes through here. A mask's values never blend."""
        # With no `ignore_index`, any constant would label the border as some class. A reflection of
        # both shows real things under their real labels, but would show objects without boxes.
        beyond = 0 if self.objects and self.ignore_index is None else self.ignore_index
        reflects = fill == "reflect" or (self.mask is not None and beyond is None)

        def resample(pixels: np.ndarray, by: Map) -> np.ndarray:
            black = None if reflects else 0
            return np.atleast_3d(by_channels(lambda part: by.resample(part, black, True), pixels))

        pair = None
        if self.pair is not None:
            scale = Fraction(len(self.pair), len(self.pixels))
            of_pair = by.scaled(scale)
            pair = resample(self.pair, of_pair)
            by = of_pair.scaled(1 / scale) if scale < 1 else by
        pixels = resample(self.pixels, by)
        mask = None if self.mask is None else by.resample(self.mask, beyond, False)
        objects = self.objects and self.objects.moved(by, pixels.shape)
        return Picture(pixels, mask, self.ignore_index, objects, pair)

    def sized_as(self, original: "Picture") -> "Picture":
        if self.pixels.shape != original.pixels.shape:
            raise BadResult(
                f"it returned an image of size {list(self.pixels.shape[:2])}, which is not "
                "image.size_px. Keep the size, or follow it with the op random_resized_crop"
            )
        return self

    def mirrored(self, axis: int = 1) -> "Picture":
        return self.moved(Mirror(axis, self.pixels.shape[axis]))
