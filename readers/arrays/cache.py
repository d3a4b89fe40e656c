"""A copy of the records with images and masks decoded, in memory or in a folder.

A shard is copied whole when it is first needed. The copy is read by record number, so it sits
before every shuffle and crop, and changes neither.
"""

import contextlib
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

from ..cores import usable_cores
from ..errors import DatasetError
from ..forks import PerProcess
from ..format.example import bytes_entry, decode_example, example_header, split_entries
from ..format.features import Feature, features_of
from ..format.framing import FRAME_BYTES, write_record
from ..format.index import decode_index, encode_index
from ..format.shards import Shard, not_as_described, stream_records
from ..io import Folder
from ..order.permutation import derive_key
from ..request import Request
from . import frames
from .buffers import Buffers
from .compiled import address_of
from .images import DECODER_ERRORS, decode_picture
from .memo import replacing
from .records import Records, Source, room_for

_LAYOUT = 1  # Part of each file's name: raise it when a cached record's form changes.


def _decode_pictures(record: bytes, pictures: dict[str, Feature]) -> bytes:
    values: dict[str, Any] = decode_example(record)
    entries = split_entries(record)
    height, width, _ = values["image_shape"]
    for name, feature in pictures.items():
        if not feature.is_raw:
            key, size_px = feature.key or name, (feature.scaled(height), feature.scaled(width))
            pixels = decode_picture(memoryview(values[key][0]), feature, size_px)
            entries[key] = bytes_entry(key, pixels.tobytes())
    joined = b"".join(entries.values())
    return example_header(len(joined)) + joined


def _decoded(shard: Shard, pictures: dict[str, Feature]) -> Iterator[bytes]:
    records = stream_records(shard, buffer_bytes=4 << 20)
    if not pictures:
        yield from records
        return
    cores = usable_cores()
    with ThreadPoolExecutor(cores) as pool:
        while some := list(islice(records, 16 * cores)):
            try:
                decoded = list(pool.map(_decode_pictures, some, [pictures] * len(some)))
            except DECODER_ERRORS as error:
                raise not_as_described(shard.path, repr(error)) from error
            yield from decoded


def _locks() -> dict[int, threading.Lock]:
    return defaultdict(threading.Lock)


class _Cache(Source):
    def __init__(self, request: Request) -> None:
        super().__init__(request.shards)
        stored = features_of(request.manifest["features"])
        self._pictures = {name: f for name, f in stored.items() if f.form == "picture"}
        self._locks = PerProcess(_locks)
        # Of each record's copy: its address or its frame's offset, and its length.
        self._places = np.zeros((2, len(self.index)), np.int64)
        self._is_ready = np.zeros(len(self.shards), bool)

    def _copy(self, shard: int) -> tuple[Any, Any]:
        """Makes sure of a shard's copy, and returns its records' places."""
        raise NotImplementedError

    def _find(self, numbers: np.ndarray) -> np.ndarray:
        shards = self.shard_numbers(numbers)
        for shard in set(shards[~self._is_ready[shards]].tolist()):
            with self._locks.get()[shard]:
                if not self._is_ready[shard]:
                    self._places[:, self.starts[shard] : self.starts[shard + 1]] = self._copy(shard)
                    self._is_ready[shard] = True
        return self._places.take(numbers, axis=1)


class MemoryCache(_Cache):
    """Batches are filled straight from it. A pickle holds none of its records."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._records: dict[int, list[bytes]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_records": {}, "_is_ready": np.zeros_like(self._is_ready)}

    def _copy(self, shard: int) -> tuple[Any, Any]:
        records = self._records[shard] = list(_decoded(self.shards[shard], self._pictures))
        return list(map(address_of, records)), list(map(len, records))

    def read(self, numbers: np.ndarray, buffers: Buffers) -> Records:
        addresses, lengths = self._find(numbers)
        return Records(numbers, addresses, lengths, self._records)


class FolderCache(_Cache):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._folder = Folder(str(request.options.cache))
        keys = [derive_key(_LAYOUT, request.manifest["fingerprint"], s.crc32c) for s in self.shards]
        self._names = [f"{key:016x}-{s.file}" for key, s in zip(keys, self.shards, strict=True)]
        self._files = frames.Files([(self._folder.path(name), b"") for name in self._names])
        with self._writing():
            os.makedirs(self._folder.root, exist_ok=True)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DatasetError(
                f"{self._folder.root}: the cache cannot be written ({error.strerror or error}). "
                "Give a folder that you can write to, with room for the decoded data."
            ) from None

    def _write(self, shard: int) -> np.ndarray:
        path, records = self._folder.path(self._names[shard]), self.shards[shard]
        with self._writing():
            with replacing(path) as file:
                decoded = _decoded(records, self._pictures)
                sizes = np.array([write_record(file.write, [record]) for record in decoded])
            index = encode_index(np.cumsum(sizes) - sizes, sizes - FRAME_BYTES, -1)
            with replacing(f"{path}.npy") as file:
                file.write(index)
        return decode_index(index, path)

    def _copy(self, shard: int) -> tuple[Any, Any]:
        name, index = f"{self._names[shard]}.npy", None
        with contextlib.suppress(OSError, DatasetError):
            index = decode_index(self._folder.read_bytes(name), name)
        if index is None or len(index) != self.shards[shard].examples:
            index = self._write(shard)
        return index["offset"], index["length"]

    def read(self, numbers: np.ndarray, buffers: Buffers) -> Records:
        shards, made_again = self.shard_numbers(numbers), set()
        while True:
            offsets, lengths = self._find(numbers)
            records = room_for(numbers, lengths, buffers)
            row = self._files.read(np.argsort(numbers), shards, offsets, records.addresses, lengths)
            if row < 0:
                return records
            if (shard := int(shards[row])) in made_again:
                raise DatasetError(
                    f"{self._folder.path(self._names[shard])}: cannot be read back as it was "
                    "written. Give the cache a folder on another disk."
                )
            # Absent or damaged: either way it is only a copy.
            with self._locks.get()[shard]:
                self._write(shard)
                self._is_ready[shard] = False
            made_again.add(shard)
