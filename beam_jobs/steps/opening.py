"""What a local build does before and after its pipeline, for a job that must do it on workers."""

import contextlib
import os
from collections.abc import Iterable

from beam_jobs import storage
from beam_jobs.dataset import folder
from beam_jobs.errors import BuildError
from beam_jobs.launch.preflight import is_current
from beam_jobs.launch.request import Request
from beam_jobs.steps.salvage import salvage
from beam_jobs.workdir.hashes import Tally
from beam_jobs.workdir.job import Job

_MARK = b"Written by a WriteDataset job, which takes no lock.\n"


def begin(tally: Tally, request: Request, job: Job) -> bool:
    """Readies the work folder. False if OUT already holds this very dataset."""
    finished_journal = folder.finish_journal(job.out, job.work)
    old = folder.read_manifest(job.out)
    if old and is_current(request, job, old, tally.digest, finished_journal):
        return False
    if storage.stat(lock := job.path(folder.LOCK_FILE)) is None:
        storage.write_bytes(lock, _MARK)
    # A store shows no object until it is whole, so packs there need not be read to be trusted.
    salvage(job, checked=storage.is_remote(job.work), alone=False)
    return True


def confirm(outcomes: Iterable[str], job: Job) -> str:
    """Returns OUT, having made sure that the job did not end for want of elements."""
    if not list(outcomes) or folder.read_manifest(job.out) is None:
        raise BuildError("The runner ended without publishing. Run the same command again.")
    folder.clear_work(job.work)
    with contextlib.suppress(OSError):
        if storage.read_bytes(lock := job.path(folder.LOCK_FILE)) == _MARK:
            storage.remove(lock)
            if not storage.is_remote(job.work):
                os.rmdir(job.work)
    return job.out
