"""Trains from the reader, a DataLoader and a constant batch, and reports how long the device waits.

python -m scripts.benchmarks.accelerator [torch-resnet] [torch-audio] [jax-resnet]
"""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, fields
from pathlib import Path

from readers import DatasetError
from readers.cores import usable_cores

from .job import Job, open_for_training
from .raw_files import list_raw_files
from .report import Row, render, summarize
from .timing import Result

# The framework's module, and the kind of dataset.
CASES = {
    "torch-resnet": ("torch", "image"),
    "torch-audio": ("torch", "audio"),
    "jax-resnet": ("jax", "image"),
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, cores = parser.add_argument, usable_cores()
    add("cases", nargs="*", metavar="CASE", help=f"some of {list(CASES)}; else all")
    for flag, kind in (("--photos", "image"), ("--clips", "audio")):
        add(flag, dest=kind, nargs=2, metavar=("DATASET", "RAW_FOLDER"), help="else generated")
    add("--examples", type=positive, default=4096, help="to generate of each kind")
    add("--batch-size", type=positive, default=128)
    add("--image-size-px", type=positive, default=224)
    # Multiples of the cores, since workers that start together deliver together.
    add("--steps", type=positive, default=32 * cores, help="timed in each turn")
    add("--warmup-steps", type=positive, default=4 * cores, help="untimed, before those")
    add("--rounds", type=positive, default=5)
    add("--memory-mb", type=positive, help="for the reader; else its default")
    add("--json", type=Path, metavar="FILE", help="also writes every round's figures")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {list(CASES)}")
    if not shutil.which(python_for("torch")):
        parser.error(f"SHARDWRIGHT_TORCH_PYTHON names no program: {python_for('torch')}")
    args.cases = args.cases or list(CASES)
    for kind in {CASES[case][1] for case in args.cases}:
        try:
            check_inputs(args, kind)
        except (DatasetError, ValueError) as error:
            parser.error(str(error))
    return args


def check_inputs(args: argparse.Namespace, kind: str) -> None:
    count = args.examples
    if given := getattr(args, kind):
        data = open_for_training(given[0], kind)
        list_raw_files(given[1], data)
        count = data.num_examples("train")
    if count < args.batch_size:
        raise ValueError(f"{count:,} training examples cannot fill a batch of {args.batch_size:,}.")


def python_for(framework: str) -> str:
    return (framework == "torch" and os.environ.get("SHARDWRIGHT_TORCH_PYTHON")) or sys.executable


def is_installed(framework: str) -> bool:
    probe = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({framework!r}))"
    return subprocess.run([python_for(framework), "-c", probe]).returncode == 0


def find_inputs(args: argparse.Namespace, kind: str, scratch: Path) -> tuple[str, str]:
    if given := getattr(args, kind):
        return given
    # Only this needs OpenCV.
    from .generated import generate

    print(f"Generating {args.examples:,} {kind} files", file=sys.stderr)
    return generate(kind, args.examples, scratch / kind)


def run_worker(framework: str, job: Job, scratch: Path) -> Result | None:
    """None if it failed, and has printed why."""
    result_file = scratch / "result.pickle"
    command = [python_for(framework), "-m", f"{__package__}.worker", framework]
    done = subprocess.run([*command, json.dumps(asdict(job)), result_file], stdout=sys.stderr)
    return None if done.returncode else pickle.loads(result_file.read_bytes())


def main() -> int:
    args = parse_arguments()
    settings = {
        field.name: getattr(args, field.name) for field in fields(Job) if field.name in args
    }
    inputs: dict[str, tuple[str, str]] = {}
    rows: list[Row] = []
    skipped, failed = [], []
    with tempfile.TemporaryDirectory(prefix="shardwright-accelerator-") as scratch:
        for case in args.cases:
            framework, kind = CASES[case]
            if not is_installed(framework):
                skipped.append(case)
                print(f"Skipped {case}: {python_for(framework)} has no {framework}.\n")
                continue
            if kind not in inputs:
                inputs[kind] = find_inputs(args, kind, Path(scratch))
            print(f"Timing {case}", file=sys.stderr)
            if result := run_worker(framework, Job(*inputs[kind], **settings), Path(scratch)):
                rows += summarize(result, args.steps * args.batch_size)
            else:
                failed.append(case)
                print(f"FAILED {case}: see its error on standard error.\n")
    if rows:
        print(
            f"{usable_cores()} cores, batch {args.batch_size}, {args.rounds} rounds of "
            f"{args.steps} steps after {args.warmup_steps} to warm up.\n\n{render(rows)}"
        )
    if args.json:
        report = settings | {"cores": usable_cores(), "skipped": skipped, "failed": failed}
        report["rows"] = [asdict(row) | {"verdict": row.verdict} for row in rows]
        args.json.write_text(json.dumps(report, indent=2) + "\n")
    return 0 if rows and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
