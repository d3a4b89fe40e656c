"""The size and place that a picture gets, applied alike to its pixels and to its targets."""

from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np

from beam_jobs.media.image.picture import Picture, turn_upright, upright_size
from beam_jobs.recipe import sections
from readers.media.pictures import Size, centre, centring, plan_sizes
from readers.ops.maps import by_channels

# A reduced decode is a box filter. It stays close to a full one only if more shrinking follows.
_HEADROOM = 2.8
# On real photos its mean squared error is at most about 0.07 * roughness / headroom**2, and
# 40 dB allows 6.5. The rest is margin.
_MAX_ROUGHNESS = 60
# In a thumbnail the last, partly filled row and column weigh enough to double that.
_THUMBNAIL_PX = 32
# Doubled, a picture of this many takes 48 MB.
_MAX_DOUBLED_PIXELS = 4_000_000


@dataclass(frozen=True, slots=True)
class Geometry:
    """Upright sizes: a centred part of the source is scaled, then cropped or padded."""

    source_px: Size
    taken_px: Size
    scaled_px: Size
    final_px: Size
    grid_px: int = 1
    """Every cut is at a multiple of this: one pixel of the smaller picture of a pair."""

    def points(self, xy: np.ndarray) -> np.ndarray:
        if self.source_px != self.taken_px:
            xy = xy + centring(self.source_px, self.taken_px, self.grid_px)[::-1]
        xy = xy * [self.scaled_px[1] / self.taken_px[1], self.scaled_px[0] / self.taken_px[0]]
        if self.scaled_px != self.final_px:
            xy = xy + centring(self.scaled_px, self.final_px, self.grid_px)[::-1]
        return xy

    def fit_mask(self, mask: np.ndarray, fill: int) -> np.ndarray:
        """Takes an upright mask. Each pixel gets the value that lies under its centre."""
        mask = centre(mask, self.taken_px, fill, self.grid_px)
        for axis, size in enumerate(self.scaled_px):
            if size != mask.shape[axis]:
                mask = mask.take((2 * np.arange(size) + 1) * mask.shape[axis] // (2 * size), axis)
        return centre(mask, self.final_px, fill, self.grid_px)

    def scaled(self, scale: Fraction) -> "Geometry":
        """For a picture `scale` times as large."""

        def of(size_px: Size) -> Size:
            return max(1, int(size_px[0] * scale)), max(1, int(size_px[1] * scale))

        sizes = self.source_px, self.taken_px, self.scaled_px, self.final_px
        source, taken, scaled, final = map(of, sizes)
        return Geometry(source, taken, scaled, final, scale.numerator)


def plan_geometry(source_px: Size, spec: sections.Image) -> Geometry:
    return Geometry(source_px, *plan_sizes(source_px, spec))


def choose_reduction(size_px: Size, orientation: int, spec: sections.Image) -> int:
    """By how much a JPEG may be reduced while it is decoded, if it is not `is_too_rough`."""
    room = _shrinking(size_px, orientation, spec) / _HEADROOM
    return next((factor for factor in (8, 4, 2) if factor <= room), 1)


def is_too_rough(picture: Picture, spec: sections.Image) -> bool:
    """Whether a reduced picture has such fine detail that its result would visibly differ."""
    if picture.reduction == 1:
        return False
    # Roughness is the mean squared step between neighbours. Every seventh row tells it, and keeps
    # out of step with JPEG's blocks.
    rows, below = picture.pixels[:-1:7], picture.pixels[1::7]
    steps = cv2.norm(rows, below, cv2.NORM_L2SQR)
    steps += cv2.norm(rows[:, :-1], rows[:, 1:], cv2.NORM_L2SQR)
    shrinking = _shrinking(picture.size_px, picture.orientation, spec)
    limit = _MAX_ROUGHNESS * (shrinking / picture.reduction) ** 2
    is_thumbnail = min(picture.size_px) / shrinking < _THUMBNAIL_PX
    return steps / (2 * rows.size) > (limit / 3 if is_thumbnail else limit)


def _shrinking(size_px: Size, orientation: int, spec: sections.Image) -> float:
    source = upright_size(size_px, orientation)
    scaled = plan_geometry(source, spec).scaled_px
    return min(source[0] / scaled[0], source[1] / scaled[1])


def scale_picture(picture: Picture, geometry: Geometry) -> np.ndarray:
    """Upright pixels of the scaled size. Shrinking averages areas, and enlarging is bilinear."""
    return by_channels(lambda pixels: _scale(pixels, picture, geometry), picture.pixels)


def _scale(pixels: np.ndarray, picture: Picture, geometry: Geometry) -> np.ndarray:
    orientation = picture.orientation
    taken = upright_size(geometry.taken_px, orientation)
    height, width = upright_size(geometry.scaled_px, orientation)
    if taken != picture.size_px:
        pixels = centre(turn_upright(pixels, orientation), geometry.taken_px, 0, geometry.grid_px)
        (height, width), orientation = geometry.scaled_px, 1
    if picture.reduction > 1:
        # The last reduced row and column are only partly picture. Giving the factors, and not the
        # size, keeps them from shifting the rest.
        fy, fx = height * picture.reduction / taken[0], width * picture.reduction / taken[1]
        pixels = cv2.resize(pixels, None, fx=fx, fy=fy, interpolation=cv2.INTER_AREA)
        pixels = pixels[:height, :width]
    # OpenCV averages only if neither side grows.
    shrunk = min(height, pixels.shape[0]), min(width, pixels.shape[1])
    if shrunk != pixels.shape[:2]:
        pixels = _average_areas(pixels, shrunk)
    if shrunk != (height, width):
        pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    return turn_upright(pixels, orientation)


def _average_areas(pixels: np.ndarray, size_px: Size) -> np.ndarray:
    """OpenCV's `INTER_AREA` to within one level, and twice as quick where no side is halved.

    Its averaging is vectorised only for enlarging and for halving exactly. A pixel's area is the
    sum of its four quarters, so enlarging to twice the size and halving gives the same average.
    """
    height, width = size_px
    fy, fx = 2 * height / pixels.shape[0], 2 * width / pixels.shape[1]
    if min(fy, fx) > 1 and height * width <= _MAX_DOUBLED_PIXELS:
        # Where two pixels' edges meet exactly, a rounding error would pick the wrong neighbour.
        fy, fx = fy * (1 - 1e-9), fx * (1 - 1e-9)
        pixels = cv2.resize(pixels, None, fx=fx, fy=fy, interpolation=cv2.INTER_AREA)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
