"""Analyze: fits the transform to the training rows, and writes TensorFlow Transform's folders.

For a `[transform]` key, TFT's pipeline runs beside one worker, in a process of its own. Spread over
a cluster it would need a temporary folder that TensorFlow can open everywhere, which rules out S3,
and its quantiles would change with the number of workers. The rows are small: one worker has
already planned them all.
"""

import contextlib
import dataclasses
import tempfile
from collections.abc import Sequence
from typing import Any

from beam_jobs.model import Kind
from beam_jobs.tft import client, needs_tft
from beam_jobs.tft.default import default_files
from beam_jobs.tft.rows import fit_media
from beam_jobs.workdir.job import STAGED_FOLDER, Job
from beam_jobs.workers import heartbeat
from readers import io as storage
from readers.format.transform import Fitted


def begin_analysis(tasks: Sequence[str], kind: Kind, job: Job) -> None:
    """Sets the early process to work, if there is one. `analyze` collects its result."""
    if client.early is not None and needs_tft(job.recipe):
        client.early.ask(
            job, kind, job.path(client.SCRATCH_FOLDER), [job.path(name) for name in tasks]
        )


def analyze(tasks: Sequence[str], kind: Kind, job: Job) -> dict[str, Any]:
    """Stages TFT's folders, and returns the manifest's `transform`."""
    return (_run_tft if needs_tft(job.recipe) else _write_default)(tasks, kind, job)


def _write_default(tasks: Sequence[str], kind: Kind, job: Job) -> dict[str, Any]:
    fitted = Fitted(fit_media([job.path(name) for name in tasks], job.recipe, kind))
    files = default_files(fitted, job.recipe, kind)
    for name, data in files.items():
        storage.write_bytes(job.path(f"{STAGED_FOLDER}/{name}"), data)
    return dataclasses.asdict(dataclasses.replace(fitted, files=sorted(files)))


def _run_tft(tasks: Sequence[str], kind: Kind, job: Job) -> dict[str, Any]:
    heartbeat.tell("step", name="Fitting TensorFlow Transform")
    with contextlib.ExitStack() as stack:
        process, scratch = client.early, job.path(client.SCRATCH_FOLDER)
        if process is None:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="shardwright-"))
            process = stack.enter_context(contextlib.closing(client.Process()))
            # Only this process opens a store, so the child needs no settings or credentials.
            files = [f"{scratch}/{number:05d}.arrow" for number in range(len(tasks))]
            for name, file in zip(tasks, files, strict=True):
                storage.copy(job.path(name), file)
            process.ask(job, kind, scratch, files)
        fitted = process.result(scratch)
        for name in fitted["files"]:
            storage.copy(f"{scratch}/out/{name}", job.path(f"{STAGED_FOLDER}/{name}"))
    return fitted
