"""The types of stored feature. Readers, steps and exports know a `Feature`, and not its type.

A type is one function in `TYPES`. Its parameters are the keys of the feature's entry in the
manifest, and are checked by their annotations.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import Annotated, Any, Literal

from annotated_types import Interval, Len

Count = Annotated[int, Interval(ge=0, le=2**62)]
Length = Annotated[int, Interval(ge=0, lt=2**31)]
Size = Annotated[list[Annotated[int, Interval(ge=1, lt=2**31)]], Len(2, 2)]
_Width = Annotated[int, Interval(ge=1, le=65535)]


@dataclass(frozen=True)
class Feature:
    """How one feature lies in a record, and what it becomes in a batch."""

    form: Literal["fixed", "sequence", "set", "picture"]
    """A batch stacks a fixed one, pads a sequence, makes a set of classes multi-hot, and crops,
    resizes and flips all of an example's pictures alike."""
    dtype: str
    """Of the stored values, by NumPy's name, or "string"."""
    frame: tuple[int, ...] = ()
    """The shape of a fixed value, of each step of a sequence, or of each pixel."""
    is_packed: bool = False
    """The values are one string of bytes, and not a list of integers or floats."""
    holds_classes: bool = False
    """The values are class ids, so they are never scaled or interpolated."""
    length: int | None = None
    """Of a sequence, if all examples share it."""
    missing: int = 0
    """How many examples lack it."""
    stand_in: Any = None
    """What a fixed value that is missing reads as."""
    formats: tuple[str, ...] = ()
    max_pixels: int | None = None

    @property
    def list_kind(self) -> Literal["bytes", "int", "float"]:
        """Which of a `tf.train.Feature`'s lists holds it."""
        if self.is_packed or self.dtype == "string":
            return "bytes"
        return "int" if self.dtype == "int64" else "float"

    @property
    def channels(self) -> int:
        return math.prod(self.frame)

    @property
    def frame_bytes(self) -> int:
        return self.channels * int(self.dtype.lstrip("uintfloa")) // 8

    @property
    def is_raw(self) -> bool:
        return self.formats == ("raw",)

    def in_batch(self) -> tuple[list[int | None], str]:
        """Its shape and dtype as a reader delivers it, before any transform."""
        axes: list[int | None] = [None] * {"fixed": 1, "picture": 3}.get(self.form, 2)
        if self.form == "set" or (self.form == "sequence" and self.is_packed):
            return [*axes, *self.frame], "float32"
        is_mask = self.form == "picture" and self.holds_classes
        return [*axes, *self.frame], "int32" if is_mask else self.dtype

    def companion(self, name: str) -> str | None:
        """What comes with a feature that varies in length, or that cannot show a gap by itself."""
        if self.form == "sequence":
            return f"{name}_length" if self.length is None else None
        return f"{name}_present" if self.missing and self.stand_in == 0 else None

    def encode(self, name: str, value: Any) -> bytes:
        """A kept column's value as an entry of a record. A missing one has none."""
        from .example import bytes_entry, floats_entry, ints_entry

        if value is None:
            return b""
        if self.dtype == "string":
            return bytes_entry(name, value.encode(errors="backslashreplace"))
        entry = ints_entry if self.list_kind == "int" else floats_entry
        return entry(name, value if self.form == "sequence" else [value])


def _audio(
    encoding: Literal["pcm16", "float32"],
    channels: _Width,
    frames: Length | None = None,
    max_frames: Length | None = None,
    **_: Any,
) -> Feature:
    dtype, frame = "int16" if encoding == "pcm16" else "float32", (channels,) * (channels > 1)
    return Feature("sequence", dtype, frame, is_packed=True, length=frames or None)


def _log_mel(
    dtype: Literal["float16"], bins: _Width, frames: Length | None = None, **_: Any
) -> Feature:
    return Feature("sequence", dtype, (bins,), is_packed=True, length=frames or None)


def _image(
    formats: list[Literal["jpeg", "png", "raw"]],
    channels: Literal[1, 2, 3, 4],
    size_px: Size | None = None,
    max_pixels: Count | None = None,
    **_: Any,
) -> Feature:
    return Feature(
        "picture", "uint8", (channels,), True, formats=(*formats,), max_pixels=max_pixels
    )


def _mask(
    bits: Literal[8, 16],
    ignore_index: Annotated[int, Interval(ge=0, le=65535)] | None = None,
    **_: Any,
) -> Feature:
    return Feature("picture", f"uint{bits}", is_packed=True, holds_classes=True, formats=("png",))


def _column(dtype: str, stand_in: Any = None) -> Callable[..., Feature]:
    """A scalar that has a `stand_in`, or else a list."""

    def column(missing: Count | None = None, length: Length | None = None, **_: Any) -> Feature:
        if stand_in is not None:
            return Feature("fixed", dtype, missing=missing or 0, stand_in=stand_in)
        return Feature("sequence", dtype, missing=missing or 0, length=None if missing else length)

    return column


TYPES: dict[str, Callable[..., Feature]] = {
    "audio": _audio,
    "log_mel": _log_mel,
    "image": _image,
    "mask": _mask,
    "shape": lambda **_: Feature("fixed", "int64", (3,)),
    "label": lambda **_: Feature("fixed", "int64", holds_classes=True, stand_in=-1),
    "labels": lambda **_: Feature("set", "int64", holds_classes=True),
    "int": _column("int64", 0),
    "float": _column("float32", math.nan),
    "string": _column("string", ""),
    "list[int]": _column("int64"),
    "list[float]": _column("float32"),
}


def format_version(entries: Mapping[str, Mapping[str, Any]]) -> int:
    """The oldest whose readers understand these features."""

    def is_in_first(name: str, entry: Mapping[str, Any]) -> bool:
        if entry["type"] == "image" and entry.get("dtype", "uint8") != "uint8":
            return False
        is_pair = name == "pair" and entry["type"] in ("audio", "image")
        return not (is_pair or "key" in entry or entry["type"] in ("boxes", "events"))

    return 1 if all(starmap(is_in_first, entries.items())) else 2


def feature_of(entry: Mapping[str, Any]) -> Feature:
    """From its entry in a manifest's `features`."""
    return TYPES[entry["type"]](**entry)


def features_of(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, Feature]:
    return {name: feature_of(entry) for name, entry in entries.items()}


@functools.cache
def plain_feature(type_: str) -> Feature:
    """Of a type whose entry needs no other key."""
    return TYPES[type_]()
