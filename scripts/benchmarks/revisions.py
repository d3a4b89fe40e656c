"""Compares the CPU time of a default build with that of an earlier revision's.

python -m scripts.benchmarks.revisions REVISION [--photos 10000] [--wavs 30000] [--rounds 5]
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.archives import CACHE
from scripts.benchmarks.peers.inputs import generate
from tests.files import ROOT


def build_cpu_s(tree: Path, source: Path) -> float:
    """Of the launcher and its workers, in user and system mode."""
    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as home:
        subprocess.run(
            [sys.executable, "-m", "beam_jobs", "build", source, f"{home}/out", "--no-transform"],
            cwd=tree,
            env=os.environ | {"PYTHONPATH": str(tree)},
            capture_output=True,
            check=True,
        )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("revision")
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--wavs", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.check_output(["git", "archive", arguments.revision], cwd=ROOT)
        subprocess.run(["tar", "-xC", old], input=archive, check=True)
        trees = Path(old), ROOT
        for kind in ("photos", "wavs"):
            source = generate(kind, count := vars(arguments)[kind], CACHE).folder
            # The first round compiles the modules.
            runs = [[build_cpu_s(t, source) for t in trees] for _ in range(arguments.rounds + 1)][
                1:
            ]
            then_s, now_s = map(statistics.median, zip(*runs, strict=True))
            ratios = ", ".join(f"{now / then:.2f}" for then, now in runs)
            print(f"{count:,} {kind}: {then_s:.2f} s then, {now_s:.2f} s now (by round: {ratios})")


if __name__ == "__main__":
    main()
