"""The time to read a detection dataset with its boxes, against that for its images alone.

python -m scripts.benchmarks.read_boxes OUT [--images 2000] [--repeats 5]
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from typing import Any

from readers import Dataset, open_dataset

_BATCH_SIZE = 32
_FEATURES = (["image"], ["image", "boxes", "box_labels", "box_crowd"])


def _endless(data: Dataset, face: str, **options: Any) -> Iterator[Any]:
    if face == "examples":
        examples = data.examples("train", **options)
        places = itertools.cycle(range(len(examples)))
        return (
            examples.collate([examples[next(places)] for _ in range(_BATCH_SIZE)])
            for _ in itertools.count()
        )
    options |= {"epochs": None, "remainder": "drop"}
    if face == "batches":
        return iter(data.batches("train", _BATCH_SIZE, **options))
    return iter(data.tf_dataset("train", _BATCH_SIZE, order=face, **options))


def _seconds(batches: Iterator[Any], steps: int) -> tuple[float, float]:
    """On the clock and of the processors, once what was made ahead is used up."""
    for _ in range(20):
        next(batches)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(steps):
        next(batches)
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    data, steps = open_dataset(arguments.dataset), -(-arguments.images // _BATCH_SIZE)
    options = {"crop": "random_resized", "flip": True}
    print("| Face | Images a second | With boxes | Time | Processor time |\n|---|---|---|---|---|")
    for face in ("batches", "examples", "indexed", "interleave"):
        runs = [
            _seconds(_endless(data, face, features=features, **options), steps)
            for features in _FEATURES * arguments.repeats
        ]
        (wall, cpu), (wall_with, cpu_with) = (
            map(min, zip(*runs[n::2], strict=True)) for n in (0, 1)
        )
        rates = " | ".join(f"{steps * _BATCH_SIZE / s:,.0f}" for s in (wall, wall_with))
        print(f"| {face} | {rates} | {wall_with / wall:.2f}x | {cpu_with / cpu:.2f}x |")


if __name__ == "__main__":
    main()
