"""What the commands that run a pipeline share: Beam's flags, and being stopped."""

import argparse
import contextlib
import signal
import threading
from collections.abc import Iterator

from beam_jobs.api import check_installed
from readers.validation import suggest


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def add_runner_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's own flags, such as --runner=FlinkRunner, are passed on to it."
    add = parser.add_argument
    add("--workers", metavar="N", type=int, help="worker processes (default: one for each core)")
    add("--shared-disk", action="store_true", help="a cluster's workers all mount the local paths")
    add("--verbose", action="store_true", help="show the logs of Beam and other libraries")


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


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """Turns Ctrl-C, a closed terminal and SIGTERM into one exception, so that clean-up runs."""

    def stop(number: int, _: object) -> None:
        for other in before:
            signal.signal(other, signal.SIG_IGN)
        raise Stopped(number)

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
