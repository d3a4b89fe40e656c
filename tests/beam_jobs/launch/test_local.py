"""Real builds under real faults: kills, crashing decoders, signals and full disks."""

import collections
import contextlib
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.files import (
    COMMAND,
    class_folders,
    environment,
    hashes,
    settings,
    shard_hashes,
    shardwright,
    write_clip,
)

HOOKS = Path(__file__).with_name("hooks")
FLAGS = ["--no-transform", "--workers", "2"]
FLAGS += settings(balance__strategy="oversample", augment__ops='[{op="noise"}]')
INPUTS = 480


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("clips"), {"no": 360, "yes": 120})


@pytest.fixture(scope="module")
def reference(clips, tmp_path_factory):
    out = tmp_path_factory.mktemp("reference") / "out"
    log = out.with_name("log")
    assert shardwright("build", clips, out, *FLAGS, env=faulty(log)).returncode == 0
    assert lines(log)["decode"] == INPUTS
    return hashes(out)


def faulty(log, **faults):
    env = environment(FAULTS_LOG=str(log), **{key: str(value) for key, value in faults.items()})
    return env | {"PYTHONPATH": f"{HOOKS}{os.pathsep}{env['PYTHONPATH']}"}


def lines(log):
    return collections.Counter(log.read_text().split() if log.exists() else [])


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextlib.contextmanager
def paused_build(clips, out, flags=FLAGS):
    """A build whose workers wait halfway through Ingest, and the file that lets them go on."""
    log = out.with_name("log")
    build = psutil.Popen(
        [*COMMAND, "build", clips, out, *flags],
        env=faulty(log, FAULTS_PAUSE_AT=INPUTS // 2),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        wait_until(lambda: lines(log)["decode"] >= INPUTS // 2)
        yield build, out.with_name("log.go")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(build.pid, signal.SIGKILL)
        build.communicate()


def test_killed_at_80_percent_it_decodes_at_most_30_percent_again(clips, reference, tmp_path):
    command = ["build", clips, tmp_path / "out", *FLAGS]
    env = faulty(tmp_path / "first", FAULTS_KILL_AT=f"decode {INPUTS * 8 // 10}")
    assert shardwright(*command, env=env, start_new_session=True).returncode == -signal.SIGKILL
    assert shardwright(*command, env=faulty(tmp_path / "second")).returncode == 0
    decoded = lines(tmp_path / "second")["decode"]
    print(f"decoded again: {decoded} of {INPUTS}")
    assert 0.2 * INPUTS <= decoded <= 0.3 * INPUTS
    assert hashes(tmp_path / "out") == reference


@pytest.mark.slow
def test_a_kill_at_any_moment_of_an_overwrite_loses_nothing(clips, reference, tmp_path):
    old, out = tmp_path / "old", tmp_path / "out"
    shardwright("build", clips, old, "--no-transform", *settings(shards__count=3))
    command = ["build", clips, out, *FLAGS, "--overwrite"]
    shutil.copytree(old, out)
    shardwright(*command, env=faulty(tmp_path / "unbroken"))
    counts, draw = lines(tmp_path / "unbroken"), random.Random(8)
    tries = {"decode": 2, "packs": 2, "rows": 1, "tasks": 2, "staged": 2, "copies": 2, "shards": 3}
    tries |= {"listings": 1, "journal": 1, "publish": 4, "remove": 1}
    moments = [
        f"{kind} {count}"
        for kind, some in tries.items()
        for count in draw.sample(range(1, counts[kind] + 1), some)
    ]
    moments += [
        "remove 1",
        "remove 3",
        f"publish {counts['publish']}",
        f"remove {counts['remove']}",
    ]
    states = collections.Counter()
    for number, moment in enumerate(moments):
        shutil.rmtree(out)
        shutil.copytree(old, out)
        env = faulty(tmp_path / f"log{number}", FAULTS_KILL_AT=moment)
        assert shardwright(*command, env=env, start_new_session=True).returncode == -signal.SIGKILL
        if (out / "manifest.json").exists():
            assert hashes(out) in (hashes(old), reference), moment
            states["new" if hashes(out) == reference else "old"] += 1
        else:
            assert (out / ".work" / "journal.json").exists(), moment
            states["journal"] += 1
        again = shardwright(*command)
        assert again.returncode == 0, (moment, again.stderr)
        assert hashes(out) == reference, moment
        assert not (out / ".work").exists()
    print(f"{len(moments)} kills left {dict(states)}")
    assert set(states) == {"old", "journal", "new"}


@pytest.mark.parametrize("victim", ["worker", "driver"])
def test_a_killed_process_is_replaced(clips, reference, tmp_path, victim):
    with paused_build(clips, tmp_path / "out") as (build, go):
        driver = build.children()[0]
        (driver if victim == "driver" else driver.children()[0]).kill()
        go.touch()
        _, errors = build.communicate(timeout=120)
    assert build.returncode == 0, errors
    assert "was killed" in errors
    assert hashes(tmp_path / "out") == reference


def test_files_that_crash_or_stall_their_decoder_are_rejected(clips, reference, tmp_path):
    shutil.copytree(clips, tmp_path / "clips")
    write_clip(tmp_path / "clips" / "no" / "00100-crash.wav", 1)
    write_clip(tmp_path / "clips" / "yes" / "00100-stall.wav", 2)
    env = faulty(tmp_path / "log", FAULTS_DECODER=1, SHARDWRIGHT_STALL_S=2)
    done = shardwright("build", tmp_path / "clips", tmp_path / "out", *FLAGS, env=env)
    assert done.returncode == 0, done.stderr
    _, crashed, stalled = (tmp_path / "out" / "skipped.csv").read_text().splitlines()
    assert crashed.startswith('no/00100-crash.wav,rejected,"its decoder crashed (Segmentation')
    assert stalled.startswith('yes/00100-stall.wav,rejected,"its decoder stalled')
    assert shard_hashes(tmp_path / "out").items() <= reference.items()


@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill), (signal.SIGKILL, os.kill)],
)
def test_a_signal_leaves_no_process_and_the_work_is_resumed(
    clips, reference, tmp_path, number, send
):
    flags = [*FLAGS[1:], *settings(transform__preprocessing_fn="builtins:dict")]
    with paused_build(clips, tmp_path / "out", flags) as (build, _):
        family = build.children(recursive=True)
        assert len(family) == 4  # The driver, two workers and TensorFlow Transform.
        send(build.pid, number)
        _, errors = build.communicate(timeout=60)
        wait_until(lambda: all(map(is_gone, family)), 0 if number != signal.SIGKILL else 20)
    if number != signal.SIGKILL:
        assert build.returncode == 128 + number
        assert "same command again" in errors
        assert "Traceback" not in errors
    log = tmp_path / "second"
    assert shardwright("build", clips, tmp_path / "out", *FLAGS, env=faulty(log)).returncode == 0
    assert lines(log)["decode"] < 0.6 * INPUTS
    assert hashes(tmp_path / "out") == reference


def test_a_second_build_is_refused_and_ports_are_on_loopback(clips, reference, tmp_path):
    with paused_build(clips, tmp_path / "out") as (build, go):
        second = shardwright("build", clips, tmp_path / "out", *FLAGS, "--overwrite")
        addresses = {
            connection.laddr.ip
            for process in build.children(recursive=True)
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }
        go.touch()
        build.communicate(timeout=120)
    assert (second.returncode, "Another build" in second.stderr) == (1, True)
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert hashes(tmp_path / "out") == reference


def test_a_file_size_limit_is_one_message_and_leaves_the_old_dataset(clips, reference, tmp_path):
    out = tmp_path / "out"
    shardwright("build", clips, out, "--no-transform")
    before = hashes(out)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (110_000, 110_000))

    done = shardwright("build", clips, out, *FLAGS, "--overwrite", preexec_fn=limit)
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert "Traceback" not in done.stderr
    assert hashes(out) == before
    assert shardwright("build", clips, out, *FLAGS, "--overwrite").returncode == 0
    assert hashes(out) == reference


def in_namespace(script, *arguments):
    """Runs a shell script that may mount, and for which root's power over files is gone."""
    unshare = ["unshare", "--mount", "--map-root-user"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no user namespaces")
    command = [*unshare, "sh", "-ec", script, "sh", *map(str, arguments)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("options", "words"),
    [("size=1400k", "disk space"), ("size=8k", "disk space"), ("ro", "Read-only file system")],
)
def test_a_small_or_read_only_disk_is_one_message(clips, tmp_path, options, words):
    script = 'mount -t tmpfs -o "$1" tmpfs "$2"; shift 2; "$@"'
    done = in_namespace(
        script, options, tmp_path, *COMMAND, "build", clips, tmp_path / "out", *FLAGS
    )
    assert done.returncode == 1
    assert words in done.stderr
    assert done.stderr.count("error:") == 1
    assert "Traceback" not in done.stderr


def test_an_unreadable_file_is_rejected(tmp_path):
    clips = class_folders(tmp_path / "clips", {"a": 12})
    (clips / "a" / "00003.wav").chmod(0)
    script = 'setpriv --bounding-set=-dac_override,-dac_read_search "$@"'
    done = in_namespace(script, *COMMAND, "build", clips, tmp_path / "out", "--no-transform")
    assert done.returncode == 0, done.stderr
    skipped = (tmp_path / "out" / "skipped.csv").read_text()
    assert "a/00003.wav,rejected" in skipped
    assert "Permission denied" in skipped
    (clips / "a" / "00003.wav").chmod(0o644)
    done = shardwright("build", clips, tmp_path / "out", "--no-transform", "--update")
    assert "12 found, 12 kept" in done.stdout


@pytest.mark.slow
def test_memory_does_not_follow_the_number_of_clips(tmp_path):
    def peak_mb(out):
        build = psutil.Popen(
            [*COMMAND, "build", tmp_path / "clips", out, *FLAGS[:3]], env=environment()
        )
        peak = 0
        while build.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [build, *build.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.02)
        assert build.returncode == 0
        shutil.rmtree(out)
        return peak / 1e6

    class_folders(tmp_path / "clips", dict.fromkeys("abc", 1000), frames=16000)
    small = peak_mb(tmp_path / "small")
    class_folders(tmp_path / "clips", dict.fromkeys("abc", 9000), first=1000, frames=16000)
    large = peak_mb(tmp_path / "large")
    shutil.rmtree(tmp_path / "clips")
    print(f"summed RSS: {small:.0f} MB for 3,000 clips, {large:.0f} MB for 30,000")
    assert large < min(1000, small + 250)
