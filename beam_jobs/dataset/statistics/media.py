"""What the stored originals are like: their mean and deviation, and histograms."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.plan import Plan, columns
from beam_jobs.plan.ledger import TRAIN

_BINS = 24

_Moments = tuple[float, np.ndarray, np.ndarray]
"""A count of values, and each channel's mean and variance."""


def fit_normalization(rows: pa.Table, plan: Plan) -> dict[str, dict[str, list[float]]]:
    """For each channel or bin, over the training originals, or over all if there is no train."""
    if TRAIN in plan.split_names:
        fitted = plan.split_ids == plan.split_names.index(TRAIN)
    else:
        fitted = plan.split_ids >= 0
    rows = weigh_finite(rows)
    normalization = {}
    for feature, prefix in [(plan.kind, ""), ("log_mel", "mel_")]:
        table = rows.select([f"{prefix}{name}" for name in ("count", "sums", "squares")])
        if parts := list(_moments(table, fitted)):
            _, mean, variance = _pooled(*map(np.array, zip(*parts, strict=True)))
            normalization[feature] = {
                "mean": _rounded(mean),
                "std": _rounded(np.sqrt(np.maximum(variance, 0))),
            }
    return normalization


def weigh_finite(rows: pa.Table) -> pa.Table:
    """Scales each row's `count`, `sums` and `squares` to its share of finite values."""
    if not pc.max(rows["non_finite"]).as_py():
        return rows
    counts, channels = columns.numbers(rows["count"]), columns.lengths(rows["sums"])
    shares = 1 - columns.numbers(rows["non_finite"]) / np.maximum(counts * channels, 1)
    owners = columns.owners(rows["sums"])
    scaled = {"count": pa.array(counts * shares)}
    for name in ("sums", "squares"):
        items = columns.numbers(pc.list_flatten(rows[name])) * shares[owners]
        scaled[name] = columns.as_lists(owners, items, len(rows))
    return pa.table({name: scaled.get(name, rows[name]) for name in rows.column_names})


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
    return _binned(values, edges)


def ratio_histogram(values: np.ndarray) -> dict[str, list]:
    """Two bins to each doubling, for positive values whose ratios matter."""
    low, high = np.log2([values.min(), values.max()])
    powers = np.arange(np.floor(low) - 1, np.floor(high) + 3, 0.5)
    return _binned(values, np.array([float(f"{2**power:.2g}") for power in powers]))


def _binned(values: np.ndarray, edges: np.ndarray) -> dict[str, list]:
    edges = np.array(_rounded(edges))
    counts = np.bincount(np.searchsorted(edges, values, side="right") - 1)
    first = int(np.flatnonzero(counts)[0])
    return {"edges": edges[first : len(counts) + 1].tolist(), "counts": counts[first:].tolist()}


def _moments(table: pa.Table, chosen: np.ndarray) -> Iterator[_Moments]:
    """Of the chosen rows of each batch, from their count, sums and squares."""
    start = 0
    for batch in table.to_batches():
        counts = columns.numbers(batch[0])
        wanted = chosen[start : start + len(batch)] & (counts > 0)
        start += len(batch)
        if wanted.any():
            counts = counts[wanted]
            means, squares = (
                columns.numbers(lists.flatten())[np.repeat(wanted, columns.lengths(lists))].reshape(
                    len(counts), -1
                )
                / counts[:, None]
                for lists in batch.columns[1:]
            )
            yield _pooled(counts, means, squares - means**2)


def _pooled(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> _Moments:
    """Works on distances from the mean, which keeps a small spread about a large mean."""
    weights = (counts / counts.sum())[:, None]
    mean = means[0] + (weights * (means - means[0])).sum(axis=0)
    return float(counts.sum()), mean, (weights * (variances + (means - mean) ** 2)).sum(axis=0)


def _rounded(values: np.ndarray) -> list[float]:
    """To 9 digits, which hides the order in which the rows were summed."""
    return [float(f"{value:.9g}") for value in values.tolist()]
