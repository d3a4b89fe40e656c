"""Beam's FnApiRunner with one process for each worker, and three changes.

- Workers are forked from the driver. Beam would start each through a shell, unquoted, and import
  itself again there.
- The timed flush of its data channels is off. It races with the driver's own writes, and then
  loses elements without any error.
- Its servers, which have no authentication, listen on loopback and not on every interface.

This changes Beam for the whole process, so only the driver imports it.
"""

import contextlib
import gc
import os
import signal
import threading
import traceback
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.runners.worker.sdk_worker import SdkHarness

from beam_jobs.workers import heartbeat
from beam_jobs.workers.lifeline import children, die_with

_LOOPBACK = "127.0.0.1"
# Each forked worker waits on a pipe for the address of the runner.
_waiting: list[int] = []


def local_pipeline(
    workers: int, beam_flags: Sequence[str], memory_fd: int, events_fd: int
) -> beam.Pipeline:
    """Forks the workers, so call it before this process has threads or uses gRPC."""
    # The collector would touch every object, and each worker would get its own copy of the page.
    gc.freeze()
    pids = [_fork_worker(worker, memory_fd, events_fd) for worker in range(workers)]
    for worker, pid in enumerate(pids):
        threading.Thread(target=_report_death, args=(worker, pid), daemon=True).start()
    worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = 0
    _listen_on_loopback()
    options = PipelineOptions(
        list(beam_flags), direct_num_workers=workers, direct_running_mode="multi_processing"
    )
    return beam.Pipeline(FnApiRunner(), options)


@worker_handlers.WorkerHandler.register_environment(python_urns.SUBPROCESS_SDK, bytes)
class _ForkedWorker(worker_handlers.GrpcWorkerHandler):
    def __init__(self, _: bytes, state: Any, provision_info: Any, grpc_server: Any) -> None:
        super().__init__(state, provision_info, grpc_server)

    def host_from_worker(self) -> str:
        return _LOOPBACK

    def start_worker(self) -> None:
        os.write(_waiting.pop(0), f"{self.control_address} {self.worker_id}".encode())

    def stop_worker(self) -> None:
        """A worker ends when its control channel closes."""


def _fork_worker(worker: int, memory_fd: int, events_fd: int) -> int:
    driver_pid = os.getpid()
    reader, writer = os.pipe()
    if pid := os.fork():
        children.append(pid)
        os.close(reader)
        _waiting.append(writer)
        return pid
    try:
        die_with(driver_pid)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        heartbeat.connect(memory_fd, events_fd, worker)
        address, worker_id = os.read(reader, 1024).decode().split()
        capabilities = worker_handlers.FNAPI_RUNNER_CAPABILITIES
        SdkHarness(address, worker_id=worker_id, runner_capabilities=capabilities).run()
        # Only the driver's end ends a worker, so that any other exit is a death to report.
        threading.Event().wait()
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _report_death(worker: int, pid: int) -> None:
    """The runner itself would wait for ever for a dead worker's answer."""
    with contextlib.suppress(ChildProcessError):
        _, status = os.waitpid(pid, 0)
        heartbeat.tell("died", worker=worker, code=os.waitstatus_to_exitcode(status))


def _listen_on_loopback() -> None:
    make_server = grpc.server

    def server(*args: Any, **kwargs: Any) -> Any:
        made = make_server(*args, **kwargs)
        add_port = made.add_insecure_port
        made.add_insecure_port = lambda address: add_port(address.replace("[::]", _LOOPBACK))
        return made

    grpc.server = server
