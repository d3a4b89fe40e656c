"""TFRecord framing: length, checksum of the length, record, checksum of the record."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

import google_crc32c

from ..errors import DatasetError

HEADER_BYTES = 12
FRAME_BYTES = 16
MAX_RECORD_BYTES = 2**31 - 1  # Protocol buffers parse nothing longer.
MASK_DELTA = 0xA282EAD8
REMEDY = "Copy the dataset again, or rebuild it."

_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")
_HEADER = struct.Struct("<QI")
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_PIECE_BYTES = 16 << 20
_BUFFER_BYTES = 256 << 10


def _masked(crc: int) -> int:
    return (((crc >> 15) | (crc << 17)) + MASK_DELTA) & 0xFFFFFFFF


def write_record(write: Callable[[bytes], object], parts: Sequence[bytes]) -> int:
    """Writes one record, the concatenation of `parts`, and returns its framed size."""
    length = sum(map(len, parts))
    if length > MAX_RECORD_BYTES:
        raise DatasetError(f"A record of {length:,} bytes is past the limit of 2 GiB.")
    packed = _LENGTH.pack(length)
    write(packed + _CHECKSUM.pack(_masked(google_crc32c.value(packed))))
    crc = 0
    for part in parts:
        # The checksum library refuses memoryviews; bytes(part) of bytes copies nothing.
        crc = google_crc32c.extend(crc, bytes(part))
        write(part)
    write(_CHECKSUM.pack(_masked(crc)))
    return length + FRAME_BYTES


def _damaged(name: str, offset: int, cause: str) -> DatasetError:
    return DatasetError(f"{name}: the record at byte {offset:,} {cause}. {REMEDY}")


def _record_length(header: bytes, name: str, offset: int) -> int:
    if len(header) < HEADER_BYTES:
        raise _damaged(name, offset, "is cut short")
    length, checksum = _HEADER.unpack_from(header)
    if checksum != _masked(google_crc32c.value(header[:8])):
        raise _damaged(name, offset, "has a damaged header")
    return length


def has_record_header(head: bytes) -> bool:
    """Whether these are the first bytes of an uncompressed TFRecord file."""
    return head[8:HEADER_BYTES] == _CHECKSUM.pack(_masked(google_crc32c.value(head[:8])))


def _check_record(record: bytes, footer: bytes, name: str, offset: int) -> None:
    if len(footer) < _CHECKSUM.size:
        raise _damaged(name, offset, "is cut short")
    if _CHECKSUM.unpack(footer)[0] != _masked(google_crc32c.value(record)):
        raise _damaged(name, offset, "fails its checksum")


def _read_up_to(file: BinaryIO, count: int) -> bytes:
    # In pieces, so that memory follows what the file holds and not what its header claims.
    pieces = []
    while count and (piece := file.read(min(count, _PIECE_BYTES))):
        pieces.append(piece)
        count -= len(piece)
    return b"".join(pieces)


def read_records(
    file: BinaryIO, name: str, max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[bytes]:
    """Yields each record of an uncompressed stream, with both of its checksums checked."""
    offset = 0
    while header := _read_up_to(file, HEADER_BYTES):
        length = _record_length(header, name, offset)
        if length > max_record_bytes:
            cause = f"claims {length:,} bytes, but none should pass {max_record_bytes:,}"
            raise _damaged(name, offset, cause)
        record = _read_up_to(file, length)
        _check_record(record, _read_up_to(file, _CHECKSUM.size), name, offset)
        yield record
        offset += length + FRAME_BYTES


def unframe(framed: bytes, name: str, offset: int) -> bytes:
    """Returns the record in exactly one frame, which was read from `offset` of file `name`."""
    length = _record_length(bytes(framed[:HEADER_BYTES]), name, offset)
    if length + FRAME_BYTES != len(framed):
        raise _damaged(name, offset, "is cut short, or is not the one that the index lists")
    record = bytes(framed[HEADER_BYTES:-4])
    _check_record(record, framed[-4:], name, offset)
    return record


class _Deflating(io.RawIOBase):
    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file = file
        # Unlike the gzip module, zlib puts neither a time nor a name in a gzip header.
        self._stream = zlib.compressobj(wbits=_WINDOW_BITS[compression])

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if packed := self._stream.compress(data):
            self._file.write(packed)
        return len(data)

    def finish(self) -> None:
        self._file.write(self._stream.flush())


class _Inflating(io.RawIOBase):
    def __init__(self, file: BinaryIO, compression: str, name: str) -> None:
        self._file = file
        self._stream = zlib.decompressobj(_WINDOW_BITS[compression])
        self._what = f"{name}: the {compression} stream"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._stream.eof:
            packed = self._stream.unconsumed_tail or self._file.read(_BUFFER_BYTES)
            try:
                data = self._stream.decompress(packed, len(buffer))
            except zlib.error as error:
                raise DatasetError(f"{self._what} is damaged ({error}). {REMEDY}") from None
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._stream.eof:
                raise DatasetError(f"{self._what} is cut short. {REMEDY}")
        if self._stream.unused_data or self._file.read(1):
            raise DatasetError(f"{self._what} has other bytes after its end. {REMEDY}")
        return 0


@contextmanager
def compressing(file: BinaryIO, compression: str) -> Iterator[BinaryIO]:
    """Gives a file whose writes reach `file` compressed. `file` stays open."""
    if compression == "none":
        yield file
        return
    stream = _Deflating(file, compression)
    yield cast(BinaryIO, stream)
    stream.finish()


@contextmanager
def decompressing(file: BinaryIO, compression: str, name: str) -> Iterator[BinaryIO]:
    """Gives a file that reads the uncompressed stream of `file`. `file` stays open."""
    if compression == "none":
        yield file
    else:
        yield io.BufferedReader(_Inflating(file, compression, name), _BUFFER_BYTES)
