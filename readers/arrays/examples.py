"""`Dataset.examples`."""

import operator
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xxhash

from ..errors import OptionError
from ..metadata import Metadata
from ..ops.crops import DRAWS
from ..options import Names, whole_number
from ..order.budget import EngineBudget
from ..order.permutation import derive_key, uniform_draws
from ..selection import deliver, weigh
from ..settling import make_request
from .changes.draws import Occasion
from .collate import Collate, without_padding
from .engine import Engine
from .indexed import clip_lengths
from .tables import Columns, class_column
from .transform import ArrayTransform
from .visits import Visits

_OPTIONS = (
    *("seed", "weights", "features", "supervised"),
    *("image_size", "crop", "flip", "normalize", "cache", "box_format", "channels_first"),
    *("ops", "duration_s"),
)


def _is_loader_worker() -> bool:
    torch_data = sys.modules.get("torch.utils.data")
    return bool(torch_data and torch_data.get_worker_info())


class Examples:
    """Examples in stored order. It holds no open shard, so it can be forked and pickled.

    `[i]` always gives the same, as Grain needs. PyTorch's loader gets that the first time, and
    then new random draws whenever it comes back to `i`.
    """

    collate = Collate()

    def __init__(self, data: Metadata, split: Names, options: Mapping[str, Any]) -> None:
        self._request = request = make_request(data, split, options, _OPTIONS, order="indexed")
        if request.mixed_target:
            raise OptionError(
                "mixup and cutmix blend the examples of a batch, and this gives them one by one. "
                "Use batches or torch_loader."
            )
        self._engine = Engine(data, request, EngineBudget())
        normalize = request.options.normalize
        self._transform = ArrayTransform(request.folder, request.manifest) if normalize else None
        self._data, self.collate = data, Collate(request)
        settled = request.options
        is_random = settled.flip or settled.ops or str(settled.crop).startswith("random")
        self._visits = Visits(request.examples if is_random else 0)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        request, of = self._request, self._request.manifest["fingerprint"]
        if request.members is not None or list(self._data._parts_of(request.splits)) != [
            *request.splits
        ]:
            members = b"" if request.members is None else request.members.tobytes()
            files = repr([shard.file for shard in request.shards]).encode()
            of = f"view {xxhash.xxh3_64_hexdigest(files + members)} of {of}"
        return f"<Examples {' + '.join(request.splits)} of {of}>"

    def __len__(self) -> int:
        return self._request.examples

    @property
    def labels(self) -> np.ndarray:
        """For a sampler of one's own: each example's label or -1, or uint8 [examples, classes]."""
        data, request = self._data, self._request
        if (name := class_column(data.manifest)) in ("labels", "box_labels"):
            return Columns(data, data._parts_of(request.splits))[name].view(np.uint8)
        labels = self._engine.source.index["label"].astype(np.int64)
        return labels if request.members is None else labels[request.members]

    @property
    def lengths(self) -> np.ndarray:
        """Each clip's number of samples, before any of `ops` changes it."""
        if frames := self._request.duration_frames:
            return np.full(len(self), frames)
        return clip_lengths(self._data, self._request.splits, "lengths")

    def set_epoch(self, epoch: int) -> None:
        """All that is random follows from the seed, this epoch and the example."""
        self._visits.begin(whole_number("epoch", epoch, 0))

    def __getitem__(self, position: int) -> Any:
        # A wrapper around this dataset hides `__getitems__` from the loader.
        return self._example(position, _is_loader_worker())

    def __getitems__(self, positions: Iterable[int]) -> list[Any]:
        """What PyTorch's loader calls."""
        return [self._example(position, True) for position in positions]

    def _example(self, position: int, is_counted: bool) -> Any:
        request, position = self._request, operator.index(position)
        if not -len(self) <= position < len(self):
            raise IndexError(f"There is no example {position:,} among {len(self):,}.")
        positions, draws = np.array([position % len(self)]), None
        epoch, earlier = self._visits.epoch, self._visits.count(positions[0]) if is_counted else 0
        if request.is_cropped:
            key = derive_key("example", request.options.seed, epoch)
            draws = uniform_draws(derive_key(key, earlier) if earlier else key, positions, DRAWS)
        numbers = positions if request.members is None else request.members[positions]
        batch = self._engine.arrays(numbers, draws, Occasion(epoch, 1, earlier))
        batch = without_padding(request, batch)
        batch = weigh(np, np.take, request.selection, batch)
        return _first(deliver(request.selection, batch, self._transform, None, None))


def _first(batch: Any) -> Any:
    if isinstance(batch, dict):
        return {name: value[0] for name, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(_first, batch))
    return None if batch is None else batch[0]
