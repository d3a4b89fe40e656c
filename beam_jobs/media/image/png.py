"""PNG's chunks and their checksums, and plain PNGs through libpng."""

import struct
import zlib

import cv2
import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.media.image.picture import Picture
from beam_jobs.media.limits import check_pixels

MAX_SIDE_PX = 1_000_000
_PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_EXIF_AS_TEXT = b"Raw profile type exif"


def strip(data: bytes) -> tuple[bytes, set[bytes]]:
    """Checks the file. Returns it with only the chunks that bear on pixels, and their names."""
    view, at = memoryview(data), 8
    kept, names = [view[:8]], set()
    while b"IEND" not in names:
        end = at + 12 + int.from_bytes(view[at : at + 4])
        if end > len(data):
            raise Rejected("cut short: the PNG ends before its last chunk does")
        name = data[at + 4 : at + 8]
        if name == b"IHDR":
            check_pixels(
                int.from_bytes(view[at + 12 : at + 16]), int.from_bytes(view[at + 8 : at + 12])
            )
        exif_as_text = name in _TEXT_CHUNKS and data.startswith(_EXIF_AS_TEXT, at + 8)
        if name in _PICTURE_CHUNKS or name in (b"iCCP", b"eXIf") or exif_as_text:
            if zlib.crc32(view[at + 4 : end - 4]) == int.from_bytes(view[end - 4 : end]):
                kept.append(view[at:end])
                names.add(name)
            elif name in _PICTURE_CHUNKS:
                raise Rejected(f"damaged: the PNG's {name.decode()} chunk fails its checksum")
        at = end
    if data[12:16] != b"IHDR" or b"IDAT" not in names:
        raise Rejected("damaged: the PNG has no header or no pixels")
    return b"".join(kept), names


def decode(data: bytes, names: set[bytes]) -> Picture | None:
    """Takes what `strip` returns. None unless it is 8-bit grey or RGB with nothing to apply."""
    width_px, height_px, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    if names != {b"IHDR", b"IDAT", b"IEND"} or bits != 8 or colour_type not in (0, 2):
        return None
    return Picture(decode_stored(data), (height_px, width_px), lossy=False, plain=data)


def decode_stored(data: bytes) -> np.ndarray:
    """[h, w], or [h, w, c] as RGB or RGBA, at the file's own depth."""
    pixels = cv2.imdecode(
        np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED | cv2.IMREAD_IGNORE_ORIENTATION
    )
    if pixels is None:
        raise Rejected("damaged: the PNG's pixels cannot be decoded")
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def encode(pixels: np.ndarray) -> bytes:
    if pixels.ndim == 3 and pixels.shape[2] == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    done, data = cv2.imencode(".png", pixels)
    if not done:
        raise Rejected(f"too large: a PNG's side is at most {MAX_SIDE_PX:,} pixels")
    return data.tobytes()
