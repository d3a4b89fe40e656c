"""Checks every byte of a dataset against its manifest, and the manifest against itself."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .errors import DatasetError
from .format.edits import find_edit
from .format.example import decode_example
from .format.framing import REMEDY
from .format.manifest import MANIFEST_FILE, Manifest, read_manifest
from .format.shards import Shard, list_shards, load_index, naming, stat_shard, stream_records
from .format.side_files import find_damage, side_files
from .io import Folder

_LABELS = frozenset({"label", "labels"})


def _labels_of(record: bytes, shard: Shard) -> tuple[int, list[int]]:
    """The record's single label or -1, and all classes that it counts for."""
    try:
        found = decode_example(record, _LABELS)
    except DatasetError as error:
        raise DatasetError(f"{shard.path}: {error}. {REMEDY}") from None
    label, labels = (
        [value for value in found.get(name, ()) if isinstance(value, int)]
        for name in ("label", "labels")
    )
    return (label[0] if label else -1), (labels if "labels" in found else label)


def _read_shard(shard: Shard, class_counts: Counter[int]) -> tuple[list[int], list[int]]:
    """The length and label of each record."""
    lengths, labels = [], []
    for record in stream_records(replace(shard, stat=stat_shard(shard))):
        label, classes = _labels_of(record, shard)
        lengths.append(len(record))
        labels.append(label)
        class_counts.update(classes)
    return lengths, labels


def _check_shard(shard: Shard, class_counts: Counter[int]) -> list[str]:
    problems = []
    try:
        lengths, labels = _read_shard(shard, class_counts)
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


def _counts_agree(manifest: Manifest, split: str, found: Counter[int]) -> bool:
    listed = manifest["splits"][split].get("class_counts")
    if not listed or not _LABELS & manifest["features"].keys():
        return True
    return Counter(dict(enumerate(listed))) + Counter({-1: found[-1]}) == found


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
        class_counts: Counter[int] = Counter()
        before = len(problems)
        for shard in list_shards(folder, manifest, [split]):
            problems += _check_shard(shard, class_counts)
            if on_shard:
                on_shard(shard.file)
        if len(problems) == before and not _counts_agree(manifest, split, class_counts):
            edit = f"the class counts of {split} are not those of its records"
    for name in side_files(manifest):
        problems += _check_side_file(folder, name, manifest)
    if edit:
        path = folder.path(MANIFEST_FILE)
        problems.insert(0, f"{path}: was changed after the build: {edit}. {REMEDY}")
    return problems
