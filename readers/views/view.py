"""Makes a view: a copy of a handle, whose manifest describes some of the stored records."""

import copy
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from ..errors import OptionError
from ..format.manifest import Manifest, SplitEntry, shard_entries
from ..metadata import Metadata, Parts
from .fitting import fitted_on

Handle = TypeVar("Handle", bound=Metadata)


def _count(stored: Manifest, parts: Parts) -> int:
    splits = stored["splits"]
    return sum(splits[s]["examples"] if rows is None else len(rows) for s, rows in parts.items())


def _entry(stored: Manifest, parts: Parts) -> SplitEntry:
    """What reading needs. The class counts are worked out when they are asked for."""
    entry: dict[str, Any] = {"examples": _count(stored, parts)}
    entry["shards"] = shard_entries(stored, parts)
    for key in ("frames", "size_px"):
        first, *others = (stored["splits"][split].get(key) for split in parts)
        if first and all(other == first for other in others):
            entry[key] = first
    return cast(SplitEntry, entry)


def _training_parts(splits: Mapping[str, Parts]) -> Parts:
    names = ["train"] if "train" in splits else splits
    return {split: rows for name in names for split, rows in splits[name].items()}


def _with_fit(manifest: Manifest, fit: Mapping[str, Any]) -> Manifest:
    changed: dict[str, Any] = {**manifest, **{key: fit[key] for key in manifest.keys() & fit}}
    if manifest.get("transform"):
        changed["transform"] = {**changed["transform"], **fit["transform"]}
    return cast(Manifest, changed)


def make_view(data: Handle, splits: dict[str, Parts], refit: bool = False) -> Handle:
    """It is fitted on its own training records, unless it has none or `data` keeps its fit."""
    view, stored = copy.copy(data), data._stored
    view._parts, view._counted, view._keeps_fit = splits, {}, data._keeps_fit and not refit
    entries = {name: _entry(stored, parts) for name, parts in splits.items()}
    view.manifest = cast(Manifest, {**data.manifest, "splits": entries})
    training = _training_parts(splits)
    if view._keeps_fit or not _count(stored, training):
        return view
    as_built = _training_parts({name: {name: None} for name in stored["splits"]})
    is_as_built = training.keys() == as_built.keys() and all(r is None for r in training.values())
    if is_as_built:
        view.manifest = cast(Manifest, {**stored, "splits": entries})
    else:
        view.manifest = _with_fit(view.manifest, fitted_on(data, training))
    return view


def normalized_like(data: Handle, other: Metadata) -> Handle:
    if not isinstance(other, Metadata):
        raise OptionError(f"normalized_like takes a dataset or a view, not {type(other).__name__}.")
    if other.manifest["fingerprint"] != data.manifest["fingerprint"]:
        raise OptionError(
            f"normalized_like takes a view of the same dataset, and {other.root} is another."
        )
    view = copy.copy(data)
    view.manifest = cast(Manifest, {**other.manifest, "splits": data.manifest["splits"]})
    view._keeps_fit = True
    return view
