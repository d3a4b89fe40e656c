"""Files that lie within other files, and how any worker opens one without a listing."""

import atexit
import contextlib
import io
import shutil
import struct
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple, TypeAlias, cast

from beam_jobs.errors import BuildError, Rejected
from beam_jobs.file_span import FileSpan
from readers import io as storage

READ_WHOLE_BYTES = 16 << 20
"""A file up to this size is read in one call."""

_OPEN_CONTAINERS = 8
_ZIP_HEADER = struct.Struct("<4s22xHH")


class Whole(NamedTuple):
    """A file on a disk or in a store."""

    path: str
    version: str


class Gunzipped(NamedTuple):
    """What a gzip or zlib stream holds. `points` is its index, by which it is entered."""

    within: "Place"
    points: str


class Member(NamedTuple):
    """A range of a file: a member of a tar, or a value in a TFRecord."""

    within: "Place"
    offset: int
    size_bytes: int
    head: bytes = b""
    """Goes before the range: the header that bare samples lack, or all of a small file."""
    is_varints: bool = False
    """The range is a list of protobuf's integers, which stand for 16-bit samples."""


class Zipped(NamedTuple):
    within: "Place"
    offset: int
    """Of its local header."""
    size_bytes: int
    packed_bytes: int
    method: int
    crc32: int


class Cell(NamedTuple):
    """A Parquet cell of bytes."""

    within: "Place"
    offset: int
    """The number of its row group."""
    column: str
    row: int


Embedded: TypeAlias = Member | Zipped | Cell
Place: TypeAlias = Whole | Gunzipped | Embedded


class _Open(threading.local):
    def __init__(self) -> None:
        self.files: dict[object, Any] = {}


_open = _Open()


def open_file(path: str, member: Embedded | None, lane: str = "") -> BinaryIO:
    """A seekable file. Reads that go through a container at another pace take another `lane`.

    Raises:
        Rejected: The member is damaged.
        BuildError: Its container has changed since it was listed.
    """
    return storage.open_read(path) if member is None else open_place(member, lane)


def open_place(place: Place, lane: str = "") -> BinaryIO:
    if isinstance(place, Whole):
        if (entry := storage.stat(place.path)) is None or entry.version != place.version:
            raise _changed(place)
        return storage.open_read(place.path)
    if isinstance(place, Gunzipped):
        file = gunzipping(open_place(place.within, lane))
        # The survey looks at the first records of a stream that has not been listed to its end.
        with contextlib.suppress(FileNotFoundError):
            file.import_index(io.BytesIO(storage.read_bytes(place.points)))
        return cast(BinaryIO, io.BufferedReader(file))
    if isinstance(place, Cell):
        return io.BytesIO(_read_cell(place, lane))
    if isinstance(place, Zipped):
        return _unzip(place, lane)
    if not place.size_bytes:
        return io.BytesIO(place.head)
    if place.size_bytes > READ_WHOLE_BYTES and not place.head:
        return _window(_container(place.within, lane), place.offset, place.size_bytes)
    data = _read(place.within, place.offset, place.size_bytes, lane)
    return io.BytesIO(place.head + (_as_samples(data) if place.is_varints else data))


def gunzipping(file: BinaryIO, threads: int = 1) -> Any:
    """A seekable view of a gzip or zlib stream, which can export and import its index."""
    import rapidgzip

    return rapidgzip.open(file, parallelization=threads)


def outermost(place: Place) -> Whole:
    return place if isinstance(place, Whole) else outermost(place.within)


@atexit.register
def close_containers() -> None:
    """Of this thread. They stay open from one member to the next."""
    _open.files.clear()


def _kept(key: object, make: Any) -> Any:
    files = _open.files
    if (file := files.pop(key, None)) is None:
        file = make()
        if len(files) >= _OPEN_CONTAINERS:
            del files[next(iter(files))]
    files[key] = file
    return file


def _container(place: Place, lane: str) -> BinaryIO:
    return _kept((place, lane), lambda: open_place(place, lane))


def _read(within: Place, offset: int, count: int, lane: str) -> bytes:
    file = _container(within, lane)
    file.seek(offset)
    if len(data := file.read(count)) < count:
        raise _changed(outermost(within))
    return data


def _changed(file: Whole) -> BuildError:
    return BuildError(f"{file.path} changed while it was being read. Run the same command again.")


class _Window(FileSpan):
    def read(self, count: int = -1) -> bytes:
        data = super().read(count)
        self.raise_failure()
        return data


def _window(file: BinaryIO, offset: int, size_bytes: int) -> BinaryIO:
    return cast(BinaryIO, io.BufferedReader(_Window(file, offset, offset + size_bytes)))


def _unzip(member: Zipped, lane: str) -> BinaryIO:
    from isal import isal_zlib

    header = _read(member.within, member.offset, _ZIP_HEADER.size, lane)
    signature, *lengths = _ZIP_HEADER.unpack(header)
    start = member.offset + _ZIP_HEADER.size + sum(lengths)
    with _as_damage(cast(Any, isal_zlib.error)):
        if signature != b"PK\3\4":
            raise zipfile.BadZipFile("its header is missing")
        is_small = max(member.size_bytes, member.packed_bytes) <= READ_WHOLE_BYTES
        if is_small and member.method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            data = _read(member.within, start, member.packed_bytes, lane)
            if member.method:
                data = isal_zlib.decompressobj(-15).decompress(data, member.size_bytes + 1)
            if (len(data), isal_zlib.crc32(data)) != (member.size_bytes, member.crc32):
                raise zipfile.BadZipFile("it fails its checksum")
            return io.BytesIO(data)
        packed = _window(_container(member.within, lane), start, member.packed_bytes)
        if member.method == zipfile.ZIP_STORED:
            return packed
        info = zipfile.ZipInfo()
        info.compress_type, info.compress_size = member.method, member.packed_bytes
        info.file_size, info.CRC = member.size_bytes, member.crc32
        # Decoders seek, and a compressed member can only be read from its start.
        file = tempfile.SpooledTemporaryFile(READ_WHOLE_BYTES)  # noqa: SIM115
        shutil.copyfileobj(zipfile.ZipExtFile(packed, "r", info), file, 1 << 16)
        file.seek(0)
        return cast(BinaryIO, file)


@contextlib.contextmanager
def _as_damage(another: type[Exception]) -> Iterator[None]:
    import lzma

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, another) as error:
        raise Rejected(f"damaged within its zip: {error}") from None


def _read_cell(cell: Cell, lane: str) -> bytes:
    """The cells of a row group are asked for in order, so it is read as they are."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def cells() -> Iterator[tuple[int, Any]]:
        file = pq.ParquetFile(open_place(cell.within), buffer_size=1 << 20, pre_buffer=False)
        batches = file.iter_batches(16, [cell.offset], [cell.column], use_threads=False)
        columns = (pa.Table.from_batches([batch]).flatten().column(0) for batch in batches)
        yield from enumerate(value for column in columns for value in column)

    key = (cell.within, cell.offset, cell.column)
    try:
        state = _kept(key, lambda: [cells(), -1, None])
        if cell.row < state[1]:
            state[:2] = cells(), -1
        while state[1] < cell.row:
            state[1:] = next(state[0])
        return state[2].as_py() or b""
    except (pa.ArrowException, OSError, StopIteration) as error:
        _open.files.pop(key, None)
        raise BuildError(
            f"{outermost(cell).path}: row group {cell.offset} cannot be read "
            f"({str(error).strip()}). Download the file again."
        ) from None


def _as_samples(varints: bytes) -> bytes:
    import numpy as np

    data = np.frombuffer(varints, np.uint8)
    ends = np.flatnonzero(data < 0x80)
    starts = np.append(0, ends[:-1] + 1)
    values = np.zeros(len(ends), np.uint64)
    for place in range(10):
        has = starts + place <= ends
        values[has] |= (data[starts[has] + place] & 0x7F).astype(np.uint64) << np.uint64(7 * place)
    samples = values.view(np.int64)
    if not np.array_equal(samples, samples.astype(np.int16)):
        raise Rejected("unsupported: its samples are integers of more than 16 bits")
    return samples.astype("<i2").tobytes()
