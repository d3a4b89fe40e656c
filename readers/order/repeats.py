"""Balance for examples with several classes: each is drawn in proportion to its repeat factor."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..format.repeat_factors import repeat_factors
from ..options import Target
from .balance import target_shares
from .permutation import derive_key, permute, scramble

_UNIT = 1 << 20
"""Factors are whole multiples of one part in so many, so that every machine draws alike."""


def factors_for(
    target: Target, classes: Sequence[str], owners: np.ndarray, ids: np.ndarray, examples: int
) -> np.ndarray:
    shares = target_shares(target, classes, np.bincount(ids, minlength=len(classes)))
    return repeat_factors(owners, ids, examples, shares if isinstance(target, Mapping) else target)


class RepeatSampler:
    """An endless run of rounds. In each, a record comes its factor's times, rounded up or down.

    The factors lie end to end on a line. A round lays a comb with teeth one unit apart on it, at a
    random offset, and visits the teeth in a random order.
    """

    def __init__(self, factors: np.ndarray, batch_size: int, seed: int, shuffle: bool) -> None:
        self._key, self._batch_size, self._shuffle = derive_key("repeat", seed), batch_size, shuffle
        # An extreme target could overflow the line. Only the factors' proportions matter.
        scale = _UNIT * min(1.0, 2.0**40 / factors.sum())
        self._ends = np.cumsum(np.rint(factors * scale).astype(np.int64))
        self._teeth = -(-int(self._ends[-1]) // _UNIT)

    def batch(self, step: int) -> np.ndarray:
        """The record numbers of one global batch."""
        first_round, first = divmod(step * self._batch_size, self._teeth)
        rounds, teeth = np.divmod(first + np.arange(self._batch_size), self._teeth)
        keys = scramble(self._key, rounds + first_round)
        if self._shuffle:
            teeth = permute(teeth, self._teeth, keys)
        offsets = (keys % np.uint64(self._ends[-1])).astype(np.int64)
        return self._ends.searchsorted((teeth * _UNIT + offsets) % self._ends[-1], "right")
