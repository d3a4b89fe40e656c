"""The rows about reading, and about commands that should answer at once."""

import json
import math
import shutil
import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from .bench import Bench, Contender
from .builders import OURS, TFDS, Timing, build, expected, output_folder
from .inputs import InputSet, warm
from .processes import Run
from .tables import Goal, Table, figure, ratio

OUR_TF = Contender("ours", "shardwright, `tf_dataset`", "ours", "read_ours:tf_dataset")
RAW = Contender("raw", "Raw files in `tf.data`", "peer", "read_tensorflow:raw_files")
USUAL = Contender("usual", "The usual TFRecord reader", "peer", "read_tensorflow:usual")
TFDS_READER = Contender("tfds", "TFDS's reader", "peer", "read_tensorflow:tfds_reader", "tfds")
OUR_NUMPY = Contender("ours", "shardwright, `batches`", "ours", "read_ours:batches")
WEBDATASET = Contender(
    "webdataset", "WebDataset", "peer", "read_loaders:webdataset_workers", "loaders"
)
GRAIN_THREADS = Contender(
    "grain", "Grain over ArrayRecord, threads", "peer", "read_loaders:grain_threads", "loaders"
)
GRAIN_PROCESSES = Contender(
    "grain", "Grain over ArrayRecord, processes", "peer", "read_loaders:grain_processes", "loaders"
)
READERS = (OUR_TF, RAW, USUAL, TFDS_READER, OUR_NUMPY, WEBDATASET, GRAIN_THREADS, GRAIN_PROCESSES)
_WRITERS = {"tfds": TFDS.program, "loaders": "build_loaders:build"}
_COLUMNS = ("Examples a second", "Range", "PSS, MB", "Summed RSS, MB", "Check")


@dataclass(frozen=True)
class _Read:
    rate: float
    run: Run
    problem: str


def read_audio(bench: Bench) -> Table:
    return _with_tensorflow(bench, "wavs", usual_goal=1.8, raw_goal=2.5)


def read_images(bench: Bench) -> Table:
    return _with_tensorflow(bench, "photos", usual_goal=1.5, raw_goal=3.5)


def read_numpy(bench: Bench) -> Table:
    table = Table("Read without TensorFlow", ("Reader", *_COLUMNS))
    for kind in ("wavs", "photos"):
        if bench.counts[kind]:
            inputs = bench.inputs(kind, bench.counts[kind])
            readers = (OUR_NUMPY, WEBDATASET, GRAIN_THREADS, GRAIN_PROCESSES)
            ours, tars, *grain = _rates(bench, table, readers, inputs)
            best_grain = max((rate for rate in grain if rate > 0), default=math.nan)
            subject = f"Read {inputs} without TensorFlow, against"
            table.goals += [
                Goal(f"{subject} WebDataset", ratio(ours, tars), "over", 1),
                Goal(f"{subject} Grain's better mode", ratio(ours, best_grain), "over", 1),
            ]
    return table


def start_up(bench: Bench) -> Table:
    table = Table("Commands that should answer at once", ("Command", "Seconds", "Check"))
    kind = "wavs" if bench.counts["wavs"] else "photos"
    inputs = bench.inputs(kind, bench.counts[kind])
    dataset, _ = prepare(bench, OUR_NUMPY, inputs)
    mistake = ("build", inputs.folder, bench.work / "never", "--set", "shards.cuont=1")
    commands = [
        ("Python alone", [sys.executable, "-c", ""], 0),
        ("`--help`", bench.shardwright("--help"), 0),
        ("`inspect`", bench.shardwright("inspect", dataset), 0),
        ("A recipe error", bench.shardwright(*mistake), 2),
    ]
    for number, (title, command, status) in enumerate(commands):
        runs = [
            bench.run(f"start-up-{number}", command, exit_status=status)
            for _ in range(bench.repeats)
        ]
        problem = max(problem for _, problem in runs)
        seconds = math.nan if problem else statistics.median(run.seconds for run, _ in runs)
        table.lines.append([title, figure(seconds), problem or f"exit status {status}"])
        if number:
            subject = f"{title}, Python's start included"
            table.goals.append(Goal(subject, seconds, "at most", 0.5, " s"))
    return table


def prepare(bench: Bench, reader: Contender, inputs: InputSet) -> tuple[Path, str]:
    """The folder that `reader` reads, written now if need be, and what went wrong or ""."""
    if reader is RAW:
        return inputs.folder, ""
    if not reader.environment:
        out, timing = output_folder(bench, OURS, inputs, bench.workers), Timing()
        if not (out / "manifest.json").exists():
            build(bench, OURS, inputs, out, timing, bench.workers)
        return out, timing.problem
    # The peers' datasets do not depend on our code, so they are cached with their inputs.
    out = inputs.folder.with_name(f"{inputs.folder.name}-{reader.environment}-{bench.workers}")
    if not out.exists():
        partial = out.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        command = bench.call(
            _WRITERS[reader.environment],
            reader.environment,
            folder=inputs.folder,
            out=partial,
            media=inputs.media,
            workers=bench.workers,
        )
        if problem := bench.run(out.name, command)[1]:
            return out, problem
        partial.rename(out)
    return out, ""


def _with_tensorflow(bench: Bench, kind: str, usual_goal: float, raw_goal: float) -> Table:
    inputs = bench.inputs(kind, bench.counts[kind])
    form = "as float32" if kind == "wavs" else "with a random 224 crop"
    table = Table(f"Read {inputs} {form}, in batches of 128", ("Reader", *_COLUMNS))
    usual_reader = USUAL
    if not inputs.generated:
        usual_reader = replace(USUAL, program="read_tensorflow:usual_for_any_size")
    ours, usual, raw, tfds = _rates(bench, table, (OUR_TF, usual_reader, RAW, TFDS_READER), inputs)
    subject = f"Read {inputs}, against"
    table.goals = [
        Goal(f"{subject} the usual TFRecord reader", ratio(ours, usual), "at least", usual_goal),
        Goal(f"{subject} raw files", ratio(ours, raw), "at least", raw_goal),
        Goal(f"{subject} TFDS's reader", ratio(ours, tfds), "over", 1),
    ]
    return table


def _rates(
    bench: Bench, table: Table, readers: Sequence[Contender], inputs: InputSet
) -> list[float]:
    """The readers take turns, so that a slow spell of the machine does not fall on one alone."""
    reads: dict[Contender, list[_Read]] = {}
    folders: dict[Contender, Path] = {}
    for reader in readers:
        if reader.name in bench.contenders:
            folder, problem = prepare(bench, reader, inputs)
            if problem:
                note = f"writing its dataset: {problem}"
                table.lines.append([f"{reader.title}, {inputs}", "", "", "", "", note])
            else:
                folders[reader], reads[reader] = folder, []
    for _ in range(bench.repeats):
        for reader, done in reads.items():
            if not any(read.problem for read in done):
                done.append(_read(bench, reader, inputs, folders[reader]))
    rates = {
        reader: _tabulate(table, f"{reader.title}, {inputs}", done)
        for reader, done in reads.items()
    }
    return [rates.get(reader, math.nan) for reader in readers]


def _read(bench: Bench, reader: Contender, inputs: InputSet, folder: Path) -> _Read:
    """The median of three epochs: the first fills the buffers and the last drains them."""
    sources, epochs = expected(folder, inputs), 3
    name = f"read-{inputs.kind}-{reader.program.split(':')[1]}"
    result = bench.work / f"{name}.json"
    command = bench.call(
        "epochs:consume",
        reader.environment,
        reader=reader.program,
        folder=folder,
        media=inputs.media,
        workers=bench.workers,
        epochs=epochs,
        examples=len(sources),
        result=result,
    )
    warm(folder)
    run, problem = bench.run(name, command)
    rates = [math.nan]
    if not problem:
        report = json.loads(result.read_text())
        problem = compare_classes(report["class_counts"], sources, epochs)
        rates = rates if problem else report["rates"]
    title = f"{reader.title}, {inputs}"
    bench.reads.append({"reader": title, "rates": rates, "problem": problem, **asdict(run)})
    return _Read(statistics.median(rates), run, problem)


def _tabulate(table: Table, title: str, reads: list[_Read]) -> float:
    problem, rates = reads[-1].problem, [read.rate for read in reads]
    rate = math.nan if problem else statistics.median(rates)
    spread = "" if problem else f"{figure(min(rates))} to {figure(max(rates))}"
    pss = figure(max(read.run.pss_bytes for read in reads) / 1e6)
    rss = figure(max(read.run.rss_bytes for read in reads) / 1e6)
    table.lines.append([title, figure(rate), spread, pss, rss, problem or "complete"])
    return rate


def compare_classes(class_counts: list[int], sources: set[str], epochs: int) -> str:
    """What is wrong with the sorted numbers of each label that a reader delivered, or ""."""
    wanted = sorted(n * epochs for n in Counter(name.split("/")[0] for name in sources).values())
    if sum(class_counts) != sum(wanted):
        return f"delivered {sum(class_counts):,} of {sum(wanted):,} examples"
    return "" if class_counts == wanted else "delivered the wrong number of some classes"
