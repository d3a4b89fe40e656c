"""Any other runner than the local one: submits a build or an audit as one job, and waits for it."""

import contextlib
import dataclasses
import logging
import re
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import grpc

from beam_jobs import sources
from beam_jobs.beam.listing import ListSource
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.launch import dataflow, flink, options, shipping
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Request
from beam_jobs.pipeline import write_dataset
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import Listing
from beam_jobs.workers.keys import secrets_in
from readers import io as storage
from readers.errors import StoreError

if TYPE_CHECKING:
    from beam_jobs.audit.job import Audit

_POLL_S = 15
# What a step leaves in the work folder, a build's later step first.
_STEPS = [
    ("shards", ".json", "Writing", "shards"),
    ("rows", ".rows", "Decoding", "batches"),
    ("embedded", ".arrow", "Embedding", "batches"),
]
_OUR_ERROR = re.compile(
    r"beam_jobs\.errors\.(BuildError|UsageError): (.*?)"
    r"(?=\s*\[while running '|\n\s*\n|\n\s+at \S+\(|\Z)",
    re.DOTALL,
)


class Cluster:
    workers = 0

    def __init__(self, request: Request, progress: Progress) -> None:
        if request.workers is not None:
            raise UsageError(
                "--workers counts processes on this machine. On Flink use --parallelism, and on "
                "Dataflow --num_workers."
            )
        self._request, self._progress = request, progress
        with _beam_logs(request.verbose):
            self._pipeline = options.make_pipeline(request.beam_flags)
            self._is_remote = options.has_remote_workers(self._pipeline)
            self.only_translates = options.only_translates(self._pipeline.options)

    def place(self, job: Job) -> Job:
        paths = [sources.split_and_path(source)[1] for source in self._request.sources]
        self.check_reachable([job.out, *paths])
        is_engine = not options.runs_in_process(self._pipeline)
        return dataclasses.replace(job, isolates_decoders=is_engine)

    def check_reachable(self, paths: list[str]) -> None:
        if self._is_remote:
            options.check_reachable(paths, self._request, "--shared-disk")

    def started(self, job: Job, held: list[int]) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def run(self, job: Job, source: list[Listing | list[sources.Part]]) -> None:
        with _beam_logs(self._request.verbose):
            job = self._ship(job)
            write_dataset(self._pipeline | ListSource(source, job), job)
            self._submit(job)

    def run_audit(self, audit: "Audit") -> None:
        from beam_jobs.audit.pipeline import audit_dataset

        with _beam_logs(self._request.verbose):
            audit_dataset(self._pipeline, self._ship(audit))
            self._submit(audit)

    def _ship(self, job: shipping.AnyJob) -> shipping.AnyJob:
        if self._is_remote and secrets_in(dataclasses.asdict(job.settings)):
            self._progress.say(
                "The store's keys go to the workers in a staged file, so whoever may read the "
                "runner's staging folder can find them. To send none, leave them out of the "
                "flags, and give the workers credentials of their own."
            )
        return shipping.ship(self._pipeline.options, job, self._is_remote)

    def _submit(self, job: "Job | Audit") -> None:
        progress = Progress(quiet=True) if self.only_translates else self._progress
        progress.say(f"Submitting the job to {type(self._pipeline.runner).__name__}.")
        with flink.cancelling(self._pipeline, progress):
            state = self._run_to_end(job, progress)
        if state not in (None, "DONE"):
            raise BuildError(f"The job ended as {state}. Run the same command again to resume.")

    def _run_to_end(self, job: "Job | Audit", progress: Progress) -> str | None:
        result: Any = None
        try:
            result = self._pipeline.run()
            with _watching(job, progress):
                if getattr(result, "has_job", False):
                    return dataflow.wait_for(result, self._pipeline.options, progress)
                return result.wait_until_finish()
        except Exception as error:
            logging.getLogger(__name__).info("The runner's error in full:", exc_info=True)
            raise from_runner(error) from error
        except BaseException:
            # The job would go on after Ctrl-C, with nobody holding OUT.
            with contextlib.suppress(Exception):
                result.cancel()
            raise


def from_runner(error: Exception) -> BuildError:
    """A worker's error reaches the launcher as text, inside Python's and Java's stack traces."""
    text = str(error)
    if isinstance(error, BuildError):
        return type(error)(text.partition(" [while running '")[0])
    if isinstance(error, grpc.FutureTimeoutError):
        return BuildError(
            "The job server did not answer. Check that it runs, at the address in --job_endpoint."
        )
    if isinstance(error, grpc.RpcError):
        return BuildError(
            "The job server cannot be reached, and the job may still be running with nothing "
            "holding OUT. Let it end, or cancel it on the cluster, before you build there again."
        )
    if found := _OUR_ERROR.findall(text):
        name, message = found[-1]
        return (UsageError if name == "UsageError" else BuildError)(message.strip())
    lines = [line for line in text.splitlines() if line.strip() and not line[0].isspace()]
    return BuildError(
        f"The runner failed the job: {lines[-1][:1000] if lines else type(error).__name__}\n"
        "Its own logs, and --verbose, say more. If workers died, give them more memory. "
        "The same command goes on from the work that is finished."
    )


@contextlib.contextmanager
def _watching(job: "Job | Audit", progress: Progress) -> Iterator[None]:
    """Progress is read off the work folder: a runner's counters count attempts, and come late."""
    ended = threading.Event()

    def count(name: str, ending: str) -> int:
        return sum(entry.name.endswith(ending) for entry in storage.list_tree(job.path(name)))

    def watch() -> None:
        while not ended.wait(_POLL_S):
            with contextlib.suppress(OSError, StoreError):
                for folder, ending, name, unit in _STEPS:
                    if (done := count(folder, ending)) and not ended.is_set():
                        progress.begin(name, unit=unit)
                        progress.update(done)
                        break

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
