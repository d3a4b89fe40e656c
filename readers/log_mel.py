"""The log-mel front end: one definition, run by NumPy in the builder and by TensorFlow in serving.

In `tf.signal`'s terms it is `stft` with its defaults (a periodic Hann window, the next power of two
as FFT length, no padding), squared, times `linear_to_mel_weight_matrix` from 0 Hz to half the rate,
then `log(x + 1e-5)`.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

# Any lower, and the rounding of a float32 FFT shows in the quiet bins beside a loud tone.
POWER_OFFSET = 1e-5
# Spectra are made this many at a time, so that they stay in the cache however long the clip is.
_BLOCK_FRAMES = 256


@dataclass(frozen=True)
class LogMel:
    """Turns audio into log-mel spectrograms. Channels are averaged first."""

    sample_rate_hz: int
    bins: int = 64
    frame_ms: float = 25.0
    hop_ms: float = 10.0

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Self:
        """From the feature's entry in a manifest."""
        return cls(*(entry[key] for key in ("sample_rate_hz", "bins", "frame_ms", "hop_ms")))

    @property
    def frame_samples(self) -> int:
        return max(2, round(self.frame_ms * self.sample_rate_hz / 1000))

    @property
    def hop_samples(self) -> int:
        return max(1, round(self.hop_ms * self.sample_rate_hz / 1000))

    @property
    def fft_samples(self) -> int:
        return 1 << (self.frame_samples - 1).bit_length()

    def frame_count(self, samples: int) -> int:
        """Whole frames only, but a clip shorter than one frame is padded to give one."""
        return 1 + max(0, samples - self.frame_samples) // self.hop_samples

    def numpy(self, clip: np.ndarray) -> np.ndarray:
        """Float `[samples]` or `[samples, channels]` becomes float32 `[frames, bins]`."""
        mono = np.asarray(clip, np.float32)
        if mono.ndim == 2:
            mono = mono[:, 0] if mono.shape[1] == 1 else mono.mean(axis=1)
        if len(mono) < self.frame_samples:
            mono = np.pad(mono, (0, self.frame_samples - len(mono)))
        frames = np.lib.stride_tricks.sliding_window_view(mono, self.frame_samples)
        frames = frames[:: self.hop_samples]

        window, bank = hann_window(self.frame_samples), filter_bank(self)
        mel = np.empty((len(frames), self.bins), np.float32)
        padded = np.zeros((min(len(frames), _BLOCK_FRAMES), self.fft_samples), np.float64)
        for start in range(0, len(frames), _BLOCK_FRAMES):
            block = frames[start : start + _BLOCK_FRAMES]
            np.multiply(block, window, out=padded[: len(block), : self.frame_samples])
            spectra = np.fft.rfft(padded[: len(block)]).astype(np.complex64)
            power = np.square(spectra.real)
            power += np.square(spectra.imag)
            np.matmul(power, bank, out=mel[start : start + len(block)])
        mel += POWER_OFFSET
        return np.log(mel, out=mel)


@functools.cache
def hann_window(samples: int) -> np.ndarray:
    # `tf.signal` makes a window of odd length symmetric, even when asked for a periodic one.
    period = samples - samples % 2
    return (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(samples) / period)).astype(np.float32)


@functools.cache
def filter_bank(spec: LogMel) -> np.ndarray:
    """`[FFT bins, mel bins]`: triangles of height 1, evenly spaced on HTK's mel scale."""
    hertz = np.linspace(0, spec.sample_rate_hz / 2, spec.fft_samples // 2 + 1)
    mels = 1127 * np.log1p(hertz / 700)
    centres, step = np.linspace(0, mels[-1], spec.bins + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / step).astype(np.float32)
