"""Datasets of format 2, written by TensorFlow's own writer, so that a test can store anything."""

import functools
import io
import json
import tempfile
from pathlib import Path

import google_crc32c
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from readers import open_dataset
from readers.format.checksums import fingerprint
from readers.format.index import encode_index
from tests.readers.samples import read

_FOLDER = tempfile.TemporaryDirectory(prefix="shardwright-annotated-")
CLASSES = list("abcdef")
COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0], [0, 255, 255], [255] * 3])
FACES = ["interleave", "indexed", "numpy", "examples"]
# Tracing takes most of a test's time, and indexed order fills its batches as "numpy" does.
EACH_FACE = pytest.mark.parametrize(
    "face", [pytest.param(face, marks=[pytest.mark.slow] * (face == "indexed")) for face in FACES]
)
SCENE_FEATURES = {
    "image": {"type": "image", "formats": ["png"], "channels": 3},
    "image_shape": {"type": "shape"},
    "boxes": {"type": "boxes", "max_count": 6, "min_visible": 0.25},
    "box_labels": {"type": "box_labels"},
    "box_crowd": {"type": "box_crowd"},
    "keypoints": {"type": "keypoints", "count": 2, "names": None, "flip": [1, 0]},
    "instances": {"type": "instances"},
}


def _feature(value):
    if isinstance(value, bytes):
        return tf.train.Feature(bytes_list={"value": [value]})
    kind = "float_list" if np.asarray(value).dtype.kind == "f" else "int64_list"
    return tf.train.Feature(**{kind: {"value": np.ravel(value).tolist()}})


def write(features, examples, **split):
    """One shard of train. `normalize` subtracts 100 from the media, and halves it."""
    root, file = Path(tempfile.mkdtemp(dir=_FOLDER.name)), "train-00000-of-00001.tfrecord"
    features, lengths = {"id": {"type": "int"}} | features, []
    with tf.io.TFRecordWriter(str(root / file)) as writer:
        for number, example in enumerate(examples):
            values = {"id": number} | example
            stored = {features[n].get("key", n): _feature(v) for n, v in values.items()}
            record = tf.train.Example(features={"feature": stored}).SerializeToString()
            writer.write(record)
            lengths.append(len(record))
    data, framed = (root / file).read_bytes(), np.add(lengths, 16)
    index = encode_index(framed.cumsum() - framed, lengths, -1)
    (root / "index").mkdir()
    (root / "index/train-00000-of-00001.npy").write_bytes(index)
    shard = {"file": file, "examples": len(lengths), "bytes": len(data)}
    shard |= {"crc32c": google_crc32c.value(data), "index_crc32c": google_crc32c.value(index)}
    shard |= {"record_bytes": sum(lengths), "max_record_bytes": max(lengths)}
    kind = "image" if "image" in features else "audio"
    channels = features[kind]["channels"]
    manifest = {
        "format_version": 2,
        "kind": kind,
        "classes": CLASSES,
        "compression": "none",
        "features": features,
        "fingerprint": fingerprint(CLASSES, features, [shard]),
        "normalization": {kind: {"mean": [100.0] * channels, "std": [2.0] * channels}},
        "splits": {"train": {"examples": len(lengths), "shards": [shard], **split}},
    }
    (root / "manifest.json").write_text(json.dumps(manifest))
    return open_dataset(root)


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(file, "png")
    return file.getvalue()


def run_lengths(masks):
    changes = np.flatnonzero(np.diff(masks.ravel(), prepend=False))
    return np.diff([0, *changes, masks.size]).astype("<u4").tobytes() if masks.size else b""


def scene(number):
    """Rectangles in the colours of their classes, at most one of each, which never overlap.

    Each has a keypoint near its top left corner, and one near its top right.
    """
    rng = np.random.default_rng(number)
    height, width = 2 * rng.integers(18, 30), 3 * rng.integers(16, 30)
    labels = rng.permutation(6)[: number % 7]
    cell = np.array([width // 3, height // 2])
    corners = np.stack([labels % 3, labels // 3], 1) * cell
    margins = rng.integers(0, 4, (2, len(labels), 2))
    boxes = np.hstack([corners + margins[0], corners + cell - margins[1]])
    masks, pixels = np.zeros((len(labels), height, width), bool), np.zeros((height, width, 3))
    for mask, label, (left, top, right, bottom) in zip(masks, labels, boxes, strict=True):
        mask[top:bottom, left:right] = True
        pixels[mask] = COLOURS[label]
    points = [[[a + 3.5, b + 3.5, 2], [c - 3.5, b + 3.5, 1]] for a, b, c, _ in boxes]
    return {
        "image": png(pixels),
        "image_shape": pixels.shape,
        "instances": run_lengths(masks),
        "boxes": boxes * 1.0,
        "box_labels": labels,
        "box_crowd": (labels == 5) * 1,
        "keypoints": np.reshape(points, (-1, 2, 3)) * 1.0,
        "mask": png(np.where(masks.any(0), (masks * labels[:, None, None]).sum(0), 9)),
    }


@functools.cache
def scenes(masks=False):
    """14 of `scene`. A mask has each rectangle's class, and 9 around them."""
    features = SCENE_FEATURES | {"mask": {"type": "mask", "bits": 8, "ignore_index": 255}}
    features = features if masks else SCENE_FEATURES
    examples = [{k: v for k, v in scene(n).items() if k in features} for n in range(14)]
    counts = np.bincount(np.concatenate([e["box_labels"] for e in examples])).tolist()
    weights = {"balanced": [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]}
    split = {"class_counts": counts, "annotation_counts": counts, "class_weights": weights}
    return write(features, examples, **split)


def read_in(face, data, batch_size, **options):
    """The batches of train in stored order."""
    if face != "examples":
        return read(face, data, "train", batch_size, shuffle=False, **options)
    examples = data.examples("train", **options)
    listed = [examples[n] for n in range(len(examples))]
    starts = range(0, len(listed), batch_size)
    return [examples.collate(listed[start : start + batch_size]) for start in starts]


def assert_same(found, expected, name="", **tolerances):
    """Batches of any nesting. `tolerances` are by a feature's name."""
    if isinstance(found, dict):
        assert found.keys() == expected.keys()
        for key, value in found.items():
            assert_same(value, expected[key], key, **tolerances)
    elif isinstance(found, list | tuple):
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, name, **tolerances)
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), name
        room = tolerances.get(name, 0)
        np.testing.assert_allclose(found * 1.0, expected * 1.0, 0, room, err_msg=name)
