"""The search of `clip.stretch` without the GIL, which its loop would pass around for each block."""

import numpy as np

from ..compiled import compiled, subroutine

_ROUNDING = 2.0**-23
"""Of float32, for each term of a sum."""


@subroutine
def _correlate(samples: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    whole = len(block) // 4 * 4
    for at in range(0, whole, 4):  # Four terms for each load and store of `out`.
        x, a, b, c, d = samples[at:], block[at], block[at + 1], block[at + 2], block[at + 3]
        for n in range(len(out)):
            out[n] += (x[n] * a + x[n + 1] * b) + (x[n + 2] * c + x[n + 3] * d)
    for at in range(whole, len(block)):
        for n in range(len(out)):
            out[n] += samples[at + n] * block[at]


@compiled
def fill_clear_starts(
    guide: np.ndarray, weight: np.ndarray, ranges: np.ndarray, starts: np.ndarray, first: int
) -> int:
    """Fills `starts` from `first` on, and returns the first place that it left open.

    It stops where rounding could choose the winner, so that a build's NumPy decides that one.
    """
    block = len(guide) - len(weight) + 1
    for index in range(first, len(starts)):
        low, high = ranges[index]
        following = guide[starts[index - 1] + block :][:block]
        likeness = np.empty(high - low + 1, np.float32)
        _correlate(guide[low:], following, likeness)
        best, highest, second, energy = (low + high) // 2, 0.0, 0.0, 0.0
        for n in range(len(likeness)):
            value = np.float64(likeness[n] * weight[low + n])
            if value > highest:
                best, highest, second = low + n, value, highest
            elif value > second:
                second = value
        for sample in following:
            energy += np.float64(sample) ** 2
        if energy and not highest - second > (block + 8) * _ROUNDING * np.sqrt(energy):
            return index
        starts[index] = best
    return len(starts)
