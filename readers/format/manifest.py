"""manifest.json: its name, its version and its shape. Imports nothing heavy."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any, Literal, NotRequired, Required, TypedDict

from ..errors import DatasetError
from ..io import Folder

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
HEAD_BYTES = 64 << 10
"""How much of a shard its `head_crc32c` covers."""
COMPRESSIONS = ("none", "gzip", "zlib")

_Rule = tuple[str, Callable[[Any], bool]]


class FileEntry(TypedDict):
    bytes: int
    crc32c: int


class ShardEntry(FileEntry):
    file: str
    examples: int
    index_crc32c: int
    record_bytes: int
    max_record_bytes: int
    head_crc32c: NotRequired[int | None]


class SplitEntry(TypedDict, total=False):
    examples: Required[int]
    shards: list[ShardEntry]
    class_counts: list[int]
    class_weights: dict[str, list[float]]
    frames: int | None
    size_px: list[int] | None
    source_examples: int
    share: float
    source_share: float
    source_class_counts: list[int]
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

    mean: list[float]
    std: list[float]


class VocabularyEntry(TypedDict):
    file: str
    size: int


class TransformEntry(TypedDict):
    """`transform.Fitted` explains the keys."""

    normalization: dict[str, Normalization]
    z_score: dict[str, dict[str, float]]
    buckets: dict[str, list[float]]
    vocabulary: dict[str, VocabularyEntry]
    preprocessing_fn: dict[str, list[str]]
    files: list[str]


class NoticeEntry(TypedDict):
    level: Literal["warning", "note"]
    topic: str
    message: str


class Manifest(TypedDict, total=False):
    """As docs/format.md describes it. A plain dict at run time, which the build fills in steps."""

    format_version: int
    fingerprint: str
    parent: str | None
    made_from: str
    kind: Literal["audio", "image"]
    classes: list[str]
    compression: str
    features: dict[str, FeatureEntry]
    recipe: dict[str, Any]
    inputs: dict[str, int]
    notices: list[NoticeEntry]
    splits: dict[str, SplitEntry]
    normalization: dict[str, Normalization]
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
    return next((n for n in ("mask", "labels", "label") if n in manifest["features"]), None)


def shard_entries(manifest: Manifest, splits: Iterable[str] | None = None) -> list[ShardEntry]:
    """Of some splits, or of all."""
    names = manifest["splits"] if splits is None else splits
    return [shard for name in names for shard in manifest["splits"][name]["shards"]]


def main_split(manifest: Manifest) -> str:
    """The split to show or measure where only one is."""
    return "train" if "train" in manifest["splits"] else next(iter(manifest["splits"]))


def _whole(low: int, high: int) -> _Rule:
    return f"a whole number from {low} to {high}", lambda v: type(v) is int and low <= v <= high


def _one_of(*values: object) -> _Rule:
    return " or ".join(map(json.dumps, values)), lambda v: v in values


def _optional(rule: _Rule) -> _Rule:
    return f"{rule[0]}, or null", lambda v: v is None or rule[1](v)


def _list_of(rule: _Rule, length: int | None = None) -> _Rule:
    def fits(value: Any) -> bool:
        return type(value) is list and length in (None, len(value)) and all(map(rule[1], value))

    return f"a list{'' if length is None else f' of {length}'}, each {rule[0]}", fits


_OBJECT: _Rule = ("an object", lambda v: type(v) is dict)
_TEXT: _Rule = ("a string", lambda v: type(v) is str)
_NUMBER: _Rule = ("a number", lambda v: type(v) in (int, float) and -1e300 < v < 1e300)
_COUNT = _whole(0, 2**62)
_LENGTH = _optional(_whole(0, 2**31 - 1))
_SIZE = _optional(_list_of(_whole(1, 2**31 - 1), 2))
_CRC = _whole(0, 2**32 - 1)

_FEATURES: dict[str, dict[str, _Rule]] = {
    "audio": {
        "encoding": _one_of("pcm16", "float32"),
        "channels": _whole(1, 65535),
        "frames": _LENGTH,
        "max_frames": _LENGTH,
    },
    "image": {
        "formats": _list_of(_one_of("jpeg", "png", "raw")),
        "channels": _whole(1, 4),
        "size_px": _SIZE,
        "max_pixels": _optional(_COUNT),
    },
    "mask": {"ignore_index": _optional(_whole(0, 65535)), "bits": _one_of(8, 16)},
    "log_mel": {"dtype": _one_of("float16"), "bins": _whole(1, 65535), "frames": _LENGTH},
    **{name: {} for name in ("label", "labels", "shape")},
    **{
        name: {"missing": _optional(_COUNT), "length": _LENGTH}
        for name in ("int", "float", "string", "list[int]", "list[float]")
    },
}
_SHARD = {
    "file": _TEXT,
    "examples": _COUNT,
    "bytes": _COUNT,
    "crc32c": _CRC,
    "index_crc32c": _CRC,
    "head_crc32c": _optional(_CRC),
    "record_bytes": _COUNT,
    "max_record_bytes": _whole(0, 2**31 - 1),
}


class _Misshapen(Exception):
    pass


def _check(value: Any, where: str, rules: dict[str, _Rule]) -> None:
    if type(value) is not dict:
        raise _Misshapen(f"{where.rstrip('.') or 'the whole'} should be an object")
    for key, (wanted, fits) in rules.items():
        if not fits(value.get(key)):
            raise _Misshapen(f"{where}{key} should be {wanted}")


def _check_split(name: str, split: Any, class_count: int) -> None:
    where = f"splits.{name}."
    # Shards are named after their split, so this keeps every path inside the dataset's folder.
    if not name.replace("_", "a").isalnum():
        raise _Misshapen(f"the split name {name!r} should hold only letters, digits and _")
    rules = {
        "examples": _COUNT,
        "shards": _list_of(_OBJECT),
        "class_counts": _optional(_list_of(_COUNT)),
        "class_weights": _optional(_OBJECT),
        "frames": _LENGTH,
        "size_px": _SIZE,
    }
    _check(split, where, rules)
    if len(split.get("class_counts") or ()) not in (0, class_count):
        raise _Misshapen(f"{where}class_counts should have one count for each class")
    weights = split.get("class_weights") or {}
    _check(weights, f"{where}class_weights.", dict.fromkeys(weights, _list_of(_NUMBER)))
    shards = split["shards"]
    for index, shard in enumerate(shards):
        file = _one_of(shard_file(name, index, len(shards)))
        _check(shard, f"{where}shards[{index}].", _SHARD | {"file": file})
        # Deflate shrinks at most 1,032 times, and a frame takes 16 bytes.
        if shard["examples"] > 65 * shard["bytes"]:
            raise _Misshapen(f"{where}shards[{index}] lists more examples than its bytes can hold")
    if sum(shard["examples"] for shard in shards) != split["examples"]:
        raise _Misshapen(f"{where}examples should be the sum over its shards")


def _check_manifest(manifest: Manifest) -> None:
    rules = {
        "kind": _one_of("audio", "image"),
        "classes": _list_of(_TEXT),
        "compression": _one_of(*COMPRESSIONS),
        "fingerprint": _TEXT,
        "features": _OBJECT,
        "splits": _OBJECT,
        "normalization": _optional(_OBJECT),
        "transform": _optional(_OBJECT),
    }
    _check(manifest, "", rules)
    if manifest.get("transform"):
        _check(manifest["transform"], "transform.", {"files": _optional(_list_of(_TEXT))})
    for name, scale in (manifest.get("normalization") or {}).items():
        _check(scale, f"normalization.{name}.", dict.fromkeys(("mean", "std"), _list_of(_NUMBER)))
    for name, feature in manifest["features"].items():
        _check(feature, f"features.{name}.", {"type": _one_of(*_FEATURES)})
        _check(feature, f"features.{name}.", _FEATURES[feature["type"]])
    for name, split in manifest["splits"].items():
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
        _check(manifest, "", {"format_version": _whole(1, 2**62)})
        if manifest["format_version"] > FORMAT_VERSION:
            raise DatasetError(
                f"{name}: the dataset has format version {manifest['format_version']}, and this "
                f"reader knows up to {FORMAT_VERSION}. Upgrade: pip install --upgrade shardwright"
            )
        _check_manifest(manifest)
    except _Misshapen as error:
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
