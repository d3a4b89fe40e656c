"""What a JPEG's or a PNG's header says, and TensorFlow's decoders ignore."""

from typing import Any, NamedTuple

import tensorflow as tf

from ...media.pictures import ORIENTATION_TAG
from .fields import File, int64

_MOST_SEGMENTS = 100_000
_FRAMES = [marker for marker in range(0xC0, 0xD0) if marker not in (0xC4, 0xC8, 0xCC)]
_START_OF_SCAN = 0xDA


class Header(NamedTuple):
    pixels: Any
    is_grey: Any
    is_baseline: Any
    has_alpha: Any
    exif: Any
    profile: Any


def jpeg_header(file: File) -> Header:
    def is_more(at: Any, *_: Any) -> Any:
        return (at + 4 <= file.size) & ~file.has(at, bytes([0xFF, _START_OF_SCAN]))

    def step(at: Any, frame: Any, exif: Any, profile: Any) -> tuple[Any, ...]:
        marker, size = file.number(at, 2) - 0xFF00, file.number(at + 2, 2)
        is_exif = (marker == 0xE1) & file.has(at + 4, b"Exif\0") & (exif == b"")
        is_profile = (marker == 0xE2) & file.has(at + 4, b"ICC_PROFILE\0")
        return (
            # Decoders skip stray bytes between segments.
            at + tf.where((marker >= 0xC0) & (marker < 0xFF), 2 + size, int64(1)),
            tf.where(tf.reduce_any(marker == _FRAMES), at, frame),
            tf.where(is_exif, file.at(at + 10, size - 8), exif),
            tf.cond(is_profile, lambda: profile + file.at(at + 18, size - 16), lambda: profile),
        )

    first = int64(2), int64(0), tf.constant(b""), tf.constant(b"")
    at, frame, exif, profile = tf.while_loop(
        is_more, step, first, maximum_iterations=_MOST_SEGMENTS
    )
    components, marker = file.number(frame + 9, 1), file.number(frame + 1, 1)
    is_usual = ((components == 1) | (components == 3)) & (file.number(frame + 4, 1) == 8)
    is_whole = (frame > 0) & file.has(at, bytes([0xFF, _START_OF_SCAN]))
    with (
        file.require(is_whole, "is a JPEG that is cut short or damaged within its header"),
        file.require(is_usual, "is a CMYK or 12-bit JPEG. Convert it to 8-bit RGB"),
    ):
        pixels = file.number(frame + 5, 2) * file.number(frame + 7, 2)
    return Header(pixels, components == 1, marker <= 0xC1, tf.constant(False), exif, profile)


def png_header(file: File) -> Header:
    def is_more(at: Any, *_: Any) -> Any:
        return (at + 12 <= file.size) & ~file.has(at + 4, b"IEND")

    def step(at: Any, exif: Any, profile: Any, text: Any, has_alpha: Any) -> tuple[Any, ...]:
        size, name = file.number(at, 4), file.at(at + 4, 4)
        return (
            at + 12 + size,
            tf.cond(name == b"eXIf", lambda: file.at(at + 8, size), lambda: exif),
            tf.where(name == b"iCCP", at, profile),
            tf.where(file.has(at + 8, b"Raw profile type exif\0"), at, text),
            has_alpha | (name == b"tRNS"),
        )

    first = int64(8), tf.constant(b""), int64(0), int64(0), file.number(25, 1) >= 4
    at, exif, profile, text, has_alpha = tf.while_loop(
        is_more, step, first, maximum_iterations=_MOST_SEGMENTS
    )
    with file.require(file.has(at + 4, b"IEND"), "is a PNG that is cut short"):
        pixels = file.number(16, 4) * tf.minimum(file.number(20, 4), 1 << 30)
    return Header(
        pixels,
        file.number(25, 1) % 4 == 0,
        tf.constant(False),
        has_alpha,
        tf.cond((exif == b"") & (text > 0), lambda: _exif_in_text(file, text), lambda: exif),
        tf.cond(profile > 0, lambda: _inflated(file, profile), lambda: tf.constant(b"")),
    )


def _inflated(file: File, chunk: Any) -> Any:
    """What follows the name and the method in an iCCP or a zTXt chunk."""
    name = tf.io.decode_raw([file.at(chunk + 8, 80)], tf.uint8, fixed_length=80)[0]
    skipped = tf.argmax(name == 0) + 2
    packed = file.at(chunk + 8 + skipped, file.number(chunk, 4) - skipped)
    return tf.io.decode_compressed(packed, "ZLIB")


def _exif_in_text(file: File, chunk: Any) -> Any:
    """ImageMagick's form: three lines of preamble, and then hexadecimal."""
    text = tf.cond(
        file.has(chunk + 4, b"zTXt"),
        lambda: _inflated(file, chunk),
        lambda: file.at(chunk + 8, file.number(chunk, 4)),
    )
    text = tf.strings.regex_replace(text, r"^([^\n]*\n){3}|\s", "")
    letters = tf.cast(tf.io.decode_raw(text, tf.uint8), tf.int32)
    digits = (letters % 16 + letters // 64 * 9)[: tf.size(letters) // 2 * 2] % 16
    values = 16 * digits[::2] + digits[1::2]
    return tf.strings.reduce_join(tf.gather([bytes([value]) for value in range(256)], values))


def exif_orientation(exif: File) -> Any:
    """1 where the block has no valid orientation."""
    origin = tf.where(exif.has(0, b"Exif\0\0"), int64(6), int64(0))
    is_big = ~exif.has(origin, b"II")
    start = origin + exif.number(origin + 4, 4, is_big)
    end = tf.minimum(start + 2 + 12 * exif.number(start, 2, is_big), exif.size)
    (at,) = tf.while_loop(
        lambda at: (at < end) & (exif.number(at, 2, is_big) != ORIENTATION_TAG),
        lambda at: [at + 12],
        [start + 2],
    )
    kind = exif.number(at + 2, 2, is_big)
    byte, short, long = (exif.number(at + 8, count, is_big) for count in (1, 2, 4))
    value = tf.where(kind == 1, byte, tf.where((kind == 4) | (kind == 9), long, short))
    return tf.where((at < end) & (value >= 1) & (value <= 8), value, int64(1))
