"""Audio operations that scale samples or add to them."""

import functools
import math
from typing import Annotated, Literal, Self

import numpy as np

from ..validation import Invalid, between
from .clip import Clip, power
from .libraries import Library, fft
from .op import Op, Probability, Range, Rng, Settings, WholeRange, draw, draw_whole, pick
from .sounds import FolderOp

Decibels = Annotated[Range, between(-120, 120)]

_LOWEST_PINK_HZ = 20
_PAUSE_POWER = 1e-4
"""A stretch of a background that is this far below the whole file's power is a pause."""


class Gain(Op):
    """Scales the level."""

    db: Decibels = (-6, 6)

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        return clip.scaled(10 ** (draw(self.db, rng) / 20))


class Polarity(Op):
    """Negates the samples."""

    p: Probability = 0.5

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        return clip.scaled(-1)


class TimeMask(Op):
    """Silences spans, by default of 2 to 15% of the clip.

    They may overlap. An event is dropped only if all of it is silenced.
    """

    ms: Annotated[Range | None, between(0, 3_600_000)] = None
    fraction: Annotated[Range | None, between(0, 1)] = None
    count: Annotated[WholeRange, between(0, 1000)] = 1
    alternatives = ("ms", "fraction")

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        samples, spans = clip.samples.copy(), []
        for _ in range(draw_whole(self.count, rng)):
            span = min(draw_frames(self.ms, self.fraction, (0.02, 0.15), clip, rng), len(samples))
            start = draw_whole((0, len(samples) - span), rng)
            samples[start : start + span] = 0
            spans.append(slice(start, start + span))
        return _without_masked_events(clip.with_samples(samples), spans)


class Noise(Op):
    """Adds Gaussian noise.

    Each channel gets its own. SNR compares mean powers over the whole clip, padding included, so a
    silent clip stays silent.
    """

    snr_db: Decibels = (10, 30)
    color: Literal["white", "pink"] = "white"

    def libraries(self) -> tuple[Library, ...]:
        return (fft,) if self.color == "pink" else ()

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        snr_db = draw(self.snr_db, rng)
        if self.color == "pink":
            return _mix(clip, _pink_noise(clip, rng), snr_db)
        return _mix(clip, rng.standard_normal(clip.samples.shape, np.float32), snr_db)


class Background(FolderOp):
    """Adds a random stretch of a sound from `folder`, looped if too short."""

    snr_db: Decibels = (5, 20)

    def resolve(self, settings: Settings, key: str) -> Self:
        if self.folder is None:
            raise Invalid(
                f"{key}: background needs a folder of sounds to mix in. "
                'Add folder = "path/to/sounds", or use the op noise, which needs none.'
            )
        return super().resolve(settings, key)

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        snr_db = draw(self.snr_db, rng)
        sound = pick(self._sounds, rng)
        frames, available = len(clip.samples), len(sound.samples)
        if available < frames:
            start = draw_whole((0, available - 1), rng)
            looped = np.tile(sound.samples, (frames // available + 2, 1))
            return _mix(clip, looped[start : start + frames], snr_db)
        start = draw_whole((0, available - frames), rng)
        excerpt = sound.samples[start : start + frames]
        if power(excerpt) < _PAUSE_POWER * sound.power:
            # No gain brings silence up to an SNR, so take a stretch that holds the loudest moment.
            start = sound.loudest_frame - draw_whole((0, frames - 1), rng)
            start = min(max(start, 0), available - frames)
            excerpt = sound.samples[start : start + frames]
        return _mix(clip, excerpt, snr_db)


def draw_frames(
    ms: Range | None, fraction: Range | None, default_fraction: Range, clip: Clip, rng: Rng
) -> int:
    """A span that is given in milliseconds, or else as a fraction of the clip."""
    if ms is not None:
        return round(draw(ms, rng) * clip.sample_rate_hz / 1000)
    return round(draw(default_fraction if fraction is None else fraction, rng) * len(clip.samples))


def _without_masked_events(clip: Clip, spans: list[slice]) -> Clip:
    """One that is partly masked stays whole, since to bridge the gap is what a mask teaches."""
    if clip.events is None:
        return clip
    is_heard = np.ones(len(clip.samples), bool)
    for span in spans:
        is_heard[span] = False
    frames = np.rint(clip.events * clip.sample_rate_hz).astype(int).clip(0, len(is_heard) - 1)
    kept = np.array([is_heard[start : max(end, start + 1)].any() for start, end in frames], bool)
    return clip.with_events(clip.events[kept], kept)


def _mix(clip: Clip, noise: np.ndarray, snr_db: float) -> Clip:
    """Scales by the power that this noise has, not that expected of it, so the SNR is exact."""
    signal_power, noise_power = power(clip.samples), power(noise)
    if not signal_power or not noise_power:
        return clip
    mixed = noise * (math.sqrt(signal_power / noise_power) * 10 ** (-snr_db / 20))
    mixed += clip.samples
    return clip.with_samples(mixed)


def _pink_noise(clip: Clip, rng: Rng) -> np.ndarray:
    frames, channels = clip.samples.shape
    size = fft.next_fast_len(max(frames, 64), real=True)
    spectrum = rng.standard_normal((channels, size // 2 + 1, 2), np.float32).view(np.complex64)
    shaped = spectrum[..., 0] * _pink_amplitudes(size, clip.sample_rate_hz)
    return np.ascontiguousarray(fft.irfft(shaped, size)[:, :frames].T)


@functools.lru_cache(maxsize=8)
def _pink_amplitudes(size: int, sample_rate_hz: int) -> np.ndarray:
    # Flat below hearing: otherwise a long clip's noise would be spent on rumble.
    hz = np.maximum(np.fft.rfftfreq(size, 1 / sample_rate_hz), _LOWEST_PINK_HZ)
    amplitudes = (hz**-0.5).astype(np.float32)
    amplitudes[0] = 0
    return amplitudes
