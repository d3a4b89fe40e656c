"""From an embedded ICC profile to sRGB, through Little CMS. A broken profile counts as none.

PNG's gamma is ignored.
"""

import functools
import struct
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageCms

from readers.media.colour import PROBE, srgb_transform

_RAMP = np.arange(256, dtype=np.uint8)[None]
_LINEAR = np.linspace(0, 1, 1 << 16)
_SRGB_OF_LINEAR = np.rint(
    255 * np.where(_LINEAR < 0.0031308, 12.92 * _LINEAR, 1.055 * _LINEAR ** (1 / 2.4) - 0.055)
).astype(np.uint8)


def changes_colours(profile: bytes, pixels: np.ndarray) -> bool:
    return (_grey_table(profile) if pixels.ndim == 2 else _rgb_transform(profile)) is not None


def to_srgb(pixels: np.ndarray, profile: bytes) -> np.ndarray:
    """For grey or RGB pixels whose profile `changes_colours`."""
    if pixels.ndim == 2:
        return _grey_table(profile)[pixels]
    if model := _matrix_model(profile):
        return _through_matrix(pixels, *model)
    return np.asarray(_rgb_transform(profile).apply(Image.fromarray(pixels)))


def inks_to_srgb(image: Image.Image, profile: bytes | None) -> np.ndarray:
    """For a CMYK or Lab image."""
    transform = srgb_transform(profile, image.mode) if profile else None
    return np.asarray(transform.apply(image) if transform else image.convert("RGB"))


@functools.lru_cache(maxsize=32)
def _rgb_transform(profile: bytes) -> Any:
    """None for sRGB, which goes by many names and so is recognised by its effect."""
    transform = srgb_transform(profile, "RGB")
    if transform is None:
        return None
    result = np.asarray(transform.apply(Image.fromarray(PROBE)), np.int16)
    return transform if np.abs(result - PROBE).mean() > 0.5 else None


@functools.lru_cache(maxsize=32)
def _grey_table(profile: bytes) -> Any:
    transform = srgb_transform(profile, "L")
    if transform is None:
        return None
    table = np.asarray(transform.apply(Image.fromarray(_RAMP)))[0, :, 1]
    return table if np.abs(table.astype(np.int16) - _RAMP[0]).mean() > 0.5 else None


def _through_matrix(pixels: np.ndarray, curves: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return _SRGB_OF_LINEAR.take(cv2.transform(cv2.LUT(pixels, curves), matrix), mode="clip")


@functools.lru_cache(maxsize=32)
def _matrix_model(profile: bytes) -> tuple[np.ndarray, np.ndarray] | None:
    """Curves and a matrix, as most cameras' profiles are, which OpenCV applies much faster.

    None unless the result agrees with Little CMS.
    """
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    try:
        matrix = np.linalg.solve(_primaries(srgb), _primaries(profile))
        with np.errstate(all="ignore"):
            linear = np.dstack(
                [_curve(_tag(profile, name + b"TRC")) for name in (b"r", b"g", b"b")]
            )
            curves = np.rint(linear.clip(0, 1) * 65535).astype(np.uint16)
    except (KeyError, IndexError, ValueError, struct.error):
        return None
    expected = np.asarray(_rgb_transform(profile).apply(Image.fromarray(PROBE)), np.int16)
    agrees = np.abs(_through_matrix(PROBE, curves, matrix) - expected).max() <= 2
    return (curves, matrix) if agrees else None


def _tag(profile: bytes, name: bytes) -> bytes:
    table = profile[132 : 132 + 12 * int.from_bytes(profile[128:132])]
    start, size = {tag: place for tag, *place in struct.iter_unpack(">4sII", table)}[name]
    return profile[start : start + size]


def _primaries(profile: bytes) -> np.ndarray:
    tags = (_tag(profile, name) for name in (b"rXYZ", b"gXYZ", b"bXYZ"))
    return np.array([struct.unpack_from(">3i", tag, 8) for tag in tags]).T / 65536


def _curve(tag: bytes) -> np.ndarray:
    """Linear light for each of the 256 levels, from a table, a gamma or a formula like sRGB's."""
    levels = np.linspace(0, 1, 256)
    if tag.startswith(b"curv"):
        points = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(points) == 1:
            return levels ** (points[0] / 256)
        return np.interp(levels, np.linspace(0, 1, len(points)), points / 65535)
    values = np.frombuffer(tag, ">i4", offset=12) / 65536
    if len(values) == 1:
        return levels ** values[0]
    gamma, gain, offset, slope, knee = values[:5]
    return np.where(levels < knee, slope * levels, (gain * levels + offset) ** gamma)
