"""Trains in PyTorch from a constant batch, from `batches` and from a DataLoader."""

import sys
from typing import Any

import torch
from torch.utils.data import DataLoader, RandomSampler

from readers import Dataset
from readers.cores import usable_cores

from .job import LEARNING_RATE, MOMENTUM, Job, read_batches
from .raw_files import RawFiles
from .timing import CONSTANT, Feed, Result, constant_feed, time_feeds
from .torch_networks import audio_network, resnet18
from .torch_upload import Uploader


class TorchTrainer:
    def __init__(self, network: Any, device: Any, mixed_precision: bool) -> None:
        self._network = network.to(device)
        self._optimizer = torch.optim.SGD(network.parameters(), LEARNING_RATE, MOMENTUM)
        self._device = device
        self._mixed_precision = mixed_precision

    def step(self, media: Any, labels: Any) -> None:
        self._optimizer.zero_grad()
        with torch.autocast(self._device.type, torch.bfloat16, self._mixed_precision):
            loss = torch.nn.functional.cross_entropy(self._network(media), labels)
        loss.backward()
        self._optimizer.step()
        self._loss = loss.detach()

    def synchronize(self) -> float:
        # This copy is queued on the steps' stream, behind the last update of the weights.
        return self._loss.item()


def make_feeds(data: Dataset, job: Job, device: Any) -> dict[str, Feed]:
    upload = Uploader(device)
    files: Any = RawFiles(data, job)
    loader = DataLoader(
        files,
        job.batch_size,
        # One shuffle after another, or its workers would stop at the end of each short epoch.
        sampler=RandomSampler(files, num_samples=sys.maxsize),
        num_workers=usable_cores(),
        pin_memory=device.type == "cuda",
        persistent_workers=True,
    )
    feeds: dict[str, Feed] = {
        "`batches`": lambda seed: upload(read_batches(data, job, seed)),
        "`DataLoader` on raw files": lambda seed: upload(loader),
    }
    return {CONSTANT: constant_feed(feeds["`batches`"])} | feeds


def measure(data: Dataset, job: Job) -> Result:
    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda" if on_gpu else "cpu")
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    name, build = ("ResNet-18", resnet18) if data.kind == "image" else ("audio", audio_network)
    # Most CPUs only emulate bfloat16, which is slower than float32.
    trainer = TorchTrainer(build(len(data.classes)), device, mixed_precision=on_gpu)
    return Result(
        framework=f"PyTorch {torch.__version__}",
        network=name,
        device=torch.cuda.get_device_name() if on_gpu else "cpu",
        on_cpu=not on_gpu,
        turns=time_feeds(trainer, make_feeds(data, job, device), job),
    )
