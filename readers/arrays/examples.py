"""`Dataset.examples`."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..metadata import Metadata
from ..ops.crops import DRAWS
from ..options import Names, whole_number
from ..order.budget import EngineBudget
from ..order.permutation import derive_key, uniform_draws
from ..request import make_request
from ..selection import deliver, weigh
from .engine import Engine
from .transform import ArrayTransform

_OPTIONS = (
    *("seed", "weights", "features", "supervised"),
    *("image_size", "crop", "flip", "normalize", "cache"),
)


class Examples:
    """Examples in stored order. It holds no open file, so it can be forked and pickled."""

    def __init__(self, data: Metadata, split: Names, options: Mapping[str, Any]) -> None:
        self._request = request = make_request(data, split, options, _OPTIONS, order="indexed")
        self._engine = Engine(data, request, EngineBudget())
        normalize = request.options.normalize
        self._transform = ArrayTransform(request.folder, data.manifest) if normalize else None
        self._epoch = 0

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        request = self._request
        return f"<Examples {' + '.join(request.splits)} of {request.manifest['fingerprint']}>"

    def __len__(self) -> int:
        return len(self._engine.source.index)

    @property
    def labels(self) -> np.ndarray:
        """Each example's label, or -1, from the index: for a sampler of one's own."""
        return self._engine.source.index["label"].astype(np.int64)

    def set_epoch(self, epoch: int) -> None:
        """Random crops and flips follow from the seed, this epoch and the example's position."""
        self._epoch = whole_number("epoch", epoch, 0)

    def __getitem__(self, position: int) -> Any:
        request, position = self._request, operator.index(position)
        if not -len(self) <= position < len(self):
            raise IndexError(f"There is no example {position:,} among {len(self):,}.")
        numbers = np.array([position % len(self)])
        draws = None
        if request.pictures:
            key = derive_key("example", request.options.seed, self._epoch)
            draws = uniform_draws(key, numbers, DRAWS)
        batch = self._engine.arrays(numbers, draws)
        batch = weigh(np, np.take, request.selection, batch)
        return _first(deliver(request.selection, batch, self._transform, None, None))

    @staticmethod
    def collate(examples: Sequence[Any]) -> Any:
        """Stacks examples into NumPy arrays, zero-padding what varies in length."""
        first = examples[0]
        if isinstance(first, dict):
            return {name: Examples.collate([e[name] for e in examples]) for name in first}
        if isinstance(first, tuple):
            return tuple(Examples.collate(parts) for parts in zip(*examples, strict=True))
        if isinstance(first, np.ndarray):
            return _padded(examples)
        return None if first is None else np.array(examples, object if type(first) is str else None)


def _padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    padded = np.empty((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)], target[len(row) :] = row, 0
    return padded


def _first(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {name: value[0] for name, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(_first, batch))
    return None if batch is None else batch[0]
