"""The work that a user writes for TFDS or Beam, done the quickest ordinary way.

It imports no TensorFlow, which would cost each of Beam's workers seconds.
"""

import os
import random
import wave

SAMPLE_RATE_HZ = 16_000
SHORT_SIDE_PX = 256
QUALITY = 90

doubles = False
"""Whether to borrow shardwright's quicker way of averaging areas, as the baseline does."""


def list_sources(folder: str) -> list[tuple[str, int]]:
    """Each file's relative path and label, shuffled."""
    sources = [
        (f"{name}/{file}", label)
        for label, name in enumerate(sorted(os.listdir(folder)))
        for file in sorted(os.listdir(os.path.join(folder, name)))
    ]
    random.Random(0).shuffle(sources)
    return sources


def convert(folder: str, source: str, media: str) -> bytes:
    path = os.path.join(folder, source)
    return convert_clip(path) if media == "audio" else convert_photo(path)


def convert_clip(path: str) -> bytes:
    """One second of 16 kHz mono PCM."""
    try:
        with wave.open(path) as file:
            if file.getparams()[:4] == (1, 2, SAMPLE_RATE_HZ, SAMPLE_RATE_HZ):
                return file.readframes(SAMPLE_RATE_HZ)
    except wave.Error:
        pass  # Not plain PCM, which libsndfile reads below.
    import numpy as np
    import soundfile
    import soxr

    channels, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(channels.mean(axis=1), rate_hz, SAMPLE_RATE_HZ)
    samples = samples[max(0, len(samples) - SAMPLE_RATE_HZ) // 2 :][:SAMPLE_RATE_HZ]
    samples = np.pad(samples, (0, SAMPLE_RATE_HZ - len(samples)))
    return np.clip(samples * 32768, -32768, 32767).astype("<i2").tobytes()


def convert_photo(path: str) -> bytes:
    """A JPEG whose short side is 256 pixels, so that any reader can crop 224 from it."""
    import cv2

    pixels = cv2.imread(path)
    if pixels is None:
        raise ValueError(f"{path} cannot be decoded")
    height, width = pixels.shape[:2]
    scale = SHORT_SIDE_PX / min(height, width)
    size = (round(width * scale), round(height * scale))
    if doubles and 0.5 < scale < 1:
        pixels = cv2.resize(pixels, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_AREA)
    pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1].tobytes()


def make_example(item: tuple[str, int], folder: str, media: str) -> bytes:
    """A serialised tf.train.Example with the media, `label` and `source`."""
    source, label = item
    features = {
        media: _field(1, _field(1, convert(folder, source, media))),
        "label": _field(3, _field(1, _varint(label))),
        "source": _field(1, _field(1, source.encode())),
    }
    entries = (_field(1, _field(1, k.encode()) + _field(2, v)) for k, v in features.items())
    return _field(1, b"".join(entries))


def _field(number: int, body: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(body)) + body


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
