"""WebDataset and Grain. Both decode with OpenCV, which is quicker than their examples' Pillow."""

import functools
import glob
import math
import mmap
import multiprocessing
import os
import queue
import random
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from .epochs import BATCH_SIZE, CROP_PX, DELIVERED, SHUFFLE_BUFFER

BATCHES_AHEAD = 2


def decode(data: bytes | memoryview, media: str) -> np.ndarray:
    if media == "audio":
        return np.frombuffer(data, "<i2") * np.float32(1 / 32768)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    assert pixels is not None
    top, left = (random.randint(0, side - CROP_PX) for side in pixels.shape[:2])
    return pixels[top : top + CROP_PX, left : left + CROP_PX]


def webdataset_workers(folder: str, media: str, workers: int, epochs: int) -> Iterator[Any]:
    """WebDataset's docs leave parallelism to PyTorch's DataLoader.

    To spare a 5 GB install this does what DataLoader does: forked workers share out the shards,
    and stack each batch into shared memory.
    """
    import webdataset

    context = multiprocessing.get_context("fork")
    shape, dtype = DELIVERED[media]
    shape = (workers * (BATCHES_AHEAD + 1), BATCH_SIZE, *shape)
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize)
    slots = np.frombuffer(memory, dtype).reshape(shape)
    free, full = context.Queue(), context.Queue()

    def work(shards: list[str]) -> None:
        dataset = (
            webdataset.WebDataset(shards, shardshuffle=len(shards), workersplitter=None)
            .shuffle(SHUFFLE_BUFFER // workers)
            .map(lambda sample: (decode(sample["data"], media), int(sample["cls"])))
            .batched(BATCH_SIZE, collation_fn=None)
        )
        for _ in range(epochs):
            for batch in dataset:
                values, labels = zip(*batch, strict=True)
                slot = free.get()
                np.stack(values, out=slots[slot, : len(labels)])
                full.put((slot, labels))
        full.put(None)

    def receive() -> Iterator[Any]:
        paths = _files(folder, "*.tar")
        shares = [paths[n::workers] for n in range(min(workers, len(paths)))]
        processes = [context.Process(target=work, args=[share], daemon=True) for share in shares]
        for process in processes:
            process.start()
        for slot in range(len(slots)):
            free.put(slot)
        running = len(processes)
        while running:
            try:
                message = full.get(timeout=1)
            except queue.Empty:
                if any(process.exitcode for process in processes):
                    raise RuntimeError("A WebDataset worker failed") from None
                continue
            if message is None:
                running -= 1
            else:
                slot, labels = message
                yield slots[slot, : len(labels)], labels
                free.put(slot)

    return receive()


def grain_threads(folder: str, media: str, workers: int, epochs: int) -> Any:
    return _grain_batches(folder, media, epochs, threads=workers)


def grain_processes(folder: str, media: str, workers: int, epochs: int) -> Any:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=BATCHES_AHEAD)
    return _grain_batches(folder, media, epochs, threads=0).mp_prefetch(options)


def _grain_batches(folder: str, media: str, epochs: int, threads: int) -> Any:
    """Grain advises few threads or none where the data is in memory, as in the page cache."""
    import grain

    source = grain.sources.ArrayRecordDataSource(_files(folder, "*.array_record"))
    examples = grain.MapDataset.source(source).shuffle(seed=0).repeat(epochs)
    batches = examples.map(functools.partial(_parse, media=media)).batch(BATCH_SIZE)
    return batches.to_iter_dataset(grain.ReadOptions(threads, threads * BATCHES_AHEAD))


def _parse(record: bytes, media: str) -> tuple[np.ndarray, int]:
    return decode(memoryview(record)[4:], media), int.from_bytes(record[:4], "little")


def _files(folder: str, pattern: str) -> list[str]:
    return [os.path.join(folder, name) for name in sorted(glob.glob(pattern, root_dir=folder))]
