"""Measures what one example costs in each step, and multiplies that up to large datasets.

python -m scripts.benchmarks.scale PHOTOS --clips 300
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from beam_jobs import Recipe, sources
from beam_jobs.steps.assemble import assemble
from beam_jobs.steps.ingest import finish_ingest, ingest
from beam_jobs.steps.plan import plan_build
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import list_inputs, read_batch

_BATCH_BYTES = 64e6
_SHARD_BYTES = 128e6


@dataclass
class Cost:
    """For one example."""

    listing_s: float
    ingest_s: float
    assemble_s: float
    source_bytes: float
    row_bytes: float
    record_bytes: float


def write_clips(folder: Path, count: int) -> Path:
    """Like AudioSet's usual form: ten seconds of 44.1 kHz stereo FLAC."""
    rng = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"class{number % 10}" / f"{number:06d}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, rng.integers(-300, 300, (441_000, 2), np.int16), 44_100)
    return folder


def measure(source: Path, out: Path) -> Cost:
    """CPU time, so that the figures hold on a busy machine. Beam's own share is left out."""
    recipe = Recipe()
    job = Job(recipe, str(out), f"{out}/.work")
    parts = sources.survey([str(source)], recipe, job.out).parts
    items = (item for part in parts for item in sources.list_part(part, recipe))
    listing, listing_s = _timed(lambda: list_inputs(items, job, workers=1))
    inputs = [item for batch in listing.batches for item in read_batch(batch, job)]
    ingest(inputs[-20:], job)  # Imports the decoders.
    ingested, ingest_s = _timed(lambda: ingest(inputs, job))
    planned = plan_build(finish_ingest(listing, [ingested], job), job)
    shards, assemble_s = _timed(lambda: [assemble(task, [], job) for task in planned.shards])
    records = sum(shard.entry["examples"] for shard in shards)
    return Cost(
        listing_s / len(inputs),
        ingest_s / len(inputs),
        assemble_s / records,
        sum(item.size_bytes for item in inputs) / len(inputs),
        Path(job.path(ingested.rows_file)).stat().st_size / len(inputs),
        sum(shard.entry["bytes"] for shard in shards) / records,
    )


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return function(), time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path, help="class folders of JPEGs of ImageNet's size")
    parser.add_argument("--clips", type=int, default=300)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        photo = measure(args.photos, scratch / "photos")
        clip = measure(write_clips(scratch / "flac", args.clips), scratch / "clips")
    print(
        "| Example | List | Ingest | Assemble | Source | Row | Record |\n|---" + "|---:" * 6 + "|"
    )
    for name, cost in (("Photo", photo), ("10 s clip", clip)):
        times = (cost.listing_s, cost.ingest_s, cost.assemble_s)
        print(
            f"| {name} | {' | '.join(f'{seconds * 1000:.2f} ms' for seconds in times)} "
            f"| {cost.source_bytes / 1000:,.0f} KB | {cost.row_bytes:.0f} B "
            f"| {cost.record_bytes / 1000:,.0f} KB |"
        )
    print("\n| Dataset | CPU | Read | Written | Rows | Packs | Shards |\n|---" + "|---:" * 6 + "|")
    for name, count, cost in (
        ("ImageNet, 1.3 million photos", 1.3e6, photo),
        ("AudioSet, 2 million clips", 2e6, clip),
        ("50 million photos", 5e7, photo),
    ):
        hours = count * (cost.listing_s + cost.ingest_s + cost.assemble_s) / 3600
        read, written = count * cost.source_bytes, count * cost.record_bytes
        print(
            f"| {name} | {hours:,.1f} h | {read / 1e9:,.0f} GB | {written / 1e9:,.0f} GB "
            f"| {count * cost.row_bytes / 1e9:.1f} GB "
            f"| {round((read + count * 20_000) / _BATCH_BYTES, -2):,.0f} "
            f"| {round(written / _SHARD_BYTES, -1):,.0f} |"
        )


if __name__ == "__main__":
    main()
