"""Builds datasets with the `shardwright` command, then trains and exports a model for each."""

import argparse
import importlib
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from readers import open_dataset
from readers.dataset import Dataset
from scripts.demo import samples

_OVERSAMPLE = ["--set", "balance.strategy=oversample"]
_SOUND_FLAGS = [
    *_OVERSAMPLE,
    *("--set", "audio.log_mel={bins=40}"),
    *("--set", 'augment.ops=[{op="gain"}, {op="shift"}, {op="noise"}]'),
]
_PICTURE_FLAGS = [
    *_OVERSAMPLE,
    *("--set", 'augment.ops=[{op="flip"}, {op="random_crop", size_px=[64, 64]}]'),
]
_GENERATED = {
    "sounds": (samples.write_sounds, _SOUND_FLAGS),
    "pictures": (samples.write_pictures, _PICTURE_FLAGS),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/demo.sh",
        description=__doc__,
        epilog="Other flags, after FOLDER, go to `shardwright build`.",
        allow_abbrev=False,
    )
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help="your audio or images")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "demo-output")
    parser.add_argument("--steps", type=int, default=600, help="training steps (default: 600)")
    args, flags = parser.parse_known_args()
    if args.steps < 1:
        parser.error("--steps must be 1 or more")

    results = []
    # Each is trained before the next is made, so that the first model comes early.
    for name in ["yours"] if args.folder else _GENERATED:
        folder, source, build_flags = args.out / name, args.folder, flags
        if not args.folder:
            write, own_flags = _GENERATED[name]
            source, build_flags = folder / "files", own_flags + flags
            print(f"\nGenerating {name} in {source}", flush=True)
            write(source)
        if status := build(source, folder / "dataset", build_flags):
            return status
        results.append(train_and_export(folder, args.steps, must_learn=not args.folder))
        print("", *(line for line, _ in results), sep="\n", flush=True)
    return 0 if all(passed for _, passed in results) else 1


def build(source: str | Path, out: Path, flags: list[str]) -> int:
    arguments = ["build", str(source), str(out), "--overwrite", *flags]
    print(f"\n$ shardwright {shlex.join(arguments)}", flush=True)
    command = Path(sysconfig.get_path("scripts")) / "shardwright"
    return subprocess.run([command, *arguments]).returncode


def train_and_export(folder: Path, steps: int, must_learn: bool) -> tuple[str, bool]:
    """A line on the outcome, and whether the model is well above chance where it must be."""
    data = open_dataset(folder / "dataset")
    if reason := why_not_trainable(data):
        return f"{data.root} is built. The demo trains no model on it, since {reason}.", True

    start_tensorflow()
    from scripts.demo import training

    print(f"\nTraining on {data.root}", flush=True)
    model = training.train(data, steps, verbose=2)
    data.export_model(model, folder / "model", crop="none" if data.kind == "image" else None)
    score = training.score(data, model)
    if score is None:
        return f"{folder.name}: no labelled split is held out. Model: {folder / 'model'}", True
    line = (
        f"{folder.name}: accuracy {score.accuracy:.1%}, balanced {score.balanced_accuracy:.1%} "
        f"(chance {score.chance:.1%}) on {score.examples:,} {score.split} examples. "
        f"Model: {folder / 'model'}"
    )
    return line, not must_learn or score.balanced_accuracy >= 2 * score.chance


def start_tensorflow() -> None:
    """Quietly: its first messages bypass every log setting."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    stderr = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("tensorflow").config.list_physical_devices()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def why_not_trainable(data: Dataset) -> str | None:
    if "label" not in data.features or len(data.classes) < 2:
        return "it needs one label for each example and two classes or more, such as class folders"
    if "train" not in data.splits or not data.num_examples("train"):
        return "there is no train split"
    return None


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
