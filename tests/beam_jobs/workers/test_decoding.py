"""The process in which a cluster's worker decodes, under real deaths."""

import os
import signal
import threading
from pathlib import Path

import psutil
import pytest

from beam_jobs import BuildError, Recipe, UsageError
from beam_jobs.workdir.job import Job
from beam_jobs.workers import heartbeat
from beam_jobs.workers.decoding import isolated

JOB = Job(Recipe(), "out", "out/.work", isolates_decoders=True)


def decode(fates, job):
    """Each file in `fates` is named for an input's hash, and lists the signals it will cause."""
    for path in sorted(Path(fates).iterdir()):
        if int(path.name) not in job.fatal and (signals := path.read_text().split()):
            path.write_text(" ".join(signals[1:]))
            heartbeat.hold(int(path.name), 0)
            os.kill(os.getpid(), signal.Signals[signals[0]])
    return job.fatal


def refuse(text, job):
    raise UsageError(text)


def own_pid(_, job):
    return os.getpid()


def test_only_an_input_that_kills_twice_is_blamed(tmp_path):
    for name, signals in {"1": "SIGKILL", "2": "SIGKILL SIGKILL", "3": "SIGTERM SIGTERM"}.items():
        (tmp_path / name).write_text(signals)
    fatal = isolated(decode, tmp_path, JOB)
    assert list(fatal) == [2]
    assert fatal[2].startswith("its decoder was killed, perhaps for lack of memory, twice.")


def test_deaths_with_no_one_file_to_blame_fail_the_step(tmp_path):
    for name in "1234":
        (tmp_path / name).write_text("SIGKILL")
    with pytest.raises(BuildError, match="died 4 times, with no one file to blame"):
        isolated(decode, tmp_path, JOB)


def test_one_process_outlasts_its_thread_and_an_error_and_is_replaced_once_dead():
    pids = []
    thread = threading.Thread(target=lambda: pids.append(isolated(own_pid, None, JOB)))
    thread.start()
    thread.join()
    with pytest.raises(UsageError) as caught:
        isolated(refuse, "Wrong.", JOB)
    assert str(caught.value) == "Wrong."
    assert isolated(own_pid, None, JOB) == pids[0] != os.getpid()
    psutil.Process(pids[0]).kill()
    assert isolated(own_pid, None, JOB) != pids[0]
