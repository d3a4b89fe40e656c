"""The tables that steps hand to each other through the work folder."""

import mmap
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import xxhash

from beam_jobs.errors import BuildError
from readers import io as storage

_DIGEST_BYTES = 16


def write_table(path: str, table: pa.Table) -> None:
    with storage.open_write(path) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.unify_dictionaries())


def read_table(path: str) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(storage.read_bytes(path))).read_all()


def map_table(path: str) -> pa.Table:
    """Like `read_table`, but a local file costs memory only where it is touched."""
    if storage.is_remote(path):
        return read_table(path)
    with storage.open_read(path) as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_file(pa.py_buffer(mapped)).read_all()


def write_sealed(path: str, table: pa.Table) -> None:
    """With a checksum, for a table that a later run may trust after a crash."""
    with storage.open_write(path) as file:
        sink = _Hashing(file)
        with pa.ipc.new_file(sink, table.schema) as writer:
            writer.write_table(table)
        file.write(sink.hash.digest())


class _Hashing:
    closed = False

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.hash = file, xxhash.xxh3_128()

    def write(self, data: bytes) -> int:
        self.hash.update(data)
        return self._file.write(data)


def read_sealed(path: str) -> pa.Table | None:
    """None if the file is damaged."""
    data = storage.read_bytes(path)
    body = memoryview(data)[:-_DIGEST_BYTES]
    if xxhash.xxh3_128_digest(body) != data[-_DIGEST_BYTES:]:
        return None
    return pa.ipc.open_file(pa.py_buffer(body)).read_all()


def read_all_sealed(paths: list[str]) -> Iterator[pa.Table]:
    """Of files that this build has written."""
    read = storage.map_ahead if paths and storage.is_remote(paths[0]) else map
    for path, table in zip(paths, read(read_sealed, paths), strict=True):
        if table is None:
            raise BuildError(
                f"{path} was damaged while the build ran, so nothing is published. "
                "Run the same command again, and it will be redone."
            )
        yield table
