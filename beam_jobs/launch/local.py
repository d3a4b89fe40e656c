"""Beam's local runner in child processes, under a supervisor.

    caller (this module): lists the inputs, shows progress, restarts after a death
    └── driver (driver.py): imports Beam once, forks the workers, runs the pipeline
        ├── a worker for each core
        └── TensorFlow Transform, if the recipe has a [transform] key

The caller imports neither Beam nor TensorFlow, and no child outlives it.
"""

import contextlib
import dataclasses
import json
import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from beam_jobs.dataset.folder import finish_journal
from beam_jobs.errors import BuildError, UsageError, from_exit_status
from beam_jobs.launch.child import Child
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Request, flag_value
from beam_jobs.tft import needs_tft, transform_available
from beam_jobs.workdir.disk import check_room
from beam_jobs.workdir.job import TASKS_FOLDER, Job, digest
from beam_jobs.workers import heartbeat
from readers import io as storage
from readers.cores import usable_cores

if TYPE_CHECKING:
    from beam_jobs.audit.job import Audit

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
    input_hash: int = 0
    """Of the input that the worker held, if any."""
    last_words: str = ""


class Local:
    only_translates = False

    def __init__(self, request: Request, progress: Progress) -> None:
        self._request, self._progress = request, progress
        self.workers = count_workers(request)

    def place(self, job: Job) -> Job:
        if not storage.is_remote(job.out):
            return job
        # The local runner would hold every record in memory on its way to a store's shards.
        name = f"shardwright-{os.getuid()}-{digest([job.out])[:16]}"
        return dataclasses.replace(job, work=f"{tempfile.gettempdir()}/{name}")

    @contextlib.contextmanager
    def started(self, job: Job, held: list[int]) -> Iterator[None]:
        """The first driver starts now, and imports Beam while the inputs are listed."""
        transform = self._request.transform and needs_tft(job.recipe) and transform_available()
        self._new_child = lambda: Child(self.workers, transform, self._request.verbose, held)
        self._child = self._new_child()
        try:
            yield
        finally:
            self._child.end()

    def run(self, job: Job, source: list[Any]) -> int:
        strikes: Counter[int] = Counter()
        fatal = _read_fatal(job)
        decoded = 0
        while True:
            _remove_leftovers(job)
            job = dataclasses.replace(job, fatal=fatal, restarted=bool(strikes))
            self._child.send((job, source, self.workers, self._request.beam_flags))
            death = _Watch(self._child, job, self._progress).until_end()
            self._child.end()
            decoded += self._child.total(heartbeat.DECODED)
            if death is None or finish_journal(job.out, job.work):
                return decoded
            strikes[death.input_hash] += 1
            if death.input_hash and strikes[death.input_hash] == _STRIKES:
                fatal[death.input_hash] = (
                    f"its decoder {death.cause}, twice. Convert the file with another program, or "
                    "remove it"
                )
                storage.write_bytes(job.path(_FATAL_FILE), json.dumps(fatal).encode())
            unexplained = sum(count for key, count in strikes.items() if key not in fatal)
            if unexplained > _MOST_UNEXPLAINED_DEATHS + self.workers * bool(fatal):
                raise BuildError(
                    f"The job's processes died {unexplained} times, with no one file to blame; the "
                    f"last {death.cause}. If memory is short, use fewer --workers. Finished work "
                    f"is kept, and the same command goes on from there.\n{death.last_words}".strip()
                )
            self._progress.say(f"A worker {death.cause}. Going on from the finished work.")
            self._child = self._new_child()


def run_audit(audit: "Audit", request: Request, progress: Progress) -> None:
    """It decodes only what a build has stored, so no file is to blame for a death."""
    child = Child(audit.workers, False, request.verbose, [])
    with contextlib.ExitStack() as stack:
        stack.callback(child.end)
        child.send((audit, None, audit.workers, request.beam_flags))
        while True:
            events = child.events(_POLL_S)
            progress.update(child.total(heartbeat.DONE))
            for event in events:
                match event["event"]:
                    case "done":
                        return
                    case "step":
                        progress.begin(event["name"], event.get("total", 0), event.get("unit", ""))
                    case "failed":
                        raise from_exit_status(event["exit_status"], event["message"])
                    case "died":
                        raise BuildError(
                            f"A worker {_cause(event['code'])}. If memory is short, use fewer "
                            f"--workers.\n{child.last_words()}".strip()
                        )


def count_workers(request: Request, most: int = 0) -> int:
    """As asked. Else one for each core, up to `most` if that is given."""
    cores = usable_cores()
    return request.workers or _beams_workers(request.beam_flags) or min(cores, most or cores)


def _beams_workers(flags: Sequence[str]) -> int:
    count = flag_value(flags, "direct_num_workers", "0")
    if not (count.isdecimal() and int(count) <= 1024):
        raise UsageError(f"--direct_num_workers must be a number up to 1,024, not {count}.")
    return int(count)


def _remove_leftovers(job: Job) -> None:
    """What a stopped run wrote that no other can use, and that takes up room.

    A cluster cannot do this, since a late duplicate of a step may find the build under way.
    """
    storage.remove_tree(job.path(TASKS_FOLDER))
    for entry in list(storage.list_tree(job.work)):
        if entry.name.endswith(".partial"):
            storage.remove(job.path(entry.name))


def _read_fatal(job: Job) -> dict[int, str]:
    try:
        reasons = json.loads(storage.read_bytes(job.path(_FATAL_FILE)))
    except (FileNotFoundError, ValueError):
        return {}
    return {int(input_hash): reason for input_hash, reason in reasons.items()}


class _Watch:
    """Follows one run of the pipeline."""

    def __init__(self, child: Child, job: Job, progress: Progress) -> None:
        self._child, self._job, self._progress = child, job, progress
        self._inputs = self._source_bytes = self._done_before = 0
        # The counted steps that are still to end. The runner finishes each before the next.
        self._steps: list[tuple[str, int, str]] = []
        self._packed: Counter[str] = Counter()
        self._ticks = [0] * len(child.slots)
        self._idle_s = [0.0] * len(child.slots)
        self._stall_s = float(os.environ.get("SHARDWRIGHT_STALL_S", _STALL_S))

    def until_end(self) -> _Death | None:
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
        if self._inputs:
            self._progress.update(done)
        if len(self._steps) > 1 and done >= self._steps[0][1]:
            self._done_before += self._steps.pop(0)[1]
            self._progress.begin(*self._steps[0])
            self._show_progress()

    def _note(self, event: dict[str, Any]) -> None:
        match event["event"]:
            case "failed":
                raise from_exit_status(event["exit_status"], event["message"])
            case "listed":
                self._inputs, self._source_bytes = event["inputs"], event["size_bytes"]
                self._progress.begin("Decoding", self._inputs, "inputs")
                self._show_progress()
            case "packed":
                self._packed.update({key: event[key] for key in ("inputs", "read", "written")})
                self._check_room()
            case "planned":
                self._done_before = self._inputs
                self._steps = [("Augmenting", event["copies"], "copies")] * bool(event["copies"])
                self._steps.append(("Writing", event["records"], "records"))
                self._progress.begin(*self._steps[0])
                self._show_progress()
            case "step":
                self._progress.begin(event["name"])

    def _check_room(self) -> None:
        """Foretells the packs' size from those so far. Formats differ, so it guesses low."""
        read, written = self._packed["read"], self._packed["written"]
        left = 1 - self._packed["inputs"] / self._inputs
        if not read or left > 0.97:
            return
        to_come = written / read * self._source_bytes * left
        recipe = self._job.recipe
        may_shrink = recipe.shards.compression != "none" or recipe.balance.strategy == "undersample"
        check_room(self._job.work, to_come / 2 + (not may_shrink) * (written + to_come) / 2)

    def _find_stall(self, elapsed_s: float) -> _Death | None:
        for worker, slot in enumerate(self._child.slots):
            is_idle = slot[heartbeat.INPUT_HASH] and slot[heartbeat.TICKS] == self._ticks[worker]
            self._ticks[worker] = slot[heartbeat.TICKS]
            self._idle_s[worker] = self._idle_s[worker] + elapsed_s if is_idle else 0
            allowed_s = self._stall_s + slot[heartbeat.INPUT_BYTES] / _STALL_BYTES_PER_S
            if self._idle_s[worker] > allowed_s:
                return self._death(worker, "stalled")
        return None

    def _death(self, worker: int | None, cause: str) -> _Death:
        input_hash = 0 if worker is None else self._child.slots[worker][heartbeat.INPUT_HASH]
        return _Death(cause, input_hash, self._child.last_words())


def _cause(exit_code: int) -> str:
    if exit_code >= 0:
        return f"crashed (exit status {exit_code})"
    if exit_code == -signal.SIGKILL:
        return "was killed, perhaps for lack of memory"
    return f"crashed ({signal.strsignal(-exit_code)})"
