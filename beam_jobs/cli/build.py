"""Decodes, checks, splits, rebalances and augments the files of each SOURCE, into shards in OUT."""

import argparse
import sys
import time

from beam_jobs.api import check_installed
from beam_jobs.cli import summary
from beam_jobs.cli.recipe_options import add_recipe_options, given_recipe
from beam_jobs.cli.running import Stopped, add_runner_options, stoppable
from beam_jobs.cli.running import parse as parse
from beam_jobs.launch.progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="a folder, table, archive or glob, or SPLIT=PATH",
    )
    add("out", metavar="OUT", help="a folder for the dataset: local, s3:// or gs://")
    add_recipe_options(parser)
    add("--no-transform", action="store_true", help="skip TensorFlow Transform")
    add("--overwrite", action="store_true", help="replace the dataset in OUT with a fresh one")
    add("--update", action="store_true", help="decode only what is new, and keep the splits")
    add_runner_options(parser)


def run(options: argparse.Namespace) -> int:
    started = time.monotonic()
    inherits = options.update and options.recipe is None
    recipe = None if inherits else given_recipe(options)
    check_installed()
    from beam_jobs.launch.build import run_build
    from beam_jobs.launch.request import Request

    request = Request(
        options.sources,
        options.out,
        recipe,
        workers=options.workers,
        transform=not options.no_transform,
        overwrite=options.overwrite,
        update=options.update,
        beam_flags=options.beam_flags,
        verbose=options.verbose,
        settings=options.set if inherits else (),
        shared_disk=options.shared_disk,
    )
    try:
        with stoppable():
            outcome = run_build(request, Progress())
    except Stopped as stop:
        print("Stopped. Run the same command again to resume from there.", file=sys.stderr)
        return 128 + stop.number
    if not outcome.manifest:
        return 0
    if not outcome.was_built:
        print(summary.up_to_date(options.out))
        return 0
    seconds = time.monotonic() - started
    print(summary.of_build(outcome.manifest, options.out, seconds, outcome.decoded))
    return 0
