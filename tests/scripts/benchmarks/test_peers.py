"""The benchmark's own logic. No test here depends on how fast anything is."""

import contextlib
import http.client
import io
import itertools
import json
import math
import os
import socket
import sys
import tarfile
import time
import wave
from collections import Counter
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from PIL import Image

from scripts.benchmarks.peers import (
    builders,
    inputs,
    outputs,
    read_plan,
    read_rows,
    serial_share,
    synthetic,
)
from scripts.benchmarks.peers.__main__ import main
from scripts.benchmarks.peers.bench import Bench
from scripts.benchmarks.peers.contenders import build_baseline
from scripts.benchmarks.peers.contenders.epochs import consume
from scripts.benchmarks.peers.processes import Run, measure
from scripts.benchmarks.peers.read_plan import Ratio, Reader, Row
from scripts.benchmarks.peers.resident import NoAnswerError, Resident
from scripts.benchmarks.peers.tables import Goal, ratio
from scripts.benchmarks.peers.turns import Epoch, Reading, compare_classes


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def clips(cache):
    return inputs.generate("wavs", 20, cache)


@pytest.fixture
def bench(cache, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield Bench(
            cache=cache,
            work=tmp_path,
            logs=tmp_path,
            environments=tmp_path,
            counts={"wavs": 20},
            own_files={},
            contenders={"ours"},
            workers=1,
            repeats=3,
            peer_repeats=3,
            time_limit_s=600,
            thorough=False,
            closed_port=closed.getsockname()[1],
            epochs=2,
        )


@pytest.fixture
def shard(clips, tmp_path):
    path = tmp_path / "0.tfrecord"
    build_baseline.write_shard([(name, 200) for name in clips.names], path, clips.folder, "audio")
    return path


def test_clips_are_distinct_seconds_and_the_same_in_a_set_of_any_size(clips, cache):
    data = [(clips.folder / name).read_bytes() for name in clips.names]
    assert len(set(data)) == 20
    with wave.open(io.BytesIO(data[0])) as file:
        assert file.getparams()[:4] == (1, 2, 16_000, 16_000)
    more = inputs.generate("wavs", 25, cache)
    assert len(list(more.folder.rglob("*.wav"))) == 25
    assert (more.folder / clips.names[7]).read_bytes() == data[7] == synthetic.make_wav(7)


def test_photos_have_a_real_photos_size_and_are_not_near_duplicates():
    photos = [synthetic.make_photo(number) for number in range(40)]
    assert 95_000 < np.mean([len(photo) for photo in photos]) < 125_000
    thumbnails = [Image.open(io.BytesIO(photo)).convert("L").resize((8, 8)) for photo in photos]
    hashes = [np.asarray(image) > np.median(image) for image in thumbnails]
    assert min((a != b).sum() for a, b in itertools.combinations(hashes, 2)) > 8


def test_tensorflow_and_the_checker_read_the_same_from_the_baselines_output(shard, clips):
    tf = pytest.importorskip("tensorflow")
    records = tf.data.TFRecordDataset(str(shard)).as_numpy_iterator()
    for record, ours, name in zip(records, outputs.read_shard(shard), clips.names, strict=True):
        features = tf.train.Example.FromString(record).features.feature
        assert features["label"].int64_list.value == [200]
        assert features["audio"].bytes_list.value == [(clips.folder / name).read_bytes()[44:]]
        assert ours == {"audio": features["audio"].bytes_list.value[0], "source": name.encode()}


def test_lost_repeated_and_cut_records_are_reported(shard, clips):
    whole = shard.read_bytes()
    size = len(whole) // 20
    for data, problem in [
        (whole, ""),
        (whole[2 * size :], "lost 2 of 20 records"),
        (whole[size:] + whole[-size:], "lost 1 of 20 records; 1 repeated or unknown records"),
        (whole[:-1], "unreadable output: 0.tfrecord is cut short"),
    ]:
        shard.write_bytes(data)
        assert builders.check_output(shard.parent, clips) == problem


def test_a_listed_skip_excuses_only_the_users_own_files(shard, clips):
    shard.write_bytes(shard.read_bytes()[shard.stat().st_size // 20 :])
    (shard.parent / "skipped.csv").write_text(f"source,status\n{clips.names[0]},duplicate\n")
    own = inputs.InputSet(clips.kind, clips.folder, clips.names, generated=False)
    assert builders.check_output(shard.parent, own) == ""
    assert builders.check_output(shard.parent, clips) == "lost 1 of 20 records"


def test_a_tar_sample_without_its_image_does_not_count(tmp_path):
    files = {"0.jpg": b"x", "0.json": b'{"source": "a"}', "1.json": b'{"source": "b"}'}
    with tarfile.open(tmp_path / "0.tar", "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    assert outputs.stored_sources(tmp_path, "image") == ["a"]


def test_a_reader_must_deliver_every_class_in_every_epoch():
    sources = {"a/0", "b/1", "b/2"}
    assert compare_classes([1, 2], sources) == ""
    assert compare_classes([1, 1], sources) == "delivered 2 of 3 examples"
    assert "classes" in compare_classes([3], sources)


def test_memory_is_summed_over_children_and_a_limit_ends_them_all(tmp_path):
    child = "import time; data = b'x' * 100_000_000; time.sleep(100)"
    parent = (
        "import subprocess, sys\n"
        f"command = [sys.executable, '-c', {child!r}]\n"
        "children = [subprocess.Popen(command, start_new_session=True) for _ in range(2)]\n"
        "print(*(child.pid for child in children), flush=True)\n"
        "children[0].wait()"
    )
    run = measure([sys.executable, "-c", parent], tmp_path / "log", limit_bytes=190e6)
    assert run.stopped_for == "memory"
    assert 190e6 < run.pss_bytes < 300e6
    for pid in map(int, (tmp_path / "log").read_text().split()):
        with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            psutil.Process(pid).wait(1)
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_command_is_stopped_at_its_time_limit(tmp_path):
    run = measure(["sleep", "100"], tmp_path / "log", limit_s=0.2)
    assert (run.stopped_for, run.exit_status) == ("time", -9)


@pytest.mark.parametrize(
    ("thorough", "runs"), [(False, [3, 1, 3, 1, 1]), (True, [3, 1, 3, 3, 3])], ids=str
)
def test_only_peers_that_could_be_the_best_are_finished_and_repeated(
    monkeypatch, bench, clips, thorough, runs
):
    seconds = {"ours": 50, "beam": 1, "tfds": 10, "img2dataset": 14, "tfds-beam": 40}

    def build(bench, contender, inputs, out, timing, workers, limit_s):
        timing.runs.append(Run(min(seconds[contender.name], limit_s)))
        timing.problem = "stopped" if seconds[contender.name] > limit_s else ""
        timing.problem += "lost records" if contender is builders.BEAM else ""

    monkeypatch.setattr(builders, "build", build)
    bench.contenders, bench.thorough = set(seconds), thorough
    by_name = {contender.name: contender for contender in builders.BUILDERS}
    for _ in range(2):  # The second race finds everything measured.
        timings = list(builders.race(bench, [by_name[name] for name in seconds], clips).values())
        assert [len(timing.runs) for timing in timings] == runs
    assert builders.best_time(timings[1:]) == 10
    assert timings[-1].problem == ("" if thorough else "stopped")


@pytest.mark.parametrize(("thorough", "slow_epochs"), [(False, 2), (True, 3)], ids=str)
def test_readers_take_turns_and_the_best_epoch_counts(
    monkeypatch, bench, clips, thorough, slow_epochs
):
    whole = sorted(Counter(name.split("/")[0] for name in clips.names).values())
    epochs = {
        "warmed": [(0.1, whole), (5, whole), (2, whole), (4, whole)],
        "slow": [(10, whole)] * 3,
        "lossy": [(1, whole), (1, whole[1:])],
    }
    warmed, slow, _ = readers = [
        Reader("ours", "warmed", "ours", source="files", warms_up=True),
        Reader("ours", "slow", "peer", source="files", most_epochs=2),
        Reader("ours", "lossy", "peer", source="files"),
    ]
    asked = []

    def start(name, command, port):
        title = name.split()[-1]

        def ask(limit_s):
            asked.append(title[0])
            seconds, class_counts = epochs[title].pop(0)
            return {"seconds": seconds, "first_batch_s": 0, "class_counts": class_counts}

        return Mock(ask=ask, peak_bytes=0, memory_bytes=lambda: 0, cpu_seconds=lambda: len(asked))

    monkeypatch.setattr(bench, "start", start)
    bench.epochs, bench.thorough = 3, thorough
    ratios = [Ratio(warmed, [slow], "at least", 5), Ratio(warmed, readers[1:], "over", 1)]
    table = read_rows.read(Row("clips", "wavs", "", "", ratios), bench)
    assert "".join(asked) == "w" + "wsl" * 2 + "ws"[: slow_epochs - 1]
    assert [line[1] for line in table.lines] == ["10.0", "2.00", ""]
    assert [goal.verdict for goal in table.goals] == ["met", "not measured"]
    assert [len(read["epochs"]) for read in bench.reads] == [3, slow_epochs, 2]
    assert "CPU seconds between two turns" in table.lines[0][-1]
    assert table.lines[2][-1] == "delivered 19 of 20 examples"


def test_a_goal_is_against_the_better_of_a_peers_modes():
    rates = {read_plan.BATCHES: 7, read_plan.USUAL: 2, read_plan.TUNED: 5}
    readings = {reader: Reading([Epoch(rate, 1, 0, 0, {})]) for reader, rate in rates.items()}
    wanted = Ratio(read_plan.BATCHES, [read_plan.USUAL, read_plan.TUNED], "at least", 1.75)
    goal = read_rows.judge("", wanted, readings)
    assert (goal.measured, goal.verdict) == (1.4, "MISSED")


def test_every_batch_must_have_the_works_shape_and_type():
    good = np.zeros((2, 5), np.float32), np.array([0, 1])
    assert consume(lambda: [good, good], (5,), "float32")["class_counts"] == [2, 2]
    for values in (good[0][:1], good[0][:, :4], good[0].astype(np.float64)):
        with pytest.raises(ValueError, match="The reader delivers"):
            consume(Mock(return_value=[good, (values, good[1])]), (5,), "float32")


def test_the_by_hand_readers_deliver_the_same_clips(shard, clips):
    pytest.importorskip("tensorflow")
    from scripts.benchmarks.peers.contenders import read_tensorflow

    pcm = [np.frombuffer((clips.folder / name).read_bytes()[44:], "<i2") for name in clips.names]
    for make in (read_tensorflow.usual, read_tensorflow.batch_first):
        [(values, _)] = make(str(shard.parent), "clips", 1)()
        assert sorted(values.numpy().tolist()) == sorted((np.stack(pcm) / 32768).tolist())


def test_a_residents_workers_count_while_they_live_and_after(tmp_path):
    worker = (
        "import time; data = b'x' * 100_000_000\n"
        "while time.process_time() < 0.3: pass\n"
        "print(flush=True); time.sleep(100)"
    )
    resident = _resident(
        tmp_path,
        "workers = []\n"
        "def answer():\n"
        "    for worker in workers: worker.kill(); worker.wait()\n"
        f"    workers.append(subprocess.Popen([sys.executable, '-c', {worker!r}], stdout=-1))\n"
        "    workers[-1].stdout.readline()\n"
        "    return workers[-1].pid",
    )
    with contextlib.closing(resident):
        resident.receive()
        resident.ask()
        last = psutil.Process(resident.ask())
        assert resident.cpu_seconds() > 0.55
        assert 95e6 < resident.peak_bytes < 150e6
    with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
        last.wait(1)
    assert not last.is_running() or last.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("answer", "limit_s", "problem"),
    [("sys.exit(3)", 60, "failed with status 3"), ("time.sleep(100)", 0.1, "stopped after")],
)
def test_a_resident_that_fails_or_hangs_is_reported(tmp_path, answer, limit_s, problem):
    with contextlib.closing(_resident(tmp_path, f"answer = lambda: {answer}")) as resident:
        resident.receive()
        with pytest.raises(NoAnswerError, match=problem):
            resident.ask(limit_s)


def _resident(folder, code):
    program = (
        "import subprocess, sys, time\n"
        "from scripts.benchmarks.peers.contenders.commands import answer_commands\n"
        f"{code}\nanswer_commands(answer)"
    )
    return Resident([sys.executable, "-c", program], folder / "log", os.environ)


def test_the_store_answers_as_s3_does_on_one_connection_and_counts(bench, tmp_path):
    (tmp_path / "out" / "index").mkdir(parents=True)
    (tmp_path / "out" / "index" / "a b").write_bytes(b"0123456789")
    command = bench.call("slow_store:serve", folder=tmp_path / "out", delay_s=0.03)
    with (
        contextlib.closing(bench.start("store", command)) as store,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", store.receive())) as client,
    ):

        def request(method="GET", target="/benchmark/out/index/a%20b", **headers):
            client.request(method, target, headers=headers)
            response = client.getresponse()
            return response.status, response.read(), response.headers

        start = time.perf_counter()
        head = request("HEAD")[2]
        assert time.perf_counter() - start >= 0.03
        assert head["Content-Length"] == "10"
        assert request(**{"If-Match": head["ETag"]})[:2] == (200, b"0123456789")
        for span, body in [("2-4", b"234"), ("7-", b"789"), ("-2", b"89"), ("9-99", b"9")]:
            assert request(Range=f"bytes={span}")[:2] == (206, body)
        assert request(Range="bytes=10-")[0] == 416
        assert request(**{"If-Match": '"other"'})[0] == 412
        assert request(target="/benchmark/out/b")[0] == 404
        listing = request(target="/benchmark?list-type=2&prefix=out/&delimiter=/")[1]
        assert b"<Prefix>out/index/</Prefix>" in listing
        totals = store.ask()
    assert (totals["requests"], totals["sent_bytes"]) == (10, 19)


def test_each_epoch_from_a_bucket_fetches_the_dataset_again(bench):
    pytest.importorskip("s3fs")
    wanted = read_plan.ROWS["read-bucket"].ratios[2]
    table = read_rows.read(Row("clips", "wavs", "", "", [wanted]), bench)
    assert [line[-1].split(",")[0] for line in table.lines] == ["complete", "complete"]
    assert table.goals[0].measured > 0
    remote, local = (read["epochs"] for read in bench.reads)
    assert [epoch["store"]["sent_bytes"] > 20 * 32_000 for epoch in remote] == [True, True]
    assert [epoch["store"] for epoch in local] == [{}, {}]


def test_the_speed_up_is_bounded_by_the_serial_steps_and_the_largest_folder():
    steps = {"Plan": 6, "Publish": 4, "Ingest": 60, "Assemble": 20, serial_share.LIST: 10}
    assert serial_share.serial_s(steps) == 10
    assert serial_share.speed_up(steps, 1, 0.5) == 1
    assert serial_share.speed_up(steps, 16, 0.5) == 5


@pytest.mark.slow
def test_the_serial_row_finds_every_step_in_a_real_builds_log(bench):
    bench.contenders, bench.counts = {"ours-tft"}, {"wavs": 20, "short-wavs": 20}
    table = serial_share.serial_share(bench)
    shares = {step: float(share.rstrip("%")) for step, _, share, _ in table.lines}
    assert all(share > 0 for step, share in shares.items() if step != serial_share.LIST)
    assert table.goals[0].verdict == "MISSED"


def test_a_goal_without_a_measurement_is_never_met():
    verdicts = [Goal("", value, "at most", 2).verdict for value in (2, 2.01, math.nan)]
    assert verdicts == ["met", "MISSED", "not measured"]
    assert math.isnan(ratio(-1, 4))


def test_a_run_on_a_users_folder_prints_and_saves_its_row(clips, tmp_path, capsys):
    flags = ["--rows", "wavs,photos", "--contenders", "baseline", "--repeats", "2"]
    assert main([str(clips.folder), "--cache", str(tmp_path), *flags]) == 0
    assert "### Build 20 WAVs" in capsys.readouterr().out
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results["rows"]) == ["wavs"]
    assert [(len(build["runs"]), build["problem"]) for build in results["builds"]] == [(2, "")]
    assert not list(tmp_path.glob("work-*"))


def test_a_folder_without_media_is_refused(tmp_path, capsys):
    assert main([str(tmp_path)]) == 2
    assert "found fewer than 10 WAVs or JPEGs" in capsys.readouterr().err
