"""Records by number, from a disk or a store, checked and in memory."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..format.framing import FRAME_BYTES, HEADER_BYTES, unframe
from ..format.index import INDEX_DTYPE
from ..format.shards import Shard, foreign, load_index
from .buffers import Buffers
from .compiled import memory_at
from .frames import Files


@dataclass(frozen=True)
class Records:
    """A batch's records. Compiled loops find them by address, so this must outlive each call."""

    numbers: np.ndarray
    addresses: np.ndarray
    lengths: np.ndarray
    memory: Any


def room_for(numbers: np.ndarray, lengths: np.ndarray, buffers: Buffers) -> Records:
    """Where each record is to lie, within its frame."""
    ends = np.cumsum(lengths + FRAME_BYTES)
    memory = buffers.empty("records", (int(ends[-1]),), np.uint8)
    first = memory.ctypes.data + HEADER_BYTES - FRAME_BYTES
    return Records(numbers, first + ends - lengths, lengths, memory)


class Source:
    """All records of some shards, numbered from 0 in stored order. It keeps no file open."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = shards
        self.starts = np.cumsum([0, *(shard.examples for shard in shards)])
        indexes = shards[0].folder.map(load_index, shards) if shards else []
        self.index = np.concatenate([np.empty(0, INDEX_DTYPE), *indexes])

    def shard_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(numbers, "right") - 1

    def read(self, numbers: np.ndarray, buffers: Buffers) -> Records:
        raise NotImplementedError

    def read_bytes(self, numbers: np.ndarray) -> np.ndarray:
        """An array of `bytes`, for TensorFlow to decode."""
        records = self.read(numbers, Buffers(0))
        places = records.addresses.tolist(), records.lengths.tolist()
        return np.array(list(map(ctypes.string_at, *places)), object)

    def _room(self, numbers: np.ndarray, buffers: Buffers) -> Records:
        return room_for(numbers, self.index["length"][numbers].astype(np.int64), buffers)

    def _place(self, number: int) -> tuple[Shard, int, int]:
        """A record's shard, and its frame's offset and size."""
        offset, length, _ = self.index[number].tolist()
        return self.shards[int(self.shard_numbers(np.array(number)))], offset, length + FRAME_BYTES


class LocalSource(Source):
    """By positioned reads. A mapped file would end the process if it were cut short."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        super().__init__(shards)
        self._files = Files([(shard.path, shard.prefix) for shard in shards])

    def read(self, numbers: np.ndarray, buffers: Buffers) -> Records:
        records, rows = self._room(numbers, buffers), np.argsort(numbers)
        shards, offsets = self.shard_numbers(numbers), self.index["offset"][numbers].view(np.int64)
        places = shards, offsets, records.addresses, records.lengths
        while (failed := self._files.read(rows, *places)) >= 0:
            self._read_again(records, failed)
            rows = rows[rows.tolist().index(failed) + 1 :]
        return records

    def _read_again(self, records: Records, row: int) -> None:
        """Says what is wrong with a record, unless the read was only interrupted."""
        shard, offset, size = self._place(records.numbers[row])
        framed = shard.read_range(offset, size)
        if shard.read_range(HEADER_BYTES, len(shard.prefix)) != shard.prefix:
            raise foreign(shard)
        unframe(framed, shard.path, offset)
        memory_at(int(records.addresses[row]) - HEADER_BYTES, size)[:] = framed
