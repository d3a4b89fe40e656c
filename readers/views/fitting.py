"""The means and deviations of a view's training originals, worked out when they are first used."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from ..arrays.memo import Arrays
from ..arrays.scan import side_by_side, stored_media
from ..arrays.tables import Columns, checked_shards, derived
from ..format.features import Feature, features_of
from ..format.shards import Shard
from ..format.transform import Fitted
from ..metadata import Metadata, Parts

_BLOCK_VALUES = 1 << 16


def _moments(values: np.ndarray) -> np.ndarray:
    """For each channel of [n, channels]: the count, sum and sum of squares of finite values."""
    total = np.zeros((3, values.shape[1]))
    step = max(1, _BLOCK_VALUES // values.shape[1])
    for start in range(0, len(values), step):
        # NumPy sums quickly only along the last axis.
        block = values[start : start + step].T.astype(np.float64, order="C")
        total[0] += block.shape[1]
        if values.dtype.kind == "f" and (unknown := ~np.isfinite(block)).any():
            block[unknown] = 0
            total[0] -= unknown.sum(axis=1)
        total[1] += block.sum(axis=1)
        total[2] += np.square(block, out=block).sum(axis=1)
    return total


def _fit_media(data: Metadata, parts: Parts, media: Mapping[str, Feature]) -> Arrays:
    def add_up(shard: Shard, rows: np.ndarray) -> Arrays:
        totals = {name: np.zeros((3, feature.channels)) for name, feature in media.items()}
        for record in stored_media(shard, media, rows) if len(rows) else ():
            for name, values in record.items():
                totals[name] += _moments(values)
        return totals

    shards, taken = [], []
    for split, rows in parts.items():
        first = 0
        for shard in checked_shards(data, split):
            numbers = np.arange(shard.examples)
            if rows is not None:
                numbers = rows[slice(*rows.searchsorted([first, first + shard.examples]))] - first
            shards.append(shard)
            taken.append(numbers)
            first += shard.examples
    totals, fitted = side_by_side(add_up, shards, taken), {}
    for name, feature in media.items():
        count, sums, squares = np.sum([total[name] for total in totals], axis=0)
        mean = sums / np.maximum(count, 1)
        std = np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))
        fitted[name] = np.stack([mean, std]) / (32768 if feature.dtype == "int16" else 1)
    return fitted


def _fit_column(columns: Columns, name: str) -> dict[str, float]:
    is_list = columns.features[name].form == "sequence"
    values = (columns.lists(name)[1] if is_list else columns[name]).astype(np.float64)
    values = values[np.isfinite(values) & (columns.present(name) if not is_list else True)]
    if not len(values):
        return {"mean": 0.0, "std": 0.0}
    return {"mean": float(values.mean()), "std": float(values.std())}


class _Fit:
    def __init__(self, data: Metadata, parts: Parts) -> None:
        self._data, self._parts = data, parts

    @functools.cached_property
    def _originals(self) -> Parts:
        columns = Columns(self._data, self._parts)
        return columns.chosen(columns.originals())

    @functools.cached_property
    def normalization(self) -> dict[str, Any]:
        data, parts = self._data, self._originals
        stored = features_of(data.features)
        media = {name: stored[name] for name in data._stored["normalization"]}
        taken = [
            rows is None or xxhash.xxh3_128_hexdigest(rows.tobytes()) for rows in parts.values()
        ]
        fitted = derived(data, list(parts), ["fit", taken], lambda: _fit_media(data, parts, media))
        # As in a manifest, nine digits hide the order of the sums.
        return {
            name: {
                key: [float(f"{value:.9g}") for value in values]
                for key, values in zip(("mean", "std"), fitted[name].tolist(), strict=True)
            }
            for name in media
        }

    @functools.cached_property
    def z_score(self) -> dict[str, Any]:
        columns, names = Columns(self._data, self._originals), Fitted.of(self._data._stored).z_score
        return {name: _fit_column(columns, name) for name in names}


class _Lazy(Mapping[str, Any]):
    """A part of a manifest, whose keys are free and whose values take a pass over the data."""

    def __init__(self, fit: _Fit, part: str, names: Mapping[str, Any]) -> None:
        self._fit, self._part, self._names = fit, part, list(names)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return getattr(self._fit, self._part)[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


def fitted_on(data: Metadata, parts: Parts) -> dict[str, Any]:
    """A manifest's `normalization`, and what changes in its `transform`."""
    fit, stored = _Fit(data, parts), data._stored
    normalization = _Lazy(fit, "normalization", stored.get("normalization", {}))
    z_score = _Lazy(fit, "z_score", Fitted.of(stored).z_score if stored.get("transform") else {})
    transform = {"normalization": normalization, "z_score": z_score}
    return {"normalization": normalization, "transform": transform}
