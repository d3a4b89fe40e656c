"""The accelerator benchmark's arithmetic and feeds, and whole runs at tiny sizes."""

import importlib.util
import inspect
import itertools
import json
import math
import os
import random
import subprocess
import sys
import venv
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from readers import open_dataset
from scripts.benchmarks.accelerator import timing
from scripts.benchmarks.accelerator.generated import generate
from scripts.benchmarks.accelerator.job import Job, read_batches
from scripts.benchmarks.accelerator.raw_files import RawFiles, draw_crop, load_clip
from scripts.benchmarks.accelerator.report import render, summarize
from scripts.benchmarks.accelerator.timing import CONSTANT, Result, Turn
from tests.files import ROOT, class_folders, write_clip

TINY = ["--examples=12", "--batch-size=8", "--image-size-px=32", "--steps=2", "--warmup-steps=2"]


def job_for(dataset="", raw_folder=""):
    return Job(dataset, raw_folder, 4, image_size_px=32, steps=3, warmup_steps=2, rounds=3)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return job_for(*generate("image", 12, tmp_path_factory.mktemp("photos")))


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    return job_for(*generate("audio", 12, tmp_path_factory.mktemp("clips")))


@pytest.fixture
def torch_python():
    python = os.environ.get("SHARDWRIGHT_TORCH_PYTHON")
    if not python and not importlib.util.find_spec("torch"):
        pytest.skip("install torch, or point SHARDWRIGHT_TORCH_PYTHON at a Python that has it")
    return python or sys.executable


def run(*command, status=0, **variables):
    environment = os.environ | variables
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == status, done.stderr[-3000:]
    return done


def benchmark(*arguments, **options):
    return run(sys.executable, "-m", "scripts.benchmarks.accelerator", *TINY, *arguments, **options)


def run_in(python, check, *jobs):
    """Runs a function that has its own imports, since that Python may have no pytest."""
    call = f"{check.__name__}(*{[asdict(job) for job in jobs]})"
    run(python, "-c", f"{inspect.getsource(check)}\n{call}")


def rows_of(constant_s, fed_s, on_cpu=False):
    turns = {CONSTANT: [Turn(s, 1) for s in constant_s], "fed": [Turn(s, 1) for s in fed_s]}
    return summarize(Result("F", "N", "D", on_cpu, turns), examples_per_turn=1000)


def test_waiting_is_measured_against_the_same_round():
    rows = rows_of([1, 2, 5], [2, 2.5, 4])
    assert rows[1].waiting_shares == pytest.approx([0.5, 0.2, -0.25])
    assert render(rows).splitlines()[2:4] == [
        "| F | N | D | constant batch | 500 (200 to 1,000) |  |  |",
        "| F | N | D | fed | 400 (250 to 500) | 20.0% (-25.0% to 50.0%) | rounds disagree |",
    ]


@pytest.mark.parametrize(
    ("fed_s", "verdict"),
    [([99, 101, 102], "met"), ([101, 101, 103], "rounds disagree"), ([102.1, 103, 200], "MISSED")],
)
def test_the_goal_is_met_only_if_every_round_waits_under_two_percent(fed_s, verdict):
    assert rows_of([100] * 3, fed_s)[1].verdict == verdict


def test_a_cpu_gets_a_caveat_and_no_verdict():
    rows = rows_of([1], [1], on_cpu=True)
    assert rows[1].verdict == ""
    assert "share the cores" in render(rows)
    assert "share the cores" not in render(rows_of([1], [1]))


def test_feeds_take_turns_and_only_finished_steps_after_the_warm_up_are_timed(monkeypatch):
    class Device:
        """Its clock moves only when it is waited for."""

        now_s = queued_s = 0

        def step(self, duration_s, labels):
            self.queued_s += duration_s

        def synchronize(self):
            self.now_s, self.queued_s = self.now_s + self.queued_s, 0
            return 0.5

        def perf_counter(self):
            return self.now_s

    log = []

    def feed(name, step_s):
        def start(seed):
            log.append(name)
            try:
                yield from [(100, None)] * 2
                yield from itertools.repeat((step_s, None))
            finally:
                log.append(".")

        return start

    device = Device()
    monkeypatch.setattr(timing, "time", device)
    feeds = {CONSTANT: feed("c", 1), "a": feed("a", 2), "b": feed("b", 5)}
    turns = timing.time_feeds(device, feeds, job_for())
    assert turns == {
        CONSTANT: [Turn(3, 0.5)] * 3,
        "a": [Turn(6, 0.5)] * 3,
        "b": [Turn(15, 0.5)] * 3,
    }
    assert "".join(log) == "c." + "c.a.b." + "a.b.c." + "b.c.a."


def test_the_data_loaders_crops_follow_the_recipe():
    random.seed(0)
    left, top, right, bottom = np.array([draw_crop(400, 380) for _ in range(2000)]).T
    assert (left.min(), top.min(), right.max(), bottom.max()) == (0, 0, 400, 380)
    shares, ratios = (right - left) * (bottom - top) / (400 * 380), (right - left) / (bottom - top)
    assert (shares.min(), shares.max()) == pytest.approx((0.08, 1), abs=0.03)
    assert (ratios.min(), ratios.max()) == pytest.approx((3 / 4, 4 / 3), abs=0.02)


def test_generated_shards_hold_the_raw_files(photos, clips):
    for job in (photos, clips):
        data = open_dataset(job.dataset)
        options = {"crop": "none", "image_size": 16} if job is photos else {}
        (batch,) = data.batches("train", 12, shuffle=False, **options)
        assert batch["id"].tolist() == list(range(12))
        for number, (media, label) in enumerate(zip(batch[data.kind], batch["label"], strict=True)):
            (path,) = Path(job.raw_folder, data.classes[label]).glob(f"{number}.*")
            if job is clips:
                assert np.array_equal(media, load_clip(str(path), 16000))
            else:
                assert media.mean() == pytest.approx(np.mean(Image.open(path)), abs=4)


def test_both_feeds_give_the_same_shapes_and_types(photos, clips):
    for job in (photos, clips):
        data = open_dataset(job.dataset)
        (media, _), (example, _) = next(read_batches(data, job, 0)), RawFiles(data, job)[0]
        assert (media.shape, media.dtype) == ((4, *example.shape), example.dtype)


def test_unfit_inputs_are_refused_before_any_training(photos, clips):
    for arguments, message in [
        (["--photos", clips.dataset, clips.raw_folder], "needs RGB images"),
        (["--clips", clips.dataset, photos.raw_folder], "such as class0/NAME.wav"),
        (["--batch-size=13"], "cannot fill a batch of 13"),
    ]:
        assert message in benchmark(*arguments, status=2).stderr


def test_an_absent_framework_is_skipped_by_name(tmp_path):
    venv.create(tmp_path, symlinks=True)
    done = benchmark("torch-audio", status=1, SHARDWRIGHT_TORCH_PYTHON=f"{tmp_path}/bin/python")
    assert f"Skipped torch-audio: {tmp_path}/bin/python has no torch." in done.stdout


def check_torch(photos, clips):
    import itertools
    import math

    import numpy as np
    import torch

    from readers import open_dataset
    from scripts.benchmarks.accelerator.job import Job, read_batches
    from scripts.benchmarks.accelerator.torch_networks import resnet18
    from scripts.benchmarks.accelerator.torch_training import TorchTrainer, make_feeds

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

    def take(batches):
        """All are held to the end, so that a reused buffer would show."""
        held = list(itertools.islice(batches, 7))
        return [[torch.as_tensor(part).cpu().numpy() for part in batch] for batch in held]

    for job in (Job(**photos), Job(**clips)):
        data = open_dataset(job.dataset)
        constant, reader, loader = make_feeds(data, job, device).values()
        np.testing.assert_equal(take(reader(1)), take(read_batches(data, job, 1)))
        np.testing.assert_equal(take(constant(1)), take(read_batches(data, job, 0))[:1] * 7)

    # The loader's second turn starts afresh, and goes on past the end of an epoch.
    take(loader(0))
    loaded = take(loader(1))
    (stored,) = data.batches("train", 12, supervised=True)
    expected = sorted(zip(map(bytes, stored[0]), stored[1], strict=True))
    for epoch in (loaded[:3], loaded[3:6]):
        found = [pair for x, y in epoch for pair in zip(map(bytes, x), y, strict=True)]
        assert sorted(found) == expected

    network = resnet18(1000)
    assert sum(weights.numel() for weights in network.parameters()) == 11_689_512
    images = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    assert network[0](images).is_contiguous(memory_format=torch.channels_last)
    trainer = TorchTrainer(network, device, mixed_precision=True)
    trainer.step(images.to(device), torch.tensor([0, 1], device=device))
    assert math.isfinite(trainer.synchronize())


def check_jax(photos):
    import functools
    import itertools

    import jax
    import numpy as np

    from readers import open_dataset
    from scripts.benchmarks.accelerator.jax_networks import initial_weights, resnet18
    from scripts.benchmarks.accelerator.jax_training import make_feeds
    from scripts.benchmarks.accelerator.job import Job, read_batches

    job = Job(**photos)
    data = open_dataset(job.dataset)
    _, reader = make_feeds(data, job).values()
    held = list(itertools.islice(reader(1), 7))
    assert all(isinstance(part, jax.Array) for batch in held for part in batch)
    expected = list(itertools.islice(read_batches(data, job, 1), 7))
    np.testing.assert_equal(jax.device_get(held), expected)

    weights = initial_weights(1000)
    assert sum(leaf.size for leaf in jax.tree.leaves(weights)) == 11_689_512
    # Only traced, since a CPU is slow in the type that an accelerator trains in.
    forward = functools.partial(resnet18, images=held[0][0], dtype=jax.numpy.bfloat16)
    gradients = jax.eval_shape(jax.grad(lambda weights: forward(weights).sum()), weights)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(gradients)} == {"float32"}


@pytest.mark.slow
def test_pytorch_gets_the_right_batches_in_order(torch_python, photos, clips):
    run_in(torch_python, check_torch, photos, clips)


@pytest.mark.slow
def test_jax_gets_the_right_batches_in_order(photos):
    run_in(sys.executable, check_jax, photos)


def assert_trains(tmp_path, feeds, classes, *arguments):
    table = benchmark(*arguments, "--rounds=1", "--json", tmp_path / "report.json").stdout
    rows = json.loads((tmp_path / "report.json").read_text())["rows"]
    assert len(rows) == feeds
    assert all(f"| {row['feed']} |" in table and math.isfinite(*row["losses"]) for row in rows)
    # Six steps on the constant batch do clearly better than a guess.
    assert rows[0]["losses"][0] < 0.8 * math.log(classes)


@pytest.mark.slow
def test_jax_trains_resnet(tmp_path):
    assert_trains(tmp_path, 2, 10, "jax-resnet")


@pytest.mark.slow
def test_pytorch_trains_resnet(torch_python, tmp_path):
    assert_trains(tmp_path, 3, 10, "torch-resnet")


@pytest.mark.slow
def test_pytorch_trains_on_built_clips_of_many_lengths(torch_python, tmp_path):
    from tests.building import quick_build

    raw = class_folders(tmp_path / "raw", {"no": 8, "yes": 8}, rate_hz=8000)
    write_clip(raw / "no" / "long.wav", 0, frames=9000, rate_hz=8000)
    recipe = {"audio": {"sample_rate_hz": 8000}, "split": {"validation": 0, "test": 0}}
    quick_build(raw, tmp_path / "out", recipe)
    assert_trains(tmp_path, 3, 2, "torch-audio", "--clips", tmp_path / "out", raw)
