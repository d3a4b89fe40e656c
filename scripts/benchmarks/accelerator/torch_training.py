"""Trains in PyTorch from a constant batch, from `torch_loader` and from a DataLoader."""

import sys
from collections.abc import Generator
from typing import Any

import torch
from torch.utils.data import DataLoader, RandomSampler

from readers import Dataset
from readers.cores import usable_cores

from .job import LEARNING_RATE, MOMENTUM, Job, reader_options
from .raw_files import RawFiles
from .timing import CONSTANT, Feed, Result, constant_feed, time_feeds
from .torch_networks import audio_network, resnet18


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

    def from_shards(seed: int) -> Generator[Any, None, None]:
        options = reader_options(data, job, seed) | {"device": device, "channels_first": False}
        yield from data.torch_loader("train", job.batch_size, **options)

    def from_files(seed: int) -> Generator[Any, None, None]:
        """Copies one batch ahead on a side stream, so that the two feeds differ only in reading."""
        waiting = None
        for batch in loader:
            with backend.stream(side_stream):
                tensors = [part.to(device, non_blocking=True) for part in batch]
            if waiting:
                yield waiting
            backend.current_stream().wait_stream(side_stream)
            for tensor in tensors if device.type == "cuda" else ():
                tensor.record_stream(backend.current_stream())
            waiting = tensors

    backend = torch.get_device_module(device)
    side_stream = backend.Stream()
    feeds: dict[str, Feed] = {
        "`torch_loader`": from_shards,
        "`DataLoader` on raw files": from_files,
    }
    return {CONSTANT: constant_feed(from_shards)} | feeds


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
