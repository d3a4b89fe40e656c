"""DALI on the CPU, over shardwright's own shards, with the operators of its ResNet-50 example."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import fn, pipeline_def, tfrecord, types

from .epochs import (
    BATCH_SIZE,
    BATCHES_AHEAD,
    CROP_AREAS,
    CROP_PX,
    CROP_RATIOS,
    SHUFFLE_BUFFER,
    Epoch,
    media_of,
)


def read(folder: str, work: str, workers: int, indexes: str) -> Epoch:
    splits = json.loads(Path(indexes, "paths.json").read_text()).values()
    paths = {
        key: [path for split in splits for path in split[key]] for key in ("path", "index_path")
    }
    examples = sum(len(Path(index).read_bytes().splitlines()) for index in paths["index_path"])
    steps = math.ceil(examples / BATCH_SIZE)
    ahead = min(BATCHES_AHEAD, steps)
    pipeline = _pipeline(
        paths,
        work,
        batch_size=BATCH_SIZE,
        num_threads=workers,
        device_id=None,
        prefetch_queue_depth=ahead,
    )
    pipeline.build()
    scheduled = consumed = 0

    def epoch() -> Iterator[tuple[Any, Any]]:
        """DALI's own iterators would run on into the next epoch, off the clock."""
        nonlocal scheduled, consumed
        end = consumed + steps
        for step in range(steps):
            while scheduled < min(consumed + ahead, end):
                pipeline.schedule_run()
                # The first call fills the queue, and each later one adds a batch.
                scheduled += 1 if scheduled else ahead
            outputs = pipeline.share_outputs()
            consumed += 1
            # The last batch is padded, so that each epoch starts with a new one.
            real = examples - step * BATCH_SIZE
            values, labels = (np.asarray(output.as_tensor())[:real] for output in outputs)
            yield values, labels
            pipeline.release_outputs()

    return epoch


@pipeline_def
def _pipeline(paths: dict[str, list[str]], work: str) -> tuple[Any, Any]:
    media = media_of(work)
    example = fn.readers.tfrecord(
        **paths,
        features={
            media: tfrecord.FixedLenFeature((), tfrecord.string, ""),
            "label": tfrecord.FixedLenFeature((), tfrecord.int64, -1),
        },
        random_shuffle=True,
        initial_fill=SHUFFLE_BUFFER,
        pad_last_batch=True,
    )
    decode = {"clips": _samples, "imagenet": _resized_crop}[work]
    return decode(example[media]), example["label"]


def _samples(data: Any) -> Any:
    return fn.reinterpret(data, dtype=types.INT16) * (1 / 32768)


def _resized_crop(jpeg: Any) -> Any:
    box = fn.decoders.image_random_crop(
        jpeg, random_area=CROP_AREAS, random_aspect_ratio=CROP_RATIOS, num_attempts=100
    )
    # The other readers' bilinear resize filters no more than this.
    pixels = fn.resize(box, size=(CROP_PX, CROP_PX), antialias=False)
    return fn.flip(pixels, horizontal=fn.random.coin_flip())
