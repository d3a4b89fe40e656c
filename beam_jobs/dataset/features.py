"""The manifest's description of each feature, from which a reader knows types and shapes."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.media.medium import medium_of
from beam_jobs.plan import Plan
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.model_garden import KEYS
from readers.format.example import decode_entries


def planned_features(rows: pa.Table, plan: Plan, recipe: Recipe) -> dict[str, dict[str, Any]]:
    """All but the shapes, which augmentation may change."""
    used = rows.select(["stored_format", "kept", "sums", "pair_scale"]).filter(plan.split_ids >= 0)
    features: dict[str, dict[str, Any]] = {
        "id": {"type": "int"},
        "source": {"type": "string"},
        "copy": {"type": "int"},
    }
    formats = sorted(pc.unique(used["stored_format"]).to_pylist())
    features |= medium_of(plan.kind).features(recipe, formats)
    for entry in features.values():
        if entry["type"] == "image":
            entry["channels"] = len(used["sums"][0])
    if recipe.columns.pair and (scale := used["pair_scale"][0].as_py()):
        features["pair"]["scale"] = [max(round(scale), 1), max(round(1 / scale), 1)]
    if recipe.shards.keys == "model_garden":
        for name in features.keys() & KEYS:
            features[name]["key"] = KEYS[name]
    if plan.label_ids.max(initial=-1) >= 0:
        features["label"] = {"type": "label"}
    if plan.task == "labels":
        features["labels"] = {"type": "labels"}
    return features | _kept_features(used["kept"], recipe)


def _kept_features(kept: pa.ChunkedArray, recipe: Recipe) -> dict[str, dict[str, Any]]:
    types = recipe.columns.keep
    missing = dict.fromkeys(types, 0)
    lengths: dict[str, set[int]] = {name: set() for name in types}
    for chunk in kept.chunks if types else ():
        for entries in map(decode_entries, chunk.to_pylist()):
            for name in types:
                missing[name] += name not in entries
                lengths[name].add(len(entries.get(name, ())))
    return {
        name: {
            "type": kept_type,
            "missing": missing[name],
            "length": min(lengths[name])
            if "list" in kept_type and len(lengths[name]) == 1
            else None,
        }
        for name, kept_type in types.items()
    }
