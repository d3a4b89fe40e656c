"""The supervisor's handle on one driver and its workers."""

import contextlib
import json
import os
import pickle
import select
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

from beam_jobs.workers import heartbeat

_ENVIRONMENT = {
    # There is a worker for each core already.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "PJRT_NPROC": "1",
    # Arrow's own allocators start threads, which a fork would lose, and hold on to freed memory.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    # glibc would hand each picture's memory back to the kernel, and fault it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_ARENA_MAX": "2",
    "GRPC_ENABLE_FORK_SUPPORT": "0",
    "no_grpc_proxy": "127.0.0.1",
}
_END_PATIENCE_S = 5


class Child:
    """Starts at once, so that Beam is imported by the time that `send` has a job for it."""

    def __init__(self, workers: int, transform: bool, verbose: bool, held: Sequence[int]) -> None:
        """`held` are descriptors to keep open for as long as the driver or any worker lives."""
        memory_fd, self.slots = heartbeat.make_slots(workers)
        self._log = heartbeat.scratch_file()
        self._events, events_fd = os.pipe()
        self._unread = b""
        numbers = [os.getpid(), memory_fd, events_fd, int(transform), int(verbose)]
        output = sys.__stderr__ if verbose else self._log
        self._process = subprocess.Popen(
            # -P: a file in the user's folder must not stand in for a library of the same name.
            [sys.executable, "-P", "-m", "beam_jobs.launch.driver", *map(str, numbers)],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[memory_fd, events_fd, *held],
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": _module_path()},
        )
        os.close(memory_fd)
        os.close(events_fd)

    def send(self, message: Any) -> None:
        assert self._process.stdin
        # If the driver is dead, `events` says so.
        with contextlib.suppress(BrokenPipeError), self._process.stdin as pipe:
            pickle.dump(message, pipe)

    def events(self, wait_s: float) -> list[dict[str, Any]]:
        """What the driver and workers have told. The driver's death is an event too."""
        code = self._process.poll()
        ready, _, _ = select.select([self._events], [], [], wait_s if code is None else 0)
        data = os.read(self._events, 1 << 20) if ready else b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        if code is not None and not data:
            return [{"event": "died", "worker": None, "code": code}]
        return [json.loads(line) for line in lines]

    def total(self, field: int) -> int:
        return sum(slot[field] for slot in self.slots)

    def last_words(self) -> str:
        """The end of what the processes have printed."""
        start = max(0, os.fstat(self._log).st_size - 600)
        return os.pread(self._log, 600, start).decode(errors="replace").strip()

    def end(self) -> None:
        """Ends the driver, and waits for the workers, which die with it."""
        if self._events < 0:
            return
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
        self._process.wait()
        deadline = time.monotonic() + _END_PATIENCE_S
        while (left_s := deadline - time.monotonic()) > 0:
            # The pipe closes when the last process that could write to it is gone.
            if select.select([self._events], [], [], left_s)[0] and not os.read(self._events, 4096):
                break
        if self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.close()
        os.close(self._events)
        os.close(self._log)
        self._events = -1


def _module_path() -> str:
    """The caller's own, so that workers import the same shardwright and the same user modules."""
    return os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
