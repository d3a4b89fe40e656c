"""What the stored originals are like: their mean and deviation, and histograms."""

import numpy as np
import pyarrow as pa

from beam_jobs.plan import Plan, columns
from beam_jobs.plan.ledger import TRAIN

_BINS = 24


def fit_normalization(rows: pa.Table, plan: Plan) -> dict[str, dict[str, list[float]]]:
    """For each channel or bin, over the training originals, or over all if there is no train."""
    if TRAIN in plan.split_names:
        fitted = plan.split_ids == plan.split_names.index(TRAIN)
    else:
        fitted = plan.split_ids >= 0
    normalization = {}
    for feature, prefix in [(plan.kind, ""), ("log_mel", "mel_")]:
        count = int(columns.numbers(rows[f"{prefix}count"])[fitted].sum())
        if count:
            mean = _sum_lists(rows[f"{prefix}sums"], fitted) / count
            variance = _sum_lists(rows[f"{prefix}squares"], fitted) / count - mean**2
            normalization[feature] = {
                "mean": _rounded(mean),
                "std": _rounded(np.sqrt(np.maximum(variance, 0))),
            }
    return normalization


def count_formats(rows: pa.Table, stored: np.ndarray) -> dict[str, int]:
    codes, formats = columns.encode(rows["source_format"])
    counts = np.bincount(codes[stored] + 1, minlength=len(formats) + 1)[1:].tolist()
    found = sorted(zip(formats.to_pylist(), counts, strict=True))
    return {name: count for name, count in found if count}


def histogram(values: np.ndarray) -> dict[str, list]:
    """Bin i counts the values from `edges[i]` up to, but without, `edges[i + 1]`.

    The edges are round numbers. They are evenly spaced, unless the values span a factor of over
    100, where even bins would put nearly all in the first.
    """
    low, high = float(values.min()), float(values.max())
    if low > 0 and high > 100 * low:
        powers = np.arange(np.floor(np.log10(low)), np.floor(np.log10(high)) + 2)
        edges = np.outer(10**powers, [1, 2, 5]).ravel()
    else:
        rough = max((high - low) / _BINS, abs(high) / 1000) or 1.0
        if values.dtype.kind != "f":
            rough = max(rough, 1)
        steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
        step = steps[np.searchsorted(steps, rough)]
        edges = np.arange(low // step - 1, high // step + 3) * step
    edges = np.array(_rounded(edges))
    counts = np.bincount(np.searchsorted(edges, values, side="right") - 1)
    first = int(np.flatnonzero(counts)[0])
    return {"edges": edges[first : len(counts) + 1].tolist(), "counts": counts[first:].tolist()}


def _sum_lists(column: pa.ChunkedArray, chosen: np.ndarray) -> np.ndarray:
    """The sum of the chosen rows' lists, which have one length."""
    sums = []
    start = 0
    for chunk in columns.chunks_of(column):
        wanted = chosen[start : start + len(chunk)]
        start += len(chunk)
        if wanted.any():
            items = columns.numbers(chunk.flatten())[np.repeat(wanted, columns.lengths(chunk))]
            sums.append(items.reshape(np.count_nonzero(wanted), -1).sum(axis=0))
    return np.sum(sums, axis=0)


def _rounded(values: np.ndarray) -> list[float]:
    """To 9 digits, which hides the order in which the rows were summed."""
    return [float(f"{value:.9g}") for value in values.tolist()]
