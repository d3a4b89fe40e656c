"""What one process trains, on which inputs, and the reader's batches for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from readers import Dataset, open_dataset

# ImageNet's, on the scale of uint8 pixels.
PIXEL_MEAN = (123.7, 116.3, 103.5)
PIXEL_STD = (58.4, 57.1, 57.4)
RESNET_WIDTHS = (64, 64, 64, 128, 128, 256, 256, 512, 512)
"""Of the stem and the eight blocks. A block that doubles the width halves the size."""
LEARNING_RATE = 0.01
MOMENTUM = 0.9


@dataclass(frozen=True)
class Job:
    dataset: str
    raw_folder: str
    batch_size: int
    image_size_px: int
    steps: int
    warmup_steps: int
    rounds: int
    memory_mb: int | None = None


def open_for_training(root: str, kind: str) -> Dataset:
    """Raises ValueError if the networks cannot take the dataset."""
    data = open_dataset(root)
    channels, media = (3, "RGB images") if kind == "image" else (1, "mono audio")
    if data.features.get(kind, {}).get("channels") != channels or "label" not in data.features:
        raise ValueError(f"{root}: the benchmark needs {media}, with one label for each example.")
    if (data.examples("train").labels < 0).any():
        raise ValueError(f"{root}: some training examples have no label. Build it without them.")
    return data


def clip_frames(data: Dataset) -> int:
    """One length for all clips, or a step's time would depend on its batch."""
    audio = data.features["audio"]
    return audio.get("frames") or audio["sample_rate_hz"]


def reader_options(data: Dataset, job: Job, seed: int) -> dict[str, Any]:
    """For endless (media, labels): uint8 [batch, size, size, 3], or float32 [batch, frames].

    The networks normalise on the device, and put the channels first there.
    """
    options: dict[str, Any] = {"memory_mb": job.memory_mb} if job.memory_mb else {}
    if data.kind == "image":
        options |= {"image_size": job.image_size_px, "crop": "random_resized", "flip": True}
    elif not data.features["audio"].get("frames"):
        options |= {"duration_s": 1}
    supervised = data.kind, "label"
    return options | {"epochs": None, "remainder": "drop", "supervised": supervised, "seed": seed}


def read_batches(data: Dataset, job: Job, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return iter(data.batches("train", job.batch_size, **reader_options(data, job, seed)))
