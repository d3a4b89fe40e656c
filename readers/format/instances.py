"""How a record holds the masks and outlines of its objects."""

import numpy as np


def encode_runs(flat: np.ndarray) -> np.ndarray:
    """The lengths of the runs of False and True in turn. The first may be 0."""
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return np.diff(changes, prepend=0, append=len(flat))


def decode_runs(runs: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def split_outlines(points: np.ndarray) -> list[np.ndarray]:
    """`points` are [n, 2], with a row of NaN before each outline."""
    return [part[1:] for part in np.split(points, np.flatnonzero(np.isnan(points[:, 0])))[1:]]
