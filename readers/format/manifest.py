"""manifest.json: its name, its version and its shape. Imports nothing heavy."""

import json
import os
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, NotRequired, Required

from annotated_types import Interval
from typing_extensions import TypedDict

from ..errors import DatasetError
from ..io import Folder
from ..validation import Invalid, validate
from .features import TYPES, Count, Length, Size, has_pair

FORMAT_VERSION = 2
"""The newest. A dataset has the oldest that can describe it: see `features.format_version`."""
MANIFEST_FILE = "manifest.json"
HEAD_BYTES = 64 << 10
"""How much of a shard its `head_crc32c` covers."""
Compression = Literal["none", "gzip", "zlib"]

_Crc = Annotated[int, Interval(ge=0, lt=2**32)]
_Numbers = list[Annotated[float, Interval(gt=-1e300, lt=1e300)]]

# A class whose name starts with _Read has the keys that reading depends on, which are checked.


class FileEntry(TypedDict):
    bytes: Count
    crc32c: _Crc


class ShardEntry(FileEntry):
    file: str
    examples: Count
    index_crc32c: _Crc
    record_bytes: Count
    max_record_bytes: Length
    head_crc32c: NotRequired[_Crc | None]


class _ReadSplit(TypedDict, total=False):
    examples: Required[Count]
    shards: Required[list[ShardEntry]]
    class_counts: list[Count]
    annotation_counts: list[Count]
    class_weights: dict[str, _Numbers]
    frames: Length | None
    size_px: Size | None


class SplitEntry(_ReadSplit, total=False):
    source_examples: int
    share: float
    source_share: float
    source_class_counts: list[int]
    source_annotation_counts: list[int]
    backgrounds: int
    source_backgrounds: int
    class_shares: list[float]
    source_class_shares: list[float]
    imbalance_ratio: float | None
    source_imbalance_ratio: float | None
    entropy_bits: float | None
    source_entropy_bits: float | None
    effective_samples: list[float]
    log_priors: list[float]
    pixel_counts: list[int]
    unlabelled: int


FeatureEntry = dict[str, Any]
"""A `type`, and keys that depend on it. `features.Feature` is its typed form."""


class Normalization(TypedDict):
    """Of each channel or bin."""

    mean: _Numbers
    std: _Numbers


class VocabularyEntry(TypedDict):
    file: str
    size: int


class _ReadTransform(TypedDict):
    files: NotRequired[list[str]]


class TransformEntry(_ReadTransform):
    """`transform.Fitted` explains the keys."""

    normalization: dict[str, Normalization]
    z_score: dict[str, dict[str, float]]
    buckets: dict[str, list[float]]
    vocabulary: dict[str, VocabularyEntry]
    preprocessing_fn: dict[str, list[str]]


class NoticeEntry(TypedDict):
    level: Literal["warning", "note"]
    topic: str
    message: str


class _ReadManifest(TypedDict):
    fingerprint: str
    kind: Literal["audio", "image"]
    classes: list[str]
    compression: Compression
    features: dict[str, FeatureEntry]
    normalization: NotRequired[dict[str, Normalization]]


class Manifest(_ReadManifest, total=False):
    """As docs/format.md describes it. A plain dict at run time, which the build fills in steps."""

    format_version: int
    parent: str | None
    made_from: str
    recipe: dict[str, Any]
    inputs: dict[str, int]
    notices: list[NoticeEntry]
    splits: dict[str, SplitEntry]
    statistics: dict[str, Any]
    changes: dict[str, int]
    transform: TransformEntry | None
    files: list[str]
    file_checksums: dict[str, FileEntry]
    checksum: str


def shard_file(split: str, index: int, count: int) -> str:
    return f"{split}-{index:05d}-of-{count:05d}.tfrecord"


def target_feature(manifest: Manifest) -> str | None:
    """What a model usually predicts."""
    features = manifest["features"]
    if has_pair(features):
        return "pair"
    usual = ("mask", "boxes", "labels", "label")
    return next((name for name in usual if features.get(name, {}).get("type") == name), None)


def shard_entries(manifest: Manifest, splits: Iterable[str] | None = None) -> list[ShardEntry]:
    """Of some splits, or of all."""
    names = manifest["splits"] if splits is None else splits
    return [shard for name in names for shard in manifest["splits"][name]["shards"]]


def main_split(manifest: Manifest) -> str:
    """The split to show or measure where only one is."""
    return "train" if "train" in manifest["splits"] else next(iter(manifest["splits"]))


def own_folds(manifest: Manifest) -> list[str]:
    """Splits such as fold1 to fold10, in the order of their numbers."""
    splits = manifest["splits"]
    found = [match for name in splits if (match := re.fullmatch(r"(\D*)(\d+)", name))]
    if "train" in splits or len(found) < 2 or len({match[1] for match in found}) > 1:
        return []
    return [match[0] for match in sorted(found, key=lambda match: int(match[2]))]


def _check_split(name: str, split: _ReadSplit, class_count: int) -> None:
    where, shards = f"splits.{name}.", split["shards"]
    # Shards are named after their split, so this keeps every path inside the dataset's folder.
    if not name.replace("_", "a").isalnum():
        raise Invalid(f"the split name {name!r} should hold only letters, digits and _")
    if len(split.get("class_counts", ())) not in (0, class_count):
        raise Invalid(f"{where}class_counts should have one count for each class")
    for index, shard in enumerate(shards):
        if shard["file"] != (file := shard_file(name, index, len(shards))):
            raise Invalid(f'{where}shards[{index}].file should be "{file}"')
        # Deflate shrinks at most 1,032 times, and a frame takes 16 bytes.
        if shard["examples"] > 65 * shard["bytes"]:
            raise Invalid(f"{where}shards[{index}] lists more examples than its bytes can hold")
    if sum(shard["examples"] for shard in shards) != split["examples"]:
        raise Invalid(f"{where}examples should be the sum over its shards")


def _check_manifest(manifest: Manifest) -> None:
    validate(_ReadManifest, manifest)
    validate(_ReadTransform | None, manifest.get("transform"), "transform")
    for name, entry in manifest["features"].items():
        type_ = validate(Literal[*TYPES], entry.get("type"), f"features.{name}.type")
        owner = validate(TYPES[type_], entry, f"features.{name}").belongs_to
        validate(str, entry.get("key", name), f"features.{name}.key")
        if owner and (name != type_ or manifest["features"].get(owner, {}).get("type") != owner):
            raise Invalid(f"features.{name} should be called {type_}, and come with {owner}")
    for name, split in validate(dict[str, _ReadSplit], manifest.get("splits"), "splits").items():
        _check_split(name, split, len(manifest["classes"]))


def parse_manifest(data: bytes, name: str) -> Manifest:
    """Checks the version, and the shape of all that reading depends on. Other keys pass through."""
    try:
        manifest = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise DatasetError(
            f"{name}: is not valid JSON ({error}). Copy the dataset again, or rebuild it."
        ) from None
    try:
        version = validate(dict, manifest).get("format_version")
        if validate(Annotated[int, Interval(ge=1)], version, "format_version") > FORMAT_VERSION:
            raise DatasetError(
                f"{name}: the dataset has format version {manifest['format_version']}, and this "
                f"reader knows up to {FORMAT_VERSION}. Upgrade: pip install --upgrade shardwright"
            )
        _check_manifest(manifest)
    except Invalid as error:
        raise DatasetError(
            f"{name}: is not a shardwright manifest, or was changed: {error}. "
            "Copy the dataset again, or rebuild it."
        ) from None
    return manifest


def read_manifest(folder: Folder) -> Manifest:
    root, path = folder.root, folder.path(MANIFEST_FILE)
    try:
        return parse_manifest(folder.read_bytes(MANIFEST_FILE), path)
    except (FileNotFoundError, NotADirectoryError):
        if folder.is_remote or os.path.isdir(root):
            cause = f"has no {MANIFEST_FILE}, so it is not a dataset, or its build has not finished"
        else:
            cause = "is a file" if os.path.exists(root) else "does not exist"
        raise DatasetError(
            f"{root}: {cause}. Give the OUT folder of `shardwright build`."
        ) from None
    except OSError as error:
        raise DatasetError(f"{path}: cannot be read ({error.strerror or error}).") from None
