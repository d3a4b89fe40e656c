"""What the batches hold, for each way of reading."""

import numpy as np
import pytest
from PIL import Image

from tests.readers.samples import (
    CLASSES,
    WAYS,
    clips,
    columns,
    columns_of,
    label_of,
    mask_of,
    pictures,
    pixels_of,
    read,
    samples_of,
)

each_framework = pytest.mark.parametrize("way", WAYS)


def rows(batches):
    return [
        {name: value[row] for name, value in batch.items()}
        for batch in batches
        for row in range(len(batch["n"]))
    ]


@each_framework
def test_audio_equals_its_wav(way):
    batches = read(way, clips(), "train", 16)
    assert batches[0].keys() == {"id", "copy", "label", "audio", "n"}
    assert batches[0]["audio"].dtype == np.float32
    for row in rows(batches):
        np.testing.assert_array_equal(row["audio"] * 32768, samples_of(row["n"], 64)[:, 0])
        assert row["label"] == label_of(row["n"])


@each_framework
def test_lengths_labels_and_kept_columns(way):
    found = rows(read(way, columns(), "train", 5, features=list(columns().features)))
    assert len(found) == 12
    for row in found:
        expected, samples = columns_of(row["n"]), samples_of(row["n"], channels=2)
        assert row["audio_length"] == len(samples)
        np.testing.assert_array_equal(row["audio"][: len(samples)] * 32768, samples)
        assert not row["audio"][len(samples) :].any()
        assert row["log_mel"].shape[1] == 8
        assert row["log_mel"].any(axis=1).sum() == row["log_mel_length"] > 0
        assert row["labels"].tolist() == [name in expected["tags"] for name in CLASSES]
        np.testing.assert_equal(row["age"], np.nan if expected["age"] is None else expected["age"])
        assert row["year"] == (expected["year"] or 0)
        assert row["year_present"] == (expected["year"] is not None)
        assert row["text"] in (expected["text"], expected["text"].encode())
        assert row["tokens"][: row["tokens_length"]].tolist() == expected["tokens"]
        assert row["point"].tolist() == expected["point"]


@pytest.mark.parametrize("data", [columns, lambda: pictures("auto", masks=True)])
def test_numpy_and_tensorflow_agree_on_types_and_values(data):
    options = {"remainder": "pad"} | (
        {} if data is columns else {"image_size": 12, "crop": "center"}
    )
    options["shuffle"] = False
    ours, theirs, third = (read(way, data(), "train", 6, **options) for way in WAYS)
    np.testing.assert_equal(ours, third)
    assert {n: v.dtype for n, v in ours[0].items()} == {n: v.dtype for n, v in theirs[0].items()}
    np.testing.assert_equal(ours, theirs)


@each_framework
@pytest.mark.parametrize("encoding", ["png", "raw"])
def test_the_centre_is_cropped_and_a_small_image_enlarged_first(way, encoding):
    for row in rows(read(way, pictures(encoding), "train", 5, image_size=(24, 20))):
        pixels = pixels_of(row["n"])
        if len(pixels) >= 24:
            top, left = (pixels.shape[0] - 24) // 2, (pixels.shape[1] - 20) // 2
            np.testing.assert_array_equal(row["image"], pixels[top : top + 24, left : left + 20])
        else:
            doubled = np.array(Image.fromarray(pixels).resize((40, 24), Image.BILINEAR))
            np.testing.assert_allclose(row["image"][..., :2], doubled[:, 10:30, :2], atol=1)


@each_framework
def test_random_crops_and_flips_cover_the_image(way):
    options = {"image_size": (8, 10), "crop": "random", "flip": True, "epochs": 150}
    places = set()
    for row in rows(read(way, pictures(), "train", 12, **options)):
        image = row["image"]
        flipped = image[0, 0, 1] > image[0, 1, 1]
        image = image[:, ::-1] if flipped else image
        top, left = image[0, 0, :2] // 4
        np.testing.assert_array_equal(image, pixels_of(row["n"])[top : top + 8, left : left + 10])
        if row["n"] == 5:
            places.add((top, left, flipped))
    assert [set(values) for values in zip(*places, strict=True)] == [
        set(range(5)),
        set(range(11)),
        {False, True},
    ]


@each_framework
@pytest.mark.parametrize("crop", [None, "random_resized"])
def test_a_mask_moves_with_its_image(way, crop):
    options = {"image_size": (32, 24), "crop": crop, "flip": True, "epochs": 3}
    for row in rows(read(way, pictures(masks=True), "train", 5, **options)):
        assert row["mask"].shape == (32, 24)
        assert set(row["mask"].flat) <= set(mask_of(row["n"]).flat)
        y, x = row["image"][..., 0] / 4, row["image"][..., 1] / 4
        clear = (abs(y - 3.5) > 0.5) & (abs(x - 7.5) > 0.5) & (abs(x - 29.5) > 0.5)
        expected = np.where(y < 3.5, 255, (x > 7.5) * 1 + (x > 29.5))
        np.testing.assert_array_equal(row["mask"][clear], expected[clear])
        if crop is None:
            assert np.ptp(x) > 0.9 * (pixels_of(row["n"]).shape[1] - 1)


@each_framework
def test_supervised_gives_tuples_with_the_weight_if_any(way):
    data = clips()
    audio, label, weight = read(way, data, "train", 64, supervised=True, weights="balanced")[0]
    assert audio.shape == (40, 64)
    np.testing.assert_allclose(weight, 40 / 3 / np.array([25, 10, 5])[label], rtol=1e-6)
    x, y = read(way, data, "test", 4, supervised=(["audio", "n"], "label"))[0]
    assert x.keys() == {"audio", "n"}
    assert y.tolist() == [label_of(n) for n in x["n"]]
    assert len(read(way, data, "test", 4, supervised=("audio", None))[0]) == 1
    log_mel, labels = read(way, columns(), "train", 4, supervised=True)[0]
    assert (log_mel.shape[2], labels.shape) == (8, (4, 3))


@each_framework
def test_masks_are_weighted_by_pixel_and_several_labels_by_class(way):
    data, options = pictures(masks=True), {"remainder": "pad", "supervised": True, "image_size": 16}
    _, mask, weight = read(way, data, "train", 16, weights="median_frequency", **options)[0]
    table = data.class_weights("median_frequency") | {255: 0.0}
    np.testing.assert_allclose(weight[:12], np.vectorize(table.get, [float])(mask[:12]), rtol=1e-6)
    assert weight.shape == mask.shape and not weight[12:].any()
    _, mask, weight = read(way, data, "train", 16, **options)[0]
    np.testing.assert_array_equal(weight[:12], mask[:12] != 255)

    (batch,) = read(way, columns(), "train", 12, weights="positive")
    positives = batch["labels"].sum(axis=0)
    expected = np.where(batch["labels"], (12 - positives) / positives, 1)
    np.testing.assert_allclose(batch["weight"], expected, rtol=1e-6)


@each_framework
def test_normalized_training_audio_has_mean_0_and_deviation_1(way):
    (batch,) = read(way, clips(), "train", 40, normalize=True)
    np.testing.assert_allclose([batch["audio"].mean(), batch["audio"].std()], [0, 1], atol=1e-3)


@each_framework
def test_augment_gets_a_seed_for_each_step_and_may_add_features(way):
    def augment(batch, seed):
        return batch | {"seed": seed}

    options = {"epochs": None, "augment": augment, "supervised": ("audio", "seed")}
    seeds = [tuple(seed) for _, seed in read(way, clips(), "train", 16, steps=5, **options)]
    assert len(set(seeds)) == 5
    assert (
        tuple(read(way, clips(), "train", 16, steps=1, start_step=4, **options)[0][1]) == seeds[4]
    )


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("in_folder", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_cache_changes_no_batch(way, in_folder, tmp_path):
    data = pictures("auto", masks=True)
    options = {"epochs": 2, "image_size": 16, "crop": "random", "flip": True}
    cached = read(way, data, "train", 5, cache=tmp_path if in_folder else True, **options)
    np.testing.assert_equal(cached, read(way, data, "train", 5, **options))
