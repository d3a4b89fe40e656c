"""Trains a small convolutional classifier through the reader, on audio or images."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from readers.dataset import Dataset
from readers.tensors.log_mel import TensorLogMel

BATCH_SIZE = 32
_IMAGE_SIZE = (64, 64)


@dataclass(frozen=True)
class Score:
    split: str
    examples: int
    accuracy: float
    balanced_accuracy: float
    """The mean of the classes' recalls, which always guessing the largest class cannot raise."""
    chance: float


def train(data: Dataset, steps: int, verbose: int = 0) -> keras.Model:
    """Takes whole epochs: the fewest that reach `steps`, and at most 40."""
    keras.utils.set_random_seed(0)
    per_epoch = data.steps_per_epoch("train", BATCH_SIZE)
    epochs = min(math.ceil(steps / per_epoch), 40)
    model = _image_model(data) if data.kind == "image" else _audio_model(data)
    rate = keras.optimizers.schedules.CosineDecay(3e-3, epochs * per_epoch)
    model.compile(
        keras.optimizers.Adam(rate),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1),
        weighted_metrics=["accuracy"],
    )
    batches = _read(data, "train", weights="balanced", flip=data.kind == "image")
    model.fit(batches, epochs=epochs, shuffle=False, verbose=verbose)  # The reader shuffles.
    return model


def score(data: Dataset, model: keras.Model) -> Score | None:
    """On the test split, else on another that is held out. None if none has labels."""
    for split in sorted(set(data.splits) - {"train"}, key=lambda name: (name != "test", name)):
        if not sum(data.class_counts(split)):
            continue
        pairs = [(y, model.predict_on_batch(x).argmax(-1)) for x, y in _read(data, split)]
        labels, guesses = (np.concatenate(column) for column in zip(*pairs, strict=True))
        right, labels = (labels == guesses)[labels >= 0], labels[labels >= 0]
        recalls = [right[labels == label].mean() for label in np.unique(labels)]
        chance = 1 / len(data.classes)
        return Score(split, len(labels), float(right.mean()), float(np.mean(recalls)), chance)
    return None


def _read(data: Dataset, split: str, **options: Any) -> Any:
    if data.kind == "image":
        options |= {"image_size": _IMAGE_SIZE, "crop": "none"}
    options |= {"order": "indexed", "supervised": True, "normalize": True}
    return data.tf_dataset(split, BATCH_SIZE, **options)


def _audio_model(data: Dataset) -> keras.Model:
    if "log_mel" in data.features:
        x = inputs = keras.Input((None, data.features["log_mel"]["bins"]), name="log_mel")
    else:
        audio = data.features["audio"]
        shape = (None,) if audio["channels"] == 1 else (None, audio["channels"])
        inputs = keras.Input(shape, name="audio")
        front_end = TensorLogMel(audio["sample_rate_hz"])
        x = keras.layers.Lambda(lambda clips: front_end(clips) / 5, (None, front_end.bins))(inputs)
    for stride in (1, 2, 2):
        x = keras.layers.Conv1D(64, 5, stride, "same", activation="relu")(x)
    x = keras.layers.GlobalMaxPooling1D()(x)
    return keras.Model(inputs, keras.layers.Dense(len(data.classes))(x))


def _image_model(data: Dataset) -> keras.Model:
    x = inputs = keras.Input((*_IMAGE_SIZE, data.features["image"]["channels"]), name="image")
    for filters in (16, 32, 64, 64):
        x = keras.layers.Conv2D(filters, 3, 2, "same", activation="relu")(x)
    x = keras.layers.GlobalAveragePooling2D()(x)
    return keras.Model(inputs, keras.layers.Dense(len(data.classes))(x))
