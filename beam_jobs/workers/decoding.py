"""Keeps a decoder's crash from being a cluster worker's: the worker supervises a process for it.

An engine says nothing of why a worker died, and fails the job after a few deaths. So the worker
does for one call what the local launcher does for the whole job, and the engine sees no failure.
"""

import dataclasses
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from beam_jobs.errors import BuildError, explain
from beam_jobs.workers import heartbeat
from beam_jobs.workers.blame import POLL_S, Blame, Death, StallWatch, death_by
from beam_jobs.workers.lifeline import die_with
from readers import io as storage
from readers.forks import PerProcess

T = TypeVar("T")

# Then it gives its memory back, for Plan.
_IDLE_S = 20

_idle: PerProcess[list["_Process"]] = PerProcess(list)
# A process dies with the thread that started it, and a runner's own threads come and go.
_starter = PerProcess(lambda: ThreadPoolExecutor(1, "shardwright-starter"))


def isolated(function: Callable[[Any, Any], T], argument: Any, job: Any) -> T:
    """`function(argument, job)`, tried until `job.fatal` has each input that kills its decoder."""
    if not job.isolates_decoders:
        return function(argument, job)
    blame = Blame(job.fatal, 1, "give the workers more")
    while True:
        process = _take_process()
        try:
            answer = process.call(function, argument, dataclasses.replace(job, fatal=blame.fatal))
        except BaseException:
            process.end()
            raise
        if not isinstance(answer, Death):
            break
        process.end()
        blame.count(answer)
    _idle.get().append(process)
    if isinstance(answer, BuildError):
        raise answer
    return answer


def _take_process() -> "_Process":
    # A runner may have made this package importable by path alone.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    while True:
        try:
            process = _idle.get().pop()
        except IndexError:
            return _starter.get().submit(_Process, environment).result()
        if process.environment == environment and process.is_alive():
            return process
        process.end()


class _Process:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        # A crash leaves its half-written pack behind.
        self._scratch = tempfile.TemporaryDirectory(prefix="shardwright-decoding-")
        memory_fd, (self._slot,) = heartbeat.make_slots(1)
        self._pipe, theirs = Pipe()
        with theirs:
            numbers = os.getpid(), memory_fd, theirs.fileno()
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, numbers)],
                stdin=subprocess.DEVNULL,
                pass_fds=numbers[1:],
                env=environment | {"TMPDIR": self._scratch.name},
            )
        os.close(memory_fd)

    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def call(self, *request: Any) -> Any:
        """The function's result, its `BuildError`, or the process's `Death`."""
        watch = StallWatch(self._slot)
        try:
            self._pipe.send(request)
            while True:
                started = time.monotonic()
                if self._pipe.poll(POLL_S):
                    return self._pipe.recv()
                if death := watch.check(time.monotonic() - started):
                    return death
        except (EOFError, OSError):
            return death_by(self._popen.wait(), self._slot)

    def end(self) -> None:
        self._popen.kill()
        self._popen.wait()
        self._pipe.close()
        self._scratch.cleanup()


def _serve(worker_pid: int, memory_fd: int, pipe_fd: int) -> None:
    die_with(worker_pid)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    heartbeat.connect(memory_fd, os.open(os.devnull, os.O_WRONLY), 0)
    pipe = Connection(pipe_fd)
    while pipe.poll(_IDLE_S):
        try:
            function, argument, job = pipe.recv()
        except EOFError:
            break
        storage.configure(job.settings)
        try:
            answer = function(argument, job)
        except Exception as error:
            heartbeat.release()
            answer = explain(error)
            answer.add_note(f"\n{''.join(traceback.format_tb(error.__traceback__))}")
        pipe.send(answer)
    os._exit(0)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
