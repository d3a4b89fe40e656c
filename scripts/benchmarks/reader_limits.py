"""The reader at its limits: a late resume, balance at a large batch, memory, shuffling, views.

python -m scripts.benchmarks.reader_limits [resume] [balance] [memory] [shuffle] [views]
"""

import argparse
import importlib
import json
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from readers import Dataset, open_dataset
from readers.format.example import bytes_entry, example_header, ints_entry
from readers.format.framing import FRAME_BYTES, write_record
from readers.format.index import encode_index, index_file
from readers.format.manifest import FORMAT_VERSION, MANIFEST_FILE, shard_file

ORDERS = ("interleave", "indexed")


def write_clips(root: Path, labels: np.ndarray, shards: int, frames: int) -> Path:
    """Writes the shards directly, since the sizes here would take a build minutes.

    A record's `id` is its place in the stored order.
    """
    (root / "index").mkdir(parents=True)
    audio = bytes_entry("audio", np.random.default_rng(0).bytes(2 * frames))
    listed = []
    for number, ids in enumerate(np.array_split(np.arange(len(labels)), shards)):
        parts: list[bytes] = []
        sizes = np.empty(len(ids), np.int64)
        for place, (id_, label) in enumerate(zip(ids.tolist(), labels[ids].tolist(), strict=True)):
            small = ints_entry("id", [id_]) + bytes_entry("source", b"clips/%09d.wav" % id_)
            small += ints_entry("copy", [0]) + ints_entry("label", [label])
            small += bytes_entry("speaker", b"speaker%04d" % (id_ % 5000))
            header = example_header(len(small) + len(audio))
            sizes[place] = write_record(parts.append, [header, small, audio])
        file, data = shard_file("train", number, shards), b"".join(parts)
        index = encode_index(np.cumsum(sizes) - sizes, sizes - FRAME_BYTES, labels[ids])
        (root / file).write_bytes(data)
        (root / index_file(file)).write_bytes(index)
        listed.append(
            {"file": file, "examples": len(ids), "bytes": len(data)}
            | {"crc32c": google_crc32c.value(data), "index_crc32c": google_crc32c.value(index)}
            | {"record_bytes": len(data), "max_record_bytes": int(sizes.max())}
        )
    types = {"id": "int", "source": "string", "copy": "int", "label": "label", "speaker": "string"}
    features = {name: {"type": type_} for name, type_ in types.items()}
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": "audio",
        "classes": [str(label) for label in range(labels.max() + 1)],
        "compression": "none",
        "fingerprint": "0",
        "statistics": {"grouped": 0},
        "features": features
        | {"audio": {"type": "audio", "encoding": "pcm16", "channels": 1, "frames": frames}},
        "splits": {"train": {"examples": len(labels), "shards": listed}},
    }
    (root / MANIFEST_FILE).write_text(json.dumps(manifest))
    return root


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """A peak of memory never falls, so each measurement gets a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_mb() -> float:
    if sys.platform == "linux":
        # getrusage would include the parent's peak from before the fork.
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def first_batch_s(root: Path) -> dict[tuple[str, int], float]:
    data = open_dataset(root)
    times: dict[tuple[str, int], list[float]] = {}
    for order in ORDERS:
        for step in (0, 1_000_000) * 5:
            start = time.perf_counter()
            next(iter(data.tf_dataset("train", 128, epochs=None, order=order, start_step=step)))
            times.setdefault((order, step), []).append(time.perf_counter() - start)
    return {case: statistics.median(found) for case, found in times.items()}


def read_balanced(root: Path, batch_size: int, steps: int) -> tuple[int, float]:
    """The widest gap between two classes' counts in one batch, and the peak memory."""
    data = open_dataset(root)
    batches = data.tf_dataset("train", batch_size, balance="uniform", epochs=None).take(steps)
    gaps = [np.ptp(np.bincount(batch["label"], minlength=len(data.classes))) for batch in batches]
    return int(max(gaps)), peak_mb()


def memory_above_tensorflow_mb(tiny: Path, root: Path, order: str, memory_mb: int) -> float:
    for _ in open_dataset(tiny).tf_dataset("train", 1, order=order):
        pass
    own = peak_mb()
    for _ in open_dataset(root).tf_dataset("train", 32, order=order, memory_mb=memory_mb, epochs=2):
        pass
    return peak_mb() - own


def neighbours_met_again(first: np.ndarray, second: np.ndarray, batch_size: int) -> float:
    """Pairs that share a batch in both orders, over those expected of two uniform shuffles."""
    count = len(first) // batch_size * batch_size
    batch_of = [np.argsort(order) // batch_size for order in (first, second)]
    _, together = np.unique(batch_of[0] * len(first) + batch_of[1], return_counts=True)
    expected = count * (batch_size - 1) ** 2 / (len(first) - 1)
    return float((together * (together - 1)).sum() / expected)


def shuffle_quality(root: Path, cases: list[tuple[str, float]]) -> list[tuple[float, float]]:
    data, found = open_dataset(root), []
    for order, memory_mb in cases:
        batches = data.tf_dataset(
            "train", 128, order=order, memory_mb=memory_mb, epochs=2, features="id"
        )
        first, second = np.concatenate([batch["id"] for batch in batches]).reshape(2, -1)
        stored = neighbours_met_again(np.arange(len(first)), first, 128)
        found.append((stored, neighbours_met_again(first, second, 128)))
    return found


VIEWS: dict[str, Callable[[Dataset], Dataset]] = {
    "where, by keywords": lambda data: data.where(label=["0", "1"], speaker="speaker0007"),
    "where, by a function": lambda data: data.where(lambda columns: columns["id"] % 2 == 0),
    "fold": lambda data: data.fold(5, 0)[0],
    "fold, by speaker": lambda data: data.fold(5, 0, group="speaker")[0],
}


def views_s(root: Path) -> dict[str, float]:
    """Each on a dataset just opened, so the columns come from the disk. Imports are not timed."""
    importlib.import_module("readers.views.view")
    times = {}
    for name, make in VIEWS.items():
        start = time.perf_counter()
        make(open_dataset(root)).class_counts()
        times[name] = time.perf_counter() - start
    return times


def main() -> None:
    names = ["resume", "balance", "memory", "shuffle", "views"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {names}; else all")
    parser.add_argument("--records", type=int, default=300_000, help="of 1 KB")
    parser.add_argument("--shards", type=int, default=300)
    parser.add_argument("--batch-size", type=int, default=20_000, help="for balance")
    parser.add_argument("--memory-mb", type=int, default=128, help="the data is ten times this")
    parser.add_argument("--view-records", type=int, default=1_000_000, help="of 100 bytes")
    args = parser.parse_args()
    parts = args.parts or names
    if unknown := set(parts) - set(names):
        parser.error(f"unknown parts {sorted(unknown)}; choose from {names}")

    print("| Measure | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        odds = np.array([1000, 30, 1])
        labels = np.random.default_rng(0).choice(3, args.records, p=odds / odds.sum())
        if set(parts) - {"memory", "views"}:
            small = write_clips(Path(folder, "small"), labels, args.shards, 500)
        if "resume" in parts:
            for (order, step), seconds in in_new_process(first_batch_s, small).items():
                print(f"| First batch, {order}, from step {step:,} | {seconds:.2f} s |")
        if "balance" in parts:
            gap, peak = in_new_process(read_balanced, small, args.batch_size, 20)
            print(f"| Balanced batches of {args.batch_size:,}: widest gap in counts | {gap} |")
            print(f"| Balanced batches of {args.batch_size:,}: peak memory | {peak:,.0f} MB |")
        if "shuffle" in parts:
            size_mb = args.records / 1024
            cases = [("interleave", size_mb * share) for share in (0.01, 0.1, 1)]
            cases.append(("indexed", size_mb * 0.01))
            for (order, memory_mb), (stored, again) in zip(
                cases, in_new_process(shuffle_quality, small, cases), strict=True
            ):
                print(
                    f"| Batch mates, {order}, memory {memory_mb / size_mb:.0%} of the data | "
                    f"{stored:.2f} from stored order, {again:.2f} from the last epoch |"
                )
        if "views" in parts:
            os.environ["SHARDWRIGHT_COLUMNS"] = f"{folder}/columns"
            many = write_clips(Path(folder, "many"), np.resize(labels, args.view_records), 100, 8)
            first, cached = (in_new_process(views_s, many) for _ in range(2))
            for name, seconds in cached.items():
                print(
                    f"| A view of {args.view_records:,} records and its counts: {name} | "
                    f"{seconds:.2f} s; {first[name]:.2f} s the first time |"
                )
        if "memory" in parts:
            tiny = write_clips(Path(folder, "tiny"), np.zeros(2, int), 2, 16000)
            count = 10 * args.memory_mb * 2**20 // 32000
            large = write_clips(Path(folder, "large"), np.zeros(count, int), 20, 16000)
            for order in ORDERS:
                used = in_new_process(
                    memory_above_tensorflow_mb, tiny, large, order, args.memory_mb
                )
                print(f"| Memory above TensorFlow, {order}, of {args.memory_mb} | {used:.0f} MB |")


if __name__ == "__main__":
    main()
