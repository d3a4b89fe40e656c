"""What differs between two datasets, from their manifests and tables. No shard is read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.dataset.catalog import read_catalog, read_inputs, without
from beam_jobs.plan import columns
from beam_jobs.plan.draws import derive, mix
from beam_jobs.recipe import Recipe, in_force
from beam_jobs.recipe.checks import changed_keys
from readers.format.manifest import Manifest
from readers.validation import plain

_MEDIA = ("audio", "image", "mask", "boxes")
_OF_INPUTS = ["source", "status", "reason", "split", "label", "labels"]
_OF_CATALOG = [
    *("source", "window", "status", "split", "label", "labels_hash", "annotation_labels"),
    *("file_hash", "pair_hash", "kept_hash", "mask_hash", "mask_ids", "mask_pixels"),
]


def count_changes(
    old: pa.Table, new: pa.Table, old_recipe: Mapping[str, Any], recipe: Mapping[str, Any]
) -> dict[str, int]:
    """From two catalogs, how many inputs were added, changed, removed and, if any, renamed.

    What differs only because the recipe does is no change of an input.
    """
    compared = ["source", "file_hash", "label", "labels_hash"]
    if _agree(old_recipe, recipe, "source", "columns"):
        compared += ["group", "named_split", "kept_hash"]
    if _agree(old_recipe, recipe, *_MEDIA):
        compared += ["content_low", "mask_hash"]
    compared = [name for name in compared if _is_recorded(name, old)]
    old, new = (table.filter(pc.field("status") != "removed") for table in (old, new))
    before, after = (table.filter(pc.field("window") == 0) for table in (old, new))
    changed = without(after, before, compared).num_rows
    if "mask_hash" in compared and _agree(old_recipe, recipe, "events"):
        # An event that was edited may lie in any window.
        edited = without(new, old, ["source", "window", "mask_hash"])["source"]
        others = after.filter(pc.invert(pc.is_in(after["source"], edited)))
        changed = after.num_rows - others.num_rows + without(others, before, compared).num_rows
    come, gone = without(after, before, ["source"]), without(before, after, ["source"])
    arrived, left = (Counter(filter(None, t["file_hash"].to_pylist())) for t in (come, gone))
    renamed = (arrived & left).total()
    return {
        "added": come.num_rows - renamed,
        "changed": changed - come.num_rows,
        "removed": gone.num_rows - renamed,
    } | ({"renamed": renamed} if renamed else {})


def _agree(old_recipe: Mapping[str, Any], recipe: Mapping[str, Any], *sections: str) -> bool:
    return all(old_recipe.get(name) == recipe.get(name) for name in sections)


def _is_recorded(name: str, *catalogs: pa.Table) -> bool:
    """The first release lacks some hashes."""
    return not (name.endswith("_hash") and any(columns.is_empty(t[name]) for t in catalogs))


@dataclass(frozen=True)
class Version:
    """A dataset. Each table has `key`, a hash of the source, which is quicker to compare."""

    manifest: Manifest
    inputs: pa.Table
    kept: pa.Table
    """The inputs that have a record."""
    labels: pa.Table
    """A row for each class `name` of each of those, or of its mask."""
    examples: pa.Table
    """The catalog's rows of all that was decoded. Those of `kept` have a split."""


def read_version(out: str, manifest: Manifest) -> Version:
    remedy = "and a comparison needs it. Copy it again."
    examples = read_catalog(out, _OF_CATALOG, remedy).filter(pc.field("status") == "kept")
    inputs = read_inputs(out, _OF_INPUTS)
    inputs, examples = (
        table.append_column("key", pa.array(columns.hash_texts(table["source"])))
        for table in (inputs, examples)
    )
    examples = examples.drop_columns("source")
    is_kept = pc.field("status") == "kept"
    kept = inputs.filter(is_kept)
    if "mask" in manifest["features"]:
        stored = examples.filter(pc.field("split").is_valid())
        labels = _items(stored["key"], _class_names(stored["mask_ids"], manifest))
    else:
        # Where several rows name one file, the one that is kept has the labels of all.
        rows = inputs.filter(is_kept | pc.starts_with(pc.field("reason"), "merged:"))
        labels = _items(rows["key"], rows["labels"])
        if not _is_annotated(manifest):
            single = rows.filter(pc.field("labels").is_null())
            single = pa.table({"key": single["key"], "name": single["label"]}).drop_null()
            labels = pa.concat_tables([labels, single])
    labels = labels.filter(pc.is_in(labels["name"], columns.texts(manifest["classes"])))
    return Version(manifest, inputs, kept, labels, examples)


def _is_annotated(manifest: Manifest) -> bool:
    return any(entry.get("type") in ("boxes", "events") for entry in manifest["features"].values())


def _items(keys: pa.ChunkedArray, lists: columns.Column) -> pa.Table:
    return pa.table({"key": keys.take(columns.owners(lists)), "name": pc.list_flatten(lists)})


def _class_names(ids: pa.ChunkedArray, manifest: Manifest) -> pa.ListArray:
    """A value that is to be ignored may have no name."""
    names = [*manifest["classes"], ""]
    found = columns.numbers(pc.list_flatten(ids)).clip(max=len(names) - 1)
    return columns.as_lists(columns.owners(ids), columns.texts(names).take(found), len(ids))


def list_changes(old: Version, new: Version) -> dict[str, pa.Array]:
    """The sorted sources that were added, removed, relabelled, moved and changed.

    Classes are compared by name, and content as far as the recipes leave it comparable.
    """
    common = new.kept.filter(pc.is_in(new.kept["key"], old.kept["key"]))

    def differing(*pairs: tuple[pa.Table, pa.Table]) -> pa.Table:
        odd = [
            without(one, other, one.column_names)["key"]
            for pair in pairs
            for one, other in (pair, pair[::-1])
        ]
        keys = pa.chunked_array([chunk for keys in odd for chunk in keys.chunks], pa.uint64())
        return common.filter(pc.is_in(common["key"], keys))

    recipes = old.manifest["recipe"], new.manifest["recipe"]
    is_cut_alike = _agree(*recipes, *_MEDIA, "events")
    labels = [(old.labels, new.labels)]
    if is_cut_alike:
        labels.append((_labels_within(old), _labels_within(new)))
    if "mask" not in new.manifest["features"] and not _is_annotated(new.manifest):
        labels.append((_labels_of_namesakes(old, new), _labels_of_namesakes(new, old)))
    content = ["file_hash", "pair_hash"]
    if recipes[0]["columns"].get("keep") == recipes[1]["columns"].get("keep"):
        content += ["kept_hash"] * _is_recorded("kept_hash", old.examples, new.examples)
    if is_cut_alike:
        # A mask holds class ids, so its hash changes with the order of the classes.
        is_numbered_alike = all(map(str.__eq__, old.manifest["classes"], new.manifest["classes"]))
        has_mask = "mask" in new.manifest["features"]
        content += ["window", "mask_areas" if has_mask and not is_numbered_alike else "mask_hash"]
    found = {
        "added": without(new.kept, old.kept, ["key"]),
        "removed": without(old.kept, new.kept, ["key"]),
        "relabelled": differing(*labels),
        "moved": differing((old.kept.select(["key", "split"]), new.kept.select(["key", "split"]))),
        "changed": differing((_content(old, content), _content(new, content))),
    }
    return {change: pc.unique(table["source"]).sort() for change, table in found.items()}


def _labels_within(version: Version) -> pa.Table:
    """A hash of the classes of each example's boxes or events, or of a window's own label."""
    examples = version.examples
    keys, windows = columns.numbers(examples["key"]), columns.numbers(examples["window"])
    if _is_annotated(version.manifest):
        lists = examples["annotation_labels"]
        hashes = _sums(lists, columns.hash_texts(pc.list_flatten(lists)))
    else:
        hashes = columns.hash_texts(examples["label"]) + columns.numbers(examples["labels_hash"])
        # The catalog is in order of source and window, but a table may list a file twice.
        first = np.maximum.accumulate(np.where(windows == 0, np.arange(len(keys)), 0))
        hashes -= hashes[first]
    return pa.table({"key": keys, "window": windows, "hash": hashes}).filter(hashes != 0)


def _labels_of_namesakes(version: Version, other: Version) -> pa.Table:
    """The label of each file that both have, among those that share a name."""
    ours, theirs = (
        v.examples.filter((pc.field("window") == 0) & pc.field("split").is_valid())
        for v in (version, other)
    )
    keys = np.concatenate([_repeated_keys(table) for table in (ours, theirs)])
    is_in_both = pc.is_in(ours["file_hash"], theirs["file_hash"], skip_nulls=True)
    ours = ours.filter(pc.and_(pc.is_in(ours["key"], pa.array(keys)), is_in_both))
    hashes = columns.hash_texts(ours["label"])
    if _is_recorded("labels_hash", version.examples, other.examples):
        hashes += columns.numbers(ours["labels_hash"])
    return ours.select(["key", "file_hash"]).append_column("hash", pa.array(hashes))


def _repeated_keys(examples: pa.Table) -> np.ndarray:
    keys = np.sort(columns.numbers(examples["key"]))
    return keys[1:][keys[1:] == keys[:-1]]


def _content(version: Version, names: list[str]) -> pa.Table:
    stored = version.examples.filter(pc.field("split").is_valid())
    if "mask_areas" in names:
        classes = _class_names(stored["mask_ids"], version.manifest).flatten()
        pixels = columns.numbers(pc.list_flatten(stored["mask_pixels"]))
        areas = _sums(stored["mask_ids"], derive(columns.hash_texts(classes), pixels))
        stored = stored.append_column("mask_areas", pa.array(areas))
    return stored.select(["key", *names])


def _sums(lists: pa.ChunkedArray, hashes: np.ndarray) -> np.ndarray:
    """For each list, one hash of its items' `hashes` that ignores their order."""
    sums = np.zeros(len(lists), np.uint64)
    np.add.at(sums, columns.owners(lists), mix(hashes))
    return sums


def class_changes(old: Manifest, new: Manifest) -> dict[str, dict[str, list[int]]]:
    """By split and class name, the old and new counts of examples, where they differ."""

    def counts(manifest: Manifest, split: str) -> dict[str, int]:
        entry = manifest["splits"].get(split)
        found = entry.get("class_counts", []) if entry else []
        return dict(zip(manifest["classes"], found, strict=False))

    changes = {}
    for split in dict.fromkeys([*new["splits"], *old["splits"]]):
        before, after = counts(old, split), counts(new, split)
        both = {name: [before.get(name, 0), after.get(name, 0)] for name in after | before}
        if differing := {name: pair for name, pair in both.items() if pair[0] != pair[1]}:
            changes[split] = differing
    return changes


def recipe_changes(old: Manifest, new: Manifest) -> dict[str, list[Any]]:
    """By dotted key, the old and new values, where they differ. None is unset."""
    recipes = [Recipe.from_dict(manifest["recipe"]) for manifest in (old, new)]
    found = {key: [plain(attrgetter(key)(r)) for r in recipes] for key in changed_keys(*recipes)}
    if old["kind"] == new["kind"] == "audio":
        # There, to write this key is a change even at its default value.
        modes = [in_force(manifest)["source"].get("near_duplicates") for manifest in (old, new)]
        if modes[0] != modes[1]:
            found["source.near_duplicates"] = modes
    return found
