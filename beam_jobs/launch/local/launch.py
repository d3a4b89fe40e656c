"""Runs the build on this machine: takes the lock, lists the inputs, and supervises the job."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence

from beam_jobs import storage
from beam_jobs.dataset import folder
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.launch.local.child import Child
from beam_jobs.launch.local.supervisor import supervise
from beam_jobs.launch.preflight import is_current, open_out, prepare
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Outcome, Request, flag_value, marking_errors
from beam_jobs.model import Input, Notice
from beam_jobs.steps.analyze import transform_available
from beam_jobs.workdir.job import Job, digest
from beam_jobs.workdir.listing import LISTING_FILE, list_inputs
from beam_jobs.workdir.lock import hold_out
from readers.cores import usable_cores


def build_here(request: Request, job: Job, progress: Progress) -> Outcome:
    if storage.is_remote(job.out):
        # The local runner would hold every record in memory on its way to a store's shards.
        name = f"shardwright-{os.getuid()}-{digest([job.out])[:16]}"
        job = dataclasses.replace(job, work=f"{tempfile.gettempdir()}/{name}")
    folder.check_out(job.out)
    with hold_out(job.out, job.work) as held, contextlib.ExitStack() as stack:
        stack.callback(storage.remove, job.path(LISTING_FILE))
        job, old, finished_journal = open_out(request, job, progress)
        workers = request.workers or _beams_workers(request.beam_flags) or usable_cores()
        transform = request.transform and transform_available()
        children = stack.enter_context(_drivers(workers, transform, request.verbose, held))

        job, items = _open_source(request, job)
        progress.begin("Listing", unit="inputs")
        listing = list_inputs(items, job, workers, progress.update)
        if old and is_current(request, job, old, listing.tally.digest, finished_journal):
            folder.clear_work(job.work)
            return Outcome(old, was_built=finished_journal)
        decoded = supervise(job, listing, children, request.beam_flags, progress)
        manifest = folder.read_manifest(job.out)
    if not manifest or manifest["made_from"] != job.made_from(listing.tally.digest):
        raise BuildError("The runner ended without publishing. Run the same command again.")
    return Outcome(manifest, was_built=True, decoded=decoded)


def _beams_workers(flags: Sequence[str]) -> int:
    count = flag_value(flags, "direct_num_workers", "0")
    if not (count.isdecimal() and int(count) <= 1024):
        raise UsageError(f"--direct_num_workers must be a number up to 1,024, not {count}.")
    return int(count)


@contextlib.contextmanager
def _drivers(
    workers: int, transform: bool, verbose: bool, held: list[int]
) -> Iterator[Callable[[], Child]]:
    """The first driver starts now, and imports Beam while the inputs are listed."""
    first = Child(workers, transform, verbose, held)
    unused = [first]
    try:
        yield lambda: unused.pop() if unused else Child(workers, transform, verbose, held)
    finally:
        first.end()


def _open_source(request: Request, job: Job) -> tuple[Job, Iterator[Input | Notice]]:
    from beam_jobs import sources

    recipe = job.recipe
    if request.rows is not None:
        items = (sources.row_to_input(row, recipe) for row in marking_errors(request.rows))
        return prepare(job, None, (), request.transform), items
    survey = sources.survey(request.sources, recipe, job.out)
    listed = (item for part in survey.parts for item in sources.list_part(part, recipe))
    return prepare(job, survey.kind, survey.notices, request.transform), listed
