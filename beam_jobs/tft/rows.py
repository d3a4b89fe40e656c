"""Reads the training rows as arrays, in an order that does not depend on their files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.media.medium import medium_of
from beam_jobs.model import Kind
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.arrow_files import map_table
from readers.format.example import decode_entries
from readers.format.features import Feature, features_of, plain_feature


@dataclass(frozen=True)
class TrainingRows:
    moments: dict[str, np.ndarray]
    """For each media feature, float64 `[rows, 1 + 2 * channels]`: count, sums, squares."""
    columns: dict[str, pa.Array]
    """`source`, `label` and the kept columns, as the reader gives them, but not yet padded."""
    incomplete: frozenset[str]
    """The int columns that have missing values."""


def media_features(recipe: Recipe, kind: Kind) -> dict[str, Feature]:
    return features_of(medium_of(kind).features(recipe))


def read_rows(paths: Sequence[str], recipe: Recipe, kind: Kind) -> TrainingRows:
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
    order = pc.sort_indices(names, [(name, "ascending") for name in names.column_names])
    names = names.take(order)

    moments = {}
    for name, feature in media_features(recipe, kind).items():
        if name not in (kind, "log_mel"):
            continue
        # Only the files tell how many channels a deep picture has.
        is_told = name == kind and tables and len(tables[0])
        channels = len(tables[0]["sums"][0]) if is_told else feature.channels
        parts = [_moments(table, "" if name == kind else "mel_", channels) for table in tables]
        moments[name] = np.concatenate([np.empty((0, 1 + 2 * channels)), *parts])[order.to_numpy()]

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
    return TrainingRows(moments, columns, incomplete)


def _moments(table: pa.Table, prefix: str, channels: int) -> np.ndarray:
    sums = [
        pc.list_flatten(table[prefix + name]).to_numpy().reshape(len(table), channels)
        for name in ("sums", "squares")
    ]
    return np.column_stack([table[prefix + "count"].to_numpy(), *sums]).astype(np.float64)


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
