"""Audio operations that shape the spectrum: filters, rooms, and masks on the log-mel."""

import functools
import math
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np

from ..validation import Invalid, between, ends
from .clip import Clip, power
from .libraries import fft, signal
from .op import Op, Range, Rng, Settings, WholeRange, draw, draw_whole, pick
from .sounds import FolderOp

Hertz = Annotated[Range | None, between(1, 1_000_000)]

# Each filter's edges, with their defaults as fractions of the sample rate.
_EDGES = {
    "low_pass": {"cutoff_hz": (0.15, 0.45)},
    "high_pass": {"cutoff_hz": (0.0025, 0.025)},
    "band_pass": {"low_hz": (0.0025, 0.025), "high_hz": (0.15, 0.45)},
}


class Filter(Op):
    """A Butterworth filter. At 16 kHz, a low edge defaults to 40–400 Hz and a high one to
    2,400–7,200.

    It is 3 dB down at each edge, and causal, except with events or a pair, where it has zero phase.
    The default edges scale with the sample rate.
    """

    type: Literal["low_pass", "high_pass", "band_pass"] = "low_pass"
    cutoff_hz: Hertz = None
    low_hz: Hertz = None
    high_hz: Hertz = None
    order: Annotated[WholeRange, between(1, 12)] = 4
    _edges_hz: tuple[Range, ...] = ()
    needs = (fft,)

    def resolve(self, settings: Settings, key: str) -> Self:
        rate_hz, defaults = settings.sample_rate_hz, _EDGES[self.type]
        for name in ("cutoff_hz", "low_hz", "high_hz"):
            given = getattr(self, name)
            if given is not None and name not in defaults:
                raise Invalid(
                    f'{key}.{name}: a filter of type "{self.type}" takes '
                    f"{' and '.join(defaults)}. Use that, or change its type."
                )
            if given is not None and ends(given)[1] >= rate_hz / 2:
                raise Invalid(
                    f"{key}.{name} reaches {ends(given)[1]:g} Hz, but audio at "
                    f"{rate_hz} Hz holds only what is below {rate_hz / 2:g} Hz. "
                    "Lower it, or raise audio.sample_rate_hz."
                )
        edges = tuple(
            getattr(self, name) or (low * rate_hz, high * rate_hz)
            for name, (low, high) in defaults.items()
        )
        if len(edges) == 2 and ends(edges[0])[1] * 1.02 > ends(edges[1])[0]:
            raise Invalid(
                f"{key}: low_hz reaches {ends(edges[0])[1]:g} Hz and high_hz starts at "
                f"{ends(edges[1])[0]:g} Hz, which can leave no band. Set high_hz 2% or more higher."
            )
        return replace(self, _edges_hz=edges)

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        # Designing a filter takes longer than running it. At three digits, designs recur.
        edges_hz = tuple(float(f"{draw(edge, rng):.3g}") for edge in self._edges_hz)
        order = draw_whole(self.order, rng)
        if clip.events is not None or clip.pair is not None:
            return clip.with_samples(_filter_without_delay(clip, self.type, order, edges_hz))
        sections = _butterworth(self.type, order, edges_hz, clip.sample_rate_hz)
        # In digital silence the filter's state would decay into denormal numbers, which are slow.
        filtered = signal.sosfilt(sections, np.add(clip.samples.T, 1e-100, dtype=np.float64))
        return clip.with_samples(np.ascontiguousarray(filtered.T, np.float32))


class Reverb(FolderOp):
    """Convolves with an impulse response from `folder`, or a synthetic room's (by default 0.1 to
    0.6 s).

    The clip keeps its length, level and timing.
    """

    rt60_s: Annotated[Range | None, between(0.01, 20)] = None
    wet: Annotated[Range, between(0, 1)] = 1.0
    alternatives = ("folder", "rt60_s")
    needs = (fft,)

    def __call__(self, clip: Clip, rng: Rng) -> Clip:
        wet = draw(self.wet, rng)
        if self._sounds:
            sound = pick(self._sounds, rng)
            response, onset = sound.samples, sound.onset_frame
        else:
            response, onset = _synthetic_room(draw(self.rt60_s or (0.1, 0.6), rng), clip, rng), 0
        echoing = _convolve(clip.samples, response, onset)
        echoing_power = power(echoing)
        if not echoing_power:
            return clip
        # A response's level is an accident of its recording, so the clip keeps its own.
        echoing *= wet * math.sqrt(power(clip.samples) / echoing_power)
        return clip.with_samples(echoing if wet == 1 else echoing + (1 - wet) * clip.samples)


class SpecAugment(Op):
    """Masks `log_mel` after all other operations, by default up to 10% of frames and 15% of bins
    each time.

    A mask holds each bin's mean over the clip. `audio` is left as it is.
    """

    time_masks: Annotated[WholeRange, between(0, 1000)] = 2
    frames: Annotated[WholeRange | None, between(0, 1_000_000)] = None
    frequency_masks: Annotated[WholeRange, between(0, 1000)] = 2
    bins: Annotated[WholeRange | None, between(0, 1_000_000)] = None
    takes_log_mel = True

    def resolve(self, settings: Settings, key: str) -> Self:
        if settings.mel_bins is None:
            raise Invalid(
                f"{key}: spec_augment masks the log-mel, which this recipe does not "
                "store. Add log_mel = { bins = 64 } under [audio], or use the op time_mask."
            )
        if self.bins is not None and ends(self.bins)[1] >= settings.mel_bins:
            raise Invalid(
                f"{key}.bins reaches {ends(self.bins)[1]}, which would mask all "
                f"{settings.mel_bins} bins of audio.log_mel. Lower it."
            )
        return self

    def __call__(self, log_mel: np.ndarray, rng: Rng) -> np.ndarray:
        masked = log_mel.copy()
        # Bins are normalised one by one, so one level for all would be an outlier in a quiet bin.
        means = np.broadcast_to(log_mel.mean(axis=0, dtype=np.float64), log_mel.shape)
        for rows, fill, count, widths, default_fraction in (
            (masked, means, self.time_masks, self.frames, 0.1),
            (masked.T, means.T, self.frequency_masks, self.bins, 0.15),
        ):
            widths = (0, round(default_fraction * len(rows))) if widths is None else widths
            for _ in range(draw_whole(count, rng)):
                width = min(draw_whole(widths, rng), len(rows))
                start = draw_whole((0, len(rows) - width), rng)
                rows[start : start + width] = fill[start : start + width]
        return masked


@functools.lru_cache(maxsize=4096)
def _butterworth(kind: str, order: int, edges_hz: tuple[float, ...], rate_hz: int) -> np.ndarray:
    # Rounding may have carried an edge up to half the sample rate.
    edges = np.minimum(edges_hz, 0.4999 * rate_hz).squeeze()
    return signal.butter(order, edges, kind.replace("_", ""), fs=rate_hz, output="sos")


def _filter_without_delay(
    clip: Clip, kind: str, order: int, edges_hz: tuple[float, ...]
) -> np.ndarray:
    """The gains of `_butterworth` at zero phase, so that the sound stays with its targets."""
    frames, rate_hz = len(clip.samples), clip.sample_rate_hz
    size = fft.next_fast_len(frames + min(frames, rate_hz), real=True)
    # The bilinear transform's frequencies, and then those of the low-pass prototype.
    warped = np.tan(np.pi * np.fft.rfftfreq(size).clip(1e-9, 0.5 - 1e-9))
    edges = np.tan(np.pi * np.minimum(np.divide(edges_hz, rate_hz), 0.4999))
    if kind == "band_pass":
        ratios = (warped - edges.prod() / warped) / max(edges[1] - edges[0], 1e-9)
    else:
        ratios = warped / edges[0] if kind == "low_pass" else edges[0] / warped
    gains = 1 / np.hypot(1, np.abs(ratios).clip(1e-12, 1e12) ** order).clip(max=1e12)
    spectrum = fft.rfft(clip.samples.T, size) * gains.astype(np.float32)
    return np.ascontiguousarray(fft.irfft(spectrum, size)[:, :frames].T)


def _convolve(samples: np.ndarray, response: np.ndarray, onset: int) -> np.ndarray:
    """As many frames as `samples` has, starting with the direct sound so that nothing is late."""
    end = onset + len(samples)
    response = response[:end]
    size = fft.next_fast_len(max(len(samples) + len(response) - 1, end), real=True)
    spectrum = fft.rfft(samples.T, size)
    spectrum *= fft.rfft(response.T, size)
    return np.ascontiguousarray(fft.irfft(spectrum, size)[:, onset:end].T)


def _synthetic_room(rt60_s: float, clip: Clip, rng: Rng) -> np.ndarray:
    """A direct sound, then as much energy again in noise that falls by 60 dB in `rt60_s`."""
    frames = max(round(rt60_s * clip.sample_rate_hz), 2)
    response = rng.standard_normal((frames, clip.samples.shape[1]), np.float32)
    response *= np.exp(np.linspace(0, math.log(1e-3), frames, dtype=np.float32))[:, None]
    response[0] = math.sqrt(power(response) * frames)
    return response
