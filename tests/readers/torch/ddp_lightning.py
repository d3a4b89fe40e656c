"""As ddp_plain.py, under Lightning. It also validates on shares of unequal size."""

import os
import signal
import sys
from pathlib import Path

import lightning
import numpy as np
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint

from readers import open_dataset

data, folder, fatal_step = open_dataset(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8 * 8 * 3, 3)
        self.mean = torchmetrics.MeanMetric()

    def training_step(self, batch):
        images, labels = batch
        if self.global_step == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)
        np.save(folder / f"{self.global_step}-{rank}.npy", images)
        return torch.nn.functional.cross_entropy(self.layer(images.flatten(1) / 255), labels)

    def validation_step(self, batch):
        self.mean(batch["n"])
        self.log("mean", self.mean)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


train = data.torch_loader(
    "train", 4 // ranks, supervised=True, image_size=8, crop="random_resized", flip=True
)
nine = data.where(n=list(range(9))).torch_loader("train", 4, features="n", shuffle=False)
# Lightning would do this too, but with a server that listens beyond loopback.
torch.distributed.init_process_group("gloo", os.environ["RENDEZVOUS"], rank=rank, world_size=ranks)
trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=ranks,
    max_epochs=3,
    logger=False,
    callbacks=ModelCheckpoint(folder, "last", every_n_train_steps=1, enable_version_counter=False),
)
torch.manual_seed(0)
last = folder / "last.ckpt"
trainer.fit(model := Classifier(), train, nine, ckpt_path=last if last.exists() else None)
assert abs(trainer.callback_metrics["mean"] - 4) < 1e-5, trainer.callback_metrics
np.save(folder / f"weights-{rank}.npy", model.layer.weight.detach())
