"""The types of stored feature. Readers, steps and exports know a `Feature`, and not its type.

A type is one function in `TYPES`. Its parameters are the keys of the feature's entry in the
manifest, and are checked by their annotations.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from annotated_types import Interval, Len

from ..validation import Invalid

MAX_CLIP_S = 1800
Count = Annotated[int, Interval(ge=0, le=2**62)]
Length = Annotated[int, Interval(ge=0, lt=2**31)]
Size = Annotated[list[Annotated[int, Interval(ge=1, lt=2**31)]], Len(2, 2)]
_Width = Annotated[int, Interval(ge=1, le=65535)]
_Share = Annotated[float, Interval(ge=0, le=1)]


@dataclass(frozen=True)
class Feature:
    """How one feature lies in a record, and what it becomes in a batch."""

    form: Literal["fixed", "sequence", "set", "picture", "annotation"]
    """A batch stacks a fixed one, pads a sequence, makes a set of classes multi-hot, and crops,
    resizes and flips all of an example's pictures alike. An annotation has a value for each box or
    event, and is padded like the others that belong to them."""
    dtype: str
    """Of the stored values, by NumPy's name, or "string"."""
    frame: tuple[int, ...] = ()
    """The shape of a fixed value, of each step of a sequence, of each pixel, or of each box."""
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
    key: str | None = None
    """Its name in a record, where that is another."""
    scale: tuple[int, int] = (1, 1)
    """A picture's sides are those of `image_shape`, times the first and divided by the second."""
    padding: int = 0
    """What fills a batch where an example has no value."""
    belongs_to: str | None = None
    """Of an annotation: the feature that says how many there are, which may be itself."""
    geometry: Literal["corners", "points", "masks"] | None = None
    """How an annotation lies on the picture."""
    is_flag: bool = False
    """The values are 0 or 1, and are read as bool."""
    max_count: int | None = None
    min_visible: float = 0
    mirrored: tuple[int, ...] | None = None
    """For each keypoint, the one that takes its place in a mirror."""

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

    @property
    def is_deep(self) -> bool:
        """An image of other values than bytes, or of more channels than colour has."""
        is_image = self.form == "picture" and not self.holds_classes
        return is_image and (self.dtype != "uint8" or self.channels > 4)

    @property
    def is_cropped(self) -> bool:
        return self.form == "picture" or self.geometry is not None

    def scaled(self, sides: Any) -> Any:
        """Pixels of the image, as pixels of this picture. Takes a number, an array or a tensor."""
        return sides if self.scale == (1, 1) else sides * self.scale[0] // self.scale[1]

    def in_batch(self) -> tuple[list[int | None], str]:
        """Its shape and dtype as a reader delivers it, before any transform."""
        if self.is_flag:
            return [None] * (4 if self.geometry == "masks" else 2), "bool"
        axes: list[int | None] = [None] * {"fixed": 1, "picture": 3}.get(self.form, 2)
        if self.form == "set" or (self.form == "sequence" and self.is_packed):
            return [*axes, *self.frame], "float32"
        is_mask = self.form == "picture" and self.holds_classes
        return [*axes, *self.frame], "int32" if is_mask else self.dtype

    def companion(self, name: str) -> str | None:
        """What comes with a feature that varies in length, or that cannot show a gap by itself."""
        if self.belongs_to:
            return f"{self.belongs_to}_length"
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
    channels: _Width,
    size_px: Size | None = None,
    max_pixels: Count | None = None,
    dtype: Literal["uint8", "uint16", "float32"] = "uint8",
    scale: Annotated[list[_Width], Len(2, 2)] | None = None,
    **_: Any,
) -> Feature:
    up, down = scale or (1, 1)
    picture = Feature("picture", dtype, (channels,), True, formats=(*formats,))
    if picture.is_deep and set(formats) - {"raw"}:
        raise Invalid(f'an image of {channels} {dtype} channels should have the format "raw"')
    return replace(picture, max_pixels=max_pixels, scale=(up, down))


def _mask(
    bits: Literal[8, 16],
    ignore_index: Annotated[int, Interval(ge=0, le=65535)] | None = None,
    **_: Any,
) -> Feature:
    mask = Feature("picture", f"uint{bits}", is_packed=True, holds_classes=True, formats=("png",))
    return replace(mask, padding=ignore_index or 0)


_OF_BOXES = functools.partial(Feature, "annotation", belongs_to="boxes")
_OF_EVENTS = functools.partial(Feature, "annotation", belongs_to="events")


def _boxes(max_count: Length | None = None, min_visible: _Share = 0.25, **_: Any) -> Feature:
    return _OF_BOXES(
        "float32", (4,), geometry="corners", max_count=max_count, min_visible=min_visible
    )


def _keypoints(count: _Width, flip: list[Length] | None = None, **_: Any) -> Feature:
    if flip is not None and (len(flip) != count or sorted(flip) != list(range(count))):
        raise Invalid("the flip of keypoints should list each keypoint once")
    mirrored = None if flip is None else tuple(flip)
    return _OF_BOXES("float32", (count, 3), geometry="points", mirrored=mirrored)


def _events(max_count: Length | None = None, **_: Any) -> Feature:
    return _OF_EVENTS("float32", (2,), max_count=max_count)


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
    "boxes": _boxes,
    "box_labels": lambda **_: _OF_BOXES("int64", holds_classes=True, padding=-1),
    "box_crowd": lambda **_: _OF_BOXES("int64", is_flag=True),
    "keypoints": _keypoints,
    "instances": lambda **_: _OF_BOXES("uint32", is_packed=True, geometry="masks", is_flag=True),
    "events": _events,
    "event_labels": lambda **_: _OF_EVENTS("int64", holds_classes=True, padding=-1),
    "int": _column("int64", 0),
    "float": _column("float32", math.nan),
    "string": _column("string", ""),
    "list[int]": _column("int64"),
    "list[float]": _column("float32"),
}


def has_pair(entries: Mapping[str, Mapping[str, Any]]) -> bool:
    """A kept column may have that name too."""
    return entries.get("pair", {}).get("type") in ("audio", "image")


def format_version(entries: Mapping[str, Mapping[str, Any]]) -> int:
    """The oldest whose readers understand these features."""

    def is_in_first(entry: Mapping[str, Any]) -> bool:
        is_deep = entry.get("dtype", "uint8") != "uint8" or entry.get("channels", 3) > 4
        if entry["type"] == "image" and is_deep:
            return False
        return not ("key" in entry or entry["type"] in ("boxes", "events"))

    return 1 if all(map(is_in_first, entries.values())) and not has_pair(entries) else 2


def feature_of(entry: Mapping[str, Any]) -> Feature:
    """From its entry in a manifest's `features`."""
    feature = TYPES[entry["type"]](**entry)
    return replace(feature, key=entry["key"]) if "key" in entry else feature


def features_of(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, Feature]:
    return {name: feature_of(entry) for name, entry in entries.items()}


@functools.cache
def plain_feature(type_: str) -> Feature:
    """Of a type whose entry needs no other key."""
    return TYPES[type_]()
