"""Runs one command, and measures its time and the peak memory of all its processes."""

import contextlib
import math
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[3]
_TICK_S = 0.1
# RSS costs microseconds and is read at every tick. Finding new processes and reading PSS cost
# milliseconds, so each is followed by a rest this many times as long: 1% of a core for each.
_REST_FACTOR = 100
# A peak is not missed for that: PSS is also read whenever RSS passes its record by this much.
GROWTH = 1.03


class BenchmarkError(Exception):
    """The benchmark cannot go on; the message says why."""


@dataclass
class Run:
    seconds: float = 0.0
    pss_bytes: int = 0
    rss_bytes: int = 0
    exit_status: int = 0
    stopped_for: str = ""  # "time" or "memory"


def measure(
    command: Sequence[str],
    log: Path,
    environment: Mapping[str, str] | None = None,
    limit_s: float = math.inf,
    limit_bytes: float = math.inf,
) -> Run:
    """Runs `command` to its end or to a limit. None of its processes is left behind."""
    run, finished = Run(), threading.Event()
    with log.open("wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    # psutil knows a process by its id and start time, so a reused id is never killed.
    family = {psutil.Process(process.pid)}

    def watch() -> None:
        find_at = pss_at = rss_at_pss = 0.0
        while not finished.wait(_TICK_S):
            if time.perf_counter() >= find_at:
                before = time.thread_time()
                add_descendants(family)
                find_at = after_rest(before)
            rss_bytes = _total(family, "rss")
            run.rss_bytes = max(run.rss_bytes, rss_bytes)
            due = time.perf_counter() >= pss_at and rss_bytes > run.pss_bytes
            if due or rss_bytes > rss_at_pss * GROWTH:
                before, rss_at_pss = time.thread_time(), run.rss_bytes
                run.pss_bytes = max(run.pss_bytes, _total(family, "pss"))
                pss_at = after_rest(before)
            if run.pss_bytes > limit_bytes or time.perf_counter() - start >= limit_s:
                run.stopped_for = "memory" if run.pss_bytes > limit_bytes else "time"
                kill(family)
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        run.exit_status = process.wait()
        run.seconds = time.perf_counter() - start
    finally:
        finished.set()
        watcher.join()
        kill(family)
        process.wait()
    return run


def add_descendants(family: set[psutil.Process]) -> None:
    """Members stay while they live, so a worker is still counted after its parent has ended."""
    covered: set[psutil.Process] = set()
    for member in sorted(family, key=lambda member: member.pid):
        if member not in covered:
            try:
                covered.update(member.children(recursive=True))
            except psutil.Error:
                family.discard(member)
    family |= covered


def after_rest(began_cpu_s: float) -> float:
    return time.perf_counter() + (time.thread_time() - began_cpu_s) * _REST_FACTOR


def _total(family: set[psutil.Process], field: str) -> int:
    total = 0
    for member in family:
        with contextlib.suppress(psutil.Error):
            if field == "pss" and psutil.LINUX:
                total += member.memory_full_info().pss
            else:
                total += member.memory_info().rss
    return total


def kill(family: set[psutil.Process]) -> None:
    add_descendants(family)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
