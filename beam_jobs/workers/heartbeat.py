"""How a process tells its supervisor what it is doing. Without one, these calls do nothing.

Beam's counters arrive only when the job ends, and a worker that crashes reports nothing. So each
worker keeps its progress, and the input in its hands, in memory that the supervisor shares.
"""

import fcntl
import json
import mmap
import os
import tempfile
from typing import Any

from beam_jobs.errors import BuildError

# A worker's slot of 64-bit numbers.
DONE, DECODED, INPUT_HASH, INPUT_BYTES, TICKS = range(5)
_SLOT_BYTES = 64

_slot = memoryview(bytearray(_SLOT_BYTES)).cast("Q")
_channel: tuple[int, int] | None = None


def make_slots(workers: int) -> tuple[int, list[memoryview]]:
    """For the supervisor: the descriptor to `connect` to, and each worker's slot."""
    memory_fd = scratch_file()
    os.ftruncate(memory_fd, workers * _SLOT_BYTES)
    memory = mmap.mmap(memory_fd, 0)
    return memory_fd, [_slot_of(memory, worker) for worker in range(workers)]


def scratch_file() -> int:
    """In memory where that can be, so that a full disk can still be reported."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("shardwright")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _slot_of(memory: mmap.mmap, worker: int) -> memoryview:
    return memoryview(memory)[worker * _SLOT_BYTES : (worker + 1) * _SLOT_BYTES].cast("Q")


def connect(memory_fd: int, events_fd: int, worker: int | None = None) -> None:
    global _slot, _channel
    _channel = (memory_fd, events_fd)
    if worker is not None:
        _slot = _slot_of(mmap.mmap(memory_fd, 0), worker)


def is_supervised() -> bool:
    return _channel is not None


def hold(input_hash: int, size_bytes: int) -> None:
    """The worker hands this input to a decoder, and is to blame it for a crash or a stall."""
    _slot[INPUT_BYTES] = size_bytes
    _slot[INPUT_HASH] = input_hash
    _slot[TICKS] += 1


def tick() -> None:
    """The decoder is getting on."""
    _slot[TICKS] += 1


def release() -> None:
    _slot[INPUT_HASH] = 0


def advance(count: int, decoded: int = 0) -> None:
    _slot[DONE] += count
    _slot[DECODED] += decoded


def tell(event: str, **details: Any) -> None:
    if _channel is None:
        return
    memory_fd, events_fd = _channel
    line = json.dumps({"event": event, **details}).encode() + b"\n"
    # A long write to a pipe is not atomic.
    fcntl.lockf(memory_fd, fcntl.LOCK_EX)
    try:
        while line:
            line = line[os.write(events_fd, line) :]
    finally:
        fcntl.lockf(memory_fd, fcntl.LOCK_UN)


def tell_failure(failure: BuildError) -> None:
    tell("failed", message=str(failure), exit_status=failure.exit_status)
