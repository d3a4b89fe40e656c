"""Images and masks, through decoders that release the GIL while they work."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import simplejpeg
from PIL import JpegImagePlugin, PngImagePlugin

from .columns import Misfit, Scaling, Spans, require
from .compiled import memory_at
from .pixels import fill_images, fill_masks

_MODES = {1: "L", 3: "RGB"}
_COLOUR_SPACES = {1: "GRAY", 3: "RGB"}
_JPEG_START, _JPEG_END, _BASELINE_FRAME = b"\xff\xd8", b"\xff\xd9", 0xC0
# A JPEG's colour is interpolated from the rows around it.
_MARGIN_PX = 2


def _height_field(jpeg: memoryview) -> memoryview | None:
    """The two bytes of a baseline JPEG's header that state its height."""
    at = 2
    while at + 9 <= len(jpeg) and jpeg[at] == 0xFF and jpeg[at + 1] >= 0xDB:
        at += 2 + (jpeg[at + 2] << 8 | jpeg[at + 3])
    return jpeg[at + 5 : at + 7] if jpeg[at : at + 2] == bytes([0xFF, _BASELINE_FRAME]) else None


def _jpeg_pixels(
    jpeg: memoryview, height: int, width: int, channels: int, rows: int, room: np.ndarray
) -> bool:
    """Puts the first `rows` rows that Pillow would give into `room`, or returns False.

    simplejpeg cannot crop. But it stops where the header says that the picture ends.
    """
    wanted, field = rows + _MARGIN_PX, _height_field(jpeg)
    stated = height.to_bytes(4)[2:]
    is_cut = wanted < height and field == stated and jpeg[-2:] == _JPEG_END
    if field and is_cut:
        field[:] = wanted.to_bytes(2)
    try:
        # Strict, it would object to the bytes that are left over.
        pixels = simplejpeg.decode_jpeg(
            jpeg, _COLOUR_SPACES[channels], buffer=room, strict=not is_cut
        )
    except ValueError:
        return False  # Pillow takes rarer kinds of JPEG, and says what is wrong with the rest.
    finally:
        if field and is_cut:
            field[:] = stated
    return pixels.shape[:2] == (wanted if is_cut else height, width)


def decode_picture(
    data: memoryview,
    feature: Mapping[str, Any],
    height: int,
    width: int,
    rows: int | None = None,
    room: np.ndarray | None = None,
) -> np.ndarray:
    """A stored JPEG's or PNG's pixels, of which the first `rows` rows are sure to be there.

    The result may be `room`. With `rows`, `data` must be writable, and no other thread's.
    """
    if not 0 < height * width <= (feature.get("max_pixels") or 2**31):
        raise ValueError("image_shape is larger than the manifest allows")
    is_jpeg = data[:2] == _JPEG_START
    if feature["type"] == "mask":
        mode = "I;16" if feature["bits"] == 16 else "L"
    else:
        mode, size = _MODES[channels := feature["channels"]], height * width * feature["channels"]
        room = np.empty(size, np.uint8) if room is None or len(room) < size else room
        if is_jpeg and _jpeg_pixels(data, height, width, channels, rows or height, room):
            return room[:size]
    # Not Image.open: it imports and tries other formats, and has its own limit on pixels.
    opener = JpegImagePlugin.JpegImageFile if is_jpeg else PngImagePlugin.PngImageFile
    picture = opener(io.BytesIO(data))
    if picture.size != (width, height):
        raise ValueError(f"the {feature['type']} is of another size than image_shape says")
    pixels = (picture if picture.mode == mode else picture.convert(mode)).tobytes()
    return np.frombuffer(pixels, np.uint8)


DECODER_ERRORS = (LookupError, OSError, SyntaxError, ValueError)


def pixel_bytes(feature: Mapping[str, Any]) -> int:
    return feature["bits"] // 8 if feature["type"] == "mask" else feature["channels"]


def fill_pictures(
    feature: Mapping[str, Any],
    spans: Spans,
    layout: np.ndarray,
    scaling: Scaling,
    out: np.ndarray,
    rows: range,
) -> None:
    """Fills `rows` of the batch `out`. `layout` has each picture's height, width, box and flip."""
    depth = pixel_bytes(feature)
    places = np.column_stack([spans.addresses, layout[:, 1:]])
    if feature["type"] == "image":
        out = out.reshape(*out.shape[:2], -1).view(np.uint8)

    def fill(first: int, stop: int) -> None:
        if feature["type"] == "mask":
            fill_masks(places[first:stop], depth, out[first:stop])
        else:
            fill_images(places[first:stop], depth, *scaling, out[first:stop])

    if feature.get("formats") == ["raw"]:
        fits = spans.sizes == layout[:, 0] * layout[:, 1] * depth
        require(fits, f"the {feature['type']} is of another size than image_shape says")
        return fill(rows.start, rows.stop)
    addresses, sizes, boxes = spans.addresses.tolist(), spans.sizes.tolist(), layout.tolist()
    room = None
    for row in rows:
        height, width, top, _, box_height, _, _ = boxes[row]
        data = memory_at(addresses[row], sizes[row])
        try:
            pixels = decode_picture(data, feature, height, width, top + box_height, room)
        except DECODER_ERRORS as error:
            raise Misfit(row, repr(error)) from error
        room = pixels.base if isinstance(pixels.base, np.ndarray) else room
        places[row, 0] = pixels.ctypes.data
        fill(row, row + 1)
    return None
