"""Times building and reading generated photos with boxes, against the same photos without.

python -m scripts.benchmarks.boxes [--count 10000]
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from readers import open_dataset
from scripts.benchmarks.archives import CACHE, timed
from scripts.benchmarks.peers.inputs import generate

_BOXES_IN_COCO, _CLASSES = 7.3, 80
_READING = {"image_size": 224, "flip": True}


def write_coco(folder: Path, path: Path) -> None:
    rng, images = np.random.default_rng(0), []
    annotations: list[dict[str, Any]] = []
    for number, file in enumerate(sorted(folder.rglob("*.jpg"))):
        with Image.open(file) as photo:
            width, height = size = photo.size
        name = str(file.relative_to(folder))
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for _ in range(rng.poisson(_BOXES_IN_COCO)):
            box = (
                np.append(rng.uniform(0, 0.6, 2), rng.uniform(0.05, 0.39, 2)) * (size * 2)
            ).round(2)
            facts = {"image_id": number, "category_id": int(rng.integers(_CLASSES)) + 1}
            annotations.append({"id": len(annotations), "bbox": box.tolist(), **facts})
    categories = [{"id": id_ + 1, "name": f"class{id_}"} for id_ in range(_CLASSES)]
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


def epoch_s(out: str, face: str, crop: str) -> float:
    data = open_dataset(out)
    read = data.batches if face == "batches" else data.tf_dataset
    batches = iter(read("train", 128, crop=crop, epochs=2, **_READING))
    next(batches)
    start = time.perf_counter()
    for _ in batches:
        pass
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    folder = generate("photos", args.count, CACHE).folder
    with tempfile.TemporaryDirectory() as home:
        write_coco(folder, coco := Path(home, "instances.json"))
        sources = {f"{home}/plain": [str(folder)]}
        sources[f"{home}/boxes"] = [str(coco), "--set", f"source.root={folder}"]
        build = [sys.executable, "-m", "beam_jobs", "build", "--no-transform", "--overwrite"]
        rounds = [
            [
                timed(*build, source, out, *flags).seconds
                for out, (source, *flags) in sources.items()
            ]
            for _ in range(args.rounds)
        ]
        rows = {"Build (median)": list(map(statistics.median, zip(*rounds, strict=True)))}
        for face in ("batches", "tf_dataset"):
            for crop in ("none", "random_resized"):
                rounds = [[epoch_s(out, face, crop) for out in sources] for _ in range(args.rounds)]
                rows[f'`{face}`, `crop="{crop}"` (best)'] = list(
                    map(min, zip(*rounds, strict=True))
                )
    print(f"| {args.count:,} photos | Without boxes | With | Ratio |\n|---|--:|--:|--:|")
    for name, (without, with_) in rows.items():
        print(f"| {name} | {without:.1f} s | {with_:.1f} s | {with_ / without:.2f}× |")


if __name__ == "__main__":
    main()
