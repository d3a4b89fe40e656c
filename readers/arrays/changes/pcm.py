"""`media.samples`' conversions of 16-bit audio, to the same values in one compiled pass each.

Every NumPy call on a clip hands the GIL to another thread, which costs more than its arithmetic.
"""

import numpy as np

from ...media import samples
from ..compiled import compiled

_FULL_SCALE = np.float32(samples.FULL_SCALE)


def to_float(stored: np.ndarray) -> np.ndarray:
    if stored.dtype != np.int16:
        return samples.to_float(stored)
    out = np.empty(stored.shape, np.float32)
    _widen(stored.ravel(), out.ravel())
    return out


def to_stored(values: np.ndarray, encoding: str) -> np.ndarray:
    if encoding != "pcm16" or values.dtype != np.float32:
        return samples.to_stored(values, encoding)
    out = np.empty(values.shape, np.int16)
    _narrow(values.ravel(), out.ravel())
    return out


@compiled
def _widen(stored: np.ndarray, out: np.ndarray) -> None:
    step = np.float32(1) / _FULL_SCALE
    for index in range(len(out)):
        out[index] = np.float32(stored[index]) * step


@compiled
def _narrow(values: np.ndarray, out: np.ndarray) -> None:
    highest = _FULL_SCALE - np.float32(1)
    for index in range(len(out)):
        out[index] = np.int32(np.rint(min(max(values[index] * _FULL_SCALE, -_FULL_SCALE), highest)))
