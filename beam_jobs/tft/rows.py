"""Reads the training rows, so that nothing depends on their order or their files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.model import Kind
from beam_jobs.recipe import Recipe
from beam_jobs.tft.specs import media_features
from beam_jobs.workdir.arrow_files import map_table
from readers.format.example import decode_entries
from readers.format.features import plain_feature


@dataclass(frozen=True)
class TrainingRows:
    columns: dict[str, pa.Array]
    """`source`, `label` and the kept columns, as the reader gives them, but not yet padded."""
    incomplete: frozenset[str]
    """The int columns that have missing values."""


def fit_media(
    paths: Sequence[str], recipe: Recipe, kind: Kind
) -> dict[str, dict[str, list[float]]]:
    """For each media feature, the `mean` and `std` of each channel or bin."""
    tables = [table for table in map(map_table, paths) if len(table)]
    normalization = {}
    for name, feature in media_features(recipe, kind).items():
        if name not in (kind, "log_mel"):
            continue
        prefix = "" if name == kind else "mel_"
        # Only the files tell how many channels a deep picture has.
        channels = len(tables[0]["sums"][0]) if name == kind and tables else feature.channels
        (count,) = _totals([table[f"{prefix}count"] for table in tables], 1)
        mean, mean_square = (
            _totals([pc.list_flatten(table[prefix + key]) for table in tables], channels)
            / max(count, 1)
            for key in ("sums", "squares")
        )
        std = np.sqrt(np.maximum(mean_square - mean**2, 0))
        normalization[name] = {"mean": mean.tolist(), "std": std.tolist()}
    return normalization


def _totals(parts: list[pa.ChunkedArray], channels: int) -> np.ndarray:
    """Of interleaved channels. Each is summed in ascending order, so that it rounds alike."""
    rows = [np.empty((0, channels)), *(part.to_numpy().reshape(-1, channels) for part in parts)]
    each = (np.concatenate([part[:, channel] for part in rows]) for channel in range(channels))
    return np.nan_to_num([np.sort(values).sum() for values in each])


def read_rows(paths: Sequence[str], recipe: Recipe) -> TrainingRows:
    """Sorted by source, so that even an approximate analyzer gives the same result every time."""
    tables = [map_table(path) for path in paths]
    names = pa.table(
        {
            name: pa.chunked_array([chunk for t in tables for chunk in t[name].cast(to).chunks], to)
            for name, to in [
                ("source", pa.large_binary()),
                ("kept", pa.large_binary()),
                ("label", pa.int64()),
            ]
        }
    )
    names = names.sort_by([(name, "ascending") for name in names.column_names])

    columns = _decode_kept(names["kept"], recipe)
    columns["source"] = names["source"].combine_chunks()
    columns["label"] = names["label"].fill_null(-1).combine_chunks()
    # A column may be missing in held-out rows alone. The exported transform must expect that too.
    missing = {
        name
        for table in tables
        for name in json.loads((table.schema.metadata or {}).get(b"missing", b"[]"))
    }
    incomplete = frozenset(
        name
        for name, kept_type in recipe.columns.keep.items()
        if kept_type == "int" and (name in missing or columns[f"{name}_present"].false_count)
    )
    return TrainingRows(columns, incomplete)


def _decode_kept(kept: pa.ChunkedArray, recipe: Recipe) -> dict[str, pa.Array]:
    keep = recipe.columns.keep
    found: dict[str, list[Any]] = {name: [] for name in keep}
    for entries in kept.to_pylist() if keep else ():
        row = decode_entries(entries or b"")
        for name, values in found.items():
            values.append(row.get(name, ()))

    columns = {}
    for name, kept_type in keep.items():
        feature = plain_feature(kept_type)
        item = pa.large_binary() if kept_type == "string" else pa.type_for_alias(feature.dtype)
        if feature.form == "fixed":
            scalars = [value[0] if len(value) else feature.stand_in for value in found[name]]
            columns[name] = pa.array(scalars, item)
        else:
            columns[name] = pa.array(found[name], pa.large_list(item))
            columns[f"{name}_length"] = columns[name].value_lengths().cast(pa.int32())
        if kept_type == "int":
            columns[f"{name}_present"] = pa.array([len(v) > 0 for v in found[name]], pa.bool_())
    return columns
