"""The builders, and how they are timed against each other."""

import math
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from . import outputs
from .bench import Bench, Contender
from .inputs import InputSet, warm
from .processes import Run

OURS = Contender("ours", "shardwright, `--no-transform`", "ours")
OURS_TFT = Contender("ours-tft", "shardwright, with every default", "ours")
BASELINE = Contender(
    "baseline", "Baseline: convert and write only", "baseline", "build_baseline:build"
)
TFDS = Contender("tfds", "TFDS, one process", "peer", "build_tfds:build", "tfds")
TFDS_BEAM = Contender("tfds-beam", "TFDS on Beam", "peer", "build_tfds:build_on_beam", "tfds")
BEAM = Contender(
    "beam", "Beam: `Map`, `Reshuffle`, `WriteToTFRecord`", "peer", "build_beam:build", "tfds"
)
BEAM_BASELINE = Contender(
    "beam-baseline",
    "Baseline on Beam: no `Reshuffle`, one file a worker",
    "reference",
    "build_beam:build_without_reshuffle",
    "tfds",
)
IMG2DATASET = Contender(
    "img2dataset", "img2dataset", "peer", "build_img2dataset:build", "img2dataset"
)
BUILDERS = (OURS, OURS_TFT, BASELINE, BEAM_BASELINE, TFDS, TFDS_BEAM, BEAM, IMG2DATASET)

# Only the best peer decides a goal. Unless the run is --thorough, another is stopped at the first
# multiple of the best one's time, and is not repeated beyond the second.
STOP_BEHIND = 1.5
REPEAT_WITHIN = 1.15


@dataclass
class Timing:
    """One builder on one set of inputs. After a problem it has no figure that a goal may use."""

    runs: list[Run] = field(default_factory=list)
    problem: str = ""
    output_bytes: float = math.nan

    def median(self, quantity: str) -> float:
        values = [getattr(run, quantity) for run in self.runs]
        return statistics.median(values) if values else math.nan

    @property
    def seconds(self) -> float:
        return math.nan if self.problem else self.median("seconds")

    @property
    def memory_mb(self) -> float:
        return math.nan if self.problem else self.median("pss_bytes") / 1e6


def best_time(timings: Sequence[Timing]) -> float:
    return min((t.seconds for t in timings if not math.isnan(t.seconds)), default=math.nan)


def race(
    bench: Bench, contenders: Sequence[Contender], inputs: InputSet, workers: int = 0
) -> dict[Contender, Timing]:
    """Times the selected contenders in turns, so that a drifting machine treats them alike."""
    workers = workers or bench.workers
    timings = {
        contender: bench.builds.setdefault((contender.name, str(inputs), workers), Timing())
        for contender in contenders
        if contender.name in bench.contenders
    }
    peers = [timing for contender, timing in timings.items() if contender.role == "peer"]
    for turn in range(max(bench.repeats, bench.peer_repeats)):
        for contender, timing in timings.items():
            best_s = math.nan if bench.thorough or contender.role != "peer" else best_time(peers)
            wanted = bench.peer_repeats if contender.role == "peer" else bench.repeats
            if contender.role == "reference" and not bench.thorough:
                wanted = 1
            behind = timing.seconds > best_s * REPEAT_WITHIN
            if turn < wanted and len(timing.runs) == turn and not timing.problem and not behind:
                limit_s = math.inf if turn or math.isnan(best_s) else best_s * STOP_BEHIND
                out = output_folder(bench, contender, inputs, workers)
                shutil.rmtree(out, ignore_errors=True)
                build(bench, contender, inputs, out, timing, workers, limit_s=limit_s)
                if not _is_read_later(bench, contender, inputs, workers):
                    shutil.rmtree(out, ignore_errors=True)
    return timings


def time_one(bench: Bench, contender: Contender, inputs: InputSet, workers: int = 0) -> Timing:
    return race(bench, [contender], inputs, workers).get(contender, Timing())


def time_in_turns(
    bench: Bench, row: str, cases: Sequence[tuple[Contender, InputSet, int]]
) -> list[Timing]:
    """Times each (contender, inputs, workers) afresh.

    A difference of two times magnifies the machine's drift, so no earlier row's time will do.
    """
    timings = [Timing() for _ in cases]
    for _ in range(bench.repeats):
        for (contender, inputs, workers), timing in zip(cases, timings, strict=True):
            if contender.name in bench.contenders and not timing.problem:
                bench.builds[f"{contender.name}-{row}", str(inputs), workers] = timing
                out = bench.work / f"{row}-{output_folder(bench, contender, inputs, workers).name}"
                build(bench, contender, inputs, out, timing, workers)
                shutil.rmtree(out, ignore_errors=True)
    return timings


def build(
    bench: Bench,
    contender: Contender,
    inputs: InputSet,
    out: Path,
    timing: Timing,
    workers: int,
    flags: Sequence[str] = (),
    limit_s: float = math.inf,
) -> None:
    """Runs one build, checks its output, and adds the outcome to `timing`."""
    if contender.program:
        command = bench.call(
            contender.program,
            contender.environment,
            folder=inputs.folder,
            out=out,
            media=inputs.media,
            workers=workers,
        )
    else:
        command = bench.shardwright("build", inputs.folder, out, "--workers", workers, *flags)
        command += ["--no-transform"] if contender is OURS else []
        if inputs.media == "audio" and not inputs.generated:
            command += ["--set", "audio.duration_s=1.0"]
    warm(inputs.folder)
    run, timing.problem = bench.run(out.name, command, limit_s)
    timing.runs.append(run)
    if not timing.problem:
        timing.problem = check_output(out, inputs)
        timing.output_bytes = outputs.size_of(out)


def check_output(out: Path, inputs: InputSet) -> str:
    try:
        return outputs.compare(outputs.stored_sources(out, inputs.media), expected(out, inputs))
    except (ValueError, LookupError) as error:
        return f"unreadable output: {error}"


def expected(out: Path, inputs: InputSet) -> set[str]:
    """Generated inputs are all sound and distinct, so no excuse is accepted for dropping one."""
    return set(inputs.names) - (set() if inputs.generated else outputs.declared_skips(out))


def output_folder(bench: Bench, contender: Contender, inputs: InputSet, workers: int) -> Path:
    return bench.work / f"{contender.name}-{inputs.kind}-{len(inputs)}-on-{workers}"


def _is_read_later(bench: Bench, contender: Contender, inputs: InputSet, workers: int) -> bool:
    full_size = inputs.kind != "large-photos" and len(inputs) == bench.counts[inputs.kind]
    return contender is OURS and full_size and workers == bench.workers
