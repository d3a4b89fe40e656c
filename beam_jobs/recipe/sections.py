"""The recipe's sections: every key with its type and default."""

from dataclasses import dataclass, field
from typing import Any, Literal

KeptType = Literal["int", "float", "string", "list[int]", "list[float]"]

_DEFAULT_SHARE = 0.1


@dataclass(frozen=True)
class Source:
    kind: Literal["audio", "image"] | None = None
    root: str | None = None
    encoding: str | None = None
    pattern: str | None = None
    exclude: tuple[str, ...] = ()
    rows_fn: str | None = None
    classes: tuple[str, ...] | None = None
    duplicates: Literal["drop", "keep"] = "drop"
    near_duplicates: Literal["report", "group", "off"] = "report"
    max_rejected_fraction: float = 0.05


@dataclass(frozen=True)
class Columns:
    path: str | None = None
    label: str | Literal[False] | None = None
    labels: str | None = None
    group: str | None = None
    split: str | Literal[False] | None = None
    mask: str | None = None
    start_s: str | None = None
    end_s: str | None = None
    keep: dict[str, KeptType] = field(default_factory=dict)


@dataclass(frozen=True)
class LogMel:
    bins: int = 64
    frame_ms: float = 25.0
    hop_ms: float = 10.0


@dataclass(frozen=True)
class Audio:
    sample_rate_hz: int = 16000
    channels: int = 1
    encoding: Literal["pcm16", "float32"] = "pcm16"
    duration_s: float | None = None
    window_s: float | None = None
    hop_s: float | None = None
    max_windows: int | None = None
    log_mel: LogMel | None = None


@dataclass(frozen=True)
class Image:
    short_side_px: int = 256
    size_px: tuple[int, int] | None = None
    fit: Literal["crop", "pad", "stretch"] = "crop"
    channels: Literal[1, 3] = 3
    encoding: Literal["auto", "jpeg", "png", "raw"] = "auto"
    quality: int = 90


@dataclass(frozen=True)
class Mask:
    values: dict[str, int] | None = None
    """From a grey value or palette index in decimal ("255"), or a colour ("#800000"), to an id."""
    ignore_index: int | None = None


@dataclass(frozen=True)
class Split:
    validation: float | None = None
    test: float | None = None


def held_out_shares(split: Split, source_has_splits: bool) -> dict[str, float]:
    """What is carved from train. A source's own splits take the place of the defaults."""
    default = 0 if source_has_splits else _DEFAULT_SHARE
    asked = {"validation": split.validation, "test": split.test}
    return {name: default if share is None else share for name, share in asked.items()}


@dataclass(frozen=True)
class Balance:
    strategy: Literal["none", "oversample", "undersample"] = "none"
    target: Literal["uniform"] | float | dict[str, float] = "uniform"
    max_copies: int = 100


@dataclass(frozen=True)
class Augment:
    copies: int = 0
    keep_original: bool = True
    mirror: bool = False
    ops: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Transform:
    z_score: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] = ()
    buckets: dict[str, int] = field(default_factory=dict)
    preprocessing_fn: str | None = None


@dataclass(frozen=True)
class Shards:
    size_mb: float = 128.0
    count: int | None = None
    compression: Literal["none", "gzip", "zlib"] = "none"
