"""Trains a small detector from the reader, and scores it with COCO's own evaluation.

python -m scripts.trainers.detector OUT [--epochs 40]

For each cell of a grid it predicts whether an object's centre is there, and the box around it.
"""

import argparse
import contextlib
import io
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from readers import Dataset, open_dataset

SIZE_PX, CELL_PX, BATCH = (192, 256), 8, 8
READING = {"image_size": SIZE_PX, "box_format": "center_xywh", "normalize": True}
_CELLS = np.dstack(np.meshgrid(*(np.arange(CELL_PX / 2, side, CELL_PX) for side in SIZE_PX[::-1])))
CENTRES = _CELLS.reshape(-1, 2).astype(np.float32)


def make_model(classes: int) -> Any:
    values = pixels = keras.Input((*SIZE_PX, 3))
    for width, stride in [(16, 2), (32, 2), (48, 2), (48, 1), (48, 1), (48, 1)]:
        values = keras.layers.Conv2D(width, 3, stride, "same", use_bias=False)(values)
        values = keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(values))
    scores = keras.layers.Conv2D(classes, 1, bias_initializer=keras.initializers.Constant(-3))
    outputs = [keras.layers.Conv2D(4, 1)(values), scores(values)]
    cells = keras.layers.Reshape((-1, 4 + classes))(keras.layers.Concatenate()(outputs))
    return keras.Model(pixels, cells)


def loss(targets: Any, predicted: Any) -> Any:
    """A focal loss on the centres, and the distance from the box at each. Padding's label is -1."""
    boxes, is_class = targets["boxes"], tf.one_hot(targets["labels"], predicted.shape[-1] - 4)
    offsets = (boxes[:, None, :, :2] - CENTRES[:, None]) / CELL_PX
    distances = tf.reduce_sum(offsets**2, axis=-1)
    is_centre = tf.one_hot(tf.argmin(distances, axis=1), len(CENTRES), axis=1)
    is_centre *= tf.reduce_sum(is_class, axis=-1)[:, None]
    near, there = (tf.minimum(cells @ is_class, 1) for cells in (tf.exp(-distances), is_centre))
    score = tf.clip_by_value(tf.sigmoid(predicted[..., 4:]), 1e-5, 1 - 1e-5)
    missed = there * (1 - score) ** 2 * tf.math.log(score)
    invented = (1 - there) * (1 - near) ** 4 * score**2 * tf.math.log(1 - score)
    sides = tf.math.log(tf.maximum(boxes[:, None, :, 2:], 1) / (4 * CELL_PX))
    errors = abs(predicted[:, :, None, :2] - offsets) + 2 * abs(predicted[:, :, None, 2:4] - sides)
    total = tf.reduce_sum(is_centre[..., None] * errors) - tf.reduce_sum(missed + invented)
    return total / tf.maximum(tf.reduce_sum(is_centre), 1)


def train(data: Dataset, epochs: int) -> Any:
    keras.utils.set_random_seed(0)
    model = make_model(len(data.classes))
    options = {"supervised": True, "flip": True, "remainder": "drop", "epochs": epochs}
    batches = data.tf_dataset("train", BATCH, **READING, **options)
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(5e-3, len(batches)))

    @tf.function
    def step(images: Any, targets: Any) -> None:
        with tf.GradientTape() as tape:
            value = loss(targets, model(images, training=True))
        optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)

    for images, targets in batches:
        step(images, targets)
    return model


def score(model: Any, data: Dataset, split: str) -> tuple[float, float]:
    """The mean average precision at an overlap of 0.5, and over 0.5 to 0.95."""
    truth: list[dict[str, Any]] = []
    found = []
    examples = data.examples(split, **(READING | {"box_format": "xywh"}))
    for image in range(len(examples)):
        example = examples[image]
        for box, label in zip(
            example["boxes"].tolist(), example["box_labels"].tolist(), strict=True
        ):
            facts = {"id": len(truth) + 1, "area": box[2] * box[3], "iscrowd": 0}
            truth += [{"image_id": image, "category_id": label, "bbox": box, **facts}] * (
                label >= 0
            )
        predicted = model(example["image"][None]).numpy()[0]
        logits = predicted[:, 4:].reshape(1, *_CELLS.shape[:2], -1)
        is_peak = (logits == tf.nn.max_pool2d(logits, 3, 1, "SAME").numpy()) & (logits > -4)
        for cell, label in np.argwhere(is_peak.reshape(len(CENTRES), -1)):
            sides = np.exp(predicted[cell, 2:4]) * 4 * CELL_PX
            corner = CENTRES[cell] + predicted[cell, :2] * CELL_PX - sides / 2
            found.append([image, *corner, *sides, predicted[cell, 4 + label], label])
    coco = COCO()
    coco.dataset = {"info": {}, "annotations": truth}
    coco.dataset["images"] = [{"id": image} for image in range(len(examples))]
    coco.dataset["categories"] = [{"id": label} for label in range(len(data.classes))]
    with contextlib.redirect_stdout(io.StringIO()):
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(np.array(found)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[1], evaluation.stats[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", help="a detection dataset with a train and a test split")
    parser.add_argument("--epochs", type=int, default=40)
    args = parser.parse_args()
    dataset = open_dataset(args.out)
    at_half, over_all = score(train(dataset, args.epochs), dataset, "test")
    print(f"mAP on test: {at_half:.3f} at IoU 0.5, and {over_all:.3f} over 0.5 to 0.95")
