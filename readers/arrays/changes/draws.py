"""A random generator for each record, which follows from the seed, the epoch and the record."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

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
def _fill_normal(bits: np.ndarray, quantiles: np.ndarray, unit: float, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = np.float32(quantiles[bits[index]]) * unit


class Generator(np.random.Generator):
    """Noise takes most of the time of a usual list of operations, so it comes from a table.

    A build keeps NumPy's own numbers, so that a recipe gives the shards that it always gave.
    """

    def __init__(self, key: int) -> None:
        super().__init__(np.random.PCG64(key))

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if size is None or dtype is not np.float32 or out is not None:
            return super().standard_normal(size, dtype, out)
        values = np.empty(size, np.float32)
        bits = self.bit_generator.random_raw(values.size // 4 + 1).view(np.uint16)
        _fill_normal(bits, normal_quantiles(), np.float32(1 / NORMAL_UNIT), values.reshape(-1))
        return values
