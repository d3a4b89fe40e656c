"""From a batch of one to an example, and from examples to a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..format.transform import Batch
from ..request import Request
from ..selection import DETECTOR_NAMES


def without_padding(request: Request, batch: Batch) -> Batch:
    """A batch of one, with exactly its own boxes or events, which may be none."""
    lengths = {name: f"{f.belongs_to}_length" for name, f in request.annotations.items()}
    return batch | {name: batch[name][:, : batch[length][0]] for name, length in lengths.items()}


class Collate:
    """Stacks examples into NumPy arrays, and pads as a batch is padded. It can be pickled."""

    def __init__(self, request: Request | None = None) -> None:
        self._padding: Any = None
        if request is None:
            return
        selection = request.selection
        paddings = {name: feature.padding for name, feature in request.annotations.items()}
        if selection.weighted_by in paddings:
            paddings["weight"] = 0
        self._padding = paddings
        if selection.for_detector:
            self._padding = None, {key: paddings[name] for key, name in DETECTOR_NAMES.items()}
        elif selection.supervised:
            parts = (*selection.supervised, "weight")
            self._padding = [paddings.get(p) if isinstance(p, str) else paddings for p in parts]

    def __call__(self, examples: Sequence[Any]) -> Any:
        return _stacked(examples, self._padding)


def _stacked(examples: Sequence[Any], padding: Any) -> Any:
    """`padding` is nested like an example, with a number for each annotation."""
    first = examples[0]
    if isinstance(first, dict):
        paddings = padding if isinstance(padding, Mapping) else {}
        return {name: _stacked([e[name] for e in examples], paddings.get(name)) for name in first}
    if isinstance(first, tuple):
        by_place = dict(enumerate(padding)) if isinstance(padding, Sequence) else {}
        columns = enumerate(zip(*examples, strict=True))
        return tuple(_stacked(parts, by_place.get(place)) for place, parts in columns)
    if isinstance(first, np.ndarray):
        return _padded(examples, padding if isinstance(padding, int) else None)
    return None if first is None else np.array(examples, object if type(first) is str else None)


def _padded(rows: Sequence[np.ndarray], padding: int | None) -> np.ndarray:
    longest = max(int(padding is not None), *map(len, rows))
    if len({row.shape[1:] for row in rows}) > 1:  # Audio with its channels first.
        return np.ascontiguousarray(_padded([row.T for row in rows], padding).swapaxes(1, 2))
    padded = np.empty((len(rows), longest, *rows[0].shape[1:]), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)], target[len(row) :] = row, padding or 0
    return padded
