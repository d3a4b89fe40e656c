"""Whether a manifest is as its builder wrote it: by its checksum, or else by its own arithmetic.

Arithmetic is all that an early manifest allows. It does not reach `made_from`, `parent`, `changes`,
`notices`, `statistics`, most of `recipe` and `transform`, `median_frequency` weights, a split's
`size_px` or `frames` that `features` does not fix, `normalization` without a transform, or edits
that agree with each other.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .checksums import fingerprint, has_checksums, manifest_checksum
from .features import feature_of, format_version
from .index import index_file
from .manifest import Manifest, shard_entries
from .statistics import of_counts, of_one_label, of_pixels, of_several_labels
from .tfds import tfds_files

_USUAL_SPLITS = {"train": 0, "validation": 1, "test": 2}
_ALWAYS_WRITTEN = ("catalog.parquet", "inputs.parquet", "report.html", "skipped.csv")
# An edit may leave any type under a key that reading does not depend on.
_MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def find_edit(manifest: Manifest) -> str | None:
    """What shows that a parsed manifest was changed, as a clause for a message."""
    if not has_checksums(manifest):
        return next(_contradictions(manifest), None)
    if "checksum" not in manifest:
        return "its checksum was removed"
    if manifest["checksum"] == manifest_checksum(manifest):
        return None
    # The checksum cannot tell which value it was.
    hint = next(_contradictions(manifest), None)
    return "it fails its own checksum" + (f", and {hint}" if hint else "")


def fingerprint_holds(manifest: Manifest) -> bool:
    """Whether the classes, the features and the shards' entries are those that were built."""
    # A formatter may have sorted the splits, and written 25.0 as 25.
    splits = manifest["splits"]
    features = {
        name: {k: float(v) if k.endswith("_ms") and type(v) is int else v for k, v in spec.items()}
        for name, spec in manifest["features"].items()
    }
    return manifest["fingerprint"] in (
        fingerprint(manifest["classes"], features, shard_entries(manifest, order))
        for order in (splits, sorted(splits, key=_split_rank))
    )


def _split_rank(name: str) -> tuple[int, list[Any]]:
    """The usual three come first, and then the others, with their numbers by value."""
    parts = re.split(r"([0-9]{1,18})", name)
    return _USUAL_SPLITS.get(name, 3), [int(p) if i % 2 else p for i, p in enumerate(parts)]


def _contradictions(manifest: Manifest) -> Iterator[str]:
    checks: dict[str, Callable[[Manifest], Iterator[str]]] = {
        "features": _of_fingerprint,
        "splits": _of_splits,
        "normalization or transform": _of_normalization,
        "inputs": _of_inputs,
        "recipe": _of_recipe,
        "files": _of_files,
    }
    for subject, check in checks.items():
        try:
            yield from check(manifest)
        except _MISSHAPEN:
            yield f"a value of {subject} is missing or of the wrong type"


def _of_fingerprint(manifest: Manifest) -> Iterator[str]:
    if not fingerprint_holds(manifest):
        yield "fingerprint is not that of its classes, features and shards"
    if manifest["kind"] not in manifest["features"]:
        yield "kind is not that of its features"
    if manifest["format_version"] != format_version(manifest["features"]):
        yield "format_version is not that of its features"


def _of_splits(manifest: Manifest) -> Iterator[str]:
    splits: Mapping[str, Mapping[str, Any]] = manifest["splits"]
    for name, split in splits.items():
        for key, expected in _figures(split, manifest).items():
            found = split[key]
            if key == "class_weights":
                # It takes each mask's own counts.
                found = {k: v for k, v in found.items() if k != "median_frequency"}
            if not _agree(found, expected):
                yield f"splits.{name}.{key} does not follow from the counts"
    features, train = manifest["features"], splits.get("train", {})
    if "size_px" in train and train["size_px"] != features["image"]["size_px"]:
        yield "splits.train.size_px is not that of features.image"
    if frames := features.get("audio", {}).get("frames"):
        for name, split in splits.items():
            if split.get("frames", frames) != frames:
                yield f"splits.{name}.frames is not that of features.audio"


def _figures(split: Mapping[str, Any], manifest: Manifest) -> dict[str, Any]:
    """All that follows from a split's counts."""

    def counts(key: str) -> np.ndarray:
        if not all(type(count) is int and count >= 0 for count in split[key]):
            raise TypeError
        return np.array(split[key], np.int64)

    def share(key: str) -> float:
        splits: Mapping[str, Mapping[str, Any]] = manifest["splits"]
        return split[key] / sum(other[key] for other in splits.values())

    stored = counts("class_counts")
    figures = of_counts(stored, counts("source_class_counts"))
    figures |= {"share": share("examples"), "source_share": share("source_examples")}
    if "mask" in manifest["features"]:
        return figures | of_pixels(counts("pixel_counts"))
    if "labels" in manifest["features"]:
        return figures | of_several_labels(stored, split["examples"])
    if "annotation_counts" in split:
        return figures | of_one_label(counts("annotation_counts"))
    return figures | of_one_label(stored) | {"unlabelled": split["examples"] - int(stored.sum())}


def _agree(found: Any, expected: Any) -> bool:
    """Logarithms and powers differ in their last bits between processors."""
    if isinstance(expected, dict):
        return found.keys() == expected.keys() and all(_agree(found[k], expected[k]) for k in found)
    if found is None or expected is None:
        return found is expected
    return np.shape(found) == np.shape(expected) and np.allclose(found, expected, 1e-11, 1e-12)


def _of_normalization(manifest: Manifest) -> Iterator[str]:
    for name, scale in manifest["normalization"].items():
        channels = feature_of(manifest["features"][name]).channels
        if {len(scale["mean"]), len(scale["std"])} != {channels}:
            yield f"normalization.{name} should have one value for each channel or bin"
        elif manifest["transform"]:
            fitted = manifest["transform"]["normalization"][name]
            ours, theirs = (np.array([s["mean"], s["std"]], float) for s in (scale, fitted))
            # Both are differences of large sums, added up in different orders.
            room = 1e-5 * np.abs(ours).max(axis=0) + 1e-12
            if ours.shape != theirs.shape or not (np.abs(ours - theirs) <= room).all():
                yield f"normalization.{name} disagrees with transform.normalization.{name}"


def _of_inputs(manifest: Manifest) -> Iterator[str]:
    if sum(manifest["inputs"].values()) != 2 * manifest["inputs"]["found"]:
        yield "inputs.found is not the sum of the statuses"


def _of_recipe(manifest: Manifest) -> Iterator[str]:
    if manifest["recipe"]["shards"]["compression"] != manifest["compression"]:
        yield "compression is not that of its recipe"


def _of_files(manifest: Manifest) -> Iterator[str]:
    shards = [shard["file"] for shard in shard_entries(manifest)]
    written = {*_ALWAYS_WRITTEN, *shards, *map(index_file, shards)}
    written.update(tfds_files(manifest))
    written.update(manifest["transform"]["files"] if manifest["transform"] else ())
    for name in sorted(written.symmetric_difference(manifest["files"])):
        yield f"files {'lacks' if name in written else 'should not list'} {name}"
