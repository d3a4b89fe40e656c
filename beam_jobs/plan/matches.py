"""What a search for near-duplicates gives, whatever the media."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Matches:
    """Pairs of inputs that are near-duplicates, each once."""

    left: np.ndarray
    right: np.ndarray
    distance: np.ndarray
    """Whole numbers: in how many of 64 bits their fingerprints differ."""
    is_sure: np.ndarray
    """Whether one may be dropped as a copy of the other. The rest only resemble each other."""
    complete: bool = True
    """False where a crowd had too many pairs, and only some of each member's are given."""
    framed: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """The inputs that are another with a border added."""

    @classmethod
    def none(cls) -> "Matches":
        nothing = np.empty(0, np.int32)
        return cls(nothing, nothing, nothing, np.empty(0, bool))

    def where(self, chosen: np.ndarray) -> "Matches":
        parts = self.left, self.right, self.distance, self.is_sure
        left, right, distance, is_sure = (part[chosen] for part in parts)
        return Matches(left, right, distance, is_sure, self.complete, self.framed)
