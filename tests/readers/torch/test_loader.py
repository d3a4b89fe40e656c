"""`torch_loader`, in the environment that has PyTorch and Lightning and no builder."""

import functools
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.files import ROOT
from tests.readers.samples import build_rows, clips, pictures, pixels_of

HERE = Path(__file__).parent


@pytest.fixture
def python():
    python = os.environ.get("SHARDWRIGHT_TORCH_PYTHON")
    if not python and not importlib.util.find_spec("lightning"):
        pytest.skip("install lightning, or point SHARDWRIGHT_TORCH_PYTHON at a Python that has it")
    return python or sys.executable


def test_without_pytorch_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for name in ("readers.torch", "readers.torch.loader"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(ImportError, match="pip install torch"):
        clips().torch_loader("train", 4)


@pytest.mark.slow
def test_in_one_process(python):
    from tests.readers.annotated import scenes
    from tests.readers.test_pairs_and_events import picture_pairs

    datasets = {"photos": pictures(), "masks": pictures(masks=True), "clips": clips(frames=None)}
    datasets |= {"scenes": scenes(masks=True), "pairs": picture_pairs(2, 1)}
    roots = json.dumps({name: data.root for name, data in datasets.items()})
    # The conftest files import the builder.
    command = [python, "-m", "pytest", "--noconftest", "--disable-warnings", HERE / "checks.py"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"DATASETS": roots}, timeout=600)
    assert done.returncode == 0


@functools.cache
def photos():
    """12 to train on, and 9 to validate on, which two ranks cannot share equally."""

    def rows(folder):
        for n in range(21):
            Image.fromarray(pixels_of(n)).save(folder / f"{n}.png")
        splits = ["train"] * 12 + ["validation"] * 9
        return [{"path": f"{n}.png", "label": n % 3, "split": splits[n]} for n in range(21)]

    return build_rows("photos", rows, {"shards": {"count": 3}})


def run_ranks(python, trainer, folder, count, fatal_step=-1):
    """The last rank is killed at `fatal_step`, and the others fail with it."""
    folder.mkdir(exist_ok=True)
    shared = os.environ | {"WORLD_SIZE": str(count), "MASTER_PORT": "0", "OMP_NUM_THREADS": "1"}
    shared |= {"RENDEZVOUS": (folder / uuid.uuid4().hex).as_uri(), "CUDA_VISIBLE_DEVICES": ""}
    shared["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    command = [python, "-m", "tests.readers.torch.watched", f"scripts.trainers.{trainer}"]
    flags = ["--epochs=3", "--batch-size=4", "--image-size=8", "--save-every=1"]
    ranks = [
        subprocess.Popen(
            [*command, photos().root, folder, *flags],
            cwd=ROOT,
            env=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank), "FATAL_STEP": str(step)},
        )
        for rank, step in enumerate([-1] * (count - 1) + [fatal_step])
    ]
    try:
        return [rank.wait(600) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def steps_in(folder, kind="train"):
    """Each step's images, rank after rank."""
    files = [sorted(folder.glob(f"{kind}-{step}-*.npy")) for step in range(20)]
    return [np.concatenate([np.load(file) for file in step]) for step in files if step]


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["pytorch_ddp", "pytorch_lightning"])
def test_two_ranks_that_are_killed_and_resumed_see_the_same_batches(python, trainer, tmp_path):
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    assert run_ranks(python, trainer, unbroken, 2) == [0, 0]
    assert run_ranks(python, trainer, broken, 2, fatal_step=4)[1] == -signal.SIGKILL
    before = steps_in(broken)[:4]
    for file in broken.glob("*.npy"):
        file.unlink()
    shutil.copytree(broken, alone := tmp_path / "alone")
    assert run_ranks(python, trainer, broken, 2) == [0, 0]
    assert run_ranks(python, trainer, alone, 1) == [0]

    expected, weights = steps_in(unbroken), np.load(unbroken / "weights-0.npy")
    assert len({image.tobytes() for step in expected for image in step}) == 3 * 12
    np.testing.assert_equal(before + steps_in(broken), expected)
    np.testing.assert_equal(np.load(broken / "weights-1.npy"), weights)
    np.testing.assert_equal(before + steps_in(alone), expected)
    np.testing.assert_allclose(np.load(alone / "weights-0.npy"), weights, atol=1e-6)
    if trainer == "pytorch_lightning":
        options = {"normalize": "imagenet", "image_size": 8, "channels_first": True}
        (held,) = photos().batches("validation", 9, **options)
        np.testing.assert_equal(np.vstack(steps_in(unbroken, "validation")[-3:]), held["image"])
