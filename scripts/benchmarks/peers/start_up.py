"""The row about commands that should answer at once."""

import math
import statistics
import sys

from .bench import Bench
from .read_sources import shards
from .tables import Goal, Table, figure


def start_up(bench: Bench) -> Table:
    table = Table("Commands that should answer at once", ("Command", "Seconds", "Check"))
    kind = "wavs" if bench.counts["wavs"] else "photos"
    inputs = bench.inputs(kind, bench.counts[kind])
    dataset = shards(bench, inputs).folder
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
