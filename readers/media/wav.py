"""WAV's header in all its forms, and its uncompressed samples."""

import io
import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from ..errors import Rejected
from .samples import check_finite, check_stream

JOINED = "damaged: several files joined end to end. Join them with an audio tool"
PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
_CANONICAL = struct.Struct("<4s4x8sIHHI4xHH4sI")
_CHUNKS_AFTER_DATA = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"fmt ", b"bext", b"JUNK", b"iXML")
_SLACK = 0x10000


class Layout(NamedTuple):
    codec: int
    channels: int
    rate_hz: int
    frame_bytes: int
    bits: int
    order: str
    start: int
    size_bytes: int
    is_overstated: bool = False

    @property
    def uncompressed(self) -> bool:
        widths = {PCM: (1, 2, 3, 4, 8), FLOAT: (4, 8)}.get(self.codec, ())
        return self.frame_bytes // self.channels in widths


def read_layout(file: BinaryIO, head: bytes) -> Layout:
    """Finds the samples of a file that starts with `head`, and checks that they are all there."""
    file_bytes = file.seek(0, io.SEEK_END)
    if len(head) > _CANONICAL.size:
        riff, wave, fmt_bytes, codec, channels, rate_hz, frame_bytes, bits, name, size = (
            _CANONICAL.unpack_from(head)
        )
        canonical = (riff, wave, fmt_bytes, name) == (b"RIFF", b"WAVEfmt ", 16, b"data")
        if canonical and size == file_bytes - 44 and frame_bytes * 8 == channels * bits > 0:
            check_stream(rate_hz, channels)
            return Layout(codec, channels, rate_hz, frame_bytes, bits, "<", 44, size)

    def read(at: int, count: int) -> bytes:
        if at + count <= len(head):
            return head[at : at + count]
        file.seek(min(at, file_bytes))
        return file.read(count)

    order = ">" if head.startswith(b"RIFX") else "<"
    at, fmt, long_size, span = 12, b"", None, None
    while not (fmt and span):
        chunk = read(at, 8)
        if len(chunk) < 8:
            raise Rejected("cut short: the WAV ends within its header")
        name, size = struct.unpack(order + "4sI", chunk)
        at += 8
        if name == b"fmt ":
            fmt = read(at, min(size, 40))
        elif name == b"ds64":
            long_size = int.from_bytes(read(at + 8, 8), "little")
        elif name == b"data":
            if long_size is not None and size == 0xFFFFFFFF:
                size = long_size
            riff_bytes = struct.unpack_from(order + "I", head, 4)[0]
            if is_overstated := _counts_header(size, at, riff_bytes, file_bytes):
                size = file_bytes - at
            size = _data_bytes(size, file_bytes - at, read(at, 4) if size == 0 else b"")
            span = at, size
        elif not name.strip(b"\0") and size == 0 and not read(at, 1024).strip(b"\0"):
            raise Rejected("damaged: the WAV's header gives way to zeros")
        at += size
        # Chunks are padded to an even size, which some writers forget.
        if size % 2 and not _is_name(read(at, 4)):
            at += 1
    if at + 12 <= file_bytes and (after := read(at, 12))[:4] == head[:4] and after[8:] == b"WAVE":
        raise Rejected(JOINED)
    return _layout(fmt, order, *span)._replace(is_overstated=is_overstated)


def _counts_header(claimed: int, start: int, riff_bytes: int, file_bytes: int) -> bool:
    """Some recorders write the size of the file, or of all but its first 8 bytes, as the data's."""
    excess = claimed - (file_bytes - start)
    is_whole_file = riff_bytes in (file_bytes - 8, file_bytes)
    return excess in (start, start - 8) or (is_whole_file and 0 < excess <= start)


def _is_name(name: bytes) -> bool:
    return name[:1].isalpha() and all(32 <= byte < 127 for byte in name)


def _data_bytes(claimed: int, present: int, following: bytes) -> int:
    if claimed == 0:
        return 0 if following in _CHUNKS_AFTER_DATA else present
    # A writer that cannot seek back leaves a size just under 2, 4 or 2**33 GB.
    if any(0 <= top - claimed <= _SLACK for top in (1 << 31, 1 << 32, 1 << 63, 1 << 64)):
        return claimed if 0 <= present - claimed <= _SLACK else present
    if claimed > present:
        raise Rejected(f"cut short: {present:,} of its {claimed:,} bytes of samples are there")
    # Past 4 GB the size of a plain WAV wraps around.
    return claimed + ((present - claimed) >> 32 << 32)


def _layout(fmt: bytes, order: str, start: int, size_bytes: int) -> Layout:
    if len(fmt) < 16:
        raise Rejected("damaged: the WAV's format chunk is too short")
    codec, channels, rate_hz, frame_bytes, bits = struct.unpack_from(order + "HHI4xHH", fmt)
    check_stream(rate_hz, channels)
    if codec == EXTENSIBLE and len(fmt) >= 28:
        (codec,) = struct.unpack_from(order + "I", fmt, 24)
        codec = codec & 0xFFFF or codec >> 16
    if codec in (PCM, FLOAT):
        # A sample may lie in a wider container. Any other disagreement is a careless block size.
        needed = -(-bits // 8)
        if not (bits == 24 and frame_bytes == 4 * channels):
            frame_bytes = needed * channels
    return Layout(codec, channels, rate_hz, frame_bytes, bits, order, start, size_bytes)


def decode_samples(data: bytes, layout: Layout) -> np.ndarray:
    width, order = layout.frame_bytes // layout.channels, layout.order
    if layout.codec == FLOAT:
        return check_finite(np.frombuffer(data, f"{order}f{width}"))
    if width == 1:
        return (np.frombuffer(data, np.uint8).astype(np.int16) - 128) << 8
    if width == 2:
        return np.frombuffer(data, order + "i2").astype(np.int16, copy=False)
    if width == 3:
        # Overlapping 32-bit reads, each with a neighbour's byte as its lowest.
        padded = b"\0" + data if order == "<" else data + b"\0"
        values = np.ndarray(len(data) // 3, order + "i4", padded, strides=(3,)) & -256
        width = 4
    else:
        values = np.frombuffer(data, f"{order}i{width}")
    return values.astype(np.float32) * np.float32(2.0 ** (1 - 8 * width))
