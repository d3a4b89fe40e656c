"""Signals and pictures to try operations on, and instruments to measure the results with."""

import numpy as np
import soundfile
from scipy import signal

from beam_jobs.augment.copies import make_copies
from beam_jobs.augment.op_list import read_steps
from beam_jobs.media.audio.stored import encode_audio
from beam_jobs.media.image.stored import encode_image
from beam_jobs.model import Example
from beam_jobs.recipe import Recipe
from readers.ops.clip import Clip
from readers.ops.picture import Picture

RATE_HZ = 16000


def recipe_with(*ops, **sections):
    augment = {"copies": 1, "ops": list(ops)} | sections.pop("augment", {})
    return Recipe.from_dict({"augment": augment, **sections})


def run(example, ops, kind, seed, sections):
    rng = np.random.default_rng(seed)
    for step in read_steps(recipe_with(*ops, **sections), kind):
        example = step.op(example, rng)
    return example


def on_audio(samples, *ops, seed=0, rate_hz=RATE_HZ):
    """The input is read-only, so an operation that wrote to it would fail."""
    audio = {"sample_rate_hz": rate_hz, "channels": samples.shape[1]}
    result = run(Clip(frozen(samples), rate_hz), ops, "audio", seed, {"audio": audio}).samples
    assert result.dtype == np.float32
    assert result.shape[1] == samples.shape[1]
    return result


def on_picture(pixels, *ops, mask=None, ignore_index=None, seed=0):
    picture = Picture(frozen(pixels), None if mask is None else frozen(mask), ignore_index)
    result = run(picture, ops, "image", seed, {"image": {"channels": pixels.shape[2]}})
    assert result.pixels.dtype == np.uint8
    assert result.pixels.shape[2] == pixels.shape[2]
    return result


def on_pixels(pixels, *ops, seed=0):
    return on_picture(pixels, *ops, seed=seed).pixels


def copies_of(features, source, wanted, kind, recipe):
    example = Example(source, kind, features, {"speaker": [b"theo"]})
    copies = list(make_copies(example, wanted, recipe))
    assert all(copy.kept == example.kept for copy in copies)
    return [copy.features for copy in copies]


def copies_of_audio(samples, recipe, draws, source="a.wav"):
    wanted = [(draw, False) for draw in draws]
    return copies_of(encode_audio(samples, recipe), source, wanted, "audio", recipe)


def copies_of_image(pixels, recipe, draws, mask=None):
    features, wanted = encode_image(pixels, mask, "png", recipe), [(draw, False) for draw in draws]
    return copies_of(features, "a.png", wanted, "image", recipe)


def pcm(features):
    return np.frombuffer(features["audio"], "<i2") / 32768


def frozen(array):
    view = array.view()
    view.flags.writeable = False
    return view


def tone(hz=440.0, seconds=1.0, level=0.3, rate_hz=RATE_HZ):
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    return (level * np.sin(2 * np.pi * hz * time_s)).astype(np.float32)[:, None]


def hiss(frames=RATE_HZ, channels=1, seed=1):
    return np.random.default_rng(seed).uniform(-0.3, 0.3, (frames, channels)).astype(np.float32)


def speckle(height=48, width=64, channels=3, seed=1):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def level_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=np.float64)))


def snr_db(clean, noisy):
    return level_db(clean) - level_db(noisy - clean)


def peak_hz(samples, rate_hz=RATE_HZ):
    hz, density = signal.periodogram(samples[:, 0], rate_hz, "hann", nfft=16 * rate_hz)
    return hz[density.argmax()]


def write_sound(path, samples, rate_hz=RATE_HZ):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate_hz, "FLOAT" if path.suffix == ".wav" else None)
