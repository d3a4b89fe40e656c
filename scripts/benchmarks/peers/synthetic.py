"""Seeded inputs. File number N is the same in every run, and unlike every other file.

This runs as a process of its own: libraries mapped by the measuring process would take a share
of the contenders' proportional memory.
"""

import functools
import io
import multiprocessing
import sys
import wave
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from .inputs import generated_name

SAMPLE_RATE_HZ = 16_000
PHOTO_SIZES_PX = [(375, 500), (375, 500), (333, 500), (500, 375), (400, 500)]
_GRAIN_MARGIN_PX = 256


def make_wav(number: int, frames: int = SAMPLE_RATE_HZ) -> bytes:
    """A fading tone over noise, as 16-bit mono."""
    rng = np.random.default_rng([0, number])
    time_s = np.arange(frames, dtype=np.float32) / SAMPLE_RATE_HZ
    tone = np.sin(time_s * rng.uniform(600, 12_000)) * np.exp(time_s * -rng.uniform(0.5, 4))
    noise = rng.integers(-600, 600, frames, dtype=np.int16)
    samples = (tone * rng.uniform(3_000, 20_000)).astype("<i2") + noise
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE_HZ, frames, "NONE", ""))
        file.writeframes(samples.tobytes())
    return buffer.getvalue()


def make_photo(number: int) -> bytes:
    """About 500 x 375 pixels and 110 KB, like an average ImageNet photo."""
    height, width = PHOTO_SIZES_PX[number // 7 % len(PHOTO_SIZES_PX)]
    return _make_jpeg(np.random.default_rng([1, number]), height, width, grain=7, quality=96)


def make_large_photo(number: int) -> bytes:
    """Twelve megapixels and about 3 MB, like a phone's photo."""
    return _make_jpeg(np.random.default_rng([2, number]), 3000, 4000, grain=4, quality=92)


def _make_jpeg(
    rng: np.random.Generator, height: int, width: int, grain: int, quality: int
) -> bytes:
    """Broad patches of colour, shapes with sharp edges, and texture at every scale."""
    patches = rng.integers(30, 226, (6, 8, 1)) + rng.integers(-30, 30, (6, 8, 3))
    pixels = cv2.resize(patches.astype(np.uint8), (width, height), interpolation=cv2.INTER_LINEAR)
    for x, y, reach_x, reach_y, angle, *colour in rng.random((12, 8)).tolist():
        centre = (int(x * width), int(y * height))
        axes = (int(reach_x * width / 7) + 2, int(reach_y * width / 7) + 2)
        fill = [30 + 195 * share for share in colour]
        cv2.ellipse(pixels, centre, axes, angle * 180, 0, 360, fill, cv2.FILLED, cv2.LINE_AA)
    top, left = rng.integers(_GRAIN_MARGIN_PX, size=2)
    texture = _texture(height, width, grain)[top : top + height, left : left + width]
    pixels = cv2.add(pixels, texture, dtype=cv2.CV_8U)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


@functools.cache
def _texture(height: int, width: int, grain: int) -> np.ndarray:
    """Noise of equal strength in each octave, made once because it is the slow part."""
    rng = np.random.default_rng(3)
    height, width = height + _GRAIN_MARGIN_PX, width + _GRAIN_MARGIN_PX
    total = np.zeros((height, width), np.float32)
    for step in (1, 2, 4, 8, 16, 32):
        octave = rng.standard_normal((height // step, width // step), dtype=np.float32)
        total += cv2.resize(octave, (width, height))
    return np.repeat((total * grain).astype(np.int16)[:, :, None], 3, axis=2)


MAKERS: dict[str, Callable[[int], bytes]] = {
    "wavs": make_wav,
    "short-wavs": functools.partial(make_wav, frames=SAMPLE_RATE_HZ // 4),
    "photos": make_photo,
    "large-photos": make_large_photo,
}


def _write(kind: str, folder: Path, number: int) -> None:
    path = folder / generated_name(kind, number)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(MAKERS[kind](number))


if __name__ == "__main__":
    kind, folder, start, stop = sys.argv[1:]
    cv2.setNumThreads(0)
    with multiprocessing.Pool() as pool:
        pool.map(functools.partial(_write, kind, Path(folder)), range(int(start), int(stop)))
