"""The example trainers, each in processes of its own, as users start them."""

import importlib.util
import os
import re
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.files import ROOT
from tests.readers.samples import build_rows, write_wav

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tones():
    """Two pitches. 3 of the 21 test clips have the wrong label, so the best accuracy is 18 / 21."""

    def rows(folder):
        for n in range(85):
            rng = np.random.default_rng(n)
            wave = np.sin(np.arange(512) * (0.1, 0.9)[n % 2] + rng.uniform(0, 6))
            write_wav(folder / f"{n}.wav", (wave[:, None] * rng.uniform(6e3, 9e3)).astype("<i2"))
        return [
            {"path": f"{n}.wav", "label": (n + (n < 3)) % 2, "split": "test" if n < 21 else "train"}
            for n in range(85)
        ]

    return build_rows("tones", rows, {}).root


def start(trainer, *arguments, python=sys.executable):
    environment = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    return subprocess.Popen(
        [python, "-m", f"scripts.trainers.{trainer}", *map(str, arguments)],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process):
    try:
        output, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0, output[-3000:]
    assert "ran out of data" not in output
    return output


def figures(name, output):
    return [float(found) for found in re.findall(rf"test {name} ([\d.]+)", output)]


def accuracies(process):
    return figures("accuracy", output_of(process))


BEST = pytest.approx(18 / 21, abs=1e-5)


def test_keras_with_xla_and_several_steps_in_one_execution(tones):
    assert accuracies(start("keras_fit", tones, "--batch-size=16", "--xla")) == [BEST]


def test_two_replicas_evaluate_as_one_device_does(tones):
    output = output_of(start("replicas", tones, "--batch-size=16"))
    assert figures("accuracy", output) == [BEST, BEST]
    padded, alone = figures("cross-entropy", output)
    assert padded == pytest.approx(alone, rel=1e-3)


def test_two_workers_evaluate_as_one_device_does_and_each_writes_a_summary(tones, tmp_path):
    import tensorflow as tf
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    common = [tones, tmp_path, "--steps=60", "--batch-size=8", "--workers", *addresses]
    workers = [start("workers", *common, f"--index={index}") for index in (0, 1)]
    try:
        assert [accuracies(worker) for worker in workers] == [[BEST, BEST]] * 2
    finally:
        for worker in workers:
            worker.kill()
    counts = []
    for index in (0, 1):
        events = EventAccumulator(str(tmp_path / f"worker_{index}")).Reload()
        tags = events.Tags()["tensors"]
        assert {"accuracy/mean_over_batches", "accuracy/variance_over_batches"} < set(tags)
        counts.append(tf.make_ndarray(events.Tensors("examples")[0].tensor_proto).item())
    assert counts == [10, 11]


def test_pytorch(tones):
    python = os.environ.get("SHARDWRIGHT_TORCH_PYTHON")
    if not python and not importlib.util.find_spec("torch"):
        pytest.skip("install torch, or point SHARDWRIGHT_TORCH_PYTHON at a Python that has it")
    assert accuracies(start("pytorch", tones, python=python or sys.executable)) == [BEST]
