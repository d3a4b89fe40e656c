"""Turns a row of `read_plan` into a table of measurements and goals."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict

from .bench import Bench
from .read_plan import Ratio, Reader, Row
from .read_sources import CACHED_SOURCES
from .tables import Goal, Table, figure, ratio
from .turns import Epoch, Reading, take_turns

# Above what idle threads use to wake up now and then, and a clock that ticks in hundredths.
_IDLE_CPU_S = 0.1
Columns = dict[str, Callable[[Reading, Epoch], float | str]]
"""Each is a function of a reading and its best epoch."""
_COLUMNS: Columns = {
    "Examples a second": lambda reading, best: reading.rate,
    "In the worst epoch": lambda reading, _: min(e.examples / e.seconds for e in reading.epochs),
    "Epochs": lambda reading, _: str(len(reading.epochs)),
    "Seconds": lambda _, best: best.seconds,
    "CPU seconds": lambda _, best: best.cpu_s,
    "First batch, s": lambda _, best: best.first_batch_s,
    "Memory, MB": lambda reading, _: reading.peak_bytes / 1e6,
    "Above set-up, MB": lambda reading, _: (reading.peak_bytes - reading.set_up_bytes) / 1e6,
}
_STORE_COLUMNS: Columns = {
    "Requests": lambda _, best: f"{best.store['requests']:,}" if best.store else "",
    "Fetched, MB": lambda _, best: best.store.get("sent_bytes", math.nan) / 1e6,
    "Server's CPU seconds": lambda _, best: best.store.get("cpu_s", math.nan),
}


def read(row: Row, bench: Bench) -> Table:
    inputs = bench.inputs(row.kind, bench.counts[row.kind])
    work = f"Read {inputs} {row.title}"
    readings = take_turns(bench, row, inputs)
    remote = any(reader.source == "bucket" for reader in readings)
    columns = _COLUMNS | (_STORE_COLUMNS if remote else {})
    table = Table(f"{work}: the best epoch, in batches of 128", ("Reader", *columns, "Check"))
    for reader, reading in readings.items():
        title = f"shardwright, {reader.title}" if reader.role == "ours" else reader.title
        best = reading.best
        values = [column(reading, best) if best else "" for column in columns.values()]
        cells = [value if isinstance(value, str) else figure(value) for value in values]
        table.lines.append([title, *cells, _check(reading)])
        bench.reads.append({"work": work, "reader": title, "role": reader.role, **asdict(reading)})
    table.goals = [judge(row.subject, wanted, readings) for wanted in row.ratios]
    return table


def judge(work: str, wanted: Ratio, readings: Mapping[Reader, Reading]) -> Goal:
    """Not measured unless all of the others were: the missing one may have been the best."""
    readers = (wanted.reader, *wanted.others)
    rate, *others = (readings.get(reader, Reading()).rate for reader in readers)
    best = math.nan if any(map(math.isnan, others)) else max(others)
    against = wanted.others[0].title
    if len(others) > 1:
        against = f"{against.partition(',')[0]}, at its best"
    subject = wanted.subject or f"{wanted.reader.title} against {against}"
    return Goal(f"{work}: {subject}", ratio(rate, best), wanted.test, wanted.bound)


def prepare(row: Row, bench: Bench) -> bool:
    """Writes the peers' own datasets, and says whether all went well."""
    inputs = bench.inputs(row.kind, bench.counts[row.kind])
    sources = {reader.source for reader in row.readers if reader.name in bench.contenders}
    made = [write(bench, inputs) for name, write in CACHED_SOURCES.items() if name in sources]
    return not any(source.problem for source in made)


def _check(reading: Reading) -> str:
    if not reading.problem and reading.between_turns_cpu_s > _IDLE_CPU_S:
        return f"complete, but used {reading.between_turns_cpu_s:.2f} CPU seconds between two turns"
    return reading.problem or "complete"
