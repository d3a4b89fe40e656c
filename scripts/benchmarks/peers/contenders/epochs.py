"""Consumes a reader's batches, the same way for every reader, and notes what arrived and when."""

import importlib
import json
import time
from collections import Counter

import numpy as np

from .convert import SAMPLE_RATE_HZ

BATCH_SIZE = 128
CROP_PX = 224
SHUFFLE_BUFFER = 2_000
DELIVERED = {"audio": ((SAMPLE_RATE_HZ,), "float32"), "image": ((CROP_PX, CROP_PX, 3), "uint8")}


def consume(
    reader: str, folder: str, media: str, workers: int, epochs: int, examples: int, result: str
) -> None:
    """`reader` is MODULE:FUNCTION, and returns an iterable of (media, labels) batches."""
    module, function = reader.split(":")
    make = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    batches = make(folder, media, workers, epochs)
    labels: list[np.ndarray] = []
    rates: list[float] = []
    count, counted, since = 0, 0, time.perf_counter()
    for values, batch_labels in batches:
        if not labels:
            found = (tuple(values.shape[1:]), values.dtype.name)
            if found != DELIVERED[media]:
                raise ValueError(f"The reader delivers {found}, not {DELIVERED[media]}")
        labels.append(np.asarray(batch_labels))
        count += len(labels[-1])
        if count >= examples * (len(rates) + 1):
            now = time.perf_counter()
            rates.append((count - counted) / (now - since))
            counted, since = count, now
    class_counts = Counter(np.concatenate(labels).tolist())
    with open(result, "w") as file:
        json.dump({"rates": rates, "class_counts": sorted(class_counts.values())}, file)
