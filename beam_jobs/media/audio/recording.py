"""Audio that is decoded as it is needed, so that memory does not follow a file's length."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from beam_jobs.model import Remark
from readers.media.samples import to_float

BLOCK_SAMPLES = 1 << 18


@dataclass(slots=True)
class Recording:
    source_format: str
    rate_hz: int
    channels: int
    frames: int | None
    """The exact length, where the header gives one that can be trusted."""
    blocks: Callable[[int], Iterator[np.ndarray]]
    """Decodes from a frame to the end: int16, or finite float32, [frames, channels]."""
    seekable: bool = False
    """Whether `blocks` may start at a frame other than 0."""
    about_s: float = 0.0
    """The length that the header claims, where `frames` is None."""
    remarks: set[Remark] = field(default_factory=set)
    """Complete once it has been decoded to its end."""


class Tape:
    """Reads spans of a recording, keeping what has been decoded until it is released."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._blocks = recording.blocks(0)
        self._held: deque[np.ndarray] = deque()
        self._start = self._stop = self._released = 0
        self.frames = recording.frames
        """The length, once it is known."""

    def release(self, before: int) -> None:
        """Promises that no later read starts before this frame."""
        self._released = before
        while self._held and self._start + len(self._held[0]) <= before:
            self._start += len(self._held.popleft())
        if self._recording.seekable and before > self._stop:
            self._blocks = self._recording.blocks(before)
            self._start = self._stop = before

    def read(self, start: int, stop: int) -> np.ndarray:
        """Fewer frames than asked for mean that the recording has ended."""
        while self._stop < stop and self._advance():
            pass
        parts, at = [], self._start
        for block in self._held:
            if at < stop and at + len(block) > start:
                parts.append(block[max(start - at, 0) : stop - at])
            at += len(block)
        if len(parts) == 1:
            return parts[0]
        if not parts:
            return np.empty((0, self._recording.channels), np.int16)
        return join(parts)

    def finish(self) -> None:
        """Decodes the rest of a stream whose damage shows in no other way."""
        if not self._recording.seekable:
            self.release(1 << 62)
            while self._advance():
                pass

    def _advance(self) -> bool:
        block = next(self._blocks, None)
        if block is None:
            if self.frames is None:
                self.frames = self._stop
            return False
        self._stop += len(block)
        if self._stop <= self._released:
            self._start = self._stop
        else:
            self._held.append(block)
        return True


def join(blocks: list[np.ndarray]) -> np.ndarray:
    if len({block.dtype for block in blocks}) > 1:
        blocks = [to_float(block) for block in blocks]
    return np.concatenate(blocks)
