"""One rank of a DDP run that saves after each step: ddp_plain.py DATASET FOLDER FATAL_STEP"""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

from readers import open_dataset

dataset, folder, fatal_step = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
loader = open_dataset(dataset).torch_loader(
    "train", 4 // ranks, supervised=True, image_size=8, crop="random_resized", flip=True
)
dist.init_process_group("gloo", os.environ["RENDEZVOUS"], rank=rank, world_size=ranks)

torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8 * 8 * 3, 3))
optimizer, step = torch.optim.SGD(model.parameters(), 0.01), 0
if (folder / "last.pt").exists():
    checkpoint = torch.load(folder / "last.pt")
    model.load_state_dict(checkpoint["model"])
    loader.load_state_dict(checkpoint["loader"])
    step = checkpoint["step"]

for _ in range(loader.epoch, 3):
    for images, labels in loader:
        if step == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)
        np.save(folder / f"{step}-{rank}.npy", images)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images.flatten(1) / 255), labels).backward()
        optimizer.step()
        step += 1
        if rank == 0:
            checkpoint = {"model": model.state_dict(), "loader": loader.state_dict(), "step": step}
            torch.save(checkpoint, folder / "last.pt")
np.save(folder / f"weights-{rank}.npy", model.module.weight.detach())
dist.destroy_process_group()
