"""What one host reads at one step."""

from dataclasses import dataclass

import numpy as np

from .permutation import derive_key, uniform_draws


@dataclass(frozen=True)
class Picks:
    numbers: np.ndarray
    """The records."""
    valid: int
    """How many come before any padding."""
    epoch: int
    step: int
    host: int
    origins: tuple[np.ndarray, np.ndarray]
    """Each record's step, and its place among that step's records on all hosts.

    A run that is resumed with another batch size keeps these, and so keeps its draws.
    """

    def draws(self, purpose: str, seed: int, count: int) -> np.ndarray:
        """float32 [records, count] in [0, 1)."""
        (steps, places), draws = self.origins, np.empty((len(self.numbers), count), np.float32)
        for step in set(steps.tolist()):
            rows = steps == step
            draws[rows] = uniform_draws(derive_key(purpose, seed, step), places[rows], count)
        return draws
