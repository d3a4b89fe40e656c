"""The driver's process. It imports Beam while the supervisor lists the inputs, then takes a job."""

import contextlib
import gc
import importlib
import logging
import pickle
import signal
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from beam_jobs.errors import explain
from beam_jobs.steps.analyze import check_early, start_early
from beam_jobs.workers import heartbeat
from beam_jobs.workers.lifeline import die_with, exit_with_children

# Beam imports these if they are installed, which takes half of its start-up. A build reads and
# writes through beam_jobs.storage, and needs none of them.
_UNUSED_MODULES = [
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "oauth2client",
    "pandas",
    "pymongo",
]


class _Hiding:
    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name in _UNUSED_MODULES:
            raise ModuleNotFoundError(name=name)


@contextlib.contextmanager
def _quick_imports() -> Iterator[None]:
    gc.disable()
    sys.meta_path.insert(0, hiding := _Hiding())
    yield
    # Arrow looks for pandas once, when it first converts anything, and remembers the answer.
    importlib.import_module("pyarrow").array([0]).to_numpy()
    sys.meta_path.remove(hiding)
    gc.enable()


def _run(memory_fd: int, events_fd: int, transform: bool) -> None:
    if transform:
        start_early()
    with _quick_imports():
        import apache_beam as beam

        from beam_jobs.beam.steps import Spread
        from beam_jobs.launch.local.runner import local_pipeline
        from beam_jobs.pipeline import write_dataset
        from beam_jobs.workdir.listing import read_batch

    job, listing, workers, beam_flags = pickle.load(sys.stdin.buffer)
    pipeline = local_pipeline(workers, beam_flags, memory_fd, events_fd)
    check_early(job)
    numbered = pipeline | "Batches" >> beam.Create(enumerate(listing.batches), reshuffle=False)
    batches = numbered | Spread() | beam.Map(read_batch, job)
    listed = pipeline | "Listed" >> beam.Create([listing.tally], reshuffle=False)
    write_dataset(batches, listed, job)
    pipeline.run().wait_until_finish()


def main() -> None:
    supervisor_pid, memory_fd, events_fd, transform, verbose = map(int, sys.argv[1:])
    die_with(supervisor_pid)
    # Ctrl-C reaches the whole process group, and it is the supervisor's to answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, exit_with_children)
    logging.basicConfig(level=logging.INFO if verbose else logging.ERROR)
    heartbeat.connect(memory_fd, events_fd)
    try:
        _run(memory_fd, events_fd, bool(transform))
        heartbeat.tell("done")
    except Exception as error:
        traceback.print_exc()
        failure = explain(error)
        heartbeat.tell("failed", message=str(failure), exit_status=failure.exit_status)
    sys.stdout.flush()
    exit_with_children()


if __name__ == "__main__":
    main()
