"""The shards of some splits: where they lie, their indexes, and their records in order."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

from ..errors import DatasetError
from ..io import Folder, Stat
from .framing import FRAME_BYTES, REMEDY, decompressing, read_records
from .index import decode_index, index_file
from .manifest import Manifest, shard_entries


@dataclass(frozen=True)
class Shard:
    """One shard of a manifest, and where it lies."""

    folder: Folder
    compression: str
    file: str
    examples: int
    size_bytes: int
    crc32c: int
    index_crc32c: int
    record_bytes: int
    max_record_bytes: int
    head_crc32c: int | None
    stat: Stat | None = None
    """Of the file that was checked. A store is asked for that version alone."""
    prefix: bytes = b""
    """How the first record of that file begins. It holds the record's id."""

    @property
    def path(self) -> str:
        return self.folder.path(self.file)

    @property
    def index_path(self) -> str:
        return self.folder.path(index_file(self.file))

    def read_range(self, offset: int, length: int) -> bytes:
        version = self.stat.version if self.stat else ""
        with naming(self.path):
            return self.folder.read_range(self.file, offset, length, version)


def list_shards(folder: Folder, manifest: Manifest, splits: Sequence[str]) -> list[Shard]:
    keys = "file examples bytes crc32c index_crc32c record_bytes max_record_bytes head_crc32c"
    entries: list[Any] = shard_entries(manifest, splits)
    return [Shard(folder, manifest["compression"], *map(e.get, keys.split())) for e in entries]


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Turns the operating system's errors into ours."""
    try:
        yield
    except FileNotFoundError:
        raise DatasetError(f"{path}: is missing. {REMEDY}") from None
    except OSError as error:
        raise DatasetError(f"{path}: cannot be read ({error.strerror or error}).") from None


def not_as_described(path: str, cause: str) -> DatasetError:
    """For a record that passed its checksum."""
    return DatasetError(
        f"{path}: a record does not hold what the manifest describes ({cause}). {REMEDY}"
    )


def foreign(shard: Shard) -> DatasetError:
    return DatasetError(
        f"{shard.path}: has the right size, but is not the shard that the manifest lists. It is "
        f"damaged, or was swapped with another shard or with one of another build. {REMEDY}"
    )


def stat_shard(shard: Shard) -> Stat:
    """Raises unless the file is there, at the manifest's size."""
    with naming(shard.path):
        if (stat := shard.folder.stat(shard.file)) is None:
            raise FileNotFoundError
    if stat.size_bytes != shard.size_bytes:
        raise DatasetError(
            f"{shard.path}: found {stat.size_bytes:,} bytes, but the manifest lists "
            f"{shard.size_bytes:,}. The shard was cut short or changed after it was written. "
            f"{REMEDY}"
        )
    return stat


def load_index(shard: Shard) -> np.ndarray:
    with naming(shard.index_path):
        data = shard.folder.read_bytes(index_file(shard.file))
    if google_crc32c.value(data) != shard.index_crc32c:
        raise DatasetError(f"{shard.index_path}: fails the manifest's checksum. {REMEDY}")
    index = decode_index(data, shard.index_path)
    framed_bytes = int(index["length"].sum(dtype=np.uint64)) + FRAME_BYTES * len(index)
    overruns = shard.compression == "none" and framed_bytes != shard.size_bytes
    if len(index) != shard.examples or overruns:
        raise DatasetError(f"{shard.index_path}: does not describe {shard.file}. {REMEDY}")
    return index


class _Checksummed(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.crc32c = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        self.crc32c = google_crc32c.extend(self.crc32c, data)
        buffer[: len(data)] = data
        return len(data)


def stream_records(
    shard: Shard, start: int = 0, count: int | None = None, buffer_bytes: int = 16 << 20
) -> Iterator[bytes]:
    """`count` records from the shard's record `start` on, in one pass over the file.

    A pass over the whole file also checks its checksum, before the last record is given.
    """
    wanted = shard.examples - start if count is None else count
    is_whole = wanted == shard.examples
    offset = 0
    if start and shard.compression == "none":
        offset, start = int(load_index(shard)["offset"][start]), 0
    with (
        naming(shard.path),
        shard.folder.open(shard.file, shard.stat, offset, buffer_bytes) as file,
    ):
        summed = _Checksummed(file)
        buffered = io.BufferedReader(summed, min(buffer_bytes // 8 + 1, 1 << 20))
        with decompressing(buffered, shard.compression, shard.path) as stream:
            records = read_records(stream, shard.path, shard.max_record_bytes)
            records = islice(records, start, None if is_whole else start + wanted)
            last, found = None, 0
            for record in records:
                if last is not None:
                    yield last
                last, found = record, found + 1
    if found != wanted:
        amount = "fewer" if found < wanted else "more"
        raise DatasetError(
            f"{shard.path}: holds {amount} records than the manifest lists. {REMEDY}"
        )
    if is_whole and summed.crc32c != shard.crc32c:
        raise foreign(shard)
    if last is not None:
        yield last
