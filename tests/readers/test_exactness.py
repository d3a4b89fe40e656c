"""The quick decoders against the plain ones, and requests that would mislead without a word."""

import io
import json
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from readers.arrays import images
from tests.readers.samples import (
    ALL_TRAIN,
    WAYS,
    build_rows,
    by_id,
    columns,
    read,
    samples_of,
    write_wav,
)


@pytest.mark.parametrize("way", WAYS)
def test_every_pcm16_value_is_divided_exactly(way):
    samples = np.arange(-32768, 32768).astype("<i2")

    def rows(folder):
        write_wav(folder / "ramp.wav", samples[:, None])
        return [{"path": "ramp.wav", "label": "ramp"}]

    (batch,) = read(way, build_rows("ramp", rows, {"split": ALL_TRAIN}), "train", 1)
    assert batch["audio"].dtype == np.float32
    np.testing.assert_array_equal(batch["audio"][0], samples / 32768)


@pytest.mark.parametrize("channels", [1, 3])
def test_jpegs_of_every_kind_give_pillows_pixels(channels, monkeypatch):
    kinds = [{"subsampling": n} for n in range(3)] + [{"progressive": True}, {}]

    def rows(folder):
        for n, kind in enumerate(kinds):
            noise = np.random.default_rng(n).integers(0, 256, (37 + n, 51 - n, 3), np.uint8)
            picture = Image.fromarray(noise).convert("RGB" if kind else "L")
            picture.save(folder / f"{n}.jpg", **kind)
        return [{"path": f"{n}.jpg", "label": "noise"} for n in range(len(kinds))]

    data = build_rows("jpegs", rows, {"split": ALL_TRAIN, "image": {"channels": channels}})
    requests = [
        {"image_size": 30, "crop": crop, "flip": True, "epochs": 2}
        for crop in ("center", "random", "random_resized")
    ]
    quick = [read("numpy", data, "train", 5, **options) for options in requests]
    monkeypatch.setattr(images, "_jpeg_pixels", lambda *_: False)
    np.testing.assert_equal([read("numpy", data, "train", 5, **o) for o in requests], quick)
    centres = [read(way, data, "train", 5, image_size=30) for way in ("numpy", "interleave")]
    np.testing.assert_equal(*(by_id(batches) for batches in centres))


@pytest.mark.parametrize("way", ["interleave", "numpy"])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize(("width", "crop_width"), [(50, 9), (51, 10)])
def test_a_jpeg_cropped_anywhere_gives_pillows_pixels(way, subsampling, width, crop_width):
    noise = np.random.default_rng(0).integers(0, 256, (24, width, 3), np.uint8)
    jpeg = io.BytesIO()
    Image.fromarray(noise).save(jpeg, "JPEG", subsampling=subsampling)

    def rows(folder):
        (folder / "noise.jpg").write_bytes(jpeg.getvalue())
        return [{"path": "noise.jpg", "label": "noise"}]

    data = build_rows(f"columns-{subsampling}-{width}", rows, {"split": ALL_TRAIN})
    size = (7, crop_width)
    windows = sliding_window_view(np.asarray(Image.open(jpeg)), (*size, 3))[:, :, 0]
    corners = []
    for batch in read(way, data, "train", 1, image_size=size, crop="random", epochs=400):
        (corner,) = np.argwhere((windows == batch["image"][0]).all(axis=(2, 3, 4)))
        corners.append(corner)
    tops, lefts = map(set, zip(*corners, strict=True))
    assert (tops, lefts) == (set(range(18)), set(range(width - crop_width + 1)))


@pytest.mark.parametrize("name", ["age", "year"])
def test_a_target_with_gaps_is_warned_of(name):
    with pytest.warns(UserWarning, match=f"{name} is missing in"):
        columns().batches("train", 4, supervised=("audio", name))


def test_unlabelled_targets_and_useless_buckets_are_warned_of():
    def rows(folder):
        for n in range(6):
            write_wav(folder / f"{n}.wav", samples_of(n))
        return [
            {"path": f"{n}.wav", "label": "ab"[n % 2] * (n > 1), "tokens": json.dumps([7] * n)}
            for n in range(6)
        ]

    recipe = {"split": ALL_TRAIN, "columns": {"keep": {"tokens": "list[int]"}}}
    data = build_rows("gaps", rows, recipe)
    with pytest.warns(UserWarning, match="train has 2 unlabelled examples"):
        data.examples("train", supervised=True)
    with pytest.warns(UserWarning, match="not be of like tokens length"):
        data.batches("train", 2, features="tokens", buckets=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data.batches("train", 2, supervised=True, balance="uniform")
        data.batches("train", 2, buckets=True)
        columns().batches("train", 4, supervised=("audio", ["year", "year_present"]))
