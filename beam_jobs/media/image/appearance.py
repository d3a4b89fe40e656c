"""What near-duplicates and flaws are found by, all from one small grey picture."""

import functools

import cv2
import numpy as np

from beam_jobs.model import Measures

# In a flat picture or a plain gradient most waves are far weaker than this many grey levels, and
# their bits are noise.
_PLAIN_BELOW = 0.03
_LARGEST_PX = 1024
_HALVED_FROM_PX = 160
_FLAT_LEVELS = 4
# JPEG leaves ripples in a border, beside the picture's edge.
_RIPPLE_LEVELS = 8
_LEAST_INSIDE_PX = 16
# A photo's waves weaken with their frequency. So weighted, all count about equally.
_WEIGHTS = np.hypot(*np.indices((8, 8), np.float32)).ravel()


def measure_appearance(pixels: np.ndarray, measures: Measures) -> None:
    """Completes `measures` from 8-bit grey or RGB pixels.

    The fingerprint is 64 signed bytes: the lowest 8 x 8 frequencies of a cosine transform. If the
    picture has a border, those of what lies inside follow. In place of the mean, each starts with
    its share of the area, of 127.
    """
    grey = _shrunk(pixels)
    low = _low_frequencies(grey)
    measures.phash = _hash(low)
    measures.fingerprint = _quantized(low, 1) if measures.phash else b""
    if measures.phash and _has_flat_edge(grey):
        # Half a pixel's error in the cut would show in the frequencies.
        whole = _grey(pixels) if max(pixels.shape) <= _LARGEST_PX else grey
        inside = _inside_border(whole)
        if inside.size < whole.size and _hash(low := _low_frequencies(inside)):
            measures.fingerprint += _quantized(low, inside.size / whole.size)
    _measure_levels(grey, measures)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def _halved(pixels: np.ndarray) -> np.ndarray:
    """OpenCV halves far more quickly than it does anything else here."""
    height, width = pixels.shape[0] // 2, pixels.shape[1] // 2
    even = pixels[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    grey = _grey(_halved(pixels) if min(pixels.shape[:2]) >= _HALVED_FROM_PX else pixels)
    if max(grey.shape) > _LARGEST_PX:
        size = min(grey.shape[1], _LARGEST_PX // 2), min(grey.shape[0], _LARGEST_PX // 2)
        grey = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
    return grey


def _low_frequencies(grey: np.ndarray) -> np.ndarray:
    # Projecting onto eight waves each way is cheaper than shrinking for a whole transform.
    height, width = grey.shape
    return _waves(height).dot(grey.astype(np.float32)).dot(_waves(width).T).ravel()


@functools.cache
def _waves(size: int) -> np.ndarray:
    """The first eight rows of a cosine transform, as means over `size` pixels."""
    phases = np.outer(np.arange(8), np.arange(size) + 0.5) * (np.pi / size)
    return (np.cos(phases) / size).astype(np.float32)


def _hash(low: np.ndarray) -> int:
    """64 bits: which frequencies exceed their median. 0 if too plain."""
    # Just after a decode the caches are cold, and each kind of NumPy call costs more than its work.
    ranked = sorted(values := low.tolist())
    if ranked[47] - ranked[16] < _PLAIN_BELOW:
        return 0
    median = ranked[31]
    return int("".join(["1" if value > median else "0" for value in values]), 2)


def _quantized(low: np.ndarray, share: float) -> bytes:
    waves = cv2.normalize(low * _WEIGHTS, np.empty(0), 127, 0, cv2.NORM_INF, cv2.CV_8S)
    return bytes([round(127 * share)]) + waves.tobytes()[1:]


def _is_flat(line: np.ndarray) -> bool:
    # Three pixels rule out most lines, for far less than the call to OpenCV.
    some = line.item(0), line.item(line.size // 2), line.item(-1)
    return max(some) - min(some) < 6 * _FLAT_LEVELS and (
        cv2.meanStdDev(line)[1].item() < _FLAT_LEVELS
    )


def _has_flat_edge(grey: np.ndarray) -> bool:
    return any(map(_is_flat, (grey[:1], grey[-1:], grey[:, :1], grey[:, -1:])))


def _inside_border(grey: np.ndarray) -> np.ndarray:
    """Without the lines that have the level of a flat edge, on each side that has one."""
    top, bottom, left, right = map(_border_px, (grey, grey[::-1], grey.T, grey.T[::-1]))
    inside = grey[top : grey.shape[0] - bottom, left : grey.shape[1] - right]
    return inside if min(inside.shape) >= _LEAST_INSIDE_PX else grey


def _border_px(lines: np.ndarray) -> int:
    mean, deviation = cv2.meanStdDev(lines[:1])
    if deviation.item() >= _FLAT_LEVELS:
        return 0
    differences = lines[:, :: 1 + lines.shape[1] // 64] - np.float32(mean.item())
    squares = np.einsum("ij,ij->i", differences, differences)
    return int((squares > _RIPPLE_LEVELS**2 * differences.shape[1]).argmax())


def _measure_levels(grey: np.ndarray, measures: Measures) -> None:
    measures.brightness, measures.contrast = (value.item() for value in cv2.meanStdDev(grey))
    some = grey[::3, ::3].flatten()
    some.partition(rank := some.size * 99 // 100)
    measures.highlight = 1 + some.item(rank)
    # The sharpest spot decides, since a photo may well be soft everywhere but on its subject.
    darkest, lightest = cv2.minMaxLoc(grey)[:2]
    if min(grey.shape) > 2:
        measures.sharpness = _greatest_laplacian(grey) / (lightest - darkest + 1)


def _greatest_laplacian(grey: np.ndarray) -> float:
    """Away from the edges. OpenCV's filter takes half as long again."""
    row, flat = grey.shape[1], grey.astype(np.int16).ravel()
    sums = -4 * flat[row:-row]
    for start in (0, row - 1, row + 1, 2 * row):
        sums += flat[start : start + sums.size]
    return cv2.norm(sums.reshape(-1, row)[:, 1:-1], cv2.NORM_INF)
