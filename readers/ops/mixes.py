"""Operations that blend an example with another of its batch, so that only the reader has them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ..validation import Limit
from .op import Op, Rng, draw_whole, pick

Alpha = Annotated[float, Limit("above 0, and at most 1,000", lambda alpha: 0 < alpha <= 1000)]


@dataclass(frozen=True)
class Blend:
    share: float
    """What comes from the other example."""
    box: tuple[slice, slice] | None = None
    """Where that lies, unless it is everywhere."""


class Mixup(Op):
    """Blends the image or waveform with the next in the batch (Zhang and others, 2018)."""

    alpha: Alpha = 0.2

    def __call__(self, size_px: tuple[int, int], rng: Rng) -> Blend:
        return Blend(rng.beta(self.alpha, self.alpha))


class Cutmix(Op):
    """Pastes a box of the next image in the batch (Yun and others, 2019)."""

    alpha: Alpha = 1.0

    def __call__(self, size_px: tuple[int, int], rng: Rng) -> Blend:
        part = math.sqrt(rng.beta(self.alpha, self.alpha))

        def span(side: int) -> slice:
            length = round(part * side)
            start = draw_whole((0, side - 1), rng) - length // 2
            return slice(max(start, 0), min(start + length, side))

        rows, columns = map(span, size_px)
        area = (rows.stop - rows.start) * (columns.stop - columns.start)
        return Blend(area / math.prod(size_px), (rows, columns))


MIXES: dict[str, dict[str, type[Op]]] = {
    "audio": {"mixup": Mixup},
    "image": {"mixup": Mixup, "cutmix": Cutmix},
}
Blends = dict[int, tuple[int, Blend]]
"""For each row that is mixed, the row that it takes from, and how."""


def draw_blends(ops: Sequence[Op], rngs: dict[int, Rng], size_px: tuple[int, int]) -> Blends:
    """Each row of `rngs` takes from the next, by one of the operations that come up for it."""
    rows, blends = list(rngs), {}
    for row, other in zip(rows, rows[1:] + rows[:1], strict=True):
        rng = rngs[row]
        if other != row and (drawn := [op for op in ops if rng.random() < op.p]):
            blends[row] = other, pick(drawn, rng)(size_px, rng)
    return blends


def blend_rows(values: np.ndarray, blends: Blends, by_box: bool = False) -> None:
    """In place. With `by_box`, `values` are pictures with their channels last."""
    # Rows change in rising order, so only the last takes from one that has changed.
    earlier = {other: values[other].copy("K") for row, (other, _) in blends.items() if other < row}
    for row, (other, blend) in blends.items():
        own, theirs = values[row], earlier.get(other, values[other])
        if by_box and blend.box:
            own[blend.box] = theirs[blend.box]
            continue
        mixed = np.subtract(theirs, own, dtype=np.float32)
        mixed *= np.float32(blend.share)
        mixed += own
        own[...] = mixed if own.dtype.kind == "f" else np.rint(mixed, out=mixed)
