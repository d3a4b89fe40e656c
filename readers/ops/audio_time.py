"""Audio operations that move samples in time."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from ..validation import between
from .audio_level import draw_frames
from .clip import Clip, TimeMap
from .libraries import soxr
from .op import Op, Range, Rng, draw

Rate = Annotated[Range, between(0.25, 4)]


class Shift(Op):
    """Delays or advances the clip, by default by up to a tenth. Silence comes in."""

    ms: Annotated[Range | None, between(-3_600_000, 3_600_000)] = None
    fraction: Annotated[Range | None, between(-1, 1)] = None
    alternatives = ("ms", "fraction")

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        delay = draw_frames(self.ms, self.fraction, (-0.1, 0.1), clip, rng)
        return clip.moved(TimeMap(len(clip.samples), delay=delay))


class Speed(Op):
    """Resamples: 2 is half as long and an octave higher."""

    rate: Rate = (0.9, 1.1)
    needs = (soxr,)

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        return clip.moved(TimeMap(rate=draw(self.rate, rng)))


class TimeStretch(Op):
    """Changes the length and keeps the pitch.

    Overlap-add suits speech and single sounds. Dense music can warble, and a click can be doubled
    or dropped.
    """

    rate: Rate = (0.8, 1.25)

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        return clip.moved(TimeMap(rate=draw(self.rate, rng), keeps_pitch=True))


class PitchShift(Op):
    """Changes the pitch and keeps the length."""

    semitones: Annotated[Range, between(-24, 24)] = (-2, 2)
    needs = (soxr,)

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        ratio = 2 ** (draw(self.semitones, rng) / 12)
        stretched = clip.moved(TimeMap(rate=1 / ratio, keeps_pitch=True))
        shifted = stretched.moved(TimeMap(len(clip.samples), ratio))
        events = stretched.events
        if events is not None:
            # Rounding may have cut a frame off the end, which must not cost an event.
            events = np.minimum(events / ratio, len(clip.samples) / clip.sample_rate_hz)
        return replace(stretched, samples=shifted.samples, pair=shifted.pair, events=events)
