"""Gives each image format to the decoder that reads it correctly, and flattens the result."""

import contextlib
import io
import struct
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.file_span import FileSpan
from beam_jobs.media import containers
from beam_jobs.media.image import jpeg, png
from beam_jobs.media.image.picture import ORIENTATION_TAG, Picture, exif_orientation, turn_upright
from beam_jobs.media.limits import MAX_PIXELS, check_pixels

_PILLOW_NAMES = {"pnm": "PPM"}
_BITS, _PHOTOMETRIC = 258, 262
_STRIPS_AND_TILES = ((273, 279), (324, 325))
_INVERSE_ORIENTATION = {6: 8, 8: 6}


def decode_picture(
    data: bytes, file_format: str, choose_reduction: jpeg.ChooseReduction | None
) -> Picture:
    """The first frame. Raises `Rejected` for a file that is damaged or past a limit."""
    if file_format == "jpeg":
        if picture := jpeg.decode(data, choose_reduction):
            return picture
    elif file_format == "png":
        data, names = png.strip(data)
        if picture := png.decode(data, names):
            return picture
    with loaded(data, file_format) as (image, orientation):
        pixels, profile = _flatten(image, data, file_format)
        lossy = is_lossy(image, data, file_format)
    pixels = as_in_file(pixels, file_format, orientation)
    return Picture(pixels, (pixels.shape[0], pixels.shape[1]), lossy, orientation, profile)


@contextlib.contextmanager
def loaded(data: bytes, file_format: str) -> Iterator[tuple[Any, int]]:
    """A Pillow image and its orientation. Whatever a decoder raises becomes `Rejected`."""
    from PIL import Image, ImageFile

    containers.check_whole(FileSpan(io.BytesIO(data), 0, len(data)), file_format)
    # Training scripts often set this, and Pillow then pads a truncated picture.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with warnings.catch_warnings(action="ignore"):
            image = _open(data, file_format)
            check_pixels(image.height, image.width)
            orientation = _prepare_tiff(image, len(data)) if image.format == "TIFF" else 0
            image.load()
            yield image, orientation or _orientation(image)
    except (Rejected, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Rejected(
            f"too large: more than the limit of {MAX_PIXELS:,} pixels. "
            "Shrink it, or cut it into tiles"
        ) from None
    except Image.UnidentifiedImageError:
        raise Rejected(f"damaged or cut short: not a {file_format} that can be read") from None
    except Exception as error:  # Pillow's plugins raise a dozen types for a bad file.
        text = " ".join(str(error).split())
        cut = any(words in text.lower() for words in ("truncated", "not enough", "end of file"))
        raise Rejected(f"{'cut short' if cut else 'damaged'}: {file_format}: {text}") from None
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def _open(data: bytes, file_format: str) -> Any:
    from PIL import Image

    if file_format == "heic":
        import pillow_heif

        pillow_heif.options.DECODE_THREADS = 1
        # It turns the picture upright, and resets the orientation in the metadata.
        return pillow_heif.HeifImageFile(io.BytesIO(data))
    if file_format == "avif":
        from PIL import AvifImagePlugin

        AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    if file_format == "bmp" and (pixels := _decode_bit_fields(data)) is not None:
        return Image.fromarray(pixels)
    name = _PILLOW_NAMES.get(file_format, file_format.upper())
    try:
        return Image.open(io.BytesIO(data), formats=[name])
    except Image.UnidentifiedImageError:
        if file_format != "tiff" or (pixels := _decode_rare_tiff(data)) is None:
            raise
        return Image.fromarray(pixels)


def _prepare_tiff(image: Any, size_bytes: int) -> int:
    """Checks that its strips are all there. Returns the orientation, which loading erases."""
    for offsets, counts in _STRIPS_AND_TILES:
        parts = zip(image.tag_v2.get(offsets, ()), image.tag_v2.get(counts, ()), strict=False)
        needed = max((offset + count for offset, count in parts), default=0)
        # Pillow notices by itself when it is not libtiff that reads, and counts may then be wrong.
        if needed > size_bytes and image.use_load_libtiff:
            raise Rejected(f"cut short: it has {size_bytes:,} bytes, and needs {needed:,}")
    orientation = image.getexif().get(ORIENTATION_TAG)
    return orientation if orientation in range(1, 9) else 1


def _orientation(image: Any) -> int:
    exif = image.info.get("exif") or b""
    if not exif and (text := image.info.get("Raw profile type exif")):
        with contextlib.suppress(ValueError):
            exif = bytes.fromhex("".join(text.split("\n")[3:]))
    return exif_orientation(exif)


def as_in_file(pixels: np.ndarray, file_format: str, orientation: int) -> np.ndarray:
    """Undoes the turn that Pillow gives a TIFF, so that all formats are alike from here on."""
    if file_format != "tiff":
        return pixels
    return turn_upright(pixels, _INVERSE_ORIENTATION.get(orientation, orientation))


def is_lossy(image: Any, data: bytes, file_format: str) -> bool:
    if file_format == "tiff":
        return "jpeg" in str(image.info.get("compression"))
    if file_format == "webp":
        at = 12
        while (name := data[at : at + 4]) not in (b"VP8 ", b"VP8L", b""):
            size = int.from_bytes(data[at + 4 : at + 8], "little")
            at += 24 if name == b"ANMF" else 8 + size + size % 2
        return name != b"VP8L"
    return file_format in ("jpeg", "avif", "heic", "jpeg2000")


def _flatten(image: Any, data: bytes, file_format: str) -> tuple[np.ndarray, bytes | None]:
    """Opaque 8-bit grey or RGB, and the profile that is still to be applied."""
    from beam_jobs.media.image import colour

    profile = image.info.get("icc_profile")
    profile = profile if isinstance(profile, bytes) and profile else None
    if image.mode in ("CMYK", "LAB"):
        return colour.inks_to_srgb(image, profile), None
    if file_format == "png" and "transparency" in image.info and image.mode != "P":
        return _onto_white(_decode_keyed_png(data)), profile
    if image.mode[0] in "IF":
        return _grey_to_8_bits(image), profile
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        return _onto_white(np.asarray(image.convert("LA" if grey else "RGBA"))), profile
    mode = "L" if grey else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode)), profile


def _onto_white(pixels: np.ndarray) -> np.ndarray:
    """Takes 8 bits with alpha as the last channel."""
    ink = (255 - pixels[..., :-1]).astype(np.uint16)
    ink *= pixels[..., -1:]
    ink += 127
    ink //= 255
    flat = 255 - ink.astype(np.uint8)
    return flat[..., 0] if flat.shape[2] == 1 else flat


def _to_8_bits(values: np.ndarray, top: float) -> np.ndarray:
    scaled = values.astype(np.float32)
    scaled *= 255 / top
    return np.rint(scaled, out=scaled).clip(0, 255).astype(np.uint8)


def _grey_to_8_bits(image: Any) -> np.ndarray:
    """Scales by the format's range, not by the picture's own, so that pictures stay comparable."""
    values = np.asarray(image)
    tags = getattr(image, "tag_v2", {})
    if image.mode == "F":
        return _fractions_to_8_bits(values)
    bits = tags.get(_BITS, (16,))[0]
    if bits > 16 or values.min() < 0:
        return _fractions_to_8_bits(values, top=255)
    pixels = _to_8_bits(values, (1 << bits) - 1)
    return 255 - pixels if tags.get(_PHOTOMETRIC) == 0 else pixels


def _fractions_to_8_bits(values: np.ndarray, top: int = 0) -> np.ndarray:
    """For types with no range of their own: 0 to 1, or else 0 to 255."""
    low, high = float(values.min()), float(values.max())
    if np.isnan(high):
        raise Rejected("holds NaN pixels")
    if low < -0.5 or high > 255.5:
        raise Rejected(
            f"unsupported: its values run from {low:g} to {high:g}, on no known scale of "
            "brightness. Convert it to 8 or 16 bits without a sign"
        )
    return _to_8_bits(values, top or (1 if high <= 1.5 else 255))


def _decode_keyed_png(data: bytes) -> np.ndarray:
    """A grey or RGB PNG with one transparent colour, which Pillow compares at the wrong depth."""
    bits, colour_type = data[24], data[25]
    values = np.atleast_3d(png.decode_stored(data))
    if colour_type == 0:
        at = data.index(b"\0\0\0\x02tRNS") + 8
        top = (1 << max(bits, 8)) - 1
        key = int.from_bytes(data[at : at + 2]) * (top // ((1 << bits) - 1))
        grey = values[..., 0]
        values = np.dstack([grey, np.where(grey == key, 0, top).astype(grey.dtype)])
    return _to_8_bits(values, 65535) if bits == 16 else values


def _decode_bit_fields(data: bytes) -> np.ndarray | None:
    """A BMP whose header gives each channel's bits, of which Pillow knows only a few layouts."""
    start, header_bytes, width_px, height_px, bits, method = struct.unpack_from(
        "<10xIIii2xHI", data.ljust(34, b"\0") if len(data) < 34 else data
    )
    if header_bytes < 40 or header_bytes == 64 or method not in (3, 6) or bits not in (16, 32):
        return None
    check_pixels(abs(height_px), width_px)
    row_bytes = (width_px * bits + 31) // 32 * 4
    if start + row_bytes * abs(height_px) > len(data):
        raise Rejected("cut short: the BMP ends before its picture does")
    masks = struct.unpack_from("<4I" if header_bytes >= 56 or method == 6 else "<3I", data, 54)
    shape, strides = (abs(height_px), width_px), (row_bytes, bits // 8)
    words = np.ndarray(shape, f"<u{bits // 8}", data, start, strides).astype(np.uint32)
    planes = [_to_8_bits(words & mask, mask or 1) for mask in masks]
    # Writers that have no use for alpha leave it all zero.
    pixels = np.dstack(planes if planes[-1].any() else planes[:3])
    return pixels[::-1] if height_px > 0 else pixels


def _decode_rare_tiff(data: bytes) -> np.ndarray | None:
    """Floating-point colour, and other layouts that Pillow does not know."""
    import cv2
    from PIL import TiffImagePlugin

    file = io.BytesIO(data)
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if data[2] == 43 else 8])
        file.seek(tags.next)
        tags.load(file)
        check_pixels(tags[257], tags[256])
        # OpenCV scrambles deep samples that lie in separate planes.
        if tags.get(284, 1) != 1 or tags.get(_PHOTOMETRIC) not in (1, 2):
            return None
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    except (KeyError, struct.error, cv2.error):
        return None
    if values is None:
        return None
    if values.ndim == 3:
        values = values[..., [2, 1, 0, 3][: values.shape[2]]]
    if values.dtype in (np.uint8, np.uint16):
        return _to_8_bits(values, (1 << 8 * values.itemsize) - 1)
    return _fractions_to_8_bits(values)
