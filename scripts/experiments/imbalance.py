"""Does rebalancing help? Trains one small model on spoken digits cut to 50:1, in four ways.

    python -m scripts.experiments.imbalance path/to/free-spoken-digit-dataset/recordings

Needs the `beam` extra and TensorFlow. Takes 0 to 9 are the test split. The seed picks which digits
are rare, so compare methods within a seed. Every method trains for the same steps, and its last
weights are tested. No setting was tuned. The same speakers are in both splits, and no run augments
without oversampling, so it says nothing of new voices, or of how much of a gain needs the balance.
"""

import argparse
import csv
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from beam_jobs import BuildError, Recipe, build

DIGITS = 10
TEST_TAKES = 10
"""Takes 0 to 9 of every speaker and digit are the test split, which is therefore balanced."""
MOST_CLIPS = 200
BATCH_SIZE = 32

AUDIO = {
    "sample_rate_hz": 8000,
    "duration_s": 1.0,
    "log_mel": {"bins": 32, "frame_ms": 32, "hop_ms": 20},
}
OPS = [
    {"op": "speed", "rate": [0.9, 1.1]},
    {"op": "gain", "db": [-6, 6]},
    {"op": "shift", "ms": [-30, 100]},
    {"op": "noise", "snr_db": [20, 40], "p": 0.5},
]
OVERSAMPLE = {"strategy": "oversample"}
RECIPES: dict[str, dict[str, Any]] = {
    "plain": {},
    "repeated": {"balance": OVERSAMPLE},
    "augmented": {"balance": OVERSAMPLE, "augment": {"ops": OPS}},
}


@dataclass(frozen=True)
class Method:
    name: str
    recipe: str
    weights: str | None = None


METHODS = (
    Method("No rebalancing", "plain"),
    Method("Class weights", "plain", weights="balanced"),
    Method("Oversampling, not augmented", "repeated"),
    Method("Augmented oversampling", "augmented"),
)


def choose_clips(names: Sequence[str], ratio: float, seed: int) -> list[tuple[str, str, str]]:
    """Rows of (path, label, split). The seed picks which digits are rare, and their clips.

    Training counts fall geometrically from `MOST_CLIPS` to that divided by `ratio`.
    """
    rows, pools = [], [list[str]() for _ in range(DIGITS)]
    for name in sorted(names):
        if found := re.fullmatch(r"(\d)_\w+_(\d+)\.wav", name):
            if int(found[2]) < TEST_TAKES:
                rows.append((name, found[1], "test"))
            else:
                pools[int(found[1])].append(name)
    if min(map(len, pools)) < MOST_CLIPS:
        raise ValueError(
            f"it needs {MOST_CLIPS} training clips of each digit, named like 7_jackson_32.wav"
        )
    rng = np.random.default_rng(seed)
    counts = np.geomspace(MOST_CLIPS, MOST_CLIPS / ratio, DIGITS).round().astype(int)
    for digit, count in zip(rng.permutation(DIGITS), counts, strict=True):
        chosen = rng.permutation(pools[digit])[:count]
        rows += [(str(name), str(digit), "train") for name in chosen]
    return rows


def build_datasets(
    recordings: Path, rows: Sequence[tuple[str, str, str]], seed: int, folder: Path
) -> dict[str, Any]:
    table = folder / f"clips-{seed}.csv"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    shared = {"seed": seed, "source": {"root": str(recordings.resolve())}, "audio": AUDIO}
    return {
        name: build(
            table,
            folder / f"{name}-{seed}",
            Recipe.from_dict(shared | sections),
            workers=1,
            transform=False,
            quiet=True,
        )
        for name, sections in RECIPES.items()
    }


def make_model(data: Any) -> Any:
    import keras
    from keras import layers

    fitted, log_mel = data.manifest["normalization"]["log_mel"], data.features["log_mel"]
    return keras.Sequential(
        [
            keras.Input((log_mel["frames"], log_mel["bins"])),
            layers.Normalization(mean=fitted["mean"], variance=np.square(fitted["std"])),
            layers.Conv1D(32, 5, activation="relu"),
            layers.MaxPooling1D(),
            layers.Conv1D(64, 5, activation="relu"),
            layers.GlobalMaxPooling1D(),
            layers.Dense(DIGITS, activation="softmax"),
        ]
    )


def train_and_test(data: Any, method: Method, steps: int, seed: int) -> np.ndarray:
    """The recall of each digit on the test split, from the commonest in training to the rarest."""
    import keras

    keras.utils.set_random_seed(seed)
    model = make_model(data)
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-3, steps)),
        "sparse_categorical_crossentropy",
    )
    # Every method takes the same number of steps, however many records its epoch has.
    train = data.tf_dataset(
        "train",
        BATCH_SIZE,
        epochs=None,
        seed=seed,
        supervised=True,
        weights=method.weights,
        cache=True,
    )
    model.fit(train, steps_per_epoch=steps, shuffle=False, verbose=0)

    correct, seen = np.zeros(DIGITS), np.zeros(DIGITS)
    for log_mel, labels in data.batches("test", 200, supervised=True):
        np.add.at(correct, labels, np.argmax(model(log_mel), axis=1) == labels)
        np.add.at(seen, labels, 1)
    counts = np.array(data.manifest["splits"]["train"]["source_class_counts"])
    return (correct / seen)[np.argsort(-counts, kind="stable")]


def print_table(recalls: dict[str, list[np.ndarray]], seeds: Sequence[int]) -> None:
    by_seed = " | ".join(f"Seed {seed}" for seed in seeds)
    print(f"| Method | Balanced accuracy | {by_seed} | 3 commonest digits | 3 rarest |")
    print("|---|" + "--:|" * (len(seeds) + 3))
    for name, runs in recalls.items():
        percent = 100 * np.array(runs)
        cells = [
            percent.mean(),
            *percent.mean(axis=1),
            percent[:, :3].mean(),
            percent[:, -3:].mean(),
        ]
        print(f"| {name} | " + " | ".join(f"{cell:.1f}%" for cell in cells) + " |")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("recordings", type=Path, help="the folder that holds the 3,000 WAVs")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--ratio", type=float, default=50, help="commonest digit to rarest")
    parser.add_argument("--steps", type=int, default=1000, help="training steps of each run")
    arguments = parser.parse_args(argv)
    if not 1 <= arguments.ratio <= 100 or arguments.steps < 1 or min(arguments.seeds) < 0:
        parser.error("--ratio must be from 1 to 100, --steps above 0, and --seeds 0 or more.")
    seeds = list(dict.fromkeys(arguments.seeds))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

    recalls: dict[str, list[np.ndarray]] = {method.name: [] for method in METHODS}
    with tempfile.TemporaryDirectory() as folder:
        datasets = {}
        for seed in seeds:
            try:
                rows = choose_clips(os.listdir(arguments.recordings), arguments.ratio, seed)
                datasets[seed] = build_datasets(arguments.recordings, rows, seed, Path(folder))
            except (OSError, ValueError, BuildError) as error:
                parser.error(f"Cannot use {arguments.recordings}: {error}")
        for seed in seeds:
            for method in METHODS:
                run = train_and_test(datasets[seed][method.recipe], method, arguments.steps, seed)
                recalls[method.name].append(run)
                print(f"Seed {seed}, {method.name}: {run.mean():.1%}", file=sys.stderr)
    print_table(recalls, seeds)


if __name__ == "__main__":
    main()
