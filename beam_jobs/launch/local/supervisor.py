"""Runs a job to its end on this machine: shows progress, and starts again when a worker dies."""

import dataclasses
import json
import os
import signal
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from beam_jobs import storage
from beam_jobs.dataset.folder import finish_journal
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.launch.local.child import Child
from beam_jobs.launch.progress import Progress
from beam_jobs.workdir.disk import check_room
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import Listing
from beam_jobs.workers import heartbeat

_FATAL_FILE = "fatal.json"
_POLL_S = 0.1
# Once may be chance: the kernel short of memory, or somebody's kill.
_STRIKES = 2
_MOST_UNEXPLAINED_DEATHS = 3
_STALL_S = 60
_STALL_BYTES_PER_S = 200_000


@dataclass
class _Death:
    cause: str
    stamp: int = 0
    """Of the input that the worker held, if any."""
    last_words: str = ""


def supervise(
    job: Job,
    listing: Listing,
    children: Callable[[], Child],
    beam_flags: Sequence[str],
    progress: Progress,
) -> int:
    """Returns how many inputs were decoded. `children` gives a started driver at each call."""
    strikes: Counter[int] = Counter()
    fatal = _read_fatal(job)
    decoded = 0
    while True:
        _salvage(job, checked=bool(strikes))
        child = children()
        try:
            message = dataclasses.replace(job, fatal=fatal), listing, len(child.slots), beam_flags
            child.send(message)
            death = _Watch(child, job, listing, progress).until_end()
        finally:
            child.end()
        decoded += child.total(heartbeat.DECODED)
        if death is None or finish_journal(job.out, job.work):
            return decoded
        strikes[death.stamp] += 1
        if death.stamp and strikes[death.stamp] == _STRIKES:
            fatal[death.stamp] = (
                f"its decoder {death.cause}, twice. Convert the file with another program, or "
                "remove it"
            )
            storage.write_bytes(job.path(_FATAL_FILE), json.dumps(fatal).encode())
        unexplained = sum(count for key, count in strikes.items() if key not in fatal)
        if unexplained > _MOST_UNEXPLAINED_DEATHS + len(child.slots) * bool(fatal):
            raise BuildError(
                f"The job's processes died {unexplained} times, with no one file to blame; the "
                f"last {death.cause}. If memory is short, use fewer --workers. Finished work is "
                f"kept, and the same command goes on from there.\n{death.last_words}".strip()
            )
        progress.say(f"A worker {death.cause}. Going on from the finished work.")


def _salvage(job: Job, checked: bool) -> None:
    # A fresh build does not pay for importing Arrow here.
    if job.update or storage.stat(job.path("packs")):
        from beam_jobs.steps.salvage import salvage

        salvage(job, checked=checked)


def _read_fatal(job: Job) -> dict[int, str]:
    try:
        reasons = json.loads(storage.read_bytes(job.path(_FATAL_FILE)))
    except (FileNotFoundError, ValueError):
        return {}
    return {int(stamp): reason for stamp, reason in reasons.items()}


class _Watch:
    """Follows one run of the pipeline."""

    def __init__(self, child: Child, job: Job, listing: Listing, progress: Progress) -> None:
        self._child, self._job, self._listing, self._progress = child, job, listing, progress
        self._done_before = 0
        # The counted steps that are still to end. The runner finishes each before the next.
        self._steps: list[tuple[str, int, str]] = []
        self._packed: Counter[str] = Counter()
        self._ticks = [0] * len(child.slots)
        self._idle_s = [0.0] * len(child.slots)
        self._stall_s = float(os.environ.get("SHARDWRIGHT_STALL_S", _STALL_S))

    def until_end(self) -> _Death | None:
        self._progress.begin("Decoding", self._listing.tally.count, "inputs")
        while True:
            started = time.monotonic()
            events = self._child.events(_POLL_S)
            self._show_progress()
            for event in events:
                if event["event"] == "done":
                    return None
                if event["event"] == "died":
                    return self._death(event["worker"], _cause(event["code"]))
                self._note(event)
            # Time spent suspended (Ctrl-Z, a closed lid) is nobody's stall.
            if death := self._find_stall(min(time.monotonic() - started, 2 * _POLL_S)):
                return death

    def _show_progress(self) -> None:
        done = self._child.total(heartbeat.DONE) - self._done_before
        self._progress.update(done)
        if len(self._steps) > 1 and done >= self._steps[0][1]:
            self._done_before += self._steps.pop(0)[1]
            self._progress.begin(*self._steps[0])
            self._show_progress()

    def _note(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "failed":
                raise (UsageError if event["exit_status"] == 2 else BuildError)(event["message"])
            case "packed":
                self._packed.update({key: event[key] for key in ("inputs", "read", "written")})
                self._check_room()
            case "planned":
                self._done_before = self._listing.tally.count
                self._steps = [("Augmenting", event["copies"], "copies")] * bool(event["copies"])
                self._steps.append(("Writing", event["records"], "records"))
                self._progress.begin(*self._steps[0])
                self._show_progress()
            case "step":
                self._progress.begin(event["name"])

    def _check_room(self) -> None:
        """Foretells the packs' size from those so far. Formats differ, so it guesses low."""
        read, written = self._packed["read"], self._packed["written"]
        left = 1 - self._packed["inputs"] / self._listing.tally.count
        if not read or left > 0.97:
            return
        to_come = written / read * self._listing.size_bytes * left
        recipe = self._job.recipe
        may_shrink = recipe.shards.compression != "none" or recipe.balance.strategy == "undersample"
        check_room(self._job.work, to_come / 2 + (not may_shrink) * (written + to_come) / 2)

    def _find_stall(self, elapsed_s: float) -> _Death | None:
        for worker, slot in enumerate(self._child.slots):
            is_idle = slot[heartbeat.STAMP] and slot[heartbeat.TICKS] == self._ticks[worker]
            self._ticks[worker] = slot[heartbeat.TICKS]
            self._idle_s[worker] = self._idle_s[worker] + elapsed_s if is_idle else 0
            allowed_s = self._stall_s + slot[heartbeat.INPUT_BYTES] / _STALL_BYTES_PER_S
            if self._idle_s[worker] > allowed_s:
                return self._death(worker, "stalled")
        return None

    def _death(self, worker: int | None, cause: str) -> _Death:
        stamp = 0 if worker is None else self._child.slots[worker][heartbeat.STAMP]
        return _Death(cause, stamp, self._child.last_words())


def _cause(exit_code: int) -> str:
    if exit_code >= 0:
        return f"crashed (exit status {exit_code})"
    if exit_code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"crashed ({signal.strsignal(-exit_code)})"
