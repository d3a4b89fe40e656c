"""Checks that a file is as long as its structure says. Decoders stop at a cut without a word."""

import re
import struct
import zlib
from collections.abc import Callable

from beam_jobs.errors import Rejected
from beam_jobs.file_span import FileSpan
from readers.media.wav import JOINED

_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"meta", b"sidx", b"free", b"wide", b"skip")
_MATROSKA, _SEGMENT, _CLUSTER = 0x1A45DFA3, 0x18538067, 0x1F43B675
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def check_whole(span: FileSpan, file_format: str) -> None:
    """Does nothing for a format whose decoder notices by itself."""
    measure = _LENGTHS.get(file_format)
    try:
        needed = measure(span) if measure else 0
    except (struct.error, IndexError):
        raise Rejected("cut short: the file ends within a header") from None
    if needed > span.size:
        raise Rejected(f"cut short: it has {span.size:,} bytes, and needs {needed:,} or more")


def _aiff_bytes(span: FileSpan) -> int:
    at = 12
    while True:
        name, size = struct.unpack(">4sI", span.at(at, 8))
        if name == b"SSND":
            # A writer that cannot seek back leaves 0, or a size near 2 or 4 GB.
            return at + 16 if size < 8 or size >= 0x7F000000 else at + 8 + size
        at += 8 + size + size % 2


def _w64_bytes(span: FileSpan) -> int:
    at = 40
    while True:
        name, size = struct.unpack("<4s12xQ", span.at(at, 24))
        if name == b"data":
            return 0 if size >= 1 << 62 else at + size
        at += max(24, size + -size % 8)


def _caf_bytes(span: FileSpan) -> int:
    at = 8
    while True:
        name, size = struct.unpack(">4sq", span.at(at, 12))
        at += 12 + max(size, 0)
        if name == b"data":
            return at


def _au_bytes(span: FileSpan) -> int:
    start, size = struct.unpack(">4xII", span.at(0, 12))
    return start if size == 0xFFFFFFFF else start + size


def _sphere_bytes(span: FileSpan) -> int:
    head = span.at(0, 4096).partition(b"end_head")[0]
    stated = re.match(rb"NIST_1A\n *(\d+)", head)
    start = int(stated[1]) if stated else 1024
    if b"embedded" in head:  # Compressed, so its size cannot be foretold.
        return start
    fields = dict(re.findall(rb"\n(\w+) -\w+ (\d+)", head))
    frame_bytes = int(fields.get(b"channel_count", 1)) * int(fields.get(b"sample_n_bytes", 1))
    return start + int(fields.get(b"sample_count", 0)) * frame_bytes


def _box_bytes(span: FileSpan) -> int:
    """MP4, HEIC and AVIF. What is not a box is junk that follows the file."""
    at, names = 0, set()
    while at + 8 <= span.size:
        size, name = struct.unpack(">I4s", span.at(at, 8))
        if name == b"ftyp" and b"moov" in names and b"meta" not in names:
            raise Rejected(JOINED)
        if size == 1:
            (size,) = struct.unpack(">Q", span.at(at + 8, 8))
        if size < 8:
            return 0
        if at + size > span.size and name not in _BOXES:
            break
        names.add(name)
        at += size
    return (
        at if names & {b"moov", b"meta"} and names & {b"mdat", b"meta"} else max(at, span.size + 1)
    )


def _matroska_bytes(span: FileSpan) -> int:
    """Steps into the elements that a live recording leaves without a size, and over the others."""
    at = 0
    while at < span.size:
        head = span.at(at, 12)
        id_bytes = 9 - head[0].bit_length()
        size_bytes = 9 - head[id_bytes].bit_length() if id_bytes <= 4 else 9
        if size_bytes > 8:
            break
        element = int.from_bytes(head[:id_bytes])
        if element == _MATROSKA and at:
            raise Rejected(JOINED)
        unknown = (1 << 7 * size_bytes) - 1
        size = int.from_bytes(head[id_bytes : id_bytes + size_bytes]) & unknown
        at += id_bytes + size_bytes
        if size != unknown or element not in (_SEGMENT, _CLUSTER):
            at += size
            if element == _SEGMENT and int.from_bytes(span.at(at, 4)) != _MATROSKA:
                break
    return at


def _gif_bytes(span: FileSpan) -> int:
    data = span.at(0, span.size)

    def table_bytes(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    at = 13 + table_bytes(data[10])
    while at < len(data) and data[at] in b"!,":
        at += 2 if data[at] == ord("!") else 11 + table_bytes(data[at + 9])
        while at < len(data) and data[at]:
            at += data[at] + 1
        at += 1
    return at


def _webp_bytes(span: FileSpan) -> int:
    return 8 + int.from_bytes(span.at(4, 4), "little")


_LENGTHS: dict[str, Callable[[FileSpan], int]] = {
    "aiff": _aiff_bytes,
    "w64": _w64_bytes,
    "caf": _caf_bytes,
    "au": _au_bytes,
    "sphere": _sphere_bytes,
    "mp4": _box_bytes,
    "heic": _box_bytes,
    "avif": _box_bytes,
    "webm": _matroska_bytes,
    "gif": _gif_bytes,
    "webp": _webp_bytes,
}


def ogg_links(span: FileSpan) -> list[FileSpan]:
    """Checks every page of an Ogg file, and returns the streams that are chained in it."""
    starts, at = [0], 0
    next_page: dict[int, int] = {}
    in_body = mid_packet = needs_end = False
    while (head := span.at(at, 27 + 255)) and b"OggS".startswith(head[:4]):
        table = head[27 : 27 + head[26]] if len(head) >= 27 else b""
        size = 27 + sum(table) + (head[26] if len(head) >= 27 else 0)
        page = span.at(at, size)
        if len(page) < size:
            raise Rejected("cut short: the file ends within an Ogg page")
        flags, serial, number = struct.unpack_from("<B8xII", page, 5)
        if flags & 2 and in_body:
            starts.append(at)
            next_page.clear()
        if not _ogg_checksum_holds(page) or (in_body and next_page.get(serial, number) < number):
            raise Rejected(f"damaged: the Ogg page at byte {at:,} is corrupt or out of place")
        if flags & 2:
            # Voice recorders often leave the last page of Opus unmarked.
            needs_end = not page.startswith(b"OpusHead", 27 + len(table))
        in_body, mid_packet = not flags & 2, table.endswith(b"\xff")
        # A capture of a live stream skips from its headers to wherever the stream had got.
        if int.from_bytes(page[6:14], "little", signed=True) > 0 or serial in next_page:
            next_page[serial] = number + 1
        needs_end = needs_end and not flags & 4
        ended = bool(flags & 4)
        at += size
    if at < span.size and not ended and b"OggS" in span.at(at, 1 << 17):
        raise Rejected(f"damaged: no Ogg page starts at byte {at:,}")
    if needs_end or mid_packet:
        raise Rejected("cut short: the Ogg stream has no last page")
    return [span.part(start, stop) for start, stop in zip(starts, [*starts[1:], at], strict=True)]


def _ogg_checksum_holds(page: bytes) -> bool:
    # Ogg's CRC is zlib's with every bit in the opposite order.
    mirrored = page.translate(_REVERSED_BITS)
    crc = zlib.crc32(mirrored[:22] + bytes(4) + mirrored[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
    return crc == int.from_bytes(mirrored[22:26])
