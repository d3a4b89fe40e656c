"""The row that shows how much of a large build's CPU time cannot spread over cores."""

import math
import re
import resource
import shutil
from collections import Counter

from .bench import Bench
from .builders import OURS_TFT, Timing, build, output_folder
from .inputs import InputSet
from .tables import Goal, Table, figure, ratio

CORES = (16, 64)
LIST, INGEST, ASSEMBLE = SPREAD = "List, on the workers", "Ingest", "Assemble"
REST = "Start-up, the survey, the launcher's listing, and Beam"
_STEPS = {
    "list_part": LIST,
    "begin": "Plan",
    "ingest": INGEST,
    "finish": "Plan",
    "plan": "Plan",
    "assemble": ASSEMBLE,
    "begin_analysis": "Analyze",
    "analyze": "Analyze",
    "publish": "Publish",
}
_LOGGED = re.compile(r"(\w+) took ([\d.]+) s of CPU time")

Steps = dict[str, float]
"""Seconds of CPU time."""


def serial_share(bench: Bench) -> Table:
    """The clips are short so that a disk holds them, which makes the share larger than usual."""
    many, whole = (bench.inputs(kind, bench.counts[kind]) for kind in ("short-wavs", "wavs"))
    table = Table(f"CPU time for {many}, with every default", ("Step", "Seconds", "Share", "Cores"))
    steps, of_whole = _measure(bench, many), _measure(bench, whole)
    for step, seconds in steps.items():
        percent = figure(100 * seconds / sum(steps.values()), "%")
        table.lines.append([step, figure(seconds), percent, "all" if step in SPREAD else "one"])
    projected = steps.copy()
    for step in (INGEST, ASSEMBLE):
        projected[step] = of_whole[step] * len(many) / len(whole)
    largest = max(Counter(name.partition("/")[0] for name in many.names).values()) / len(many)
    for subject, times, test in [
        (str(many), steps, "under"),
        (f"The same, with Ingest and Assemble as for {whole} of one second", projected, ""),
    ]:
        share = ratio(100 * serial_s(times), sum(times.values()))
        table.goals.append(Goal(f"{subject}: serial share", share, test, 10, "%"))
        table.goals += [
            Goal(f"{subject}: speed-up allowed on {n} cores", speed_up(times, n, largest), "", 0)
            for n in CORES
        ]
    return table


def serial_s(steps: Steps) -> float:
    return sum(seconds for step, seconds in steps.items() if step not in SPREAD)


def speed_up(steps: Steps, cores: int, largest_folder: float) -> float:
    """By Amdahl's law. One worker lists a folder, and the largest has that share of the files."""
    listing_s = steps[LIST] * max(1 / cores, largest_folder)
    spread_s = (steps[INGEST] + steps[ASSEMBLE]) / cores
    return ratio(sum(steps.values()), serial_s(steps) + listing_s + spread_s)


def _measure(bench: Bench, inputs: InputSet) -> Steps:
    """Seconds by step, as `--verbose` logs them. All else that the processes took is serial."""
    if OURS_TFT.name not in bench.contenders:
        return dict.fromkeys(_STEPS.values(), math.nan)
    out, timing = output_folder(bench, OURS_TFT, inputs, bench.workers), Timing()
    out = out.with_name(f"steps-{out.name}")
    bench.builds["ours-steps", str(inputs), bench.workers] = timing
    before_s = _children_cpu_s()
    build(bench, OURS_TFT, inputs, out, timing, bench.workers, ["--verbose"])
    total_s = math.nan if timing.problem else _children_cpu_s() - before_s
    shutil.rmtree(out, ignore_errors=True)
    steps = dict.fromkeys(_STEPS.values(), 0.0)
    for function, seconds in _LOGGED.findall((bench.logs / f"{out.name}.log").read_text()):
        steps[_STEPS[function]] += float(seconds)
    steps[REST] = total_s - sum(steps.values())
    return steps


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
