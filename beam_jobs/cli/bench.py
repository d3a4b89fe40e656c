"""Measures how fast this machine reads the dataset in OUT, and whether training would wait."""

import argparse
import importlib.util
import json
import logging
import os
import sys
from pathlib import Path

from beam_jobs.cli.table import table
from beam_jobs.errors import UsageError
from beam_jobs.wording import printable
from readers import open_dataset
from readers.bench.results import STAGES, Results, advise
from readers.dataset import Dataset
from readers.format.manifest import main_split
from readers.io import is_remote

_BATCH_SIZE = 128
_FORMATS = ("png", "svg", "pdf")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT", help="the dataset's folder")
    add("--step-ms", metavar="MS", type=float, help="how long your model takes for one batch")
    add("--batch-size", metavar="N", type=int, help=f"default: {_BATCH_SIZE}")
    add("--timeline", metavar="FILE.png", help="draw when each stage works: .png, .svg or .pdf")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--split", metavar="NAME", help="default: train")
    add("--seconds", metavar="S", type=float, default=2, help="of each measurement (default: 2)")


def run(options: argparse.Namespace) -> int:
    _check(options)
    data = open_dataset(options.out)
    split = options.split or main_split(data.manifest)
    examples, batch_size = data.num_examples(split), options.batch_size or _BATCH_SIZE
    _require("tensorflow", "bench reads through tf.data, and needs TensorFlow")
    if options.timeline:
        _require("matplotlib", "--timeline needs Matplotlib")
    if batch_size > examples:
        _tell(f"{split} has only {examples:,} examples, so that is the batch size")

    _load_tensorflow()
    from readers.bench.measuring import Settings, measure

    timeline = options.timeline and Path(options.timeline).expanduser()
    settings = Settings(
        split, min(batch_size, examples), options.step_ms, options.seconds, bool(timeline)
    )
    results = measure(data, settings, _tell)
    advice = advise(results, data.manifest, is_remote(data.root))
    if options.json:
        print(json.dumps(results.to_dict() | {"advice": advice}, indent=1))
    else:
        print("\n".join(_describe(results, data, advice)))
    if timeline:
        from readers.bench.timeline import draw_timeline

        timeline.parent.mkdir(parents=True, exist_ok=True)
        timeline.write_bytes(draw_timeline(results, timeline.suffix[1:].lower()))
        _tell(f"Wrote {options.timeline}")
    return 0


def _describe(results: Results, data: Dataset, advice: list[str]) -> list[str]:
    def row(title: str, *rates: float) -> list[str]:
        return [title, *(c for r in rates for c in (f"{r:,.0f}", f"{results.mb_per_s(r):,.1f}"))]

    naive, tuned = results.naive, results.tuned
    rows = [["", "naive", "", "tuned", ""], ["", *["examples/s", "MB/s"] * 2]]
    rows += [row(stage, naive.stages[stage], tuned.stages[stage]) for stage in STAGES]
    rows.append(row("all together", naive.examples_per_s, tuned.examples_per_s))
    lines = [
        printable(
            f"{data.root}: {results.split}, in batches of {results.batch_size:,}, "
            f"on {results.cores} cores"
        ),
        "",
        *table(rows),
        "",
        f"Our reader, the tuned one, makes a batch in {results.batch_ms:,.1f} ms: "
        f"{tuned.examples_per_s / naive.examples_per_s:.1f} times the naive reader's speed.",
        f"Its slowest stage is {tuned.slowest_stage}.",
        *_verdict(results),
    ]
    if advice:
        lines += ["", "To read faster:", *(f"  - {line}" for line in advice)]
    if not is_remote(data.root):
        size_mb = results.split_bytes / 1e6
        lines += [
            "",
            f"What was read lately comes from memory. If the split ({size_mb:,.0f} MB) does not "
            "fit there, its disk may be slower.",
        ]
    return lines


def _verdict(results: Results) -> list[str]:
    if results.step_ms is None:
        return ["Training waits if its step is shorter. Add --step-ms to measure how much."]
    return [
        f"With a step of {results.step_ms:g} ms, training waits {results.tuned.wait_fraction:.1%} "
        f"of the time ({results.naive.wait_fraction:.1%} with the naive reader).",
        f"A loop in Python also takes {results.tuned.handover_ms:.2f} ms to get each finished "
        f"batch, and so idles about {results.idle_fraction:.1%} of the time.",
        "Input is the limit."
        if results.input_is_limit
        else "Input keeps up: the training step is the limit.",
    ]


def _check(options: argparse.Namespace) -> None:
    for flag, value, low, high in [
        ("--step-ms", options.step_ms, 0, 60_000),
        ("--seconds", options.seconds, 0, 3600),
        ("--batch-size", options.batch_size, 0, 1_000_000),
    ]:
        if value is not None and not low < value <= high:
            raise UsageError(f"{flag} must be above {low} and at most {high:,}, not {value:g}.")
    timeline = options.timeline
    if timeline is not None and (
        Path(timeline).suffix[1:].lower() not in _FORMATS or is_remote(timeline)
    ):
        raise UsageError(f"--timeline takes a local .png, .svg or .pdf file, not {timeline}.")


def _require(module: str, need: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UsageError(
            f"{need}, which is not installed. Install it with pip install {module}, "
            'or all that bench needs with pip install "shardwright[bench]".'
        )


def _load_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # The step is only a sleep, and a training job may be using the accelerator.
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    # As it loads it writes of missing GPUs, whatever its log level.
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import tensorflow as tf

        tf.get_logger().setLevel(logging.ERROR)
        tf.config.list_logical_devices()
    except ImportError as error:
        raise UsageError(
            f"TensorFlow is installed, but cannot be imported ({error}). "
            "Install it again: pip install --force-reinstall tensorflow."
        ) from None
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _tell(message: str) -> None:
    print(f"{printable(message)}.", file=sys.stderr)
