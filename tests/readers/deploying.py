"""Awkward files, built by the real builder: what it stored is what preparing them must give."""

import functools
import struct
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

from tests.beam_jobs.media.making import by_libsndfile, by_pillow, scene, tones
from tests.readers.samples import ALL_TRAIN, CLASSES, build_rows

RECIPES = {
    "clips": {"audio": {"log_mel": {"bins": 8}}},
    "fixed": {"audio": {"channels": 2, "duration_s": 0.1, "encoding": "float32"}},
    "windows": {"audio": {"sample_rate_hz": 8000, "window_s": 0.08, "hop_s": 0.05}},
    "short_side": {"image": {"short_side_px": 32}},
    "crop": {"image": {"size_px": [40, 56], "encoding": "png"}},
    "pad": {"image": {"size_px": [30, 30], "fit": "pad", "channels": 1, "encoding": "raw"}},
    "stretch": {"image": {"size_px": [60, 20], "fit": "stretch", "range": [10, 200]}},
}


def _clips():
    mono = tones(0.21)
    yield by_libsndfile(mono)
    yield by_libsndfile(tones(0.05, 8000), 8000, subtype="PCM_U8")
    yield by_libsndfile(tones(0.2, 44100, 2), 44100, "WAVEX", "PCM_24")
    yield by_libsndfile(tones(0.13, 48000, 3), 48000, subtype="FLOAT", endian="BIG")
    yield by_libsndfile(tones(0.12, 22050), 22050, "RF64", "PCM_32")
    yield by_libsndfile(np.hstack([mono, -mono])[:3000], subtype="DOUBLE")
    streamed = by_libsndfile(mono[:2001])
    yield streamed[:36] + b"odd \1\0\0\0x\0data\xff\xff\xff\xff" + streamed[44:]


def _wide_profile():
    """sRGB's, with its red and green exchanged."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, green = profile.index(b"rXYZ"), profile.index(b"gXYZ")
    struct.pack_into("4s", profile, red, b"gXYZ")
    struct.pack_into("4s", profile, green, b"rXYZ")
    return bytes(profile)


def _images():
    for orientation in range(1, 9):
        yield by_pillow(scene(50, 71, orientation), ("PNG", "JPEG")[orientation % 2], orientation)
    yield by_pillow(scene(20, 31), "JPEG")
    yield by_pillow(scene(90, 35)[..., 0], "JPEG", progressive=True)
    yield by_pillow(np.dstack([scene(), scene(seed=9)[..., 0]]))
    yield by_pillow(Image.fromarray(scene(seed=10)).quantize(4), bits=2)
    yield by_pillow(Image.fromarray(scene(seed=11)).quantize(16), bits=4, transparency=3)
    yield by_pillow(scene(seed=12)[..., 0].astype(np.uint16) * 257)
    for file_format in ("PNG", "JPEG"):
        yield by_pillow(scene(seed=len(file_format) + 20), file_format, icc_profile=_wide_profile())


@functools.cache
def built(name):
    """The dataset of one of `RECIPES`, and its files in the order of their `n`."""
    is_audio = "audio" in RECIPES[name]
    files = list(_clips() if is_audio else _images())

    def rows(folder):
        for n, data in enumerate(files):
            Path(folder, f"{n}.{'wav' if is_audio else 'png'}").write_bytes(data)
        paths = sorted(folder.iterdir(), key=lambda path: int(path.stem))
        return [{"path": p.name, "n": n, "label": CLASSES[n % 3]} for n, p in enumerate(paths)]

    common = {"columns": {"keep": {"n": "int"}}, "split": ALL_TRAIN}
    common["source"] = {"max_rejected_fraction": 0, "duplicates": "keep"}
    return build_rows(name, rows, RECIPES[name] | common), files


def stored(data, **options):
    """Each file's examples, as the reader delivers them."""
    media = [name for name in ("audio", "log_mel", "image") if name in data.features]
    examples = data.examples("train", features=[*media, "n", "source"], **options)
    by_file = {}
    for example in sorted(map(examples.__getitem__, range(len(examples))), key=_place):
        example.pop("source")
        by_file.setdefault(example.pop("n"), []).append(example)
    return list(by_file.values())


def _place(example):
    return example["n"], float(example["source"].partition("#t=")[2].partition(",")[0] or 0)


def assert_like_pixels(made, expected, file):
    """A level's difference before JPEG can become several after it."""
    assert (made.shape, made.dtype) == (expected.shape, expected.dtype)
    gaps = np.abs(made.astype(int) - expected)
    assert gaps.mean() < 2 if file.startswith(b"\xff\xd8") else gaps.max() <= 2
