"""Arithmetic on samples: int16 or float32 arrays of [frames, channels]."""

import numpy as np

from beam_jobs.errors import Rejected

FULL_SCALE = 32768
_STEP = np.float32(1 / FULL_SCALE)
_CANCELLED_SHARE = 0.1
_ONES = np.ones(1 << 16)


def to_float(samples: np.ndarray) -> np.ndarray:
    if samples.dtype.kind == "f":
        return samples
    scaled = samples.astype(np.float32)
    scaled *= _STEP
    return scaled


def to_stored(samples: np.ndarray, encoding: str) -> np.ndarray:
    """Little-endian int16 for "pcm16", else float32. Clips at full scale."""
    if encoding != "pcm16":
        return to_float(samples).clip(-1, 1).astype("<f4", copy=False)
    if samples.dtype.kind == "i":
        return samples
    scaled = samples.clip(-1, (FULL_SCALE - 1) / FULL_SCALE)
    scaled *= FULL_SCALE
    return np.rint(scaled, out=scaled).astype("<i2")


def check_finite(samples: np.ndarray) -> np.ndarray:
    """Returns float32 that can be mixed and filtered without overflow."""
    if samples.size:
        peak = max(samples.max(), -samples.min())
        if not np.isfinite(peak):
            raise Rejected("holds NaN or infinite samples")
        if peak > 1e9:
            samples = samples.clip(-1e9, 1e9)
    return samples.astype(np.float32, copy=False)


def canonical(samples: np.ndarray) -> np.ndarray:
    """The form that is hashed: int16 wherever that loses nothing, whatever the file's depth."""
    if samples.dtype.kind == "i":
        return np.ascontiguousarray(samples)
    # A few samples settle it for nearly all audio that is not 16-bit.
    for part in (samples[:: max(1, len(samples) // 16)], samples):
        scaled = part * np.float32(FULL_SCALE)
        whole = scaled.clip(-FULL_SCALE, FULL_SCALE - 1).astype("<i2", order="C")
        if not np.array_equal(whole, scaled):
            return np.ascontiguousarray(samples)
    return whole


def in_phase(samples: np.ndarray) -> np.ndarray:
    """If the channels would cancel when mixed, inverts those that oppose the loudest."""
    some = samples[:: max(1, len(samples) // 2000)].astype(np.float64)
    products = np.einsum("ij,ik->jk", some, some)
    powers = products.diagonal()
    least = 1e-8 * some.size * (FULL_SCALE**2 if samples.dtype.kind == "i" else 1)
    # The power of a sum of unrelated channels is the sum of theirs.
    if powers.sum() < least or products.sum() >= _CANCELLED_SHARE * powers.sum():
        return samples
    return to_float(samples) * np.where(products[powers.argmax()] < 0, -1, 1).astype(np.float32)


def mix(samples: np.ndarray, channels: int) -> np.ndarray:
    """Repeats channels in turn, or keeps the first ones and shares the others out among them."""
    found = samples.shape[1]
    if found == channels:
        return samples
    if found < channels:
        return samples.take(np.arange(channels) % found, axis=1)
    samples = to_float(samples)
    # Column by column: NumPy sums slowly along a short axis, and BLAS rounds by processor.
    rest = samples[:, channels].copy()
    for column in range(channels + 1, found):
        rest += samples[:, column]
    return (samples[:, :channels] * channels + rest[:, None]) / found


def moments(values: np.ndarray, scale: float = 1.0) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The sum and the sum of squares of each column, after multiplying by `scale`."""
    if values.shape[1] == 1 and len(values) <= len(_ONES):
        column = values.ravel().astype(np.float64)
        total, squares = column.dot(_ONES[: len(column)]), column.dot(column)
        return (float(total) * scale,), (float(squares) * scale * scale,)
    both = np.zeros((2, values.shape[1]))
    for start in range(0, len(values), len(_ONES)):
        rows = values[start : start + len(_ONES)].T.astype(np.float64, order="C")
        both += rows.sum(axis=1), np.einsum("ij,ij->i", rows, rows)
    return tuple((both[0] * scale).tolist()), tuple((both[1] * scale * scale).tolist())
