"""`Dataset.batches`."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from ..errors import OptionError
from ..metadata import Metadata
from ..ops.crops import DRAWS
from ..options import OPTION_NAMES, Names
from ..order.permutation import derive_key, uniform_draws
from ..order.schedule import FOR_EVER
from ..request import make_request, settle_batch_size, warn_of_idle_hosts
from ..selection import deliver, weigh
from .indexed import open_indexed
from .remote import Fetch
from .transform import ArrayTransform

_OPTIONS = tuple(name for name in OPTION_NAMES if name != "device")


class _Iteration(Generator[Any, None, None]):
    """A forked child has none of its parent's threads, so it begins again at the same step."""

    def __init__(self, begin: Callable[[range], Generator[Any, None, None]], steps: range) -> None:
        self._begin, self._steps = begin, steps
        self._running: dict[int, Generator[Any, None, None]] = {}

    def _here(self) -> Generator[Any, None, None]:
        if os.getpid() not in self._running:
            self._running[os.getpid()] = self._begin(self._steps)
        return self._running[os.getpid()]

    def send(self, value: None) -> Any:
        batch = self._here().send(value)
        self._steps = self._steps[1:]
        return batch

    def throw(self, *error: Any) -> Any:
        return self._here().throw(*error)


class Batches:
    """Each new iteration of a finite one goes on to the next epochs, and so to a fresh order."""

    def __init__(
        self, data: Metadata, split: Names, batch_size: int | None, options: Mapping[str, Any]
    ) -> None:
        if options.get("order") == "interleave":
            raise OptionError("batches reads in indexed order. Interleave order is tf_dataset's.")
        self._batch_size = batch_size = settle_batch_size(batch_size, options)
        self._request = request = make_request(data, split, options, _OPTIONS, order="indexed")
        warn_of_idle_hosts(request, batch_size)
        self._engine, self._schedule, self._budget = open_indexed(data, request, batch_size)
        normalize = request.options.normalize
        self._transform = ArrayTransform(request.folder, data.manifest) if normalize else None
        self._iterations = 0
        self._running: Iterator[Any] | None = None

    def __len__(self) -> int:
        if self._request.options.epochs is None:
            raise TypeError("With epochs=None the batches never end. See steps_per_epoch.")
        return self._request.options.epochs * self._schedule.steps_per_epoch

    def __iter__(self) -> Iterator[Any]:
        if not self._schedule.steps_per_epoch:
            return iter(())
        if self._request.options.epochs is None:
            return _Iteration(self._made_ahead, range(self._request.options.start_step, FOR_EVER))
        first = self._iterations * len(self)
        self._iterations += 1
        return _Iteration(self._made_ahead, range(first, first + len(self)))

    def __next__(self) -> Any:
        """For `next(batches)` in a loop of one's own. It keeps its place apart from any `for`."""
        if self._running is None:
            self._running = iter(self)
        return next(self._running)

    def _make(self, step: int, fetch: Fetch | None) -> Any:
        request, options = self._request, self._request.options
        numbers = fetch.numbers if fetch else self._schedule.numbers(step)
        draws = None
        if request.is_cropped:
            assert self._batch_size
            positions = np.arange(len(numbers)) + options.host[0] * self._batch_size
            draws = uniform_draws(derive_key("crop", options.seed, step), positions, DRAWS)
        batch = self._engine.arrays(fetch or numbers, draws)
        if request.selection.padded:
            batch["valid"] = np.arange(len(numbers)) < self._schedule.count_valid(step)
        batch = weigh(np, np.take, request.selection, batch)
        seed = np.array([derive_key("augment", options.seed, options.host[0]), step])
        return deliver(request.selection, batch, self._transform, options.augment, seed)

    def _made_ahead(self, steps: range) -> Generator[Any, None, None]:
        process = os.getpid()
        pool = ThreadPoolExecutor(self._budget.parallel_batches, "shardwright-batches")
        fetches = self._engine.ahead(steps, self._schedule.numbers)
        made = (pool.submit(self._make, step, fetch) for step, fetch in fetches)
        try:
            ahead: deque[Future[Any]] = deque(itertools.islice(made, self._budget.batches_ahead))
            while ahead:
                batch = ahead.popleft().result()
                ahead.extend(itertools.islice(made, 1))
                yield batch
                del batch
        finally:
            if os.getpid() == process:  # In a forked child, their locks may be held for ever.
                fetches.close()
                pool.shutdown(wait=False, cancel_futures=True)
