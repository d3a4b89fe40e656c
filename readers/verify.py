"""Checks every byte of a dataset against its manifest, and the manifest against itself."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .errors import DatasetError
from .format.edits import find_edit
from .format.example import decode_example
from .format.features import features_of
from .format.framing import REMEDY
from .format.manifest import MANIFEST_FILE, Manifest, read_manifest
from .format.shards import (
    Shard,
    list_shards,
    load_index,
    naming,
    not_as_described,
    stat_shard,
    stream_records,
)
from .format.side_files import find_damage, side_files
from .io import Folder

_LABELS = frozenset({"label", "labels"})


class _Counts:
    """Of one split's records."""

    def __init__(self, manifest: Manifest) -> None:
        features = features_of(manifest["features"])
        self._annotations = {name: f for name, f in features.items() if f.belongs_to}
        has_masks = any(f.geometry == "masks" for f in self._annotations.values())
        self._names = _LABELS.union(self._annotations, ["image_shape"] * has_masks)
        self._classes = len(manifest["classes"])
        # With masks, the manifest counts the classes that they show.
        self._has_classes = bool(
            _LABELS & features.keys() or (self._annotations and "mask" not in features)
        )
        self._examples: Counter[int] = Counter()
        self._annotated: Counter[int] = Counter()

    def add(self, record: bytes, shard: Shard) -> int:
        """Returns the record's single label, or -1."""
        try:
            found = decode_example(record, self._names)
        except DatasetError as error:
            raise DatasetError(f"{shard.path}: {error}. {REMEDY}") from None
        annotated = []
        for name, feature in self._annotations.items():
            if not self._fits(name, found):
                raise not_as_described(shard.path, f"the values of {name}")
            annotated += _ints(found, name) if feature.holds_classes else []
        self._annotated.update(annotated)
        label = _ints(found, "label")
        self._examples.update(
            _ints(found, "labels") if "labels" in found else label or {*annotated}
        )
        return label[0] if label else -1

    def _fits(self, name: str, found: Mapping[str, Any]) -> bool:
        feature, values = self._annotations[name], found.get(name, [])
        owner = self._annotations[feature.belongs_to or name]
        count = len(found.get(feature.belongs_to or name, ())) // owner.channels
        if feature.is_packed:
            runs = b"".join(value for value in values if isinstance(value, bytes))
            pixels = count * math.prod(_ints(found, "image_shape")[:2])
            return len(runs) % 4 == 0 and int(np.frombuffer(runs, "<u4").sum()) == pixels
        if feature.dtype == "int64":
            limit = 2 if feature.is_flag else self._classes
            return len(values) == count == sum(0 <= n < limit for n in _ints(found, name))
        if len(values) != count * feature.channels:
            return False
        if feature.max_count is not None and count > feature.max_count:
            return False
        is_finite = isinstance(values, np.ndarray) and bool(np.isfinite(values).all())
        return is_finite or not len(values)

    def disagreement(self, split: Mapping[str, Any]) -> str | None:
        """Which of a split's counts are not those of its records."""
        compared = {"annotation_counts": self._annotated}
        compared |= {"class_counts": self._examples} if self._has_classes else {}
        for key, found in compared.items():
            listed = Counter(dict(enumerate(split.get(key) or ())))
            if listed and listed + Counter({-1: found[-1]}) != found:
                return key.replace("_", " ")
        return None


def _ints(found: Mapping[str, Any], name: str) -> list[int]:
    return [value for value in found.get(name, ()) if isinstance(value, int)]


def _read_shard(shard: Shard, counts: _Counts) -> tuple[list[int], list[int]]:
    """The length and label of each record."""
    lengths, labels = [], []
    for record in stream_records(replace(shard, stat=stat_shard(shard))):
        lengths.append(len(record))
        labels.append(counts.add(record, shard))
    return lengths, labels


def _check_shard(shard: Shard, counts: _Counts) -> list[str]:
    problems = []
    try:
        lengths, labels = _read_shard(shard, counts)
    except DatasetError as error:
        problems.append(str(error))
    try:
        index = load_index(shard)
    except DatasetError as error:
        problems.append(str(error))
    if not problems and not (
        np.array_equal(index["length"], lengths) and np.array_equal(index["label"], labels)
    ):
        problems.append(f"{shard.index_path}: disagrees with the records of {shard.file}. {REMEDY}")
    return problems


def _check_side_file(folder: Folder, name: str, manifest: Manifest) -> list[str]:
    try:
        with naming(folder.path(name)), folder.open(name) as file:
            cause = find_damage(name, file, manifest)
    except DatasetError as error:
        return [str(error)]
    return [f"{folder.path(name)}: {cause}. {REMEDY}"] if cause else []


def verify(
    root: str,
    on_shard: Callable[[str], object] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> list[str]:
    """Returns the problems found, each naming its file. `on_shard` gets each finished shard's name.

    An edited manifest comes first, since it may be why other files seem wrong.
    Raises DatasetError only where there is no usable manifest.
    """
    folder = Folder(root, storage_options)
    manifest = read_manifest(folder)
    edit = find_edit(manifest)
    problems: list[str] = []
    for split in manifest["splits"]:
        counts = _Counts(manifest)
        before = len(problems)
        for shard in list_shards(folder, manifest, [split]):
            problems += _check_shard(shard, counts)
            if on_shard:
                on_shard(shard.file)
        if len(problems) == before and (wrong := counts.disagreement(manifest["splits"][split])):
            edit = f"the {wrong} of {split} are not those of its records"
    for name in side_files(manifest):
        problems += _check_side_file(folder, name, manifest)
    if edit:
        path = folder.path(MANIFEST_FILE)
        problems.insert(0, f"{path}: was changed after the build: {edit}. {REMEDY}")
    return problems
