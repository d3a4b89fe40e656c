"""shardwright's readers, with their defaults, over every split."""

import importlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from readers import open_dataset

from .epochs import AUDIO_OPS, BATCH_SIZE, CROP_PX, Epoch, media_of

_OPTIONS: dict[str, dict[str, Any]] = {
    "clips": {},
    "imagenet": {"image_size": CROP_PX, "crop": "random_resized", "flip": True},
    "crop": {"image_size": CROP_PX, "crop": "random"},
}


def read(
    folder: str, work: str, workers: int, method: str, reopen: bool = False, **options: Any
) -> Epoch:
    """With `reopen`, each epoch opens the dataset anew, on the clock, and so keeps nothing."""
    media, seeds = media_of(work), itertools.count()
    options |= _OPTIONS[work] | {"shuffle": True, "features": [media, "label"]}
    if method == "tf_dataset":
        # Off the clock and out of the epochs' memory, as for the peers.
        importlib.import_module("tensorflow")

    def make() -> Any:
        data = open_dataset(folder)
        return getattr(data, method)(data.splits, BATCH_SIZE, seed=next(seeds), **options)

    kept = None if reopen else make()

    def epoch() -> Iterator[tuple[Any, Any]]:
        for batch in make() if kept is None else kept:
            yield batch[media], batch["label"]

    return epoch


def torch_loader(folder: str, work: str, workers: int, ops: str = "", **options: Any) -> Epoch:
    media, data = media_of(work), open_dataset(folder)
    options |= _OPTIONS[work] | ({"ops": AUDIO_OPS[ops]} if ops else {})
    loader = data.torch_loader(
        data.splits, BATCH_SIZE, shuffle=True, supervised=(media, "label"), **options
    )

    def epoch() -> Iterator[tuple[Any, Any]]:
        for values, labels in loader:
            # A view, in the shape that every reader is checked for.
            yield (values.movedim(1, -1) if media == "image" else values).numpy(), labels.numpy()

    return epoch


def write_dali_index(folder: str, out: str) -> None:
    """Also saves the paths of the shards and their indexes, for DALI's own environment."""
    data = open_dataset(folder)
    paths = data.write_dali_index(out)
    Path(out, "paths.json").write_text(json.dumps(paths, default=str))
