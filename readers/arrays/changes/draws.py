"""A random generator for each record, which follows from the seed, the epoch and the record."""

import functools
import hashlib
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from ...ops.image_color import NORMAL_UNIT, normal_quantiles
from ...options import Options
from ...order.permutation import derive_key, scramble
from ...order.picks import Picks
from ..compiled import compiled


@dataclass(frozen=True)
class Occasion:
    """When a batch's records are read."""

    epoch: int
    valid: int
    """How many come before any padding."""
    repeats: np.ndarray | int = 0
    """Tells apart the times that one record comes in an epoch."""

    @classmethod
    def of(cls, picks: Picks, options: Options) -> Self:
        if options.balance is None:
            return cls(picks.epoch, picks.valid)
        steps, places = picks.origins
        return cls(picks.epoch, picks.valid, scramble(scramble(0, steps), places))

    def keys(self, purpose: str, seed: int, ids: np.ndarray) -> list[int]:
        """64 random bits for each record."""
        keys = scramble(derive_key(purpose, seed, self.epoch), ids)
        return scramble(keys, np.broadcast_to(self.repeats, keys.shape)).tolist()


@compiled
def _fill_normal(state: np.uint64, table: np.ndarray, out: np.ndarray) -> None:
    """Four values from each output of SplitMix64. `out` holds a multiple of four."""
    for start in range(0, len(out), 4):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        bits ^= bits >> np.uint64(31)
        for lane in range(4):
            out[np.uint64(start + lane)] = table[(bits >> np.uint64(16 * lane)) & np.uint64(0xFFFF)]


@functools.cache
def _normal_table() -> np.ndarray:
    return normal_quantiles().astype(np.float32) / np.float32(NORMAL_UNIT)


class _Seed(ISpawnableSeedSequence):
    """Fills a generator's state from a key in a fifth of the time that `SeedSequence` takes."""

    def __init__(self, key: int) -> None:
        self._key = key

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        size = n_words * np.dtype(dtype).itemsize
        digest = hashlib.blake2b(self._key.to_bytes(8, "little"), digest_size=size).digest()
        return np.frombuffer(digest, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        """For a user's operation."""
        return self._parent.spawn(n_children)

    @functools.cached_property
    def _parent(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._key)


class Generator(np.random.Generator):
    """Noise takes most of the time of a usual list of operations, so it comes from a table.

    A build keeps NumPy's own numbers, so that a recipe gives the shards that it always gave.
    """

    def __init__(self, key: int) -> None:
        super().__init__(np.random.PCG64(_Seed(key)))

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if size is None or dtype is not np.float32 or out is not None:
            return super().standard_normal(size, dtype, out)
        count = math.prod(size) if isinstance(size, tuple | list) else size
        values = np.empty(count + -count % 4, np.float32)
        _fill_normal(np.uint64(self.bit_generator.random_raw()), _normal_table(), values)
        return values[:count].reshape(size)
