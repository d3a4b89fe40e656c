"""JPEG through libjpeg-turbo. Unlike Pillow and OpenCV, simplejpeg reports what it patched over."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import simplejpeg

from beam_jobs.errors import Rejected
from beam_jobs.media.image.picture import Picture
from beam_jobs.media.limits import check_pixels
from readers.media.pictures import exif_orientation

MAX_SIDE_PX = 65500
_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_BASELINE = (0xC0, 0xC1)
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_CUT_SHORT = "cut short: the JPEG ends before its picture does"
_LOST_DATA = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)

ChooseReduction = Callable[[tuple[int, int], int], int]
"""From a file's size and orientation to 1, 2, 4 or 8."""


@dataclass(slots=True)
class _Header:
    size_px: tuple[int, int] = (0, 0)
    components: int = 0
    frame_marker: int = 0
    has_tables: bool = False
    orientation: int = 0
    profile: list[bytes] = field(default_factory=list)
    essentials: list[bytes] = field(default_factory=list)
    """The segments that decoding depends on."""
    scan_at: int = 0


def _read_header(data: bytes) -> _Header:
    header, at = _Header(), 2
    while found := _MARKER.search(data, at):
        start = found.start()
        marker = data[start + 1]
        if marker == 0xDA:
            if not header.frame_marker:
                raise Rejected("damaged: the JPEG has no frame header")
            header.scan_at = start
            return header
        at = start + 2 + max(2, int.from_bytes(data[start + 2 : start + 4]))
        segment = data[start:at]
        if marker in _FRAMES and len(segment) >= 10:
            header.size_px = int.from_bytes(segment[5:7]), int.from_bytes(segment[7:9])
            header.frame_marker, header.components = marker, segment[9]
        elif marker == 0xC4:
            header.has_tables = True
        elif marker == 0xE1 and segment.startswith(b"Exif\0", 4) and not header.orientation:
            header.orientation = exif_orientation(segment[10:])
        elif marker == 0xE2 and segment.startswith(b"ICC_PROFILE\0", 4):
            header.profile.append(segment[16:])
        # JFIF and Adobe segments say whether the three components are YCbCr or RGB.
        if marker < 0xE0 or segment.startswith((b"JFIF\0", b"Adobe"), 4):
            header.essentials.append(segment)
    raise Rejected(_CUT_SHORT)


def decode(data: bytes, choose_reduction: ChooseReduction | None) -> Picture | None:
    """None for a JPEG that is not damaged but unusual, such as CMYK, which is left to Pillow."""
    header = _read_header(data)
    check_pixels(*header.size_px)
    orientation = header.orientation or 1
    reduction = choose_reduction(header.size_px, orientation) if choose_reduction else 1
    baseline = header.frame_marker in _BASELINE
    end = len(data) - 2 if data.endswith(_END) else data.find(_END, header.scan_at)
    if end < 0 and not baseline:
        raise Rejected(_CUT_SHORT)
    # Decoding without the metadata keeps its flaws from hiding those of the picture. A baseline
    # file that lacks only its end marker is whole, and the decoder says if more is missing.
    scans = memoryview(data)[header.scan_at : end if end >= 0 else None]
    plain = b"".join([b"\xff\xd8", *header.essentials, scans, _END])
    height_px, width_px = (-(-side // reduction) for side in header.size_px)
    try:
        pixels = simplejpeg.decode_jpeg(
            plain,
            {1: "GRAY", 4: "CMYK"}.get(header.components, "RGB"),
            min_height=height_px if reduction > 1 else 0,
            min_width=width_px if reduction > 1 else 0,
            min_factor=reduction,
        )
    except ValueError as error:
        if end < 0 or "premature end" in str(error).lower():
            raise Rejected(_CUT_SHORT) from None
        if _LOST_DATA.search(str(error)):
            raise Rejected(f"damaged: {error}") from None
        return None
    if header.components == 4 or pixels.shape[:2] != (height_px, width_px):
        return None
    return Picture(
        pixels[..., 0] if header.components == 1 else pixels,
        header.size_px,
        lossy=True,
        orientation=orientation,
        profile=b"".join(part[2:] for part in sorted(header.profile)) or None,
        reduction=reduction,
        # A progressive file would cost twice the time in every epoch.
        plain=plain if baseline and header.has_tables else None,
    )


def first_picture(plain: bytes) -> bytes:
    """Drops what follows the end marker, such as the second picture of an MPO."""
    return plain[: plain.index(_END, _read_header(plain).scan_at) + 2]


def decode_stored(data: bytes, channels: int) -> np.ndarray:
    return simplejpeg.decode_jpeg(data, "GRAY" if channels == 1 else "RGB")


def encode(pixels: np.ndarray, quality: int) -> bytes:
    """Takes [h, w, c]. From quality 95 the colour planes keep their full resolution."""
    if pixels.shape[2] == 1:
        return simplejpeg.encode_jpeg(pixels, quality, "GRAY", "Gray", fastdct=False)
    subsampling = "444" if quality >= 95 else "420"
    return simplejpeg.encode_jpeg(pixels, quality, "RGB", subsampling, fastdct=False)
