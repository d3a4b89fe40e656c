"""`examples` draws new crops for a loader, and the same ones for everyone else."""

import multiprocessing
import os
import pickle
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

from readers.arrays.visits import Visits
from tests.files import ROOT
from tests.readers import samples

OPTIONS = {"crop": "random_resized", "image_size": 8, "features": "image"}


def crops(examples):
    return [example["image"].tobytes() for example in examples]


def test_a_loader_gets_the_indexed_crop_first_and_then_new_ones():
    examples = samples.pictures().examples("train", **OPTIONS)
    examples.set_epoch(2)
    plain = crops([examples[3]])
    drawn = crops(examples.__getitems__([3] * 4))
    assert drawn[:1] == plain == crops([examples[3]])
    assert len(set(drawn)) == 4
    copy = pickle.loads(pickle.dumps(examples))
    examples.set_epoch(2)
    assert crops(examples.__getitems__([3] * 4)) == drawn == crops(copy.__getitems__([3] * 4))


def _keep(visits):
    global shared
    shared = visits


def _visit(count):
    return [(shared.epoch, shared.count(1)) for _ in range(count)]


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_workers_that_persist_share_the_epoch_and_the_counts(start):
    visits = Visits(3)
    visits.count(0)
    with ProcessPoolExecutor(2, multiprocessing.get_context(start), _keep, [visits]) as pool:
        for epoch in (0, 7):
            visits.begin(epoch)
            found = [visit for some in pool.map(_visit, [2000] * 4) for visit in some]
            assert sorted(found) == [(epoch, number) for number in range(8000)]


_LOADER = """
import sys
from torch.utils.data import ConcatDataset, DataLoader
from readers import open_dataset

examples = open_dataset(sys.argv[1]).examples("train", **{options})
for start, dataset in [("fork", ConcatDataset([examples])), ("spawn", examples)]:
    loader = DataLoader(
        dataset, 2, sampler=[0, 1, 0, 0], num_workers=2, persistent_workers=True,
        multiprocessing_context=start,
    )
    def epoch():
        return [image.numpy().tobytes() for batch in loader for image in batch["image"]]
    examples.set_epoch(0)
    assert len(set(epoch() + epoch())) == 8
    examples.set_epoch(5)
    assert epoch()[1] == examples[1]["image"].tobytes()
"""


@pytest.mark.slow
def test_pytorch_with_persistent_workers():
    if not (python := os.environ.get("SHARDWRIGHT_TORCH_PYTHON")):
        pytest.skip("point SHARDWRIGHT_TORCH_PYTHON at a Python that has torch")
    command = [python, "-c", _LOADER.format(options=OPTIONS), samples.pictures().root]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
