"""What every operation has in common: a probability, ranges to draw from, and its checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np

from ..validation import Limit, between, ends
from .libraries import Library

T = TypeVar("T")
Rng = np.random.Generator

_IN_ORDER = Limit("a range, [low, high]", lambda v: ends(v)[0] <= ends(v)[1], "Swap the two.")
Range = Annotated[float | tuple[float, float], _IN_ORDER]
"""One value, or the ends of a uniform draw."""
WholeRange = Annotated[int | tuple[int, int], _IN_ORDER]
Probability = Annotated[float, between(0, 1)]


@dataclass(frozen=True)
class Settings:
    """What operations know of the dataset, by the names of the recipe's keys."""

    sample_rate_hz: int
    mel_bins: int | None
    """None if no log-mel is stored."""
    image_channels: int
    size_px: tuple[int, int] | None
    short_side_px: int
    has_masks: bool
    ignore_index: int | None
    find_sounds: Callable[[str, str], Sequence[Any]]
    """The `Sound`s in a folder, given its name and the key that names it."""
    image_dtype: str = "uint8"
    has_boxes: bool = False
    can_mirror: bool = True
    """False where there are keypoints, and nothing says which change places."""
    has_events: bool = False
    has_pair: bool = False


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclass(frozen=True, kw_only=True)
class Op:
    """An operation. Calling one draws first, applies second, and never writes to its input.

    Each subclass is a frozen dataclass, whose fields are its parameters.
    """

    p: Probability = 1.0
    alternatives: ClassVar[tuple[str, ...]] = ()
    """Two parameters, of which only one may be given."""
    sets_size: ClassVar[bool] = False
    """Its result keeps its own size, even in a dataset whose examples all have one."""
    takes_log_mel: ClassVar[bool] = False
    """It acts after all others, on the log-mel of their result: [frames, bins]."""
    needs_8_bits: ClassVar[bool] = False
    """It knows only grey or RGB, from 0 to 255."""
    needs: ClassVar[tuple[Library, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    def resolve(self, settings: Settings, key: str) -> Self:
        """Checks the parameters against the dataset, and fills in the defaults that follow from it.

        Raises `Invalid`, with a message that starts with `key`, this operation's place.
        """
        return self

    def warning(self, settings: Settings) -> str | None:
        """What is allowed about these parameters but is probably not meant."""
        return None

    def libraries(self) -> tuple[Library, ...]:
        """Those outside the base install that it may call, with these parameters."""
        return self.needs

    def locate(self, error: BaseException) -> str:
        """Words for where `error` was raised, if that is in the user's code."""
        return ""

    def __call__(self, example: Any, rng: Rng) -> Any:
        raise NotImplementedError


class BadResult(Exception):
    """An operation returned something that cannot be stored. The message says what it should."""


def draw(values: Range, rng: Rng) -> float:
    if isinstance(values, tuple):
        return values[0] + (values[1] - values[0]) * rng.random()
    return values


def draw_whole(values: WholeRange, rng: Rng) -> int:
    """Both ends can be drawn."""
    if isinstance(values, tuple):
        # A quarter of the time that `rng.integers` takes, which is most of a small operation.
        return values[0] + int((values[1] - values[0] + 1) * rng.random())
    return values


def pick(items: Sequence[T], rng: Rng) -> T:
    return items[draw_whole((0, len(items) - 1), rng)]
