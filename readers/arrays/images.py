"""Images and masks, through decoders that release the GIL while they work."""

import functools
import io

import numpy as np
import simplejpeg
from PIL import JpegImagePlugin, PngImagePlugin

from ..format.features import Feature
from .columns import Misfit, Scaling, Spans, require
from .compiled import memory_at
from .pixels import cut_jpegs, fill_deep_images, fill_images, fill_masks

_MODES = {1: "L", 3: "RGB"}
_COLOUR_SPACES = {1: "GRAY", 3: "RGB"}
_JPEG_START = b"\xff\xd8"
DECODER_ERRORS = (LookupError, OSError, SyntaxError, ValueError)


def _other_size(feature: Feature) -> str:
    noun = "mask" if feature.holds_classes else "image"
    return f"the {noun} is of another size than image_shape says"


def _jpeg_pixels(
    data: memoryview, channels: int, size_px: tuple[int, int], room: np.ndarray, is_cut: bool
) -> bool:
    """Puts what Pillow would give into `room`, with less work in Python. Or returns False."""
    try:
        # Strict, it would object to the bytes that a cut JPEG has left over.
        pixels = simplejpeg.decode_jpeg(
            data, _COLOUR_SPACES[channels], buffer=room, strict=not is_cut
        )
    except ValueError:
        return False  # Pillow takes rarer kinds of JPEG, and says what is wrong with the rest.
    return pixels.shape[:2] == size_px


def decode_picture(
    data: memoryview,
    feature: Feature,
    size_px: tuple[int, int],
    room: np.ndarray | None = None,
    is_cut: bool = False,
) -> np.ndarray:
    """The bytes of a stored JPEG's or PNG's pixels. The result may be `room`, if they fit there."""
    height, width = size_px
    if not 0 < height * width <= (feature.max_pixels or 2**31):
        raise ValueError("image_shape is larger than the manifest allows")
    is_jpeg = data[:2] == _JPEG_START
    if feature.holds_classes:
        mode = "I;16" if feature.dtype == "uint16" else "L"
    else:
        mode, size = _MODES[channels := feature.channels], height * width * channels
        room = np.empty(size, np.uint8) if room is None or len(room) < size else room
        if is_jpeg and _jpeg_pixels(data, channels, size_px, room, is_cut):
            return room
    # Not Image.open: it imports and tries other formats, and has its own limit on pixels.
    opener = JpegImagePlugin.JpegImageFile if is_jpeg else PngImagePlugin.PngImageFile
    picture = opener(io.BytesIO(data))
    if picture.size != (width, height):
        raise ValueError(_other_size(feature))
    pixels = (picture if picture.mode == mode else picture.convert(mode)).tobytes()
    return np.frombuffer(pixels, np.uint8)


def fill_margins(
    feature: Feature, layout: np.ndarray, scaling: Scaling, out: np.ndarray, rows: range
) -> None:
    """Around each picture's box in `out`: black, normalised like any pixel, or a mask's padding."""
    means, factors = scaling
    blank = np.full(out.shape[2:], feature.padding, out.dtype)
    if len(means):
        blank = ((0 - means) * factors).reshape(blank.shape)
    for picture, (top, left, height, width) in zip(
        out[rows.start : rows.stop], layout[rows, -4:].tolist(), strict=True
    ):
        picture[:top] = picture[top + height :] = blank
        picture[:, :left], picture[:, left + width :] = blank[:left], blank[left + width :]


def fill_pictures(
    feature: Feature,
    spans: Spans,
    layout: np.ndarray,
    scaling: Scaling,
    out: np.ndarray,
    rows: range,
) -> None:
    """Fills `rows` of the batch `out`. `layout` has each picture's size and row of `draw_crops`.

    It changes the JPEGs of those rows, so they must be this batch's own copy.
    """
    depth, (means, factors) = feature.frame_bytes, scaling
    places = np.column_stack([spans.addresses, layout[:, 1:]])
    if feature.holds_classes:
        fill = functools.partial(fill_masks, places, depth, out)
    elif feature.is_deep:
        pixel, out = np.empty(feature.channels, feature.dtype), out.reshape(*out.shape[:2], -1)
        fill = functools.partial(fill_deep_images, places, pixel, means, factors, out)
    else:
        out = out.reshape(*out.shape[:2], -1).view(np.uint8)
        fill = functools.partial(fill_images, places, depth, means, factors, out)
    if feature.is_raw:
        fits = spans.sizes == layout[:, 0] * float(depth) * layout[:, 1]
        require(fits, _other_size(feature))
        fill(rows.start, rows.stop)
        return
    heights = cut_jpegs(spans.addresses, spans.sizes, layout, rows.start, rows.stop)
    pictures = np.column_stack([spans.addresses, spans.sizes, heights, layout[:, :2]]).tolist()
    room, room_address = None, 0
    for row in rows:
        address, size, height, stored_height, width = pictures[row]
        try:
            pixels = decode_picture(
                memory_at(address, size), feature, (height, width), room, height < stored_height
            )
        except DECODER_ERRORS as error:
            raise Misfit(row, repr(error)) from error
        if pixels is not room and pixels.flags.writeable:
            room, room_address = pixels, pixels.ctypes.data
        places[row, 0] = room_address if pixels is room else pixels.ctypes.data
        fill(row, row + 1)
