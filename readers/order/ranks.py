"""Shares an epoch, or what is left of it, among any number of ranks.

A schedule lays an epoch out as one sequence: of records, or with `batch_seconds` of batches. A
place in that sequence means the same to every rank, however many there are.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..errors import OptionError
from .durations import DurationSchedule, halved
from .picks import Picks
from .schedule import Schedule


@dataclass(frozen=True)
class Position:
    epoch: int = 0
    taken: int = 0
    """Of the epoch's sequence, by all ranks."""
    stride: int = 0
    """What a step took when the epoch began. The sequence depends on it."""
    ended: bool = False


class RecordShares:
    """`schedule` is for one host that takes the whole of each step."""

    def __init__(
        self, schedule: Schedule, batch_size: int, host: tuple[int, int], remainder: str, taken: int
    ) -> None:
        self._schedule, self._batch_size, self._remainder = schedule, batch_size, remainder
        self._rank, self._ranks = host
        self._first, self._stride = taken, batch_size * self._ranks
        self._end = schedule.records_per_epoch
        whole, rest = divmod(self._end - taken, self._stride)
        self.steps = whole + (rest > 0 and remainder != "drop")
        is_short = remainder == "keep" and 0 < rest < self._ranks
        # Where the last step has too few records for the ranks, the last two share theirs.
        self._evened = is_short and whole > 0 and batch_size > 1
        if is_short and not self._evened and not taken:
            raise OptionError(
                f"{self._end:,} examples cannot give {self._ranks} ranks equal steps in batches "
                f'of {batch_size}. Pass remainder="pad" to count every example, or "drop".'
            )

    def taken(self, steps: int) -> int:
        """After so many steps."""
        if steps >= self.steps:
            return self._end
        if self._evened and steps == self.steps - 1:
            return (self.taken(steps - 1) + self._end + 1) // 2
        return self._first + steps * self._stride

    def picks(self, epoch: int, step: int) -> Picks:
        start, stop, schedule = self.taken(step), self.taken(step + 1), self._schedule
        size = stop - start if self._remainder == "keep" else self._stride
        low, high = (start - -size * rank // self._ranks for rank in (self._rank, self._rank + 1))
        # Only if fewer records than ranks were left to resume with does a rank need a repeat.
        positions = np.arange(low, max(high, low + 1))
        first_step = epoch * schedule.steps_per_epoch
        steps, places = np.divmod(np.minimum(positions, self._end - 1), schedule.batch_size)
        numbers = np.concatenate(
            [
                schedule.numbers(first_step + n)[places[steps == n]]
                for n in sorted({*steps.tolist()})
            ]
        )
        steps, places = np.divmod(positions, schedule.batch_size)
        valid, step = int((positions < self._end).sum()), first_step - -start // self._stride
        return Picks(numbers, valid, epoch, step, self._rank, (first_step + steps, places))


class BatchShares:
    """As `RecordShares`, with `batch_seconds`. A last step with too few batches halves them."""

    def __init__(
        self, schedule: DurationSchedule, host: tuple[int, int], remainder: str, taken: int
    ) -> None:
        self._schedule, self._first, self._end = schedule, taken, schedule.batches_per_epoch
        self._rank, self._ranks = host
        whole, rest = divmod(self._end - taken, self._ranks)
        self.steps = whole + (rest > 0 and remainder != "drop")

    def taken(self, steps: int) -> int:
        return self._end if steps >= self.steps else self._first + steps * self._ranks

    def picks(self, epoch: int, step: int) -> Picks:
        start = self.taken(step)
        turns = range(start, min(start + self._ranks, self._end))
        batches = [self._schedule.batch(epoch, turn) for turn in turns]
        sizes = halved([len(batch.numbers) for batch in batches], self._ranks)
        rows = slice(*[*pairwise(np.cumsum([0, *sizes]))][min(self._rank, len(sizes) - 1)])
        columns = zip(*((batch.numbers, *batch.origins) for batch in batches), strict=True)
        numbers, steps, places = (np.concatenate(column)[rows] for column in columns)
        valid = len(numbers) if self._rank < len(sizes) else 0
        step = epoch * self._schedule.steps_per_epoch - -start // self._ranks
        return Picks(numbers, valid, epoch, step, self._rank, (steps, places))


Shares = RecordShares | BatchShares


@dataclass(frozen=True)
class Run:
    """The steps from `start` on, counted from 0: the rest of its epoch, then whole epochs."""

    start: Position
    rest: Shares
    whole: Shares
    stride: int
    """Of the whole epochs."""

    def _find(self, step: int) -> tuple[Shares, int, int]:
        if step < self.rest.steps:
            return self.rest, self.start.epoch, step
        epochs, step = divmod(step - self.rest.steps, self.whole.steps)
        return self.whole, self.start.epoch + 1 + epochs, step

    def picks(self, step: int) -> Picks:
        shares, epoch, step = self._find(step)
        return shares.picks(epoch, step)

    def after(self, step: int) -> Position:
        shares, epoch, step = self._find(step)
        stride = self.start.stride if epoch == self.start.epoch else self.stride
        return Position(epoch, shares.taken(step + 1), stride, step + 1 == shares.steps)
