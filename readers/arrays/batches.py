"""`Dataset.batches`, and the threads that make batches for it and for `torch_loader`."""

import functools
import itertools
import os
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from ..errors import OptionError
from ..metadata import Metadata
from ..ops.crops import DRAWS
from ..options import OPTION_NAMES, Names
from ..order.permutation import derive_key
from ..order.picks import Picks
from ..order.schedule import FOR_EVER
from ..selection import deliver, weigh
from ..settling import make_request, settle_batch_size, warn_of_idle_hosts
from .augment import augment_of
from .changes.draws import Occasion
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


class Maker:
    """Makes a batch of any picks. `schedule` is the request's own."""

    def __init__(
        self,
        data: Metadata,
        split: Names,
        batch_size: int | None,
        options: Mapping[str, Any],
        allowed: Collection[str] = _OPTIONS,
    ) -> None:
        if options.get("order") == "interleave":
            raise OptionError("This reads in indexed order. Interleave order is tf_dataset's.")
        self.batch_size = settle_batch_size(batch_size, options)
        self.request = request = make_request(data, split, options, allowed, order="indexed")
        self.engine, self.schedule, self._budget = open_indexed(data, request, self.batch_size)
        normalize = request.options.normalize
        self._transform = ArrayTransform(request.folder, request.manifest) if normalize else None
        self._augment = augment_of(request)

    def _make(self, picks: Picks, fetch: Fetch | None) -> Any:
        request, options = self.request, self.request.options
        draws = picks.draws("crop", options.seed, DRAWS) if request.is_cropped else None
        batch = self.engine.arrays(fetch or picks.numbers, draws, Occasion.of(picks, options))
        if request.selection.padded:
            batch["valid"] = np.arange(len(picks.numbers)) < picks.valid
        batch = weigh(np, np.take, request.selection, batch, 1 if request.planar else -1)
        seed = np.array([derive_key("augment", options.seed, picks.host), picks.step])
        return deliver(request.selection, batch, self._transform, self._augment, seed)

    def made_ahead(
        self,
        picks_of: Callable[[int], Picks],
        steps: range,
        finish: Callable[[Any], Any] = lambda batch: batch,
    ) -> Generator[Any, None, None]:
        """`finish` runs on the thread that made the batch."""

        def make(step: int, fetch: Fetch | None) -> Any:
            return finish(self._make(picks_of(step), fetch))

        process = os.getpid()
        pool = ThreadPoolExecutor(self._budget.parallel_batches, "shardwright-batches")
        fetches = self.engine.ahead(steps, lambda step: picks_of(step).numbers)
        made = (pool.submit(make, step, fetch) for step, fetch in fetches)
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


class Batches:
    """Each new iteration of a finite one goes on to the next epochs, and so to a fresh order."""

    def __init__(self, maker: Maker) -> None:
        self._request, self._schedule = maker.request, maker.schedule
        warn_of_idle_hosts(maker.request, maker.batch_size)
        self._made_ahead = functools.partial(maker.made_ahead, maker.schedule.picks)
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
