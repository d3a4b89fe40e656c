"""Decoded audio, and the map of time by which it moves."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .libraries import soxr

ROUNDING_S = 1e-9
"""Times this close are equal: 0.1 + 0.2 does not reach into a window that starts at 0.3."""

_BLOCK_S = 0.02
_SEARCH_S = 0.0125
"""To each side. Together they span one period of 40 Hz, the lowest tone that keeps its pitch."""

Shortcut = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int], int]
"""Does some steps of `_similar_starts` more quickly, and returns the next one to do."""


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
    events: np.ndarray | None = None
    """float [n, 2]: the start and the end of each, in seconds."""
    event_labels: np.ndarray | None = None
    """int [n]. Given if `events` is."""
    pair: np.ndarray | None = None
    """The target, shaped as `samples`."""
    min_overlap: float = 0.5
    """What must be left of an event, as `has_event` counts it."""
    shortcut: Shortcut | None = None

    def with_samples(self, samples: np.ndarray) -> "Clip":
        """For a change that moves nothing, and that the pair does not get."""
        # A fifth of the time that `replace` takes.
        return Clip(
            samples,
            self.sample_rate_hz,
            self.events,
            self.event_labels,
            self.pair,
            self.min_overlap,
            self.shortcut,
        )

    def scaled(self, factor: float) -> "Clip":
        """The pair too: no model could tell the target's level or sign if the input's differed."""
        clip = self.with_samples(self.samples * factor)
        clip.pair = None if self.pair is None else self.pair * factor
        return clip

    def with_events(self, events: np.ndarray, kept: np.ndarray) -> "Clip":
        """`events` are the new times of those for which `kept` holds."""
        return replace(self, events=events, event_labels=np.asarray(self.event_labels)[kept])

    def moved(self, by: TimeMap) -> "Clip":
        """Every built-in change of timing comes through here."""
        rate_hz = self.sample_rate_hz
        tracks = [self.samples] if self.pair is None else [self.samples, self.pair]
        blocks = None
        if by.keeps_pitch and by.rate != 1:
            tracks, blocks = stretch(tracks, by.rate, rate_hz, self.shortcut)
        else:
            tracks = [_play_at(track, by.rate) for track in tracks]
        played = len(tracks[0])
        frames = by.frames or played
        clip = self.with_samples(placed(tracks[0], frames, by.delay))
        if self.pair is not None:
            clip.pair = placed(tracks[1], frames, by.delay)
        if self.events is None:
            return clip
        before = self.events * np.float64(rate_hz)
        events = _heard(before, *blocks, by.rate) + by.delay if blocks else by.points(before)
        # The new length is rounded to a frame, which must not cost a point at the very end.
        events = np.minimum(events, played + by.delay)
        return clip.with_events(
            *events_within(events / rate_hz, frames / rate_hz, self.min_overlap)
        )

    def sized_as(self, original: "Clip") -> "Clip":
        """Pads with silence at the end, or keeps the centre, as `audio.duration_s` does.

        Silence at the end goes first: the centre of a padded clip is not the centre of its sound.
        """
        frames, end = len(original.samples), 0
        if len(self.samples) == frames:
            return self.with_samples(self.samples)
        if len(self.samples) > frames:
            sounding = self.samples.any(axis=1)
            if self.pair is not None:
                sounding |= self.pair.any(axis=1)
            end = np.flatnonzero(sounding).max(initial=-1) + 1
        return self.moved(TimeMap(frames, delay=-(max(end - frames, 0) // 2)))


def has_event(start_s: float, end_s: float, duration_s: float, min_overlap: float) -> bool:
    """Whether a clip from 0 to `duration_s` holds it, or shares `min_overlap` of the shorter."""
    if start_s >= -ROUNDING_S and end_s <= duration_s + ROUNDING_S:
        return True
    overlap_s = min(end_s, duration_s) - max(start_s, 0)
    least_s = min_overlap * min(end_s - start_s, duration_s)
    return overlap_s > ROUNDING_S and overlap_s >= least_s - ROUNDING_S


def events_within(
    events: np.ndarray, duration_s: float, min_overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    """The events that a clip has, clipped to it, and which those are."""
    # A clip has few, for which a loop is quicker than arrays.
    has = [has_event(start_s, end_s, duration_s, min_overlap) for start_s, end_s in events.tolist()]
    kept = np.array(has, bool)
    return events[kept].clip(0, duration_s), kept


def power(samples: np.ndarray) -> float:
    """The mean square. Not by `np.dot`, whose rounding depends on the number of BLAS threads."""
    return float(np.add.reduce(np.square(samples), axis=None)) / max(samples.size, 1)


def placed(samples: np.ndarray, frames: int, delay: int = 0) -> np.ndarray:
    """`frames` of silence, with `samples` in them from `delay` on, which may be negative."""
    kept = samples[max(-delay, 0) : max(frames - delay, 0)]
    if len(kept) == frames:
        return kept
    padded = np.zeros((frames, samples.shape[1]), samples.dtype)
    padded[max(delay, 0) :][: len(kept)] = kept
    return padded


def _play_at(samples: np.ndarray, rate: float) -> np.ndarray:
    if rate == 1:
        return samples
    resampled = soxr.resample(np.ascontiguousarray(samples), rate, 1)
    return placed(resampled, max(round(len(samples) / rate), 1))


def stretch(
    tracks: list[np.ndarray], rate: float, sample_rate_hz: int, shortcut: Shortcut | None = None
) -> tuple[list[np.ndarray], tuple[np.ndarray, int]]:
    """Changes the tempo and not the pitch, by waveform-similarity overlap-add (WSOLA).

    Each block of the output fades from what follows the previous block in the input to a block
    from about the right time. Unlike a phase vocoder, this keeps the level, the attacks of speech
    and the phase between channels. The first track chooses the blocks for all, which stay aligned.
    Also returns where in the input the blocks start, and their length.
    """
    length = len(tracks[0])
    frames = max(round(length / rate), 1)
    block = max(min(round(_BLOCK_S * sample_rate_hz), length // 3), 1)
    tracks = [placed(track, max(length, 2 * block)) for track in tracks]
    search = round(_SEARCH_S * sample_rate_hz)
    starts = _similar_starts(tracks[0], -(-frames // block), block, search, rate, shortcut)
    return [_overlap_add(track, starts, block, frames) for track in tracks], (starts, block)


def _heard(events: np.ndarray, starts: np.ndarray, block: int, rate: float) -> np.ndarray:
    """From where each event is first heard after `stretch` to where it is last, in frames.

    Two blocks of the input sound from each of `starts`. A point, and an event that falls between
    them, go to their time.
    """
    moved = events / rate
    delays = np.arange(len(starts)) * block - starts
    for at, (start, end) in enumerate(events.tolist()):
        has = (starts < end) & (starts + 2 * block > start)
        if start < end and has.any():
            moved[at, 0] = (np.maximum(starts[has], start) + delays[has]).min()
            moved[at, 1] = (np.minimum(starts[has] + 2 * block, end) + delays[has]).max()
    return moved


def _overlap_add(samples: np.ndarray, starts: np.ndarray, block: int, frames: int) -> np.ndarray:
    blocks = np.lib.stride_tricks.sliding_window_view(samples, block, axis=0)
    following = blocks[np.concatenate([[0], starts[:-1] + block])]
    mixed = blocks[starts] - following
    mixed *= np.sin(np.linspace(0, np.pi / 2, block, dtype=np.float32)) ** 2
    mixed += following
    return np.ascontiguousarray(mixed.transpose(0, 2, 1).reshape(-1, samples.shape[1])[:frames])


def _similar_starts(
    samples: np.ndarray, count: int, block: int, search: int, rate: float, shortcut: Shortcut | None
) -> np.ndarray:
    """Where in the input each block of the output starts: near its time, and in phase."""
    # The loudest channel guides all. Their mean would vanish if two were out of phase.
    guide = np.ascontiguousarray(samples[:, np.square(samples).sum(axis=0).argmax()])
    energy = np.concatenate([[0], np.cumsum(np.square(guide), dtype=np.float64)])
    weight = 1 / np.sqrt((energy[block:] - energy[:-block]).astype(np.float32) + 1e-12)
    times = np.rint(np.arange(count) * block * rate).astype(np.int64)
    highs = np.minimum(times + search, len(guide) - 2 * block)
    ranges = np.stack([np.maximum(highs - 2 * search, 0), highs], axis=1)
    starts, index = np.zeros(count, np.int64), 1
    while (index := shortcut(guide, weight, ranges, starts, index) if shortcut else index) < count:
        (low, high), end = ranges[index].tolist(), int(starts[index - 1]) + block
        likeness = np.correlate(guide[low : high + block], guide[end : end + block])
        likeness *= weight[low : high + 1]
        best = int(likeness.argmax())
        starts[index] = low + best if likeness[best] > 0 else (low + high) // 2
        index += 1
    return starts
