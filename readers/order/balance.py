"""Batches with given class shares, computed from the step alone."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from ..errors import OptionError, unknown
from ..options import Target
from .permutation import derive_key, permute, scramble, uniform_draws

# A class's quota of a batch is a whole number of places plus so many 2**-_BITS of a place.
_BITS = 32


def target_shares(target: Target, classes: Sequence[str], counts: np.ndarray) -> np.ndarray:
    if isinstance(target, Mapping):
        wanted = _listed_shares(target, classes, counts)
    elif target == "uniform":
        wanted = (counts > 0).astype(float)
    elif isinstance(target, Real) and not isinstance(target, bool) and abs(target) <= 8:
        wanted = np.where(counts > 0, np.maximum(counts, 1) ** float(target), 0)
    else:
        raise OptionError(
            'balance should be "uniform", a power of the class counts such as 0.5, '
            f"or a dict from class names to shares, not {target!r}."
        )
    if not wanted.sum():
        raise OptionError("balance has nothing to sample: no class has both examples and a share.")
    return wanted / wanted.sum()


def _listed_shares(
    target: Mapping[str, float], classes: Sequence[str], counts: np.ndarray
) -> np.ndarray:
    count_of = dict(zip(classes, counts.tolist(), strict=True))
    for name, share in target.items():
        if name not in count_of:
            raise unknown("class", name, classes)
        if not isinstance(share, Real) or not 0 <= share < math.inf:
            raise OptionError(f"balance: the share of {name!r} should be 0 or more, not {share!r}.")
        if share and not count_of[name]:
            raise OptionError(f"balance gives {name!r} a share, but this split has none of it.")
    for name, count in count_of.items():
        if count and name not in target:
            raise OptionError(f"balance gives {name!r} no share. To leave it out, give it 0.")
    return np.array([target.get(name, 0) for name in classes], float)


def _reversed_bits(value: int) -> int:
    return int(f"{value:0{_BITS}b}"[::-1], 2)


class BalancedSampler:
    """Each class gets its quota of a batch, rounded up or down, and is exact in the long run.

    The fractions of the quotas lie end to end on a line, whose length is the number of spare
    places. Each step lays a comb with teeth one place apart on that line, and a class under a
    tooth is rounded up. The comb's offset is the step with its bits reversed, which spreads the
    offsets evenly and lets the teeth of all earlier steps be counted without visiting them.
    """

    def __init__(
        self, labels: np.ndarray, shares: np.ndarray, batch_size: int, seed: int, shuffle: bool
    ) -> None:
        self._key = derive_key("balance", seed)
        self._shuffle = shuffle
        # In a random order, so that which classes meet in a batch does not follow their names.
        classes = np.flatnonzero(shares)
        classes = classes[np.argsort(scramble(self._key, classes))]
        counts = np.bincount(labels + 1, minlength=len(shares) + 1)
        self._members = np.argsort(labels, kind="stable")
        self._starts, self._sizes = np.cumsum(counts)[classes], counts[classes + 1]
        self._shares = shares[classes]
        quotas = np.floor(self._shares * batch_size * 2**_BITS).astype(np.int64)
        # Rounding may leave the sum a few units off. Whole quotas must stay whole.
        nearest = (quotas + 2 ** (_BITS - 1)) >> _BITS << _BITS
        quotas = np.where(np.abs(quotas - nearest) <= 16, nearest, quotas)
        quotas[np.argmax(quotas != nearest)] += (batch_size << _BITS) - quotas.sum()
        self._whole = quotas >> _BITS
        self._edges = np.cumsum([0, *(quotas & (2**_BITS - 1))])

    def _drawn_before(self, step: int) -> np.ndarray:
        """How many examples of each class the steps before this one took."""
        laps, step_in_lap = divmod(step, 2**_BITS)
        teeth = self._edges * laps
        for bit in range(step_in_lap.bit_length()):
            if step_in_lap >> bit & 1:
                # These 2**bit steps together make one finer comb.
                offset = _reversed_bits(step_in_lap >> (bit + 1) << (bit + 1))
                teeth = teeth - ((offset - self._edges) >> (_BITS - bit))
        return self._whole * step + np.diff(teeth)

    def batch(self, step: int) -> np.ndarray:
        """The record numbers of one global batch."""
        before = self._drawn_before(step)
        counts = self._drawn_before(step + 1) - before
        classes = np.repeat(np.arange(len(counts)), counts)
        ranks = np.arange(len(classes)) - (np.cumsum(counts) - counts)[classes]
        cycles, places = np.divmod(before[classes] + ranks, self._sizes[classes])
        if self._shuffle:
            keys = scramble(scramble(self._key, classes), cycles)
            places = permute(places, self._sizes[classes], keys)
        # Classes take turns, those rounded up first, so that each host's or replica's slice of
        # the batch is balanced too.
        turns = uniform_draws(derive_key(self._key, step), np.arange(len(counts)), 1)[:, 0]
        turns = (turns.astype(float) + (counts == self._whole)) / 2
        order = np.argsort((ranks + turns[classes]) / self._shares[classes], kind="stable")
        return self._members[self._starts[classes] + places][order]
