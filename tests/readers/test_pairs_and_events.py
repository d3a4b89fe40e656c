"""Paired targets, timed events, deep images and padded crops, in every face of the reader."""

import numpy as np
import pytest
import tensorflow as tf

from readers import OptionError
from tests.readers.annotated import EACH_FACE, assert_same, png, read_in, write

SIZES = [(12, 18), (30, 24), (9, 45), (60, 63)]
SHAPE = {"image_shape": {"type": "shape"}}


def enlarged(pixels, times):
    return pixels.repeat(times, axis=-3).repeat(times, axis=-2)


def picture_pairs(up, down):
    """The larger of each two is the smaller, with every pixel repeated."""
    entry = {"type": "image", "formats": ["png"], "channels": 3}
    examples = []
    for number, size in enumerate(SIZES):
        small = np.random.default_rng(number).integers(0, 256, (*size, 3))
        image, pair = enlarged(small, down), enlarged(small, up)
        examples.append({"image": png(image), "image_shape": image.shape, "pair": png(pair)})
    return write({"image": entry, "pair": entry | {"scale": [up, down]}} | SHAPE, examples)


@EACH_FACE
@pytest.mark.parametrize(("up", "down"), [(2, 1), (1, 3)])
def test_a_pair_is_aligned_to_the_pixel(face, up, down):
    options = {"crop": "random", "flip": True, "normalize": True, "cache": up > 1}
    size = (7 * down, 8 * down)
    ((x, y),) = read_in(
        face, picture_pairs(up, down), 4, image_size=size, supervised=True, **options
    )
    assert (x.shape, y.shape) == ((4, *size, 3), (4, 7 * up, 8 * up, 3))
    assert np.array_equal(enlarged(x, up), enlarged(y, down))
    assert x.min() < -40


def test_a_pair_is_padded_alike_and_weighted_by_the_pixel():
    data, options = picture_pairs(1, 3), {"crop": "pad", "image_size": 33, "remainder": "pad"}
    found = [read_in(face, data, 5, supervised=True, **options) for face in ("interleave", "numpy")]
    for ((x, y, weight),) in found:
        assert np.array_equal(x.any(axis=3), enlarged(y, 3).any(axis=3))
        assert weight.shape == (5, 11, 11)
        assert weight.mean(axis=(1, 2)).tolist() == [1, 1, 1, 1, 0]


def test_the_size_must_suit_a_smaller_pair():
    data = picture_pairs(1, 3)
    assert data.examples("train")[0]["pair"].shape == (75, 75, 3)
    with pytest.raises(OptionError, match=r"multiple of 3.*Use \(21, 21\)"):
        data.batches("train", 2, image_size=20)


def deep_images(dtype, channels):
    pictures = []
    for number, size in enumerate(SIZES):
        pixels = np.random.default_rng(number).uniform(0, 65535, (*size, channels)).astype(dtype)
        pixels[3, 4, 0] = np.nan if dtype == "float32" else np.iinfo(dtype).max
        pictures.append(pixels)
    entry = {"type": "image", "formats": ["raw"], "channels": channels, "dtype": dtype}
    examples = [{"image": pixels.tobytes(), "image_shape": pixels.shape} for pixels in pictures]
    return write({"image": entry} | SHAPE, examples), pictures


DEEP = pytest.mark.parametrize(("dtype", "channels"), [("uint16", 13), ("float32", 1)])


@DEEP
@EACH_FACE
def test_deep_pixels_arrive_as_stored(face, dtype, channels):
    data, pictures = deep_images(dtype, channels)
    (batch,) = read_in(face, data, 4, image_size=(9, 16), flip=True, cache=channels > 1)
    assert batch["image"].dtype == dtype
    flips = set()
    for found, pixels in zip(batch["image"], pictures, strict=True):
        top, left = (len(pixels) - 9) // 2, (pixels.shape[1] - 16) // 2
        part = pixels[top : top + 9, left : left + 16]
        flips.add([part.tobytes(), part[:, ::-1].tobytes()].index(found.tobytes()))
    assert flips == {0, 1}


@DEEP
def test_deep_pixels_are_resized_and_padded_as_tensorflow_does(dtype, channels):
    data, pictures = deep_images(dtype, channels)
    options = {"crop": "pad", "image_size": (20, 21)}
    ours, theirs = (read_in(face, data, 4, **options) for face in ("numpy", "interleave"))
    assert_same(ours, theirs, image=1)
    first = ours[0]["image"][0]
    np.testing.assert_allclose(first[3:17], tf.image.resize(pictures[0], (14, 21)), atol=1)
    assert not first[:3].any()
    assert not first[17:].any()
    expected = np.nan_to_num((ours[0]["image"].astype(np.float32) - 100) / 2)
    for face in ("numpy", "interleave"):
        (batch,) = read_in(face, data, 4, normalize=True, **options)
        assert_same(batch["image"], expected, "image", image=0.5)
    assert_same(data.transform()(ours[0])["image"].numpy(), expected)


def recordings():
    entry = {"type": "audio", "encoding": "pcm16", "channels": 1, "sample_rate_hz": 10}
    features = {"audio": entry, "pair": entry, "labels": {"type": "labels"}}
    features |= {
        "events": {"type": "events", "max_count": 5},
        "event_labels": {"type": "event_labels"},
    }
    examples = []
    for number in range(4):
        samples, labels = np.arange(1, 20 + number, dtype="<i2"), np.arange(number)
        examples.append(
            {"audio": samples.tobytes(), "pair": (-samples).tobytes(), "labels": labels}
            | {"events": labels[:, None] / 2 + [0, 0.25], "event_labels": labels}
        )
    return write(features, examples)


@EACH_FACE
def test_events_and_a_paired_recording(face):
    first, last = read_in(face, recordings(), 3)
    assert first["event_labels"].tolist() == [[-1, -1], [0, -1], [0, 1]]
    assert first["events"][1:].tolist() == [[[0, 0.25], [0, 0]], [[0, 0.25], [0.5, 0.75]]]
    assert (first["events"].dtype, first["events_length"].dtype) == (np.float32, np.int32)
    assert (first["events_length"].tolist(), last["events"].shape) == ([0, 1, 2], (1, 3, 2))
    assert np.array_equal(first["pair"], -first["audio"])
    assert first["pair_length"].tolist() == [19, 20, 21]


@pytest.mark.parametrize("face", ["interleave", "numpy"])
def test_buckets_pad_both_recordings(face):
    (batch,) = read_in(face, recordings(), 4, buckets=[32], remainder="drop")
    assert batch["audio"].shape == batch["pair"].shape == (4, 32)
    assert batch["events"].shape == (4, 5, 2)
