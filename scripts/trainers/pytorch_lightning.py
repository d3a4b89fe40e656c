"""Trains an image classifier under Lightning. Run again, it resumes at the exact batch.

torchrun --nproc-per-node 2 -m scripts.trainers.pytorch_lightning OUT FOLDER
"""

import argparse
import os
from typing import Any

import lightning
import torch
import torchmetrics
from lightning.pytorch.callbacks import ModelCheckpoint

from readers import open_dataset

from .pytorch import SmallClassifier
from .pytorch_ddp import AUGMENT, parse_arguments


class Classifier(lightning.LightningModule):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self.args, self.data = args, open_dataset(args.dataset)
        self.network = SmallClassifier(self.data)
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=len(self.data.classes))

    def _loader(self, split: str, **options: Any) -> Any:
        options |= {"supervised": True, "normalize": "imagenet", "image_size": self.args.image_size}
        batch_size = self.args.batch_size // self.trainer.world_size
        return self.data.torch_loader(split, batch_size, device=self.device, **options)

    def train_dataloader(self) -> Any:
        return self._loader("train", **AUGMENT)

    def val_dataloader(self) -> Any:
        return self._loader("validation")

    def training_step(self, batch: Any) -> Any:
        images, labels = batch
        return torch.nn.functional.cross_entropy(self.network(images), labels)

    def validation_step(self, batch: Any) -> None:
        images, labels = batch
        self.accuracy(self.network(images), labels)
        self.log("accuracy", self.accuracy, prog_bar=True)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), 0.01, momentum=0.9)


def main() -> None:
    args = parse_arguments(__doc__)
    torch.manual_seed(0)
    saver = ModelCheckpoint(
        args.folder, "last", every_n_train_steps=args.save_every, enable_version_counter=False
    )
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    trainer = lightning.Trainer(
        devices=ranks, max_epochs=args.epochs, callbacks=saver, logger=False
    )
    last = args.folder / "last.ckpt"
    trainer.fit(Classifier(args), ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    main()
