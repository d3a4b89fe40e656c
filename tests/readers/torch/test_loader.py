"""`torch_loader`, in the environment that has PyTorch and Lightning and no builder."""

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

from tests.files import ROOT
from tests.readers.samples import clips, pictures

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
    datasets = {"photos": pictures(), "masks": pictures(masks=True), "clips": clips(frames=None)}
    roots = json.dumps({name: data.root for name, data in datasets.items()})
    # The conftest files import the builder.
    command = [python, "-m", "pytest", "--noconftest", "--disable-warnings", HERE / "checks.py"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"DATASETS": roots}, timeout=600)
    assert done.returncode == 0


def run_ranks(python, program, folder, count, fatal_step=-1):
    """The last rank is killed at `fatal_step`, and the others fail with it."""
    folder.mkdir(exist_ok=True)
    shared = os.environ | {"PYTHONPATH": str(ROOT), "WORLD_SIZE": str(count), "MASTER_PORT": "0"}
    shared |= {"RENDEZVOUS": (folder / uuid.uuid4().hex).as_uri(), "OMP_NUM_THREADS": "1"}
    shared["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    ranks = [
        subprocess.Popen(
            [python, HERE / program, pictures().root, folder, str(step)],
            env=shared | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
        )
        for rank, step in enumerate([-1] * (count - 1) + [fatal_step])
    ]
    try:
        return [rank.wait(300) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def steps_in(folder):
    """Each step's images, rank after rank."""
    files = [sorted(folder.glob(f"{step}-*.npy")) for step in range(10)]
    return [np.concatenate([np.load(file) for file in step]) for step in files if step]


@pytest.mark.slow
@pytest.mark.parametrize("program", ["ddp_plain.py", "ddp_lightning.py"])
def test_two_ranks_that_are_killed_and_resumed_see_the_same_batches(python, program, tmp_path):
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    assert run_ranks(python, program, unbroken, 2) == [0, 0]
    assert run_ranks(python, program, broken, 2, fatal_step=4)[1] == -signal.SIGKILL
    # So that a step which is wrongly done again, or left out, shows.
    before = steps_in(broken)[:4]
    for file in broken.glob("*.npy"):
        file.unlink()
    shutil.copytree(broken, alone := tmp_path / "alone")
    assert run_ranks(python, program, broken, 2) == [0, 0]
    assert run_ranks(python, program, alone, 1) == [0]

    expected, weights = steps_in(unbroken), np.load(unbroken / "weights-0.npy")
    assert len({image.tobytes() for step in expected for image in step}) == 3 * 12
    np.testing.assert_equal(before + steps_in(broken), expected)
    np.testing.assert_equal(np.load(broken / "weights-1.npy"), weights)
    np.testing.assert_equal(before + steps_in(alone), expected)
    np.testing.assert_allclose(np.load(alone / "weights-0.npy"), weights, atol=1e-6)
