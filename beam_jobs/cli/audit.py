"""Finds near-duplicates, likely wrong labels, outliers and flawed media in the dataset in OUT."""

import argparse
import importlib.util
import sys

from beam_jobs.cli.running import Stopped, add_runner_options, stoppable
from beam_jobs.cli.running import parse as parse
from beam_jobs.errors import UsageError
from beam_jobs.launch.progress import Progress
from beam_jobs.wording import printable_lines

_NEEDED = ["apache_beam", "cv2", "faiss", "huggingface_hub", "jax", "pyarrow", "safetensors"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT", help="the dataset's folder, which is not changed")
    add("findings", metavar="FINDINGS.csv", help="the table to write, and FINDINGS.html beside it")
    add(
        "--model",
        metavar="NAME_OR_FOLDER",
        help="a DINOv2 for images or a Whisper for audio, on the Hugging Face hub or in a folder "
        "(default: facebook/dinov2-small, openai/whisper-tiny)",
    )
    add_runner_options(parser)


def run(options: argparse.Namespace) -> int:
    if missing := [name for name in _NEEDED if not importlib.util.find_spec(name)]:
        raise UsageError(
            f"An audit needs the audit extra, for {', '.join(missing)}: "
            'pip install "shardwright[audit]", or in a checkout pip install ".[audit]".'
        )
    from beam_jobs.launch.audit import run_audit
    from beam_jobs.launch.request import Request

    request = Request(
        [],
        options.out,
        workers=options.workers,
        transform=False,
        beam_flags=options.beam_flags,
        verbose=options.verbose,
        shared_disk=options.shared_disk,
    )
    try:
        with stoppable():
            summary = run_audit(request, options.findings, options.model, Progress())
    except Stopped as stop:
        print("Stopped. No findings were written.", file=sys.stderr)
        return 128 + stop.number
    if summary is None:
        print("The job was translated and not run, so no findings are written.", file=sys.stderr)
        return 0
    print(printable_lines(summary))
    return 0
