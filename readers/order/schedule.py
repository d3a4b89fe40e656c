"""Indexed order: which records this host gets at any step."""

import numpy as np

from ..options import count_steps
from ..request import Request
from .balance import BalancedSampler, target_shares
from .permutation import derive_key, permute
from .picks import Picks
from .repeats import RepeatSampler

FOR_EVER = 2**62
BATCHES_IN_POOL = 32
"""With `buckets`, so many batches are sorted by length together."""
_RECORDS_IN_POOL = 4096


class Schedule:
    def __init__(
        self,
        request: Request,
        batch_size: int,
        index: np.ndarray,
        factors: np.ndarray | None = None,
    ) -> None:
        """`index` is of all the shards' records. `factors` balance those with several classes."""
        self._options = options = request.options
        self._members = request.members
        self._index = index = index if request.members is None else index[request.members]
        self.batch_size = batch_size
        self._global_size = batch_size * options.host[1]
        self.steps_per_epoch = count_steps(len(index), batch_size, options)
        # Looking up several batches at once spares NumPy's cost for each call.
        self._pool_steps = max(1, _RECORDS_IN_POOL // self._global_size)
        if options.buckets:
            self._pool_steps = BATCHES_IN_POOL
        self._last_pool: tuple[tuple[int, int], np.ndarray] | None = None
        self._sampler: BalancedSampler | RepeatSampler | None = None
        drawing = self._global_size, options.seed, bool(options.shuffle)
        if factors is not None:
            self._sampler = RepeatSampler(factors, *drawing)
        elif options.balance is not None:
            classes, labels = request.manifest["classes"], index["label"]
            counts = np.bincount(labels[labels >= 0], minlength=len(classes))
            shares = target_shares(options.balance, classes, counts)
            self._sampler = BalancedSampler(labels, shares, *drawing)
        places = self.steps_per_epoch * self._global_size
        self.records_per_epoch = places if self._sampler else min(len(index), places)

    def _by_length(self, numbers: np.ndarray, key: int) -> np.ndarray:
        numbers = numbers[np.argsort(self._index["length"][numbers], kind="stable")]
        full = len(numbers) // self._global_size
        if self._options.shuffle and full:
            batches = numbers[: full * self._global_size].reshape(full, -1)
            batches[:] = batches[permute(np.arange(full), full, key)]
        return numbers

    def _pool(self, epoch: int, pool: int) -> np.ndarray:
        last = self._last_pool  # Read once: other threads replace it.
        if last and last[0] == (epoch, pool):
            return last[1]
        options, size = self._options, self._pool_steps * self._global_size
        numbers = np.arange(pool * size, min((pool + 1) * size, self.records_per_epoch))
        if options.shuffle:
            numbers = permute(numbers, len(self._index), derive_key("order", options.seed, epoch))
        if options.buckets:
            numbers = self._by_length(numbers, derive_key("pool", options.seed, epoch, pool))
        self._last_pool = (epoch, pool), numbers
        return numbers

    def count_valid(self, step: int) -> int:
        """How many of this host's records come before any padding."""
        if self._sampler:
            return self.batch_size
        before = step % self.steps_per_epoch * self._global_size
        before += self._options.host[0] * self.batch_size
        return min(max(len(self._index) - before, 0), self.batch_size)

    def numbers(self, step: int) -> np.ndarray:
        """This host's records."""
        if self._sampler:
            numbers = self._sampler.batch(step)
        else:
            epoch, step_in_epoch = divmod(step, self.steps_per_epoch)
            pool, place = divmod(step_in_epoch, self._pool_steps)
            numbers = self._pool(epoch, pool)[place * self._global_size :][: self._global_size]
        mine = numbers[self._options.host[0] * self.batch_size :][: self.batch_size]
        if self._options.remainder == "pad" and len(mine) < self.batch_size:
            # A real record, since a blank one may be too short for the model.
            mine = np.concatenate([mine, np.full(self.batch_size - len(mine), numbers[-1])])
        return mine if self._members is None else self._members[mine]

    def picks(self, step: int) -> Picks:
        numbers, host = self.numbers(step), self._options.host[0]
        origins = np.full(len(numbers), step), np.arange(len(numbers)) + host * self.batch_size
        epoch = step // self.steps_per_epoch
        return Picks(numbers, self.count_valid(step), epoch, step, host, origins)
