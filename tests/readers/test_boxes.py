"""Boxes, keypoints and instances in every face of the reader."""

import pickle

import numpy as np
import pytest
import tensorflow as tf

from readers import DatasetError, OptionError
from readers.verify import verify
from tests.readers.annotated import (
    COLOURS,
    EACH_FACE,
    FACES,
    SCENE_FEATURES,
    assert_same,
    read_in,
    scene,
    scenes,
    write,
)

CROPS = ["none", "pad", "center", "random", "random_resized"]
QUICK = [("interleave", "random_resized"), ("indexed", "pad")]


def each_example(batches):
    for batch in batches:
        for row in range(len(batch["id"])):
            yield {name: values[row] for name, values in batch.items()}


def check_painting(example):
    count, stored = example["boxes_length"], scene(example["id"])
    labels = example["box_labels"][:count]
    assert labels.tolist() == [label for label in stored["box_labels"] if label in labels]
    assert (example["box_labels"][count:] == -1).all()
    assert np.array_equal(example["box_crowd"], example["box_labels"] == 5)
    for name in ("boxes", "keypoints", "instances"):
        assert not example[name][count:].any()
    ys, xs = np.indices(example["mask"].shape) + 0.5
    for place, label in enumerate(labels):
        left, top, right, bottom = example["boxes"][place]
        depth = np.minimum(np.minimum(xs - left, right - xs), np.minimum(ys - top, bottom - ys))
        instance, is_clear = example["instances"][place], np.abs(depth) > 1e-3
        assert np.array_equal(instance[is_clear], depth[is_clear] > 0)
        assert np.array_equal(instance, example["mask"] == label)
        assert (np.abs(example["image"] - COLOURS[label])[depth > 0.5] < 128 * 1.5).all()
        assert (example["image"][depth > 4] == COLOURS[label]).all()
        (x0, y0, seen0), (x1, y1, seen1) = points = example["keypoints"][place]
        assert not points[points[:, 2] == 0].any()
        assert not seen0 or (left <= x0 <= right and top <= y0 <= bottom)
        assert not (seen0 and seen1) or (x0 < x1 <= right and y0 == y1)


@pytest.mark.parametrize(
    ("face", "crop"),
    [
        pytest.param(
            face, crop, marks=[pytest.mark.slow] * (face in FACES[:2] and (face, crop) not in QUICK)
        )
        for face in FACES
        for crop in CROPS
    ],
)
def test_painted_rectangles_fill_their_boxes(face, crop):
    rng, boxes = np.random.default_rng([FACES.index(face), CROPS.index(crop)]), 0
    for seed in range(1 if face in ("interleave", "indexed") else 3):
        options = {"image_size": rng.integers(12, 70, 2).tolist(), "cache": bool(rng.integers(2))}
        batches = read_in(face, scenes(masks=True), 5, crop=crop, flip=True, seed=seed, **options)
        for example in each_example(batches):
            check_painting(example)
            boxes += example["boxes_length"]
    assert boxes > 5


@pytest.mark.parametrize("crop", ["pad", pytest.param("center", marks=pytest.mark.slow)])
def test_every_face_gives_the_same(crop):
    options = {"crop": crop, "image_size": (30, 41), "box_format": "rel_center_xywh"}
    first, *others = (read_in(f, scenes(masks=True), 4, normalize=True, **options) for f in FACES)
    for other in others:
        assert_same(other, first, image=0.5, boxes=1e-6)


@pytest.mark.slow
def test_both_orders_crop_and_flip_alike():
    options = {"crop": "random_resized", "flip": True, "image_size": 33, "remainder": "pad"}
    both = [read_in(face, scenes(), 7, **options) for face in ("interleave", "indexed")]
    assert_same(*both, image=1)


def test_a_box_stays_if_enough_of_it_is_visible():
    options, dropped = {"crop": "random", "image_size": (30, 34), "flip": True}, 0
    whole = read_in("numpy", scenes(masks=True), 14, **options)
    for example in each_example(whole):
        stored = scene(example["id"])
        areas = (stored["boxes"][:, 2:] - stored["boxes"][:, :2]).prod(axis=1)
        visible = [(example["mask"] == label).sum() for label in stored["box_labels"]]
        expected = stored["box_labels"][visible >= 0.25 * areas]
        assert np.array_equal(example["box_labels"][: example["boxes_length"]], expected)
        dropped += len(areas) - len(expected)
    assert dropped > 5
    assert whole[0]["boxes"].shape[1] == whole[0]["boxes_length"].max() < 6


@EACH_FACE
def test_labels_alone_lose_the_same_boxes(face):
    options = {"crop": "random", "image_size": 30}
    (alone,) = read_in(face, scenes(), 14, features="box_labels", **options)
    (more,) = read_in(face, scenes(), 14, features=["box_labels", "boxes", "image"], **options)
    assert_same(alone, {name: more[name] for name in ("box_labels", "boxes_length")})


def test_a_mirror_swaps_left_and_right_keypoints():
    plain, mixed = (read_in("numpy", scenes(), 14, flip=flip)[0] for flip in (False, True))
    flipped = (plain["image"] != mixed["image"]).any(axis=(1, 2, 3))
    assert 0 < flipped.sum() < 12
    mirrored = plain["keypoints"][flipped][:, :, ::-1].copy()
    mirrored[..., 0] = np.where(mirrored[..., 2], 224 - mirrored[..., 0], 0)
    np.testing.assert_allclose(mixed["keypoints"][flipped], mirrored, atol=1e-4)


@pytest.mark.parametrize("box_format", ["xywh", "center_yxhw", "rel_yxyx"])
def test_box_formats_are_those_of_keras(box_format):
    from keras.utils import bounding_boxes

    options = {"image_size": (30, 50), "features": "boxes"}
    corners = read_in("numpy", scenes(), 14, **options)[0]["boxes"]
    found = read_in("numpy", scenes(), 14, box_format=box_format, **options)[0]["boxes"]
    expected = bounding_boxes.convert_format(corners, "xyxy", box_format, height=30, width=50)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@EACH_FACE
def test_supervised_gives_keras_hub_its_targets_without_crowds(face):
    batches = read_in(face, scenes(), 1 if face == "examples" else 7, supervised=True)
    rows = [row for _, y in batches for row in zip(y["boxes"], y["labels"], strict=True)]
    assert batches[0][0].shape[1:] == (224, 224, 3)
    assert set(batches[0][1]) == {"boxes", "labels"}
    for number, (boxes, labels) in enumerate(rows):
        stored = scene(number)
        single = stored["box_labels"] != 5
        assert labels[labels != -1].tolist() == stored["box_labels"][single].tolist()
        yxyx = stored["boxes"][single][:, [1, 0, 3, 2]] * 224 / (stored["image_shape"][:2] * 2)
        np.testing.assert_allclose(boxes[labels != -1], yxyx, atol=1e-4)
    assert rows[0][1][0] == -1


def test_replicas_get_static_shapes():
    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    dataset = scenes().distribute(strategy, "train", 4, image_size=20)
    shapes = {name: spec.shape for name, spec in dataset.element_spec.items()}
    assert all(shape.is_fully_defined() for shape in shapes.values())
    assert (shapes["instances"], shapes["keypoints"]) == ((4, 6, 20, 20), (4, 6, 2, 3))
    assert next(iter(dataset))["boxes"].shape == (4, 6, 4)


def test_an_example_has_its_own_boxes_and_each_its_weight():
    examples = pickle.loads(pickle.dumps(scenes().examples("train", weights="balanced")))
    assert [len(examples[n]["boxes"]) for n in range(3)] == [0, 1, 2]
    batch = pickle.loads(pickle.dumps(examples.collate))([examples[0], examples[3]])
    assert np.array_equal(batch["weight"], batch["box_labels"] + 1)
    (padded,) = read_in("numpy", scenes(), 16, weights="balanced", remainder="pad")
    assert np.array_equal(padded["weight"], (padded["box_labels"] + 1) * padded["valid"][:, None])


def two_scenes(features=SCENE_FEATURES, **changes):
    examples = [scene(3), scene(2) | changes]
    return write(features, [{name: e[name] for name in features} for e in examples])


def test_wrong_options_name_the_remedy():
    with pytest.raises(OptionError, match="Did you mean 'center_xywh'"):
        scenes().batches("train", 2, box_format="centre_xywh")
    with pytest.raises(OptionError, match="for each box"):
        scenes().batches("train", 2, supervised=True, weights="balanced")
    data = two_scenes(SCENE_FEATURES | {"keypoints": {"type": "keypoints", "count": 2}})
    with pytest.raises(OptionError, match=r"boxes\.keypoint_flip"):
        data.batches("train", 2, flip=True)
    assert read_in("numpy", data, 2, flip=True, supervised=True)


@pytest.mark.parametrize(
    "change",
    [
        {"box_labels": [1]},
        {"box_labels": [1, 6]},
        {"box_crowd": [0, -1]},
        {"boxes": [1.0] * 9},
        {"boxes": [np.nan] * 8},
        {"keypoints": [1.0] * 6},
        {"instances": b""},
        {"instances": b"\xff" * 8},
        {name: scene(6)[name] for name in SCENE_FEATURES},
    ],
)
def test_a_record_that_contradicts_itself_is_refused(change):
    data = two_scenes(SCENE_FEATURES | {"boxes": {"type": "boxes", "max_count": 5}}, **change)
    with pytest.raises(DatasetError, match=r"00001\.tfrecord: a record does not hold what"):
        read_in("numpy", data, 2)
    with pytest.raises(tf.errors.OpError, match="a record does not hold what"):
        read_in("interleave", data, 2, features=list(change))
    assert "a record does not hold what" in verify(data.root)[-1]


def test_verify_counts_the_boxes():
    examples = [{name: scene(n)[name] for name in SCENE_FEATURES} for n in (6, 13)]
    for counts, is_right in (([2] * 6, True), ([2] * 5 + [1], False)):
        data = write(SCENE_FEATURES, examples, class_counts=[2] * 6, annotation_counts=counts)
        assert any("annotation counts" in problem for problem in verify(data.root)) != is_right


@EACH_FACE
def test_a_feature_is_found_under_its_key(face, tmp_path):
    plain = {name: SCENE_FEATURES[name] for name in ("image", "image_shape")}
    plain["mask"] = {"type": "mask", "bits": 8}
    keyed = plain | {name: plain[name] | {"key": f"{name}/encoded"} for name in ("image", "mask")}
    expected = read_in("numpy", two_scenes(plain), 2, crop="center", image_size=30)
    for cache in (None, tmp_path if face == "numpy" else True):
        found = read_in(face, two_scenes(keyed), 2, crop="center", image_size=30, cache=cache)
        assert_same(found, expected)
