"""Arithmetic on samples: int16 or float32 arrays of [frames, channels]."""

import numpy as np

from readers.media.samples import FULL_SCALE

_ONES = np.ones(1 << 16)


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
