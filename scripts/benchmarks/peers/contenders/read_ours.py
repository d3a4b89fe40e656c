"""shardwright's two readers, with their defaults, over every split."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from readers import open_dataset

from .epochs import BATCH_SIZE, CROP_PX


def tf_dataset(folder: str, media: str, workers: int, epochs: int) -> Iterator[tuple[Any, Any]]:
    return _read("tf_dataset", folder, media, epochs)


def batches(folder: str, media: str, workers: int, epochs: int) -> Iterator[tuple[Any, Any]]:
    return _read("batches", folder, media, epochs)


def _read(method: str, folder: str, media: str, epochs: int) -> Iterator[tuple[Any, Any]]:
    splits = list(json.loads(Path(folder, "manifest.json").read_text())["splits"])
    options = {"image_size": (CROP_PX, CROP_PX), "crop": "random"} if media == "image" else {}
    dataset = getattr(open_dataset(folder), method)(
        splits, BATCH_SIZE, shuffle=True, epochs=epochs, features=[media, "label"], **options
    )
    # A generator expression would start the iterator, and its prefetching, before the clock.
    return _pairs(dataset, media)


def _pairs(dataset: Any, media: str) -> Iterator[tuple[Any, Any]]:
    for batch in dataset:
        yield batch[media], batch["label"]
