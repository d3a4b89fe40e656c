"""Decoded audio, and the map of time by which it moves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .libraries import soxr

_BLOCK_S = 0.02
_SEARCH_S = 0.0125
"""To each side. Together they span one period of 40 Hz, the lowest tone that keeps its pitch."""


@dataclass(slots=True)
class TimeMap:
    """Plays at `rate`, starts `delay` frames late, and is cut or padded to `frames` if given."""

    frames: int | None = None
    rate: float = 1
    delay: int = 0
    keeps_pitch: bool = False

    def points(self, frames: Any) -> Any:
        """Where these moments go."""
        return frames / self.rate + self.delay


@dataclass(slots=True)
class Clip:
    samples: np.ndarray
    """float32 [frames, channels]. It may pass full scale until it is stored."""
    sample_rate_hz: int

    def with_samples(self, samples: np.ndarray) -> "Clip":
        return Clip(samples, self.sample_rate_hz)

    def moved(self, by: TimeMap) -> "Clip":
        """Every built-in change of timing comes through here."""
        if by.keeps_pitch:
            samples = stretch(self.samples, by.rate, self.sample_rate_hz)
        else:
            samples = play_at(self.samples, by.rate)
        return self.with_samples(placed(samples, by.frames or len(samples), by.delay))

    def sized_as(self, original: "Clip") -> "Clip":
        """Pads with silence at the end, or keeps the centre, as `audio.duration_s` does.

        Silence at the end goes first: the centre of a padded clip is not the centre of its sound.
        """
        frames, end = len(original.samples), 0
        if len(self.samples) > frames:
            end = np.flatnonzero(self.samples.any(axis=1)).max(initial=-1) + 1
        return self.moved(TimeMap(frames, delay=-(max(end - frames, 0) // 2)))


def power(samples: np.ndarray) -> float:
    """The mean square. Not by `np.dot`, whose rounding depends on the number of BLAS threads."""
    return float(np.add.reduce(np.square(samples), axis=None)) / max(samples.size, 1)


def placed(samples: np.ndarray, frames: int, delay: int = 0) -> np.ndarray:
    """`frames` of silence, with `samples` in them from `delay` on, which may be negative."""
    kept = samples[max(-delay, 0) : max(frames - delay, 0)]
    if len(kept) == frames:
        return kept
    padded = np.zeros((frames, samples.shape[1]), np.float32)
    padded[max(delay, 0) :][: len(kept)] = kept
    return padded


def play_at(samples: np.ndarray, rate: float) -> np.ndarray:
    if rate == 1:
        return samples
    resampled = soxr.resample(np.ascontiguousarray(samples), rate, 1)
    return placed(resampled, max(round(len(samples) / rate), 1))


def stretch(samples: np.ndarray, rate: float, sample_rate_hz: int) -> np.ndarray:
    """Changes the tempo and not the pitch, by waveform-similarity overlap-add (WSOLA).

    Each block of the output fades from what follows the previous block in the input to a block
    from about the right time. Unlike a phase vocoder, this keeps the level, the attacks of speech
    and the phase between channels.
    """
    if rate == 1:
        return samples
    frames = max(round(len(samples) / rate), 1)
    block = max(min(round(_BLOCK_S * sample_rate_hz), len(samples) // 3), 1)
    samples = placed(samples, max(len(samples), 2 * block))
    search = round(_SEARCH_S * sample_rate_hz)
    starts = _similar_starts(samples, -(-frames // block), block, search, rate)

    blocks = np.lib.stride_tricks.sliding_window_view(samples, block, axis=0)
    following = blocks[np.concatenate([[0], starts[:-1] + block])]
    mixed = blocks[starts] - following
    mixed *= np.sin(np.linspace(0, np.pi / 2, block, dtype=np.float32)) ** 2
    mixed += following
    return np.ascontiguousarray(mixed.transpose(0, 2, 1).reshape(-1, samples.shape[1])[:frames])


def _similar_starts(
    samples: np.ndarray, count: int, block: int, search: int, rate: float
) -> np.ndarray:
    """Where in the input each block of the output starts: near its time, and in phase."""
    # The loudest channel guides all. Their mean would vanish if two were out of phase.
    guide = np.ascontiguousarray(samples[:, np.square(samples).sum(axis=0).argmax()])
    energy = np.concatenate([[0], np.cumsum(np.square(guide), dtype=np.float64)])
    weight = 1 / np.sqrt((energy[block:] - energy[:-block]).astype(np.float32) + 1e-12)
    last = len(guide) - 2 * block
    starts = [0]
    for index in range(1, count):
        high = min(round(index * block * rate) + search, last)
        low = max(high - 2 * search, 0)
        following = guide[starts[-1] + block : starts[-1] + 2 * block]
        likeness = np.correlate(guide[low : high + block], following)
        likeness *= weight[low : high + 1]
        best = int(likeness.argmax())
        starts.append(low + best if likeness[best] > 0 else (low + high) // 2)
    return np.array(starts)
