"""What becomes of an input: examples, or a reason why there are none."""

from dataclasses import dataclass
from typing import Literal

from beam_jobs.model import Features, Kind, Measures


@dataclass(slots=True)
class Converted:
    """One example in its stored form."""

    kind: Kind
    fragment: str
    """For a window, "#t=START,END" in seconds from the start of the file. Else empty."""
    features: Features
    measures: Measures


@dataclass(slots=True)
class Skipped:
    """An input that is not in the dataset. It withdraws the examples that it gave before."""

    status: Literal["ignored", "rejected"]
    reason: str
    kind: str = ""
