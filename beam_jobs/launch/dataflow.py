"""Waits for a job on Dataflow, and passes on what the service says of it."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions

from beam_jobs.launch.progress import Progress
from beam_jobs.wording import printable

_RETRY_S = 30


def wait_for(result: Any, options: PipelineOptions, progress: Progress) -> str:
    """Returns or raises only once the job has ended, so that OUT stays held until then."""
    cloud = options.view_as(GoogleCloudOptions)
    console = (
        f"https://console.cloud.google.com/dataflow/jobs/{cloud.region}/{result.job_id()}"
        f"?project={cloud.project}"
    )
    progress.say(f"Dataflow runs it as job {result.job_id()}: {console}")
    with _messages(progress) as failures:
        while True:
            try:
                return result.wait_until_finish()
            except Exception as error:
                # Beam gives up on the first poll that fails, and the job goes on.
                if result.is_in_terminal_state():
                    raise
                cause = printable(str(failures.pop() if failures else error))[:300]
            progress.say(
                f"Dataflow did not answer ({cause}). Still waiting; Ctrl-C cancels the job."
            )
            time.sleep(_RETRY_S)


@contextlib.contextmanager
def _messages(progress: Progress) -> Iterator[list[BaseException | None]]:
    """Shows each warning and error once. Gives the errors that end Beam's polling thread."""
    said: set[str] = set()
    failures: list[BaseException | None] = []

    class Shown(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            _, is_service, text = record.getMessage().partition(": JOB_MESSAGE_")
            level, _, text = text.partition(": ")
            lines = text.strip().splitlines() or [""]
            # A stack trace ends with its cause.
            line = printable(lines[-1 if "Traceback" in text else 0])[:500]
            if is_service and line not in said:
                said.add(line)
                progress.say(f"Dataflow {level.lower()}: {line}")

    def keep(failure: threading.ExceptHookArgs) -> None:
        if failure.thread and "poll_for_job_completion" in failure.thread.name:
            failures.append(failure.exc_value)
        else:
            usual(failure)

    logger, handler = logging.getLogger("apache_beam.runners.dataflow"), Shown(logging.WARNING)
    usual, threading.excepthook = threading.excepthook, keep
    logger.addHandler(handler)
    try:
        yield failures
    finally:
        logger.removeHandler(handler)
        threading.excepthook = usual
