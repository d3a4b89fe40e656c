"""Packs: the encoded media features of many examples, end to end, then a checksum.

A pack has a name that no other attempt uses and never changes, so a retried or zombie worker harms
nothing. Where each example lies is kept outside it, in rows and tasks.
"""

import contextlib
import os
import struct
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, Self

import google_crc32c
import numpy as np

from beam_jobs.errors import BuildError
from beam_jobs.model import Features
from beam_jobs.recipe import Recipe
from beam_jobs.workdir import model_garden
from readers import io as storage
from readers.format.example import (
    bytes_entry,
    bytes_list_entry,
    decode_entries,
    floats_entry,
    ints_entry,
)

Place = tuple[str, int, int]
"""A pack's name, an offset and a length."""

_TRAILER = struct.Struct("<8sQI")
_MAGIC = b"SWPACK01"
_CHUNK_BYTES = 1 << 20
_MAX_OPEN_PACKS = 128


def encode_media(features: Features, recipe: Recipe) -> bytes:
    """An example as a pack holds it, and a record ends with it."""
    is_keyed = recipe.shards.keys == "model_garden"
    return encode_features(model_garden.with_keys(features) if is_keyed else features)


def encode_features(features: Features) -> bytes:
    return b"".join([_entry(name, value) for name, value in sorted(features.items())])


def _entry(name: str, value: Any) -> bytes:
    if isinstance(value, list):
        return ints_entry(name, value)
    if isinstance(value, tuple):
        return bytes_list_entry(name, value)
    return floats_entry(name, value) if isinstance(value, np.ndarray) else bytes_entry(name, value)


def decode_features(payload: bytes) -> Features:
    """Floats come back flat."""
    features = {
        name: values[0] if len(values) and isinstance(values[0], bytes) else values
        for name, values in decode_entries(payload).items()
    }
    return model_garden.without_keys(features)


class PackWriter:
    def __init__(self, name: str, file: BinaryIO) -> None:
        self.name = name
        """Relative to the work folder."""
        self.size_bytes = 0
        self.crc32c = 0
        self._file = file

    def append(self, payload: bytes) -> int:
        """Returns the payload's offset."""
        self._file.write(payload)
        self.crc32c = google_crc32c.extend(self.crc32c, payload)
        self.size_bytes += len(payload)
        return self.size_bytes - len(payload)


@contextlib.contextmanager
def write_pack(work: str) -> Iterator[PackWriter]:
    name = f"packs/{uuid.uuid4().hex}.pack"
    with storage.open_write(f"{work}/{name}") as file:
        pack = PackWriter(name, file)
        yield pack
        file.write(_TRAILER.pack(_MAGIC, pack.size_bytes, pack.crc32c))


def is_whole_pack(path: str) -> bool:
    entry = storage.stat(path)
    if entry is None or entry.size_bytes < _TRAILER.size:
        return False
    size_bytes = entry.size_bytes - _TRAILER.size
    with storage.open_read(path) as file:
        crc32c = _checksum(file, size_bytes)
        return file.read() == _TRAILER.pack(_MAGIC, size_bytes, crc32c)


def _checksum(file: BinaryIO, size_bytes: int) -> int:
    crc32c = 0
    while size_bytes and (chunk := file.read(min(size_bytes, _CHUNK_BYTES))):
        crc32c = google_crc32c.extend(crc32c, chunk)
        size_bytes -= len(chunk)
    return crc32c


class PackReader:
    """Reads payloads: from a disk in any order, from an object store best in the pack's order."""

    def __init__(self, work: str) -> None:
        self._work = work
        self._is_remote = storage.is_remote(work)
        self._files: dict[str, BinaryIO] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def read(self, pack: str, offset: int, length: int) -> bytes:
        file = self._files.get(pack) or self._open(pack)
        if self._is_remote:
            file.seek(offset)
            payload = file.read(length)
        else:
            payload = os.pread(file.fileno(), length, offset)
        if len(payload) != length:
            raise BuildError(
                f"{self._work}/{pack} was cut short while the build ran. "
                "Run the same command again, and it will be redone."
            )
        return payload

    def read_all(self, media: Iterable[bytes | Place]) -> Iterator[bytes]:
        """Bytes are passed on as they are."""

        def span_of(item: bytes | Place) -> Place | None:
            if self._is_remote or isinstance(item, bytes):
                return None
            return f"{self._work}/{item[0]}", item[1], item[2]

        for item in storage.hint_ahead(media, span_of):
            yield item if isinstance(item, bytes) else self.read(*item)

    def _open(self, pack: str) -> BinaryIO:
        if len(self._files) >= (1 if self._is_remote else _MAX_OPEN_PACKS):
            self._files.popitem()[1].close()
        path = f"{self._work}/{pack}"
        self._files[pack] = storage.open_read(
            # A store would take the ".." before an old shard's name literally.
            storage.absolute(path) if self._is_remote else path
        )
        return self._files[pack]

    def _close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()
