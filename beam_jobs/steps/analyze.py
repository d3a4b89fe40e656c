"""Analyze: TensorFlow Transform over the training rows.

TFT's own pipeline runs beside one worker, in a process of its own, on local copies of the rows.
Spread over a cluster it would need a temporary folder that TensorFlow can open everywhere, which
rules out S3, and its quantiles would change with the number of workers. The rows are small: one
worker has already planned them all.

A local build starts that process before it forks its workers, so that TFT is imported during
Ingest and fits during Assemble.
"""

import contextlib
import functools
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from typing import Any

from beam_jobs import storage
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.model import Kind
from beam_jobs.tft import RESULT_FILE
from beam_jobs.workdir.job import STAGED_FOLDER, Job
from beam_jobs.workers import heartbeat
from beam_jobs.workers.lifeline import children, die_with

_SCRATCH_FOLDER = "analysis"


class _Process:
    """Usable from a fork of the process that started it."""

    def __init__(self) -> None:
        self._ended, held = os.pipe()
        tie = functools.partial(die_with, os.getpid()) if heartbeat.is_supervised() else None
        # A runner may have made this package and the user's importable by path alone.
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "beam_jobs.tft.process"],
            stdin=subprocess.PIPE,
            bufsize=0,
            pass_fds=[held],
            preexec_fn=tie,
            # The order of a set of names would otherwise show in the exported graph.
            env=os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": "0"},
        )
        os.close(held)
        self.pid = self._popen.pid

    def ask(self, job: Job, kind: Kind, scratch: str, files: list[str] | None = None) -> None:
        """Without `files`, only has the user's function checked."""
        request = {"recipe": job.recipe.to_dict(), "recipe_folder": job.recipe._folder}
        request |= {"kind": kind, "folder": f"{scratch}/out", "work": scratch}
        line = json.dumps(request | ({} if files is None else {"files": files})).encode() + b"\n"
        assert self._popen.stdin
        with contextlib.suppress(BrokenPipeError):
            while line:
                line = line[self._popen.stdin.write(line) :]

    def result(self, scratch: str) -> dict[str, Any]:
        os.read(self._ended, 1)
        try:
            result = json.loads(storage.read_bytes(f"{scratch}/{RESULT_FILE}"))
        except FileNotFoundError:
            raise BuildError(
                "TensorFlow Transform's process died. It needs about 1 GB of memory: give it more "
                "and run the same command again, or add --no-transform."
            ) from None
        if "error" in result:
            is_usage = result["exit_status"] == UsageError.exit_status
            raise (UsageError if is_usage else BuildError)(result["error"])
        return result["transform"]

    def close(self) -> None:
        self._popen.kill()
        self._popen.communicate()
        os.close(self._ended)


_early: _Process | None = None


def transform_available() -> bool:
    return importlib.util.find_spec("tensorflow_transform") is not None


def start_early() -> None:
    global _early
    _early = _Process()
    children.append(_early.pid)


def check_early(job: Job) -> None:
    """Has the user's `preprocessing_fn` tried at once, so that a mistake does not cost a build."""
    if _early is None:
        return
    process, scratch = _early, job.path(_SCRATCH_FOLDER)
    storage.remove_tree(scratch)

    def watch() -> None:
        try:
            process.result(scratch)
        except BuildError as error:
            heartbeat.tell("failed", message=str(error), exit_status=error.exit_status)

    if job.kind and job.recipe.transform.preprocessing_fn:
        process.ask(job, job.kind, scratch)
        threading.Thread(target=watch, daemon=True).start()


def begin_analysis(orders: Sequence[str], kind: Kind, job: Job) -> None:
    """Sets the early process to work, if there is one. `analyze` collects its result."""
    if _early is not None:
        _early.ask(job, kind, job.path(_SCRATCH_FOLDER), [job.path(name) for name in orders])


def analyze(orders: Sequence[str], kind: Kind, job: Job) -> dict[str, Any]:
    """Stages TFT's folders, and returns the manifest's `transform`."""
    heartbeat.tell("step", name="Fitting TensorFlow Transform")
    with contextlib.ExitStack() as stack:
        process, scratch = _early, job.path(_SCRATCH_FOLDER)
        if process is None:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="shardwright-"))
            process = stack.enter_context(contextlib.closing(_Process()))
            # Only this process opens a store, so the child needs no settings or credentials.
            files = [f"{scratch}/{number:05d}.arrow" for number in range(len(orders))]
            for name, file in zip(orders, files, strict=True):
                storage.copy(job.path(name), file)
            process.ask(job, kind, scratch, files)
        fitted = process.result(scratch)
        for name in fitted["files"]:
            storage.copy(f"{scratch}/out/{name}", job.path(f"{STAGED_FOLDER}/{name}"))
    return fitted
