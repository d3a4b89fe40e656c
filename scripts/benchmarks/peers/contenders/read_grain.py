"""Grain over ArrayRecord files, with threads and with processes."""

import functools
import itertools
from pathlib import Path
from typing import Any

import grain
import numpy as np
from absl import flags

from .decode import decode
from .epochs import BATCH_SIZE, BATCHES_AHEAD, Epoch


def threads(folder: str, work: str, workers: int) -> Epoch:
    """Grain advises few threads or none where the data is in memory, as in the page cache."""
    options = grain.ReadOptions(workers, workers * BATCHES_AHEAD)
    dataset = _batches(folder, work).to_iter_dataset(options)
    return lambda: dataset


def processes(folder: str, work: str, workers: int) -> Epoch:
    flags.FLAGS.mark_as_parsed()
    batches = _batches(folder, work)
    options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=BATCHES_AHEAD)
    dataset = batches.to_iter_dataset(grain.ReadOptions(0, 0))
    dataset = dataset.mp_prefetch(options, worker_init_fn=_wake_sooner)
    # A new iterator would start new workers. This keeps them, idle until the next epoch is begun.
    endless = iter(grain.experimental.RepeatIterDataset(dataset))
    return lambda: itertools.islice(endless, len(batches))


def _wake_sooner(worker: int, workers: int) -> None:
    """An idle worker polls for its next epoch. A trainer would not pay for that wait."""
    from grain._src.python.dataset.transformations import process_prefetch

    process_prefetch._PARENT_EXHAUSTED_WAIT_S = 0.02


def _batches(folder: str, work: str) -> Any:
    paths = sorted(map(str, Path(folder).glob("*.array_record")))
    examples = grain.MapDataset.source(grain.sources.ArrayRecordDataSource(paths)).shuffle(seed=0)
    return examples.map(functools.partial(_parse, work=work)).batch(BATCH_SIZE)


def _parse(record: bytes, work: str) -> tuple[np.ndarray, int]:
    return decode(memoryview(record)[4:], work), int.from_bytes(record[:4], "little")
