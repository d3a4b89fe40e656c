"""Times listing and planning a synthetic COCO file of full size, and gives their peak memory.

python -m scripts.benchmarks.detection_listing [--scale 1.0] [--instances]

The images are links to a few small files. Planning takes the rows that Ingest would give, made
from the listed objects, so no picture is decoded.
"""

import argparse
import json
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from beam_jobs import sources
from beam_jobs.dataset.statistics import describe
from beam_jobs.model import Input, row_schema
from beam_jobs.plan import plan_dataset
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import Listing, list_inputs, read_batch
from scripts.benchmarks.planning import simulate_rows

IMAGES, OBJECTS, CLASSES = 118_000, 860_000, 80
HEIGHT_PX, WIDTH_PX = 480, 640

# File systems limit the links to one file.
_LINKS = 30_000


def write_coco(folder: Path, images: int, objects: int) -> None:
    """As in COCO, the annotations are in no order, and a polygon has 27 points on average."""
    rng = np.random.default_rng(0)
    (folder / "train2017").mkdir(parents=True)
    (folder / "annotations").mkdir()
    for n in range(images):
        path = folder / f"train2017/{n:012}.jpg"
        if n % _LINKS:
            os.link(folder / f"train2017/{n - n % _LINKS:012}.jpg", path)
        else:
            Image.new("RGB", (WIDTH_PX, HEIGHT_PX)).save(path)
    shares = np.cumsum(1 / np.arange(1, CLASSES + 1))

    def image(n: int) -> dict[str, Any]:
        links = dict.fromkeys(("coco_url", "url"), f"http://images.example/train2017/{n:012}.jpg")
        sides = {"height": HEIGHT_PX, "width": WIDTH_PX}
        return {"license": 1, "file_name": f"{n:012}.jpg", **links, **sides, "id": n}

    def annotation(n: int) -> dict[str, Any]:
        corner, sides = rng.uniform(0, 280, 2), rng.uniform(8, 200, 2)
        angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(6, 49)))
        points = corner + sides * (1 + np.stack([np.cos(angles), np.sin(angles)], 1)) / 2
        return {
            "segmentation": [points.round(2).ravel().tolist()],
            "area": sides.prod(),
            "iscrowd": 0,
            "image_id": int(rng.integers(images)),
            "bbox": np.append(corner, sides).round(2).tolist(),
            "category_id": int(np.searchsorted(shares, rng.uniform(0, shares[-1]))) + 1,
            "id": n,
        }

    categories = [{"id": n, "name": f"class {n}"} for n in range(1, CLASSES + 1)]
    with (folder / "annotations/instances_train2017.json").open("w") as file:
        for start, make, count in (
            ('{"images"', image, images),
            ('"annotations"', annotation, objects),
        ):
            file.write(f"{start}: [")
            file.writelines(", " * bool(n) + json.dumps(make(n)) for n in range(count))
            file.write("], ")
        file.write(f'"categories": {json.dumps(categories)}}}')


def list_coco(home: Path, with_instances: bool) -> tuple[Job, Listing]:
    keys = {"boxes": {"instances": with_instances}, "columns": {"split": False}}
    recipe = Recipe.from_dict(keys | {"balance": {"strategy": "oversample"}})
    survey = sources.survey([str(home / "coco")], recipe, "")
    job = Job(survey.recipe, f"{home}/out", f"{home}/out/.work", classes=survey.classes)
    items = (item for part in survey.parts for item in sources.list_part(part, job.recipe))
    return job, list_inputs(items, job, workers=2)


def write_rows(home: Path, job: Job, listing: Listing) -> None:
    def cells(item: Input) -> dict[str, Any]:
        instances = item.objects.instances if item.objects else ()
        return {
            "source": item.source,
            "label": None,
            "labels": list(dict.fromkeys(instance.label for instance in instances)),
            "annotation_labels": [instance.label for instance in instances],
            "box_widths_px": [instance.box[2] - instance.box[0] for instance in instances],
            "box_heights_px": [instance.box[3] - instance.box[1] for instance in instances],
        }

    items = (item for batch in listing.batches for item in read_batch(batch, job))
    own = [cells(item) for item in items if item.status == "kept"]
    usual = simulate_rows(np.zeros(len(own), int), None, "image").to_pylist()
    rows = pa.Table.from_pylist([a | b for a, b in zip(usual, own, strict=True)], row_schema())
    with pa.ipc.new_file(home / "rows.arrow", rows.schema) as file:
        file.write(rows)


def plan_coco(home: Path, job: Job) -> int:
    rows = pa.ipc.open_file((home / "rows.arrow").read_bytes()).read_all()
    plan = plan_dataset(rows, job.recipe, declared=job.classes)
    describe(rows, plan, job.recipe)
    return len(plan.records.row)


def _measured(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float, float, int]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return result, time.perf_counter() - wall, time.process_time() - cpu, peak_bytes


def apart(title: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, so that the peak is this step's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result, wall_s, cpu_s, peak_bytes = pool.submit(_measured, function, *arguments).result()
    if title:
        print(f"| {title} | {wall_s:.1f} s | {cpu_s:.1f} s | {peak_bytes / 1e6:.0f} MB |")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="a share of the full size")
    parser.add_argument("--instances", action="store_true", help="carry the polygons too")
    options = parser.parse_args()
    images, objects = round(IMAGES * options.scale), round(OBJECTS * options.scale)
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak starts at its parent's.
        apart("", write_coco, (home := Path(folder)) / "coco", images, objects)
        size_mb = next((home / "coco/annotations").iterdir()).stat().st_size / 1e6
        print(
            f"| {images:,} images, {objects:,} objects, {size_mb:.0f} MB | Time | CPU | Peak RSS |"
        )
        print("|---|--:|--:|--:|")
        job, listing = apart("Listing", list_coco, home, options.instances)
        apart("", write_rows, home, job, listing)
        records = apart("Planning", plan_coco, home, job)
        print(f"\n{listing.totals.count:,} inputs were listed, and {records:,} records planned.")


if __name__ == "__main__":
    main()
