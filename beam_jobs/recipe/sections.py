"""The recipe's sections: every key with its type, limits and default."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from beam_jobs.encoding import is_encoding
from readers.format.boxes import BoxFormat
from readers.validation import Limit, between

KeptType = Literal["int", "float", "string", "list[int]", "list[float]"]

_DEFAULT_SHARE = 0.1
_ENCODING = Limit('the name of an encoding, such as "cp1251" or "shift_jis"', is_encoding)
_DISTINCT = Limit("distinct names", lambda names: 0 < len(names) == len(set(names)))
_SHARE = Limit("a share from 0 to below 1, such as 0.1 for 10%", lambda share: 0 <= share < 1)
_SIZE_MB = Limit("above 0 and at most 100,000", lambda size: 0 < size <= 100_000)
_SHARES = Limit(
    "a table of shares above 0", lambda t: min(t.values(), default=-1) >= 0 and any(t.values())
)
_POWER = Limit('"uniform", a power from 0 to 1, or a table of shares', lambda n: 0 <= n <= 1)
_RISING = Limit("[low, high], with low below high", lambda ends: ends[0] < ends[1])
_BANDS = Limit("one band or more", lambda bands: len(bands) > 0)
_FOUR = Limit("one column, or four", lambda names: len(names) == 4)
_Seconds = Annotated[float | None, between(0.001, 86_400)]
_Target = Literal["uniform"] | Annotated[float, _POWER] | Annotated[dict[str, float], _SHARES]
_Buckets = Annotated[int, Limit("2 or more", lambda count: count >= 2)]
_MaskId = Annotated[int, between(0, 65_535)]


@dataclass(frozen=True)
class Source:
    kind: Literal["audio", "image"] | None = None
    format: str | None = None
    archives: bool | None = None
    root: str | None = None
    encoding: Annotated[str | None, _ENCODING] = None
    pattern: str | None = None
    exclude: tuple[str, ...] = ()
    rows_fn: str | None = None
    classes: Annotated[tuple[str, ...] | None, _DISTINCT] = None
    duplicates: Literal["drop", "keep"] = "drop"
    near_duplicates: Literal["report", "group", "drop", "off"] = "report"
    max_rejected_fraction: Annotated[float, between(0, 1)] = 0.05
    fixes: str | None = None


@dataclass(frozen=True)
class Columns:
    path: str | None = None
    label: str | Literal[False] | None = None
    labels: str | Annotated[tuple[str, ...], _DISTINCT] | None = None
    group: str | Literal[False] | None = None
    split: str | Literal[False] | None = None
    mask: str | Literal[False] | None = None
    start_s: str | None = None
    end_s: str | None = None
    duration_s: str | None = None
    keep: dict[str, KeptType] = field(default_factory=dict)
    boxes: str | Annotated[tuple[str, ...], _FOUR] | Literal[False] | None = None
    box_labels: str | None = None
    events: str | Literal[False] | None = None
    pair: str | None = None
    box_crowd: str | Literal[False] | None = None


@dataclass(frozen=True)
class Boxes:
    format: BoxFormat | None = None
    min_visible: Annotated[float, between(0, 1)] = 0.25
    keypoints: bool = False
    instances: bool = False
    keypoint_names: Annotated[tuple[str, ...] | None, _DISTINCT] = None
    keypoint_flip: tuple[Annotated[int, between(0, 9999)], ...] | None = None
    """For each keypoint, the one whose place it takes in a mirror. Unset, the names tell."""
    orientation: Literal["stored", "upright"] | None = None


@dataclass(frozen=True)
class Events:
    min_overlap: Annotated[float, between(0, 1)] = 0.5
    label: str | None = None
    max_negatives: Annotated[float | None, between(0, 1_000_000)] = None
    missing: Literal["skip", "negative"] = "skip"
    """What a recording with no table is."""


@dataclass(frozen=True)
class LogMel:
    bins: Annotated[int, between(1, 1024)] = 64
    frame_ms: Annotated[float, between(2, 1000)] = 25.0
    hop_ms: Annotated[float, between(1, 1000)] = 10.0


@dataclass(frozen=True)
class Audio:
    sample_rate_hz: Annotated[int, between(1000, 768_000)] = 16000
    channels: Annotated[int, between(1, 64)] = 1
    encoding: Literal["pcm16", "float32"] = "pcm16"
    duration_s: _Seconds = None
    window_s: _Seconds = None
    hop_s: _Seconds = None
    max_windows: Annotated[int | None, between(1, 2**31 - 1)] = None
    log_mel: LogMel | None = None


@dataclass(frozen=True)
class Image:
    short_side_px: Annotated[int, between(0, 16_384)] = 256
    size_px: Annotated[tuple[int, int] | None, between(1, 16_384)] = None
    fit: Literal["crop", "pad", "stretch"] = "crop"
    channels: Literal[1, 3] = 3
    encoding: Literal["auto", "jpeg", "png", "raw"] = "auto"
    quality: Annotated[int, between(1, 100)] = 90
    range: Annotated[tuple[float, float] | None, _RISING] = None
    bands: Annotated[tuple[Annotated[int, between(0, 9999)], ...] | None, _BANDS] = None
    dtype: Literal["uint8", "uint16", "float32"] = "uint8"


@dataclass(frozen=True)
class Mask:
    values: dict[str, _MaskId] | None = None
    """From a grey value or palette index in decimal ("255"), or a colour ("#800000"), to an id."""
    ignore_index: _MaskId | None = None
    orientation: Literal["stored", "upright"] | None = None


@dataclass(frozen=True)
class Split:
    validation: Annotated[float | None, _SHARE] = None
    test: Annotated[float | None, _SHARE] = None


def held_out_shares(split: Split, source_has_splits: bool) -> dict[str, float]:
    """What is carved from train. A source's own splits take the place of the defaults."""
    default = 0 if source_has_splits else _DEFAULT_SHARE
    asked = {"validation": split.validation, "test": split.test}
    return {name: default if share is None else share for name, share in asked.items()}


@dataclass(frozen=True)
class Balance:
    strategy: Literal["none", "oversample", "undersample"] = "none"
    target: _Target = "uniform"
    max_copies: Annotated[int, between(1, 1_000_000)] = 100


@dataclass(frozen=True)
class Augment:
    copies: Annotated[int, between(0, 10_000)] = 0
    keep_original: bool = True
    mirror: bool = False
    ops: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Transform:
    z_score: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] = ()
    buckets: dict[str, _Buckets] = field(default_factory=dict)
    preprocessing_fn: str | None = None


@dataclass(frozen=True)
class Shards:
    size_mb: Annotated[float, _SIZE_MB] = 128.0
    count: Annotated[int | None, between(1, 99_999)] = None
    compression: Literal["none", "gzip", "zlib"] = "none"
    keys: Literal["shardwright", "model_garden"] = "shardwright"
