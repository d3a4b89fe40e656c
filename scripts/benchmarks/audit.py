"""The CPU time of an audit's comparing step, by the number of images.

    python -m scripts.benchmarks.audit PHOTOS [--examples 10000 100000]

PHOTOS are class folders, and their dataset and embeddings are kept beside them. The search runs at
full size, on random embeddings that are distributed as theirs are. Embedding, and the comparison of
an image with its nearest for crops, are timed on PHOTOS alone.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from beam_jobs.audit.crops import SIDE_PX, find_crops
from beam_jobs.audit.findings import find_all
from beam_jobs.audit.neighbours import find_neighbours
from scripts.experiments.planted_audit import Embedded, embedded


def enlarged(real: Embedded, count: int) -> Embedded:
    """Each class is a normal distribution. No two are copies."""
    rng = np.random.default_rng(0)
    rows = real.rows.take(rng.integers(len(real.rows), size=count))
    vectors = np.empty((count, real.vectors.shape[1]), np.float32)
    for class_ in np.unique(rows["class"]):
        own, wanted = (table["class"].to_numpy() == class_ for table in (real.rows, rows))
        mean, weights = (
            real.vectors[own].mean(0),
            rng.standard_normal((wanted.sum(), own.sum()), "f"),
        )
        vectors[wanted] = mean + weights @ (real.vectors[own] - mean) / own.sum() ** 0.5
    prints = rng.integers(-127, 128, (count, 64), np.int8)
    prints[:, 0] = 127
    for name, cells in {
        "source": [f"{number}.jpg" for number in range(count)],
        "phash": rng.integers(2**64, size=count, dtype=np.uint64),
        "fingerprint": [row.tobytes() for row in prints],
    }.items():
        rows = rows.drop_columns(name).append_column(name, pa.array(cells))
    return Embedded(rows, vectors, np.empty((count, 0), np.uint8), real.manifest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--examples", type=int, nargs="+", default=[10_000, 100_000])
    arguments = parser.parse_args()
    real = embedded(arguments.photos.resolve())
    near = find_neighbours(real.vectors, np.arange(len(real.rows)))
    started = time.process_time()
    find_crops(real.thumbnails.reshape(-1, SIDE_PX, SIDE_PX), near)
    print(f"Crops: {1000 * (time.process_time() - started) / len(real.rows):.1f} ms for each image")
    for count in arguments.examples:
        data, started = enlarged(real, count), time.process_time()
        find_all(*data)
        seconds, usage = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF)
        print(f"Search among {count:,}: {seconds:.1f} s, {usage.ru_maxrss / 1e3:,.0f} MB at most")


if __name__ == "__main__":
    main()
