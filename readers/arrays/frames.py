"""Compiled loops that read records from local files, and check their frames."""

import os
import time
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.types import ExternalFunction

from ..format.crc import shift_tables
from ..format.framing import FRAME_BYTES, HEADER_BYTES, MASK_DELTA
from .compiled import (
    CRC_INSTRUCTION,
    address_of,
    compiled,
    crc_word,
    memory_at,
    pointer,
    subroutine,
)

# The page cache gives a record in a few microseconds and 5 GB a second. Below these it is a disk.
_COLD_S, _COLD_BYTES_PER_S = 50e-6, 1e9

_int, _long = numba.intc, numba.int64
_open = ExternalFunction("open", _int(_long, _int))
_close = ExternalFunction("close", _int(_int))
_pread = ExternalFunction("pread", _long(_int, _long, _long, _long))
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_CLOEXEC", 0)
_HAS_INSTRUCTION = CRC_INSTRUCTION is not None

_RUN_WORDS = 2**10 // 8
_SHIFT = shift_tables(10).astype(np.uint64)
_TABLE = np.arange(256, dtype=np.uint64)
for _ in range(8):
    _TABLE = _TABLE >> 1 ^ (_TABLE & 1) * 0x82F63B78


@subroutine
def _past_a_run(crc: int) -> int:
    low = _SHIFT[0, np.uint8(crc)] ^ _SHIFT[1, np.uint8(crc >> 8)]
    return low ^ _SHIFT[2, np.uint8(crc >> 16)] ^ _SHIFT[3, np.uint8(crc >> 24)]


@subroutine
def _has_checksum(address: int, length: int) -> bool:
    """Whether `length` bytes are followed by their masked CRC-32C."""
    crc, count = np.uint64(0xFFFFFFFF), length // 8 if _HAS_INSTRUCTION else 0
    words = numba.carray(pointer(address), count, np.uint64)
    # The instruction takes three cycles, and another can start in each. So three runs at once.
    while len(words) >= 3 * _RUN_WORDS:
        second = third = np.uint64(0)
        for index in range(_RUN_WORDS):
            crc = crc_word(crc, words[index])
            second = crc_word(second, words[_RUN_WORDS + index])
            third = crc_word(third, words[2 * _RUN_WORDS + index])
        crc, words = _past_a_run(_past_a_run(crc) ^ second) ^ third, words[3 * _RUN_WORDS :]
    for index in range(len(words)):
        crc = crc_word(crc, words[index])
    rest = numba.carray(pointer(address + 8 * count), length - 8 * count, np.uint8)
    for index in range(len(rest)):
        crc = _TABLE[np.uint8(crc ^ rest[index])] ^ crc >> np.uint64(8)
    value = np.int64(crc) ^ 0xFFFFFFFF
    stored = numba.carray(pointer(address + length), 1, np.uint32)[0]
    return ((value >> 15 | value << 17) + MASK_DELTA) & 0xFFFFFFFF == stored


@compiled
def _is_whole(address: int, length: int) -> bool:
    header = address - HEADER_BYTES
    stated = numba.carray(pointer(header), 1, np.int64)[0]
    return stated == length and _has_checksum(header, 8) and _has_checksum(address, length)


@compiled
def first_damaged(addresses: np.ndarray, lengths: np.ndarray) -> int:
    """Among records that lie within their frames. -1 if all are whole."""
    for row in range(len(addresses)):
        if not _is_whole(addresses[row], lengths[row]):
            return row
    return -1


@subroutine
def _open_shard(file: np.ndarray) -> int:
    """-1 if it cannot be opened, or no longer begins as it did."""
    descriptor = _open(file[0], _OPEN_FLAGS)
    prefix, found = numba.carray(pointer(file[1]), file[2], np.uint8), np.empty(file[2], np.uint8)
    is_same = _pread(descriptor, found.ctypes.data, len(found), HEADER_BYTES) == len(found)
    for index in range(len(prefix)):
        is_same = is_same and found[index] == prefix[index]
    if not is_same:
        _close(descriptor)
    return descriptor if is_same else -1


@compiled
def _read_frames(
    files: np.ndarray,
    rows: np.ndarray,
    shards: np.ndarray,
    offsets: np.ndarray,
    addresses: np.ndarray,
    lengths: np.ndarray,
) -> int:
    """A row of `files` is the addresses of a path and a prefix, and the prefix's length."""
    shard, descriptor, failed = -1, -1, -1
    for row in rows:
        if shards[row] != shard:
            if descriptor >= 0:
                _close(descriptor)
            shard, descriptor = shards[row], _open_shard(files[shards[row]])
        size = lengths[row] + FRAME_BYTES
        done = _pread(descriptor, addresses[row] - HEADER_BYTES, size, offsets[row])
        if done != size or not _is_whole(addresses[row], lengths[row]):
            failed = row
            break
    if descriptor >= 0:
        _close(descriptor)
    return failed


_advise = ExternalFunction("posix_fadvise", _int(_int, _long, _long, _int))
_WILL_NEED = getattr(os, "POSIX_FADV_WILLNEED", 0)


@compiled
def _announce(
    files: np.ndarray,
    rows: np.ndarray,
    shards: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Has the kernel fetch the records side by side."""
    for row in rows:
        descriptor = _open(files[shards[row], 0], _OPEN_FLAGS)
        _advise(descriptor, offsets[row], lengths[row] + FRAME_BYTES, _WILL_NEED)
        _close(descriptor)


class Files:
    """Local files of records, each with the bytes that its first record must begin with.

    None stays open, so they may outnumber the descriptors that a process may have.
    """

    def __init__(self, files: Sequence[tuple[str, bytes]]) -> None:
        self._files = files
        self._texts = [(os.fsencode(path), prefix) for path, prefix in files]
        table = [(address_of(path), address_of(head), len(head)) for path, head in self._texts]
        self._table = np.array(table, np.int64)
        self._is_cold = True

    def __reduce__(self) -> tuple[Any, ...]:
        return Files, (self._files,)

    def read(
        self,
        rows: np.ndarray,
        files: np.ndarray,
        offsets: np.ndarray,
        addresses: np.ndarray,
        lengths: np.ndarray,
    ) -> int:
        """Reads and checks the records of `rows`. Returns the first row that fails, or -1."""
        if not hasattr(os, "pread"):
            return self._read_plainly(rows, files, offsets, addresses, lengths)
        began = time.perf_counter()
        if self._is_cold and hasattr(os, "posix_fadvise"):
            _announce(self._table, rows, files, offsets, lengths)
        failed = _read_frames(self._table, rows, files, offsets, addresses, lengths)
        usual_s = len(rows) * _COLD_S + lengths.sum() / _COLD_BYTES_PER_S
        self._is_cold = time.perf_counter() - began > usual_s
        return failed

    def _read_plainly(self, rows: np.ndarray, *places: np.ndarray) -> int:
        """For Windows."""
        for row in rows.tolist():
            number, offset, address, length = (int(column[row]) for column in places)
            path, prefix = self._files[number]
            try:
                with open(path, "rb") as file:
                    is_same = file.read(HEADER_BYTES + len(prefix))[HEADER_BYTES:] == prefix
                    file.seek(offset)
                    done = file.readinto(memory_at(address - HEADER_BYTES, length + FRAME_BYTES))
            except OSError:
                return row
            if not (is_same and done == length + FRAME_BYTES and _is_whole(address, length)):
                return row
        return -1
