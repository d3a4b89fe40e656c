"""Makes media with encoders that are not ours, and converts it."""

import io
import struct

import av
import numpy as np
import soundfile
from PIL import Image

from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Converted, Skipped
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe


def outcomes(file, recipe=None, **fields):
    """Takes bytes or a path."""
    if isinstance(file, bytes):
        item = Input("file", data=file, named=True, **fields)
    else:
        item = Input(file.name, str(file), size_bytes=file.stat().st_size, **fields)
    return [outcome for _, outcome in convert_file([item], recipe or Recipe())]


def converted(file, recipe=None, **fields):
    *_, last = found = outcomes(file, recipe, **fields)
    assert isinstance(last, Converted), last
    assert len(found) == 1
    return last


def reason(file, recipe=None, **fields):
    last = outcomes(file, recipe, **fields)[-1]
    assert isinstance(last, Skipped), "it was kept"
    assert last.status == "rejected"
    return last.reason


def content(example):
    return example.measures.content_high, example.measures.content_low


def tones(seconds=1.0, rate_hz=16000, channels=1):
    """int16 [frames, channels]: a rising tone in each channel, and a little noise."""
    time = np.arange(round(seconds * rate_hz))[:, None] / rate_hz
    wave = np.sin(2 * np.pi * (300 + 170 * np.arange(channels) + 20 * time) * time)
    return (12000 * wave + np.random.default_rng(0).normal(0, 60, wave.shape)).astype(np.int16)


def by_libsndfile(samples, rate_hz=16000, container="WAV", subtype="PCM_16", endian="FILE"):
    if subtype in ("FLOAT", "DOUBLE") and samples.dtype == np.int16:
        samples = samples / 32768
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, subtype, endian, container)
    return file.getvalue()


class _Pipe:
    """What an encoder cannot seek back in, to fill in lengths."""

    def __init__(self, file):
        self.write = file.write


def by_ffmpeg(samples, rate_hz, container, codec, *, live=False, options=None):
    file = io.BytesIO()
    layout = {1: "mono", 2: "stereo"}[samples.shape[1]]
    with av.open(_Pipe(file) if live else file, "w", container, options=options) as output:
        stream = output.add_stream(codec, rate_hz, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
        frame.sample_rate, frame.pts = rate_hz, 0
        output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


def id3_tag(size_bytes):
    return (
        b"ID3\3\0\0"
        + bytes(size_bytes >> shift & 127 for shift in (21, 14, 7, 0))
        + bytes(size_bytes)
    )


def wav_header(data_bytes, rate_hz=16000, channels=1):
    fmt = struct.pack(
        "<IHHIIHH", 16, 1, channels, rate_hz, rate_hz * channels * 2, channels * 2, 16
    )
    riff_bytes = min(data_bytes + 36, 0xFFFFFFFF)
    return b"RIFF%bWAVEfmt %bdata%b" % (
        struct.pack("<I", riff_bytes),
        fmt,
        struct.pack("<I", data_bytes),
    )


def scene(height=48, width=64, seed=0):
    """uint8 RGB: smooth, and unlike itself under any turn or mirror."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.BICUBIC))


def by_pillow(image, file_format="PNG", orientation=None, **options):
    if file_format == "HEIF":
        import pillow_heif

        pillow_heif.register_heif_opener()
    if orientation:
        exif = Image.Exif()
        exif[0x0112] = orientation
        options["exif"] = exif.tobytes()
    file = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file, file_format, **options)
    return file.getvalue()


def opened(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def psnr_db(one, other):
    return 10 * np.log10(255**2 / max(np.mean((one.astype(float) - other) ** 2), 1e-9))
