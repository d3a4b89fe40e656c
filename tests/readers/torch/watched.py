"""Runs one rank of an example trainer, and saves what its network is given.

python -m tests.readers.torch.watched MODULE DATASET FOLDER ...
"""

import functools
import itertools
import os
import runpy
import signal
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

from scripts.trainers.pytorch import SmallClassifier

folder, rank, ranks = Path(sys.argv[3]), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
steps, validations = itertools.count(), itertools.count()


def watch(module, inputs):
    if not isinstance(module, SmallClassifier):
        return
    watch.network = module
    if not module.training:
        np.save(folder / f"validation-{next(validations)}-{rank}.npy", inputs[0])
    elif (step := next(steps)) == int(os.environ["FATAL_STEP"]):
        os.kill(os.getpid(), signal.SIGKILL)
    else:
        np.save(folder / f"train-{step}-{rank}.npy", inputs[0])


def through_a_file(init_process_group, *_, **__):
    """By default the ranks would meet at a server that listens beyond loopback."""
    init_process_group("gloo", os.environ["RENDEZVOUS"], rank=rank, world_size=ranks)


dist.init_process_group = functools.partial(through_a_file, dist.init_process_group)
torch.nn.modules.module.register_module_forward_pre_hook(watch)
sys.argv.pop(0)
runpy.run_module(sys.argv[0], run_name="__main__")
weights = torch.nn.utils.parameters_to_vector(watch.network.parameters())
np.save(folder / f"weights-{rank}.npy", weights.detach())
