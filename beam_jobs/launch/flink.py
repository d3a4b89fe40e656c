"""FlinkRunner's job server is the launcher's child. Ctrl-C ends it, and leaves the job running."""

import contextlib
import json
import threading
import urllib.request
import uuid
from collections.abc import Iterator

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import FlinkRunnerOptions, GoogleCloudOptions

from beam_jobs.launch.progress import Progress

_PATIENCE_S = 10


@contextlib.contextmanager
def cancelling(pipeline: beam.Pipeline, progress: Progress) -> Iterator[None]:
    """If the block is interrupted, asks Flink itself to cancel the job that it submitted."""
    master = pipeline.options.view_as(FlinkRunnerOptions).flink_master.strip()
    if type(pipeline.runner).__name__ != "FlinkRunner" or master in ("[local]", "[auto]"):
        yield
        return
    # Only by its name can the job be told from others.
    named = pipeline.options.view_as(GoogleCloudOptions)
    named.job_name = name = f"{named.job_name or 'shardwright'}-{uuid.uuid4().hex[:8]}"

    def unless_cut_off(failure: threading.ExceptHookArgs) -> None:
        if not isinstance(failure.exc_value, grpc.RpcError):
            usual(failure)

    usual, threading.excepthook = threading.excepthook, unless_cut_off
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception):
            try:
                _cancel(master if "://" in master else f"http://{master}", name)
            except (OSError, ValueError) as failure:
                progress.say(f"Flink did not cancel the job {name} ({failure}). Cancel it there.")
        raise
    finally:
        threading.excepthook = usual


def _cancel(url: str, name: str) -> None:
    # As for the job server, which reached it without a proxy.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/jobs/overview", timeout=_PATIENCE_S) as answer:
        jobs = json.load(answer)["jobs"]
    for job in jobs:
        if job["name"] == name and job["end-time"] < 0:
            request = urllib.request.Request(f"{url}/jobs/{job['jid']}?mode=cancel", method="PATCH")
            opener.open(request, timeout=_PATIENCE_S).close()
