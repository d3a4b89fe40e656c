"""Trains on the Free Spoken Digit Dataset with two speakers held out, and deploys the model.

python -m scripts.trainers.keyword_spotter RECORDINGS OUT [--augment] [--reader-options JSON]
"""

import argparse
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import beam_jobs
from readers import Dataset

RECIPE = {
    "source": {"pattern": "{label}_{speaker}_{take}.wav"},
    "columns": {"group": "speaker"},
    "audio": {"sample_rate_hz": 8000, "duration_s": 1.0, "log_mel": {"bins": 32}},
    "split": {"validation": 0, "test": 1 / 3},
}
BATCH_SIZE = 32
OPS = [
    {"op": "speed"},
    {"op": "shift", "ms": [0, 100]},
    {"op": "gain", "db": [-12, 6]},
    {"op": "noise", "snr_db": [15, 40], "p": 0.5},
    {"op": "spec_augment"},
]


def train(data: Dataset, epochs: int, seed: int, reader_options: dict[str, Any]) -> Any:
    import keras

    keras.utils.set_random_seed(seed)
    layers, steps = keras.layers, epochs * data.steps_per_epoch("train", BATCH_SIZE)
    x = inputs = keras.Input((None, data.features["log_mel"]["bins"]))
    for stride in (1, 2, 2, 1):
        x = layers.Conv1D(64, 5, stride, "same")(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    x = layers.Dropout(0.2)(layers.GlobalMaxPooling1D()(x))
    model = keras.Model(inputs, layers.Dense(len(data.classes), activation="softmax")(x))
    rate = keras.optimizers.schedules.CosineDecay(3e-3, steps)
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    options = {"supervised": True, "normalize": True, "seed": seed} | reader_options
    batches = data.tf_dataset("train", BATCH_SIZE, **options)
    model.fit(batches, epochs=epochs, shuffle=False, verbose=2)
    return model


def by_saved_model(folder: Path, files: list[Path]) -> tuple[Any, list[str]]:
    import tensorflow as tf

    served = tf.saved_model.load(folder)
    answers = served.serve_file([file.read_bytes() for file in files])
    return answers["scores"].numpy(), [name.decode() for name in answers["label"].numpy()]


def by_lite(path: Path, files: list[Path]) -> tuple[Any, list[str]]:
    import soundfile
    import tensorflow as tf

    run = tf.lite.Interpreter(str(path)).get_signature_runner()
    length, scores = run.get_input_details()["audio"]["shape"][1], []
    for file in files:
        samples, _ = soundfile.read(file, dtype="float32")
        middle = samples[max(0, len(samples) - length) // 2 :][:length]
        scores.append(run(audio=np.pad(middle, (0, length - len(middle)))[None])["scores"][0])
    with zipfile.ZipFile(path) as appended:
        classes = appended.read("labels.txt").decode().splitlines()
    return np.array(scores), [classes[row.argmax()] for row in scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--augment", action="store_true", help="afresh in each epoch")
    parser.add_argument("--reader-options", type=json.loads, default={}, help="for training")
    args = parser.parse_args()

    recipe = beam_jobs.Recipe.from_dict(RECIPE)
    data = beam_jobs.build(args.recordings, args.out / "data", recipe, transform=False, quiet=True)
    reading = {"ops": OPS if args.augment else None} | args.reader_options
    model = train(data, args.epochs, args.seed, reading)
    data.export_model(model, args.out / "served")
    data.export_model(model, args.out / "model.tflite")

    options = {"features": ["log_mel", "label", "source"], "normalize": True}
    (test,) = data.batches("test", data.num_examples("test"), **options)
    files = [args.recordings / source for source in test["source"]]
    scores = model.predict(test["log_mel"], verbose=0)
    names = np.array(data.classes)[scores.argmax(axis=1)]
    print("held out:", *sorted({file.name.split("_")[1] for file in files}))
    print(f"test accuracy {np.mean(scores.argmax(axis=1) == test['label']):.4f}")
    for form, (served, labels) in {
        "SavedModel": by_saved_model(args.out / "served", files),
        "TFLite": by_lite(args.out / "model.tflite", files),
    }.items():
        print(
            f"{form}: {np.sum(names == labels)} of {len(files)} labels equal Keras's, "
            f"and scores differ by at most {np.abs(served - scores).max():.6f}"
        )


if __name__ == "__main__":
    main()
