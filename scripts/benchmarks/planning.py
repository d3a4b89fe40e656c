"""Times the Plan step on simulated rows, and compares its grouped splits with scikit-learn's.

python -m scripts.benchmarks.planning scale --rows 1000000 10000000 --classes 21000
python -m scripts.benchmarks.planning groups --groups 200 1000
python -m scripts.benchmarks.planning rare --coco instances_train2017.json
python -m scripts.benchmarks.planning scale --rows 118000 --classes 80 --boxes 860000
"""

import argparse
import json
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.dataset.statistics import describe
from beam_jobs.model import row_schema
from beam_jobs.plan import columns, plan_dataset
from beam_jobs.recipe import Recipe

SHARES = np.array([0.8, 0.1, 0.1])

DETECTION: dict[str, Any] = {"columns": {"boxes": "objects"}, "source": {"duplicates": "keep"}}

_CHUNK = 100_000
_IN_EVERY_ROW = {
    "fragment": "",
    "window": 0,
    "status": "kept",
    "reason": "",
    "source_format": "jpeg",
    "source_channels": 3,
    "source_rate_hz": 16000,
    "reduced": False,
    "count": 65536,
    "sums": [8e6] * 3,
    "squares": [1.2e9] * 3,
    **dict.fromkeys(["source_height_px", "source_width_px", "height_px", "width_px"], 256),
}


def simulate_rows(labels: np.ndarray, groups: np.ndarray | None, kind: str) -> pa.Table:
    """Rows with distinct names, log-normal sizes, and 0.1% each of exact and near duplicates.

    The columns that are the same in every row share one chunk, and so take no memory.
    """
    rng = np.random.default_rng(0)
    same = pa.RecordBatch.from_pylist([_IN_EVERY_ROW | {"kind": kind}], row_schema())
    same = same.take(np.zeros(min(len(labels), _CHUNK), np.int32))
    batches = []
    for start in range(0, len(labels), _CHUNK):
        names = [f"n{label:05}" for label in labels[start : start + _CHUNK].tolist()]
        count = len(names)
        high, low, phash = rng.integers(1, 2**64, (3, count), np.uint64)
        few = count // 1000
        high[:few], low[:few] = high[few : 2 * few], low[few : 2 * few]
        phash[2 * few : 3 * few] = phash[3 * few : 4 * few] ^ np.uint64(0b1001)
        files = [f"{name}/{start + i:08}.jpg" for i, name in enumerate(names)]
        own = {
            "source": columns.texts(files),
            "label": columns.texts(names),
            "length": pa.array(rng.lognormal(10, 0.6, count).astype(np.int64)),
            "content_high": pa.array(high),
            "content_low": pa.array(low),
        }
        if kind == "image":
            own["phash"] = pa.array(phash)
        if groups is not None:
            own["group"] = columns.texts([f"g{g}" for g in groups[start:][:count].tolist()])
        arrays = [own.get(name, same[name].slice(0, count)) for name in row_schema().names]
        batches.append(pa.RecordBatch.from_arrays(arrays, schema=row_schema()))
    return pa.Table.from_batches(batches)


def simulate_boxes(images: int, owners: np.ndarray, ids: np.ndarray) -> pa.Table:
    """Rows in which image `owners[i]`, which ascend, has a box of class `ids[i]`."""
    rows = simulate_rows(np.zeros(images, np.int32), None, "image")
    names = columns.texts([f"n{id_:05}" for id_ in range(ids.max() + 1)])
    widths, heights = np.random.default_rng(0).lognormal(3.5, 0.8, (2, len(ids))).astype("f4")
    distinct = np.unique(np.stack([owners, ids]), axis=1)
    for name, (rows_of, items) in {
        "annotation_labels": (owners, names.take(ids)),
        "labels": (distinct[0], names.take(distinct[1])),
        "box_widths_px": (owners, widths),
        "box_heights_px": (owners, heights),
    }.items():
        lists = columns.as_lists(rows_of, items, images)
        rows = rows.set_column(rows.column_names.index(name), name, lists)
    return rows


def long_tail(images: int, boxes: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each box's image and class. Classes follow Zipf's law, and come in runs within an image."""
    rng = np.random.default_rng(seed)
    prior, busy = 1 / np.arange(1, classes + 1) ** 1.3, rng.gamma(2, size=images)
    owners = np.sort(rng.choice(images, boxes, p=busy / busy.sum()))
    ids = rng.choice(classes, boxes, p=prior / prior.sum())
    opens_run = (rng.random(boxes) < 0.5) | (np.diff(owners, prepend=-1) > 0)
    return owners, ids[opens_run][np.cumsum(opens_run) - 1]


def coco_boxes(path: Path) -> tuple[int, np.ndarray, np.ndarray]:
    coco = json.loads(path.read_bytes())
    number = {image["id"]: i for i, image in enumerate(coco["images"])}
    boxes = sorted((number[box["image_id"]], box["category_id"]) for box in coco["annotations"])
    owners, ids = np.array(boxes).T
    return len(number), owners, ids


def rare_class_misses(
    owners: np.ndarray, ids: np.ndarray, held_out: np.ndarray, share: float
) -> list[float]:
    """Percentages: how far a rare class's share in validation lies from `share` on average, the
    rare classes that are absent from it, and the images that it holds.

    The rare classes are the rarer half of those that are in two images or more.
    """
    owners, ids = np.unique(np.stack([owners, ids]), axis=1)
    counts, held = np.bincount(ids), np.bincount(ids, held_out[owners])
    rare = (counts > 1) & (counts <= np.median(counts[counts > 1]))
    miss = abs(held[rare] / counts[rare] - share).mean()
    return [100 * miss, 100 * (held[rare] == 0).mean(), 100 * held_out.mean()]


def against_random(images: int, owners: np.ndarray, ids: np.ndarray, seeds: int) -> np.ndarray:
    """The mean `rare_class_misses` of our 80 / 20 splits, and of random ones."""
    rows, results = simulate_boxes(images, owners, ids), []
    for seed in range(seeds):
        recipe = Recipe.from_dict(
            DETECTION | {"seed": seed, "split": {"validation": 0.2, "test": 0}}
        )
        ours = plan_dataset(rows, recipe).split_ids == 1
        random = np.random.default_rng(seed).permutation(images) < round(0.2 * images)
        results.append([rare_class_misses(owners, ids, held, 0.2) for held in (ours, random)])
    return np.mean(results, axis=0)


def compare_rare(coco: Path | None, seeds: int) -> None:
    sets = {"COCO": coco_boxes(coco)} if coco else {}
    for images, classes in [(2000, 200), (20_000, 1200)]:
        sets[f"Zipf, {classes:,} classes"] = (images, *long_tail(images, 7 * images, classes, 0))
    print("| Labels | Images | Miss | At random | Absent | At random | Images in validation |")
    print("|---" + "|---:" * 6 + "|")
    for name, (images, owners, ids) in sets.items():
        ours, random = against_random(images, owners, ids, seeds)
        print(
            f"| {name} | {images:,} | {ours[0]:.1f} | {random[0]:.1f} "
            f"| {ours[1]:.0f}% | {random[1]:.0f}% | {ours[2]:.1f}% |"
        )


def skewed_groups(groups: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each example's label and group. Group sizes are log-normal, and each favours few classes."""
    rng = np.random.default_rng(seed)
    prior = 1 / np.arange(1, classes + 1) ** 1.5
    sizes = np.ceil(rng.lognormal(2.5, 1.2, groups)).astype(int)
    counts = rng.multinomial(sizes, rng.dirichlet(2 * prior / prior.sum(), groups))
    group, label = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), classes)
    return label, group


def worst_miss(labels: np.ndarray, splits: np.ndarray) -> float:
    """The furthest, in points, that any class's share of any split lies from its target."""
    kept = splits >= 0
    counts = np.zeros((labels.max() + 1, len(SHARES)))
    np.add.at(counts, (labels[kept], splits[kept]), 1)
    counts = counts[counts.any(axis=1)]
    return 100 * float(abs(counts / counts.sum(axis=1, keepdims=True) - SHARES).max())


def split_by_scikit_learn(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Ten folds: one for validation, one for test, and the rest for train."""
    from sklearn.model_selection import StratifiedGroupKFold

    splits = np.zeros(len(labels), int)
    folds = StratifiedGroupKFold(10).split(labels, labels, groups)
    for split, (_, held_out) in zip((1, 2), folds, strict=False):
        splits[held_out] = split
    return splits


def compare_groups(sizes: list[int], classes: int, seeds: int) -> None:
    print("| Groups | Seed | Our worst miss | Time | `StratifiedGroupKFold`'s | Time |")
    print("|---:|---:|---:|---:|---:|---:|")
    for size in sizes:
        for seed in range(seeds):
            labels, groups = skewed_groups(size, classes, seed)
            rows = simulate_rows(labels, groups, "audio")
            started = time.perf_counter()
            ours = plan_dataset(rows, Recipe(seed=seed)).split_ids
            between = time.perf_counter()
            theirs = split_by_scikit_learn(labels, groups)
            print(
                f"| {size:,} | {seed} | {worst_miss(labels, ours):.2f} points "
                f"| {between - started:.2f} s | {worst_miss(labels, theirs):.2f} points "
                f"| {time.perf_counter() - between:.2f} s |"
            )


def measure_scale(count: int, classes: int, kind: str, group_size: int, boxes: int) -> str:
    """One line of the table. Peak memory is the whole process's, the simulated rows included."""
    rng = np.random.default_rng(0)
    prior = rng.lognormal(0, 1, classes)
    labels = rng.choice(classes, count, p=prior / prior.sum()).astype(np.int32)
    groups = rng.integers(max(count // group_size, 3), size=count) if group_size else None
    if boxes:
        rows, recipe = (
            simulate_boxes(count, *long_tail(count, boxes, classes, 0)),
            Recipe(**DETECTION),
        )
    else:
        rows, recipe = simulate_rows(labels, groups, kind), Recipe()
    del labels, groups
    before = _peak_gb()
    started, cpu_started = time.perf_counter(), time.process_time()
    plan = plan_dataset(rows, recipe)
    planned, cpu, peak = time.perf_counter(), time.process_time() - cpu_started, _peak_gb()
    describe(rows, plan, recipe)
    described = time.perf_counter()
    assert plan.inputs.num_rows == count
    return (
        f"| {count:,} | {planned - started:.2f} s | {cpu:.2f} s | {before:.2f} GB | {peak:.2f} GB "
        f"| {described - planned:.2f} s | {time.perf_counter() - described:.2f} s "
        f"| {_peak_gb():.2f} GB |"
    )


def _peak_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    scale = commands.add_parser("scale", help="time and memory")
    scale.add_argument("--rows", type=int, nargs="+", default=[30_000, 1_000_000, 10_000_000])
    scale.add_argument("--classes", type=int, default=21_000)
    scale.add_argument("--kind", choices=["audio", "image"], default="image")
    scale.add_argument("--group-size", type=int, default=0, help="mean rows in a group; 0: none")
    scale.add_argument("--boxes", type=int, default=0, help="in all, in place of labels")
    rare = commands.add_parser("rare", help="how near rare classes of boxes come to their shares")
    rare.add_argument("--coco", type=Path, help="a COCO file of instances")
    rare.add_argument("--seeds", type=int, default=5)
    grouped = commands.add_parser("groups", help="how near grouped splits come to their shares")
    grouped.add_argument("--groups", type=int, nargs="+", default=[200, 1000])
    grouped.add_argument("--classes", type=int, default=10)
    grouped.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    if args.command == "groups":
        compare_groups(args.groups, args.classes, args.seeds)
        return
    if args.command == "rare":
        compare_rare(args.coco, args.seeds)
        return
    print("| Rows | Plan | CPU | Peak before | Peak | Statistics | Table of inputs | Peak after |")
    print("|---:" * 8 + "|")
    for count in args.rows:
        # A process for each size, since a process's peak memory never falls.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            line = pool.submit(
                measure_scale, count, args.classes, args.kind, args.group_size, args.boxes
            )
            print(line.result(), flush=True)


if __name__ == "__main__":
    main()
