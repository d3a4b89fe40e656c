"""soxr's default filter as a frequency response, for resampling by FFT where soxr cannot run."""

import functools

import numpy as np

CONTEXT_FRAMES = 256
"""More than half the length of the filter, in frames at the lower of the two rates."""
STEPS = 8192
# A Kaiser-windowed sinc's cutoff, half transition width and beta, fitted to soxr's impulse
# response. They match it within 1e-6 for halving or doubling, and 1e-3 from 44.1 to 16 kHz.
_WHOLE_RATIO, _OTHER_RATIO = (0.95687183, 0.04268363, 13.04134), (0.95684292, 0.0463763, 15.9785)


@functools.cache
def gains(is_whole_ratio: bool) -> np.ndarray:
    """At `STEPS` + 1 frequencies, from 0 to half the lower of the two rates."""
    cutoff, half_width, beta = _WHOLE_RATIO if is_whole_ratio else _OTHER_RATIO
    across = np.linspace(-1, 1, 4001)
    root = np.sqrt(1 - across**2) + 1e-9
    lobe = np.sinh(beta * root) / root
    fallen = (np.cumsum(lobe) - lobe / 2) / lobe.sum()
    return 1 - np.interp((np.linspace(0, 1, STEPS + 1) - cutoff) / half_width, across, fallen)
