"""Recorded sounds that an operation draws from: backgrounds and impulse responses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from .clip import power
from .op import Op, Settings


class Sound:
    """Takes float32 [frames, channels], at the dataset's rate and channels, and not all zeros."""

    def __init__(self, samples: np.ndarray) -> None:
        levels = np.abs(samples).max(axis=1)
        self.samples, self.power, self.loudest_frame = samples, power(samples), int(levels.argmax())
        self.onset_frame = int((levels >= levels[self.loudest_frame] / 2).argmax())
        """The first that is half as loud as the loudest: an impulse response's direct sound."""


class FolderOp(Op):
    """An operation that can draw its sounds from a folder."""

    folder: str | None = None
    _sounds: Sequence[Sound] = ()

    def resolve(self, settings: Settings, key: str) -> Self:
        if self.folder is None:
            return self
        return replace(self, _sounds=settings.find_sounds(self.folder, f"{key}.folder"))
