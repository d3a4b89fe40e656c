"""Submits the build as one job, and waits for it."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from beam_jobs import sources, storage
from beam_jobs.beam.inputs import ListParts, SendInputs
from beam_jobs.beam.write_dataset import Build, for_workers
from beam_jobs.dataset import folder
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.launch.cluster import options, shipping
from beam_jobs.launch.cluster.failures import from_runner
from beam_jobs.launch.preflight import open_out, prepare
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Outcome, Request, marking_errors
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.lock import hold_out

_LOOK_EVERY_S = 15


def build_on_cluster(request: Request, job: Job, progress: Progress) -> Outcome:
    if request.workers is not None:
        raise UsageError(
            "--workers counts processes on this machine. On Flink use --parallelism, and on "
            "Dataflow --num_workers."
        )
    with _beam_logs(request.verbose):
        pipeline = options.make_pipeline(request.beam_flags)
        if options.has_remote_workers(pipeline):
            paths = [sources.split_and_path(source)[1] for source in request.sources]
            options.check_reachable([job.out, *paths], request, "--shared-disk")
        if options.only_translates(pipeline.options):
            _add_steps(pipeline, request, job)
            _run(pipeline, job, Progress(quiet=True))
            progress.say("The job was translated and not run, so no dataset is written.")
            return Outcome({}, was_built=False)
        folder.check_out(job.out)
        with hold_out(job.out, job.work):
            job, old, finished_journal = open_out(request, job, progress)
            _add_steps(pipeline, request, job)
            _run(pipeline, job, progress)
            manifest = folder.read_manifest(job.out)
    if manifest is None:
        raise BuildError(
            f"The job ended, but {job.out} holds no dataset here. If it is a local path, check "
            "that the workers mount the same disk there."
        )
    return Outcome(manifest, was_built=manifest != old or request.overwrite or finished_journal)


def _add_steps(pipeline: beam.Pipeline, request: Request, job: Job) -> None:
    listing: beam.PTransform
    if request.rows is None:
        survey = sources.survey(request.sources, job.recipe, job.out)
        job = for_workers(prepare(job, survey.kind, survey.notices, request.transform))
        listing = ListParts(survey.parts, job)
    else:
        job = for_workers(prepare(job, None, (), request.transform))
        rows = marking_errors(request.rows)
        listing = SendInputs((sources.row_to_input(row, job.recipe) for row in rows), job)
    if options.has_remote_workers(pipeline):
        shipping.ship(pipeline.options, job)
    _ = pipeline | listing | Build(request, job)


def _run(pipeline: beam.Pipeline, job: Job, progress: Progress) -> None:
    progress.say(f"Submitting the job to {type(pipeline.runner).__name__}.")
    result: Any = None
    try:
        result = pipeline.run()
        if callable(job_id := getattr(result, "job_id", None)) and result.has_job:
            progress.say(f"Dataflow runs it as job {job_id()}.")
        with _watching(job, progress):
            state = result.wait_until_finish()
    except Exception as error:
        logging.getLogger(__name__).info("The runner's error in full:", exc_info=True)
        raise from_runner(error) from error
    except BaseException:
        # The job would go on after Ctrl-C, with nobody holding OUT.
        with contextlib.suppress(Exception):
            result.cancel()
        raise
    if state not in (None, "DONE"):
        raise BuildError(f"The job ended in state {state}. Run the same command again to resume.")


@contextlib.contextmanager
def _watching(job: Job, progress: Progress) -> Iterator[None]:
    """Progress is read off the work folder: a runner's counters count attempts, and come late."""
    ended = threading.Event()

    def count(name: str, ending: str) -> int:
        return sum(entry.name.endswith(ending) for entry in storage.list_tree(job.path(name)))

    def watch() -> None:
        shown = (0, 0)
        while not ended.wait(_LOOK_EVERY_S):
            with contextlib.suppress(OSError, BuildError):
                shards = count("shards", ".json")
                done = (shards, 0 if shards else count("rows", ".rows"))
                if done > shown and not ended.is_set():
                    shown, what = done, "Shards written" if shards else "Batches converted"
                    progress.say(f"{what}: {max(done):,}")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextlib.contextmanager
def _beam_logs(verbose: bool) -> Iterator[None]:
    """Unless asked for, or the caller has set up logging, only a discarded flag is worth a line."""
    root = logging.getLogger()
    if root.handlers:
        yield
        return
    handler, level = logging.StreamHandler(), root.level
    said: set[str] = set()

    def is_news(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_new = message.startswith("Discarding") and message not in said
        said.add(message if is_new else "")
        return is_new

    if verbose:
        root.setLevel(logging.INFO)
    else:
        handler.addFilter(is_news)
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
        root.setLevel(level)
