"""Times building and reading beside other tools, and judges the project's speed goals.

Every contender runs in a fresh process on the same files, which are in the page cache, and its
output is checked for lost records. Tables go to standard output and progress to standard error.
"""

import argparse
import functools
import json
import math
import platform
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from readers.cores import usable_cores

from . import build_rows, read_plan, read_rows
from .bench import FEWEST_INPUTS, Bench
from .builders import BUILDERS, REPEAT_WITHIN, STOP_BEHIND
from .inputs import NOUNS, find_files
from .processes import ROOT, BenchmarkError
from .serial_share import serial_share
from .start_up import start_up
from .tables import Table, render, render_goals

CACHE = ROOT / ".cache" / "benchmark"
COUNTS = {
    "wavs": 30_000,
    "many-wavs": 100_000,
    "short-wavs": 1_000_000,
    "photos": 10_000,
    "large-photos": 200,
}
EITHER = ("wavs", "photos")
# Each row's function, the inputs of which it needs one, and its peers' environments.
ROWS: dict[str, tuple[Callable[[Bench], Table], Sequence[str], Sequence[str]]] = {
    "wavs": (build_rows.wavs, ["wavs"], ["tfds"]),
    "photos": (build_rows.photos, ["photos"], ["tfds", "img2dataset"]),
    **{
        name: (functools.partial(read_rows.read, row), [row.kind], row.environments)
        for name, row in read_plan.ROWS.items()
    },
    "start-up": (start_up, EITHER, []),
    "memory": (build_rows.memory, ["wavs"], []),
    "per-file": (build_rows.per_file, EITHER, []),
    "update": (build_rows.update, ["photos"], []),
    "large-photos": (build_rows.large_photos, ["large-photos"], ["tfds", "img2dataset"]),
    "many-wavs": (build_rows.many_wavs, ["many-wavs"], ["tfds"]),
    "scaling": (build_rows.scaling, ["many-wavs", "photos"], []),
    "workers": (build_rows.workers, ["many-wavs", *EITHER], []),
    "serial": (serial_share, ["short-wavs"], []),
}
CONTENDERS = {c.name: c.environment for c in (*BUILDERS, *read_plan.READERS)}


def parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark.sh", description=__doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="your WAVs or JPEGs, in place of generated ones")
    add("--rows", type=_names(ROWS), default=list(ROWS), help=", ".join(ROWS))
    add("--contenders", type=_names(CONTENDERS), default=CONTENDERS, help=", ".join(CONTENDERS))
    add("--repeats", type=_positive(int), default=3, help="runs for each median (default: 3)")
    add("--epochs", type=_positive(int), default=5, help="a reader's best counts (default: 5)")
    add("--peer-repeats", type=_positive(int), help="the same for the peers' builds alone")
    add(
        "--workers",
        type=_positive(int),
        default=usable_cores(),
        help="default: one a core",
    )
    add("--scale", type=_positive(float), default=1, help="multiplies the default counts below")
    for kind, count in COUNTS.items():
        add(f"--{kind}", type=_positive(int), metavar="COUNT", help=f"default: {count:,}")
    add(
        "--time-limit",
        type=_positive(float),
        default=600,
        metavar="SECONDS",
        help="for any one process or epoch (default: 600)",
    )
    add(
        "--thorough",
        action="store_true",
        help=f"finish and repeat everything. Otherwise a peer is stopped at {STOP_BEHIND} times "
        f"the best peer's time and repeated only within {REPEAT_WITHIN} times, the builds that "
        "no goal uses run once, and some readers get fewer epochs",
    )
    add("--cache", type=Path, default=CACHE, help="for inputs, logs and outputs: up to 35 GB")
    add("--json", type=Path, metavar="FILE", help="default: results.json in the cache")
    add("--prepare", action="store_true", help="only make the inputs and the peers' datasets")
    add("--list-environments", action="store_true", help="name those that this run needs, and stop")
    return parser.parse_args(arguments)


def choose_inputs(options: argparse.Namespace) -> tuple[dict[str, int], dict[str, list[Path]]]:
    """How many files each kind of row takes, 0 to leave it out, and the user's files if any."""
    asked = {kind: getattr(options, kind.replace("-", "_")) for kind in COUNTS}
    if options.folder is None:
        counts = {kind: asked[kind] or round(n * options.scale) for kind, n in COUNTS.items()}
        return {kind: max(FEWEST_INPUTS, count) for kind, count in counts.items()}, {}
    own = {kind: find_files(options.folder.resolve(), kind) for kind in EITHER}
    own = {kind: paths for kind, paths in own.items() if len(paths) >= FEWEST_INPUTS}
    if not own:
        raise BenchmarkError(
            f"{options.folder}: found fewer than {FEWEST_INPUTS} WAVs or JPEGs. Give a fuller "
            "folder, or none to use generated files."
        )
    if asked["large-photos"] and "photos" in own:
        # That count is the user's word that these photos are large ones.
        own["large-photos"] = own["photos"]
    counts = dict.fromkeys(COUNTS, 0)
    for kind, paths in own.items():
        count = asked[kind] or round(len(paths) * options.scale)
        counts[kind] = min(len(paths), max(FEWEST_INPUTS, count))
    return counts, own


def run(options: argparse.Namespace) -> int:
    counts, own_files = choose_inputs(options)
    rows = [name for name in options.rows if any(counts[kind] for kind in ROWS[name][1])]
    if not rows:
        found = " and ".join(NOUNS[kind] for kind in own_files)
        raise BenchmarkError(f"None of these rows runs on your {found}. Leave --rows out.")
    needed = {environment for name in rows for environment in ROWS[name][2]}
    needed &= {CONTENDERS[name] for name in options.contenders}
    if options.list_environments:
        print(*sorted(needed))
        return 0
    cache = options.cache.resolve()
    (cache / "logs").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="work-", dir=cache) as work, socket.socket() as closed:
        # Bound but not listening: a cloud client that is sent here is refused at once.
        closed.bind(("127.0.0.1", 0))
        bench = Bench(
            cache=cache,
            work=Path(work),
            logs=cache / "logs",
            environments=CACHE / "environments",
            counts=counts,
            own_files=own_files,
            contenders=set(options.contenders),
            workers=options.workers,
            repeats=options.repeats,
            peer_repeats=options.peer_repeats or options.repeats,
            time_limit_s=options.time_limit,
            thorough=options.thorough,
            closed_port=closed.getsockname()[1],
            epochs=options.epochs,
        )
        for environment in needed:
            bench.warm_environment(environment)
        if options.prepare:
            return prepare(bench, rows)
        if "ours" in bench.contenders and set(rows) - set(read_plan.ROWS):
            bench.warm_environment("")
        return report(bench, rows, options.json or cache / "results.json")


def prepare(bench: Bench, rows: Sequence[str]) -> int:
    for kind, count in bench.counts.items():
        if count and any(kind in ROWS[name][1] for name in rows):
            bench.inputs(kind.removeprefix("many-"), count)
    done = [read_rows.prepare(row, bench) for name, row in read_plan.ROWS.items() if name in rows]
    return int(not all(done))


def report(bench: Bench, rows: Sequence[str], json_file: Path) -> int:
    """Prints and saves each row as it finishes. Returns 1 if a run of ours went wrong."""
    machine = (
        f"{_processor()}, {usable_cores()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}; {bench.workers} workers"
    )
    print(f"{machine}\n", flush=True)
    results: dict[str, Any] = {"machine": machine, "arguments": sys.argv[1:], "rows": {}}
    json_file.parent.mkdir(parents=True, exist_ok=True)
    goals = []
    for name in rows:
        start = time.perf_counter()
        table = ROWS[name][0](bench)
        goals += [goal for goal in table.goals if goal.test]
        print(render(table), flush=True)
        results["rows"][name] = asdict(table) | {
            "goals": [asdict(goal) | {"verdict": goal.verdict} for goal in table.goals],
            "took_s": time.perf_counter() - start,
        }
        results["builds"] = [
            {"builder": builder, "inputs": inputs, "workers": workers, **asdict(timing)}
            for (builder, inputs, workers), timing in bench.builds.items()
        ]
        results["reads"] = bench.reads
        json_file.write_text(json.dumps(_without_nan(results), indent=1))
    if len(rows) > 1:
        print(f"### All goals\n\n{render_goals(goals)}")
    print(f"Saved {json_file}", file=sys.stderr)
    ours = [t.problem for (name, _, _), t in bench.builds.items() if name.startswith("ours")]
    ours += [read["problem"] for read in bench.reads if read["role"] == "ours"]
    return int(any(ours))


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value


def _names(known: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(name.strip() for name in text.split(",")))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return names

    return parse


def _positive(convert: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < convert(text) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
        return convert(text)

    return number


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return run(parse_arguments(arguments))
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    # Ends the running contender and removes its output, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
