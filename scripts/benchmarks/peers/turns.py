"""Times readers in turns, so that a slow spell of the machine does not fall on one alone."""

import contextlib
import math
import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from . import outputs
from .bench import Bench
from .builders import expected
from .contenders.slow_store import BUCKET
from .inputs import InputSet, warm
from .read_plan import BUCKET_DELAY_MS, Reader, Row
from .read_sources import SOURCES, Source
from .resident import NoAnswerError, Resident


@dataclass(frozen=True)
class Epoch:
    examples: int
    seconds: float
    cpu_s: float
    first_batch_s: float
    store: dict[str, float]  # from a bucket: its `requests`, `sent_bytes` and `cpu_s`


@dataclass
class Reading:
    """One reader on one work. After a problem it has no figure that a goal may use."""

    epochs: list[Epoch] = field(default_factory=list)
    problem: str = ""
    set_up_bytes: int = 0
    peak_bytes: int = 0
    between_turns_cpu_s: float = 0.0  # the most in any one pause

    @property
    def best(self) -> Epoch | None:
        return None if self.problem else min(self.epochs, key=lambda e: e.seconds, default=None)

    @property
    def rate(self) -> float:
        return self.best.examples / self.best.seconds if self.best else math.nan


@dataclass
class _Runner:
    """A reader's process, which runs one epoch in each of its turns."""

    process: Resident
    store: Resident | None
    folder: Path
    sources: set[str]
    reading: Reading
    limit_s: float
    _cpu_s: float = 0.0

    def await_set_up(self, limit_s: float) -> None:
        self.process.receive(limit_s)
        self.reading.set_up_bytes = self.process.memory_bytes()
        self._cpu_s = self.process.cpu_seconds()

    def run_epoch(self) -> Epoch:
        reading = self.reading
        warm(self.folder)
        served, began_cpu_s = self.store.ask() if self.store else {}, self.process.cpu_seconds()
        reading.between_turns_cpu_s = max(reading.between_turns_cpu_s, began_cpu_s - self._cpu_s)
        report = self.process.ask(self.limit_s)
        self._cpu_s, reading.peak_bytes = self.process.cpu_seconds(), self.process.peak_bytes
        reading.problem = compare_classes(report["class_counts"], self.sources)
        totals = self.store.ask() if self.store else {}
        return Epoch(
            examples=len(self.sources),
            seconds=report["seconds"],
            cpu_s=self._cpu_s - began_cpu_s,
            first_batch_s=report["first_batch_s"],
            store={name: total - served[name] for name, total in totals.items()},
        )


def take_turns(bench: Bench, row: Row, inputs: InputSet) -> dict[Reader, Reading]:
    readings = {reader: Reading() for reader in row.readers if reader.name in bench.contenders}
    names = dict.fromkeys(reader.source for reader in readings)
    sources = {name: SOURCES[name](bench, inputs) for name in names}
    os.sync()
    with contextlib.ExitStack() as stack:
        runners = {}
        for reader, reading in readings.items():
            source = sources[reader.source]
            if source.problem:
                reading.problem = f"writing its dataset: {source.problem}"
            else:
                runners[reader] = _start(bench, stack, row, reader, source, inputs, reading)
        for reader, runner in runners.items():
            with _noting_failure(runner.reading):
                # They all load their libraries at once, and so slow each other.
                runner.await_set_up(bench.time_limit_s * len(runners))
                if reader.warms_up:
                    runner.run_epoch()
        for turn in range(1, bench.epochs + 1):
            for reader, runner in list(runners.items()):
                _take_turn(f"{row.work}, {reader.title}", runner)
                if runner.reading.problem or (turn >= reader.most_epochs and not bench.thorough):
                    runners.pop(reader).process.close()
    return readings


def compare_classes(class_counts: list[int], sources: set[str]) -> str:
    """What is wrong with the sorted numbers of each label that an epoch delivered, or ""."""
    wanted = sorted(Counter(name.split("/")[0] for name in sources).values())
    if sum(class_counts) != sum(wanted):
        return f"delivered {sum(class_counts):,} of {sum(wanted):,} examples"
    return "" if class_counts == wanted else "delivered the wrong number of some classes"


def _take_turn(title: str, runner: _Runner) -> None:
    reading = runner.reading
    if not reading.problem:
        with _noting_failure(reading):
            reading.epochs.append(runner.run_epoch())
    outcome = reading.problem or f"{reading.epochs[-1].seconds:.2f} s"
    print(f"  {title}: {outcome}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def _noting_failure(reading: Reading) -> Iterator[None]:
    try:
        yield
    except NoAnswerError as error:
        reading.problem = str(error)


def _start(
    bench: Bench,
    stack: contextlib.ExitStack,
    row: Row,
    reader: Reader,
    source: Source,
    inputs: InputSet,
    reading: Reading,
) -> _Runner:
    name = f"read {row.work} {reader.title}"
    options = {"folder": source.folder, **source.options, **reader.options}
    if reader.memory_share:
        options["memory_mb"] = reader.memory_share * outputs.size_of(source.folder) / 2**20
    if reader.name == "by-hand" and row.work == "crop" and not inputs.generated:
        options["any_size"] = True
    store, port = None, bench.closed_port
    if reader.source == "bucket":
        # One for each reader, so that its totals are that reader's alone.
        serve = bench.call("slow_store:serve", folder=source.folder, delay_s=BUCKET_DELAY_MS / 1000)
        store = stack.enter_context(contextlib.closing(bench.start(f"{name} store", serve)))
        port, options["folder"] = store.receive(), f"s3://{BUCKET}/{source.folder.name}"
    command = bench.call(
        "epochs:serve",
        reader.environment,
        program=reader.program,
        work=row.work,
        workers=bench.workers,
        **options,
    )
    process = stack.enter_context(contextlib.closing(bench.start(name, command, port)))
    sources = expected(source.folder, inputs)
    return _Runner(process, store, source.folder, sources, reading, bench.time_limit_s)
