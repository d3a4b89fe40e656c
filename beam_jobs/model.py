"""The nouns that the steps pass to each other."""

import functools
import io
from dataclasses import dataclass, fields
from enum import IntEnum, IntFlag, auto
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal, get_args

from beam_jobs.annotations import Event, Objects
from beam_jobs.members import READ_WHOLE_BYTES, Embedded, open_file
from readers import io as storage

if TYPE_CHECKING:
    import pyarrow as pa

Kind = Literal["audio", "image"]
ANNOTATION_NOUNS = {"audio": ("event", "events"), "image": ("box", "boxes")}
FLAWS = ("blank", "dark", "bright", "blurred", "silent", "quiet", "clipped")
KeptValue = int | float | str | list[int] | list[float] | None
Features = dict[str, Any]
"""Each is bytes, a list of integers, or a float32 array."""

# How a field is held in a table of rows, where that is not as Python holds it.
Int16 = Annotated[int, "int16"]
Int32 = Annotated[int, "int32"]
UInt64 = Annotated[int, "uint64"]
Float32 = Annotated[float, "float32"]
Repeated = Annotated[str, "dictionary"]


class Status(IntEnum):
    """What becomes of an input. Ingest gives the first three, and Plan the others."""

    kept = 0
    ignored = 1
    rejected = 2
    duplicate = 3
    conflict = 4
    leak = 5
    undersampled = 6


class Remark(IntFlag):
    """What converting a file did or lost, of which the user is told. Catalogs hold the values."""

    rescaled = auto()
    """Float samples were on the scale of 16-bit integers."""
    overloud = auto()
    opposite_phase = auto()
    short_end = auto()
    video = auto()
    transparent = auto()
    fourth_channel = auto()
    """Its alpha channel looks like data."""
    more_bands = auto()
    more_pages = auto()
    narrow = auto()
    """Its values fill little of the range that was scaled to 8 bits."""
    out_of_range = auto()
    mask_turned = auto()
    boxes_unturned = auto()
    """Its boxes were taken as drawn on the upright view, and would fit the file's pixels too."""
    rounded = auto()
    channels_first = auto()
    channels_last = auto()
    no_data = auto()


@dataclass(slots=True)
class Input:
    """An input whose columns have been given their roles. Its file has not been opened yet."""

    source: str
    """Its name in the dataset: relative, with "/", valid UTF-8, and "#t=START,END" if a segment."""
    path: str = ""
    """The absolute path or URL to open. Empty where `data` is given."""
    data: bytes | None = None
    member: Embedded | None = None
    """Where its bytes lie, if within another file. `path` is then only a name."""
    size_bytes: int = 0
    version: str = ""
    """Changes when the file does: its modification time or etag."""

    status: Literal["kept", "ignored", "rejected"] = "kept"
    """Anything but "kept" is final: the file is accounted for without being opened."""
    reason: str = ""
    named: bool = False
    """A row names this file, so if it is not media it is rejected and not merely ignored."""
    origin: str = ""
    """Where a row stands, for messages: "train.csv, line 12"."""

    split: str | None = None
    label: str | None = None
    labels: tuple[str, ...] | None = None
    group: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    mask_path: str | None = None
    mask_member: Embedded | None = None
    mask_version: str = ""
    """Changes when the mask does: its size with its modification time or etag."""
    kept: dict[str, KeptValue] | None = None
    """The columns of `columns.keep`, typed. None is a missing value."""
    objects: Objects | None = None
    events: tuple[Event, ...] | None = None
    """None where nobody has annotated the file, which is not the same as finding nothing in it."""
    pair: "Input | None" = None
    """The second file that is its target."""

    @property
    def is_annotated(self) -> bool:
        return self.objects is not None or self.events is not None

    def open(self) -> BinaryIO:
        """Its bytes as a seekable file, wherever they lie. Close it."""
        if self.data is not None:
            return io.BytesIO(self.data)
        if self.member is None and 0 < self.size_bytes <= READ_WHOLE_BYTES:
            return io.BytesIO(storage.read_bytes(self.path))
        return open_file(self.path, self.member)

    def open_mask(self) -> BinaryIO:
        return open_file(self.mask_path or "", self.mask_member, lane="masks")


@dataclass(slots=True)
class Example:
    """What becomes one record."""

    source: str
    kind: Kind
    features: Features
    """The media, and all that is stored with it, in stored form."""
    kept: dict[str, Any]
    """The kept columns' values, by name."""


@dataclass(slots=True)
class Measures:
    """Everything that planning and statistics need, so that neither opens the media."""

    content_high: UInt64 = 0
    content_low: UInt64 = 0
    """The halves of a 128-bit hash of the decoded content. Both 0: it equals no other example."""
    source_format: str = ""
    """Container and codec as found: "wav", "mp3", "jpeg"."""
    source_channels: Int16 = 0

    count: int = 0
    """Stored frames or pixels."""
    sums: tuple[float, ...] = ()
    squares: tuple[float, ...] = ()
    """For each channel, over `count` values, on the reader's scale: ±1 or 0 to 255."""

    source_rate_hz: Int32 = 0
    source_duration_s: float = 0.0
    """Of the clip, segment or window, before `audio.duration_s` cuts or pads it."""
    loudness_db: Float32 = 0.0
    """RMS against full scale, no lower than -120."""
    silent: bool = False
    clipped: bool = False
    mel_count: int = 0
    mel_sums: tuple[float, ...] = ()
    mel_squares: tuple[float, ...] = ()
    """For each bin, over `mel_count` values."""

    source_height_px: Int32 = 0
    source_width_px: Int32 = 0
    height_px: Int32 = 0
    width_px: Int32 = 0
    stored_format: str = ""
    """One of "jpeg", "png" and "raw"."""
    reduced: bool = False
    """A JPEG decoded at reduced scale, whose content hash is therefore of the reduced pixels."""
    phash: UInt64 = 0
    """A 64-bit perceptual hash. 0: too plain a picture to resemble another."""
    mask_hash: UInt64 = 0
    """Of all that is stored with the media as its target: mask, objects, events and pair."""
    mask_ids: tuple[Int32, ...] = ()
    mask_pixels: tuple[int, ...] = ()
    """The stored mask's values, `ignore_index` included, and how many pixels hold each."""

    file_hash: UInt64 = 0
    """Of the file's bytes and the input's span, and so the same under any name and recipe."""

    remarks: Int32 = 0
    """The sum of its `Remark`s."""
    source_low: Float32 = 0.0
    source_high: Float32 = 0.0
    """The extremes of a picture that has more than 8 bits. Else both 0."""
    mask_moved: Int32 = 0
    """How many of the mask's pixels took the nearest of `mask.values`."""

    annotation_labels: tuple[str, ...] = ()
    """The class of each stored box or event. A pack lacks these, since Plan numbers the classes."""
    box_widths_px: tuple[Float32, ...] = ()
    box_heights_px: tuple[Float32, ...] = ()
    event_durations_s: tuple[Float32, ...] = ()
    """All three as stored."""
    corrections: tuple[str, ...] = ()
    """Each box or event that was changed, as "clipped: WHICH, WHY" or "dropped: WHICH, WHY"."""
    pair_hash: UInt64 = 0
    """Of the pair's file, and so equal for all examples that have this target."""
    pair_scale: Float32 = 0.0
    """The sides of a picture's pair, over its own."""
    non_finite: int = 0
    """How many stored values are NaN or infinite. `sums` and `squares` take the mean for them."""

    fingerprint: bytes | None = None
    """What its near-duplicates are found by. Empty if it is too plain, and None if not taken."""
    source_bytes: int = 0
    """The size of a picture's file."""
    brightness: Float32 = 0.0
    highlight: Float32 = 0.0
    contrast: Float32 = 0.0
    """Of a picture's grey levels: the mean, the one that 99% lie below, and the deviation."""
    sharpness: Float32 = 0.0
    """Its greatest Laplacian, over its range of grey levels."""
    clipped_share: Float32 = 0.0
    """Of a clip's samples, those that lie flat at its extremes, whatever its level."""


@dataclass(slots=True)
class Row:
    """What Ingest tells Plan of one example or skipped input. Its `Measures` follow these fields.

    Rows travel as Arrow tables of `row_schema()`.
    """

    source: str
    fragment: str
    """For a window, "#t=START,END", which follows the file's name in the record. Else empty."""
    window: Int32
    """The rows of one input lie together and count up from 0."""
    status: str
    """One of "kept", "ignored" and "rejected"."""
    reason: str
    kind: str
    """By content, also where the input is not kept. Empty if it is no media."""
    split: str
    label: str
    labels: tuple[str, ...]
    """Of an annotated example, the distinct `annotation_labels`. So an input's rows may differ."""
    group: str
    start_s: float
    end_s: float
    """These six are null where the source gives none."""
    kept: bytes
    """The kept columns as encoded features, ready for the record. A missing value has none."""
    path: bytes
    """The file to open, as the file system encodes it."""
    input_hash: UInt64
    """Changes with all that decoding depends on: name, size, version, mask and span."""
    pack: Repeated
    offset: int
    length: int
    """Where the encoded media features lie."""


MEASURES = [field.name for field in fields(Measures)]


@functools.cache
def row_schema() -> "pa.Schema":
    import pyarrow as pa

    types: dict[Any, Any] = {
        bool: pa.bool_(),
        bytes: pa.binary(),
        bytes | None: pa.binary(),
        str: pa.string(),
        int: pa.int64(),
        Int16: pa.int16(),
        Int32: pa.int32(),
        UInt64: pa.uint64(),
        float: pa.float64(),
        Float32: pa.float32(),
        Repeated: pa.dictionary(pa.int32(), pa.string()),
    }
    return pa.schema(
        (field.name, types.get(field.type) or pa.list_(types[get_args(field.type)[0]]))
        for field in (*fields(Row), *fields(Measures))
    )


@dataclass(frozen=True, order=True)
class Notice:
    """A `warning` may spoil training and says what to do. A `note` records a choice made."""

    level: Literal["warning", "note"]
    topic: str
    """One stable word for programs: "leak", "rejected", "lossy_default"."""
    message: str
