"""A process that stays alive between turns, and the time and memory of all its processes."""

import contextlib
import json
import math
import os
import re
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from .contenders.commands import ANSWERS_VARIABLE
from .processes import GROWTH, ROOT, BenchmarkError, add_descendants, after_rest, kill

_TICK_S = 0.05
_EXIT_S = 10
# Share of the machine's memory that must stay free, before the kernel picks a victim.
_FREE_SHARE = 0.05


class NoAnswerError(BenchmarkError):
    """The process ended, or was ended, before it answered."""


class Resident:
    """Runs a program that calls `answer_commands`. `close` leaves none of its processes behind."""

    def __init__(self, command: Sequence[str], log: Path, variables: Mapping[str, str]) -> None:
        self.peak_bytes = 0
        self._log, self._resident_at_peak = log, 0
        ours, theirs = os.pipe()
        self._answers = os.fdopen(ours, "rb")
        with log.open("wb") as output, os.fdopen(theirs, "wb"):
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                cwd=ROOT,
                env={**variables, ANSWERS_VARIABLE: str(theirs)},
                pass_fds=[theirs],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self._family = {psutil.Process(self._process.pid)}

    def ask(self, limit_s: float = math.inf) -> Any:
        assert self._process.stdin is not None
        # If it has ended, `receive` says how.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
        return self.receive(limit_s)

    def receive(self, limit_s: float = math.inf) -> Any:
        """The next answer. The first comes unasked, once the program is set up."""
        start, find_at = time.perf_counter(), 0.0
        while not select.select([self._answers], [], [], _TICK_S)[0]:
            # Its workers may hold the pipe open after it has ended.
            if self._process.poll() is not None:
                raise self._ended()
            if time.perf_counter() >= find_at:
                before = time.thread_time()
                add_descendants(self._family)
                find_at = after_rest(before)
            self._note_memory()
            memory, seconds = psutil.virtual_memory(), time.perf_counter() - start
            short = memory.available < memory.total * _FREE_SHARE
            if short or seconds > limit_s:
                kill(self._family)
                self.close()
                cause = ", short of memory" if short else ""
                raise NoAnswerError(f"stopped after {seconds:.0f} s{cause}")
        if not (line := self._answers.readline()):
            raise self._ended()
        add_descendants(self._family)
        self._note_memory()
        return json.loads(line)

    def cpu_seconds(self) -> float:
        """So far, in all of its processes. One that has ended is counted in its parent."""
        total = 0.0
        for member in self._family:
            with contextlib.suppress(psutil.Error):
                times = member.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def memory_bytes(self) -> int:
        """Without mapped files: the page cache holds those for a reader that copies them, too."""
        return self._total("smaps_rollup", "Pss_Anon|Pss_Shmem")

    def close(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()
        if len(self._family) > 1:
            # Workers that are killed leave their shared memory behind, until the next boot.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_S)
                psutil.wait_procs(self._family, timeout=1)
        kill(self._family)
        self._process.wait()
        self._family.clear()
        self._answers.close()

    def _ended(self) -> NoAnswerError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_S)
        self.close()
        return NoAnswerError(f"failed with status {self._process.returncode}; see {self._log}")

    def _note_memory(self) -> None:
        """PSS costs milliseconds, so it is read only when the cheap RSS has set a record."""
        resident = self._total("status", "RssAnon|RssShmem")
        if resident > self._resident_at_peak * GROWTH:
            self._resident_at_peak = resident
            self.peak_bytes = max(self.peak_bytes, self.memory_bytes())

    def _total(self, file: str, fields: str) -> int:
        total = 0
        for member in self._family:
            with contextlib.suppress(psutil.Error, OSError):
                if psutil.LINUX:
                    text = Path(f"/proc/{member.pid}/{file}").read_text()
                    total += 1024 * sum(map(int, re.findall(rf"(?:{fields}):\s+(\d+)", text)))
                else:
                    total += member.memory_info().rss
        return total
