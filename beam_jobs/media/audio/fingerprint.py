"""A fingerprint that a copy of a sound shares, and another take of the same sound does not.

Its landmarks are the waveform's strongest peaks, which lie at the same instants in a copy however
it was cut. Each has a SimHash (Charikar, 2002) of the waveform around it. That keeps the phases,
in which two takes differ even where their spectrograms agree.
"""

import functools

import numpy as np

from readers.media.samples import FULL_SCALE, in_phase, mix, to_float

BITS = 128
LANDMARK = np.dtype([("tick", "<u4"), ("hash", "<u8", 2)])
"""A fingerprint is an array of these, by ascending tick."""
MAX_LANDMARKS = 64

_RATE_HZ = 8000
_TICKS_PER_FRAME = 4
# What telephones, codecs and low sample rates all keep.
_LOW_HZ, _HIGH_HZ = 250, 2250
_FILTER_REACH_FRAMES = 24
_WINDOW_FRAMES = 1024
_BINS = np.arange(_LOW_HZ * _WINDOW_FRAMES // _RATE_HZ, _HIGH_HZ * _WINDOW_FRAMES // _RATE_HZ)
_APART_FRAMES = 40
_MIN_LANDMARKS = 4
# At 0 a few harmonics decide the hash, and takes share those. At 1 a codec's noise decides it.
_WHITENING = 0.75
_TONE_REACH_BINS = 8
_TONE_SHARE = 0.99
_MIN_BINS = 64


def fingerprint(samples: np.ndarray, rate_hz: int) -> bytes:
    """Of int16 or float32 [frames, channels]. At most 1,280 bytes; none for silence or a tone."""
    import soxr
    from scipy.ndimage import convolve1d

    mono = to_float(mix(in_phase(samples), 1) if samples.shape[1] > 1 else samples).ravel()
    floor = max(1e-3 * np.abs(mono).max(initial=0), 2 / FULL_SCALE)
    band_pass, taper, planes = _constants()
    wave = np.pad(soxr.resample(mono, rate_hz, _RATE_HZ), _WINDOW_FRAMES)
    wave = convolve1d(wave, band_pass)
    peaks = _strongest_peaks(wave, floor)
    if len(peaks) < _MIN_LANDMARKS:
        return b""

    windows = np.lib.stride_tricks.sliding_window_view(wave, _WINDOW_FRAMES)
    spectra = np.fft.rfft(windows[peaks - _WINDOW_FRAMES // 2] * taper)
    if _is_tone(spectra):
        return b""
    # A peak lies between two samples, and elsewhere between them in a copy.
    before, at, after = (wave[peaks + step].astype(np.float64) for step in (-1, 0, 1))
    late = (before - after) / (2 * (before - 2 * at + after))
    spectra = spectra[:, _BINS] * np.exp(np.outer(late, 2j * np.pi / _WINDOW_FRAMES * _BINS))
    spectra *= np.sign(at)[:, None] * (np.abs(spectra) + 1e-12) ** -_WHITENING

    landmarks = np.empty(len(peaks), LANDMARK)
    landmarks["tick"] = np.rint((peaks + late) * _TICKS_PER_FRAME)
    sides = np.concatenate([spectra.real, spectra.imag], axis=1) @ planes > 0
    landmarks["hash"] = np.ascontiguousarray(np.packbits(sides, axis=1)).view("<u8")
    # A chord or a hum fills few bins, and would match any other of its pitch.
    powers = np.abs(spectra) ** 2
    landmarks = landmarks[powers.sum(axis=1) ** 2 >= _MIN_BINS * (powers**2).sum(axis=1)]
    return landmarks.tobytes() if len(landmarks) >= _MIN_LANDMARKS else b""


def _strongest_peaks(wave: np.ndarray, floor: float) -> np.ndarray:
    """Their frames, ascending."""
    from scipy.ndimage import maximum_filter1d

    height = np.abs(wave)
    is_peak = height == maximum_filter1d(height, 2 * _APART_FRAMES + 1)
    peaks = np.flatnonzero(is_peak & (height > max(floor, 0.02 * height.max())))
    peaks = peaks[height[peaks] > height[peaks - 1]]
    return np.sort(peaks[np.argsort(-height[peaks], kind="stable")[:MAX_LANDMARKS]])


def _is_tone(spectra: np.ndarray) -> bool:
    powers = (spectra.real**2 + spectra.imag**2).sum(axis=0)
    near = np.abs(np.arange(len(powers)) - powers.argmax()) <= _TONE_REACH_BINS
    return bool(powers[near].sum() > _TONE_SHARE * powers.sum())


@functools.cache
def _constants() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The band-pass filter, the window's taper, and the planes whose sides are the bits."""
    frames = np.arange(-_FILTER_REACH_FRAMES, _FILTER_REACH_FRAMES + 1)
    low, high = 2 * _LOW_HZ / _RATE_HZ, 2 * _HIGH_HZ / _RATE_HZ
    ideal = high * np.sinc(high * frames) - low * np.sinc(low * frames)
    # Fingerprints are stored, and only RandomState promises the same numbers in every NumPy.
    planes = np.random.RandomState(0).standard_normal((2 * len(_BINS), BITS))
    return ideal * np.hanning(len(frames) + 2)[1:-1], np.hanning(_WINDOW_FRAMES), planes
