"""Decodes, checks, splits, rebalances and augments the files of each SOURCE, into shards in OUT."""

import argparse
import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator

from beam_jobs.api import check_installed
from beam_jobs.cli import summary
from beam_jobs.cli.recipe_options import add_recipe_options, given_recipe
from beam_jobs.launch.progress import Progress
from readers.validation import suggest


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's own flags, such as --runner=FlinkRunner, are passed on to it."
    add = parser.add_argument
    add(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="a folder, table, archive or glob, or SPLIT=PATH",
    )
    add("out", metavar="OUT", help="a folder for the dataset: local, s3:// or gs://")
    add_recipe_options(parser)
    add("--workers", metavar="N", type=int, help="worker processes (default: one for each core)")
    add("--no-transform", action="store_true", help="skip TensorFlow Transform")
    add("--overwrite", action="store_true", help="replace the dataset in OUT with a fresh one")
    add("--update", action="store_true", help="decode only what is new, and keep the splits")
    add("--shared-disk", action="store_true", help="a cluster's workers all mount the local paths")
    add("--verbose", action="store_true", help="show Beam's and TensorFlow's logs")


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    """Sets Beam's flags aside first, or their values would be taken for a SOURCE or OUT."""
    own = parser._option_string_actions
    ours: list[str] = []
    beam_flags: list[str] = []
    words = iter(arguments)
    for word in words:
        name, equals, _ = word.partition("=")
        if word == "--":
            ours += [word, *words]
        elif not word.startswith("--") or name in own:
            ours.append(word)
        else:
            check_installed()
            from beam_jobs.beam.compat import known_flags
            from beam_jobs.launch.request import is_for_cluster

            if name not in known_flags() and equals and is_for_cluster(arguments):
                # A job server has flags of its own, and says if it discards one.
                beam_flags.append(word)
                continue
            if name not in known_flags():
                parser.error(f"unknown flag {name}.{suggest(name, [*own, *known_flags()])}")
            takes_next = known_flags()[name] and not equals
            beam_flags.append(f"{name}={next(words, '')}" if takes_next else word)
    return parser.parse_intermixed_args(ours, argparse.Namespace(beam_flags=beam_flags))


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
        with _stoppable():
            outcome = run_build(request, Progress())
    except _Stopped as stop:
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


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    """Turns Ctrl-C, a closed terminal and SIGTERM into one exception, so that clean-up runs."""

    def stop(number: int, _: object) -> None:
        for other in before:
            signal.signal(other, signal.SIG_IGN)
        raise _Stopped(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        numbers.append(signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, stop) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
