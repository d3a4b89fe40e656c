"""`batch_seconds`: batches of as many clips of like length as fit.

The batches' sizes are fixed once, so every epoch has the same steps. Each epoch sorts the clips by
their lengths with a little noise, and cuts that order into those sizes.
"""

import heapq
import math
from dataclasses import replace

import numpy as np

from ..errors import OptionError
from ..options import Options
from .permutation import derive_key, permute, uniform_draws
from .picks import Picks

_NOISE = 0.06
"""A clip may be sorted as if it were longer by this share."""
_ALIKE = 0.7
"""A batch takes no clip shorter than this share of its longest, though more would fit."""


def _sizes(lengths: np.ndarray, room: int) -> list[int]:
    """From the longest clip down. Each allows for the longest that noise can sort into it."""
    rising, sizes = np.sort(lengths).astype(float), []
    left = len(rising)
    while left:
        longest = rising[left - 1]
        allowed = rising[rising.searchsorted(longest * (1 + _NOISE), "right") - 1]
        alike = left - int(rising.searchsorted(longest * _ALIKE))
        sizes.append(min(alike, room // max(1, int(allowed))))
        left -= sizes[-1]
    return sizes


def halved(sizes: list[int], count: int) -> list[int]:
    """With the largest batches cut in two until there are `count`, or each has one clip."""
    heap = [(-size, start) for size, start in zip(sizes, np.cumsum([0, *sizes]), strict=False)]
    heapq.heapify(heap)
    while len(heap) < count and heap[0][0] < -1:
        minus_size, start = heapq.heappop(heap)
        half = -minus_size // 2
        heapq.heappush(heap, (-half, start))
        heapq.heappush(heap, (minus_size + half, start + half))
    return [-minus_size for minus_size, _ in sorted(heap, key=lambda batch: batch[1])]


class DurationSchedule:
    """As `Schedule`. Each step gives every host a batch of its own."""

    def __init__(
        self, options: Options, lengths: np.ndarray, rate_hz: int, members: np.ndarray | None = None
    ) -> None:
        assert options.batch_seconds
        self._options, self._lengths, self._members = options, lengths, members
        room, longest = int(options.batch_seconds * rate_hz + 1e-6), int(lengths.max(initial=1))
        if longest > room:
            raise OptionError(
                f"batch_seconds is {options.batch_seconds:g}, but the longest clip takes "
                f"{math.ceil(1000 * longest / rate_hz) / 1000:g} s. Raise it, or leave such clips "
                f'out: data.where(lambda columns: columns["audio_length"] <= {room}).'
            )
        self.batch_size = -(-room // longest)
        """So many of the longest clips take the memory of a batch."""
        sizes, hosts = _sizes(lengths, room), options.host[1]
        sizes = halved(sizes, len(sizes) + -len(sizes) % hosts)
        steps, spare = divmod(len(sizes), hosts)
        if spare and options.remainder == "keep":
            raise OptionError(
                f"{len(lengths):,} clips cannot give {hosts} hosts equal steps, even at one clip "
                'to a batch. Pass remainder="drop" or "pad".'
            )
        self.steps_per_epoch = steps + (spare > 0 and options.remainder == "pad")
        self.batches_per_epoch = min(len(sizes), self.steps_per_epoch * hosts)
        self._edges = np.cumsum([0, *sizes])
        self._epochs: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def _epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The clips from the longest down, and the order of their batches."""
        known, options = self._epochs, self._options  # Read once: other threads replace it.
        if epoch in known:
            return known[epoch]
        keys, turns = self._lengths.astype(float), np.arange(len(self._edges) - 1)
        if options.shuffle:
            key = derive_key("durations", options.seed, epoch)
            keys *= 1 + _NOISE * uniform_draws(key, np.arange(len(keys)), 1)[:, 0].astype(float)
            turns = permute(turns, len(turns), derive_key(key))
        made = np.argsort(-keys, kind="stable"), turns
        # Batches of two epochs are in the making where they meet.
        self._epochs = {e: known[e] for e in known if abs(e - epoch) == 1} | {epoch: made}
        return made

    def batch(self, epoch: int, turn: int) -> Picks:
        """The epoch's batches are counted over all hosts."""
        clips, turns = self._epoch(epoch)
        places = np.arange(self._edges[turns[turn]], self._edges[turns[turn] + 1])
        numbers = clips[places] if self._members is None else self._members[clips[places]]
        step, host = divmod(turn, self._options.host[1])
        step += epoch * self.steps_per_epoch
        return Picks(numbers, len(numbers), epoch, step, host, (np.full(len(places), step), places))

    def picks(self, step: int) -> Picks:
        (host, hosts), (epoch, step) = self._options.host, divmod(step, self.steps_per_epoch)
        if (turn := step * hosts + host) < self.batches_per_epoch:
            return self.batch(epoch, turn)
        return replace(self.batch(epoch, self.batches_per_epoch - 1), valid=0, host=host)

    def count_valid(self, step: int) -> int:
        return self.picks(step).valid

    def numbers(self, step: int) -> np.ndarray:
        return self.picks(step).numbers
