"""Times builds from a zip, a tar and a tar.gz against the folder that they hold.

python -m scripts.benchmarks.archives [--count 30000] [--store-count 10000]
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.peers.inputs import generate
from scripts.benchmarks.peers.processes import BenchmarkError, Run, measure
from tests import servers
from tests.files import ROOT

CACHE = Path(os.environ.get("SHARDWRIGHT_CACHE", ROOT / ".cache")) / "benchmark"
FORMS = {"zip": "zip", "tar": "tar", "tar.gz": "gztar"}


def archive(folder: Path, ending: str) -> str:
    if not (path := Path(f"{folder}.{ending}")).exists():
        os.rename(shutil.make_archive(f"{folder}-partial", FORMS[ending], folder), path)
    return str(path)


def timed(*command: str) -> Run:
    with tempfile.TemporaryDirectory() as home:
        words = [word.replace("{home}", home) for word in command]
        run = measure(words, log := Path(home, "log"))
        if run.exit_status:
            raise BenchmarkError(log.read_text())
    return run


def build(source: str) -> Run:
    return timed(sys.executable, "-m", "beam_jobs", "build", source, "{home}/out", "--no-transform")


def on_disk(count: int, rounds: int) -> None:
    folder = generate("wavs", count, CACHE).folder
    sources = {"Folder": str(folder)} | {ending: archive(folder, ending) for ending in FORMS}
    inflate = ("sh", "-c", 'gzip -dc "$0" >/dev/null', sources["tar.gz"])
    runs = [[*map(build, sources.values()), timed(*inflate)] for _ in range(rounds)]
    times = [statistics.median(run.seconds for run in each) for each in zip(*runs, strict=True)]
    sizes = [statistics.median(run.pss_bytes for run in each) for each in zip(*runs, strict=True)]
    print(f"| {count:,} WAVs as | Time | Against the folder | Memory | Against the folder |")
    print("|---|--:|--:|--:|--:|")
    for name, seconds, size in zip(sources, times, sizes, strict=False):
        memory = f"{size / 1e6:.0f} MB | {size / sizes[0]:.2f}×"
        print(f"| {name} | {seconds:.1f} s | {seconds / times[0]:.2f}× | {memory} |")
    print(f"| `gzip -dc` of the tar.gz | {times[-1]:.1f} s | {times[-1] / times[0]:.2f}× | | |")


def in_store(count: int) -> None:
    folder = generate("wavs", count, CACHE).folder
    with servers.running("object_store"):
        loose, packed = servers.upload(folder, servers.new_url()), f"{servers.new_url()}/all.tar"
        servers.storage.copy(archive(folder, "tar"), packed)
        with servers.proxied() as proxy:
            proxy.delay_s = 0.03
            slow, fast = build(loose).seconds, build(packed).seconds
    print(
        f"\nOn S3 with 30 ms added to each request, {count:,} WAVs take {slow:.1f} s loose and "
        f"{fast:.1f} s in a tar: {slow / fast:.1f}× as fast."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=30_000)
    parser.add_argument("--store-count", type=int, default=10_000, help="0 leaves the store out")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.rounds:
        on_disk(args.count, args.rounds)
    if args.store_count:
        in_store(args.store_count)


if __name__ == "__main__":
    main()
