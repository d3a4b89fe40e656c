"""Starts the process that runs TensorFlow Transform, and takes its answer.

A local build starts it early, before it forks its workers, so that TFT is imported during Ingest
and fits during Assemble.
"""

import contextlib
import functools
import json
import os
import subprocess
import sys
import threading
from typing import Any

from beam_jobs.errors import BuildError, from_exit_status
from beam_jobs.model import Kind
from beam_jobs.tft import RESULT_FILE
from beam_jobs.workdir.job import Job
from beam_jobs.workers import heartbeat
from beam_jobs.workers.lifeline import children, die_with
from readers import io as storage

SCRATCH_FOLDER = "analysis"


class Process:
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
            raise from_exit_status(result["exit_status"], result["error"])
        return result["transform"]

    def close(self) -> None:
        self._popen.kill()
        self._popen.communicate()
        os.close(self._ended)


early: Process | None = None


def start_early() -> None:
    global early
    early = Process()
    children.append(early.pid)


def check_early(job: Job) -> None:
    """Has the user's `preprocessing_fn` tried at once, so that a mistake does not cost a build."""
    if early is None:
        return
    process, scratch = early, job.path(SCRATCH_FOLDER)
    storage.remove_tree(scratch)

    def watch() -> None:
        try:
            process.result(scratch)
        except BuildError as error:
            heartbeat.tell_failure(error)

    if job.kind and job.recipe.transform.preprocessing_fn:
        process.ask(job, job.kind, scratch)
        threading.Thread(target=watch, daemon=True).start()
