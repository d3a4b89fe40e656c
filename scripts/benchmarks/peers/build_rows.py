"""The rows about building. Each returns its table, with the project's goals for it."""

import json
import math
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from readers.io import write_behind

from .bench import Bench, Contender
from .builders import (
    BASELINE,
    BEAM,
    BEAM_BASELINE,
    IMG2DATASET,
    OURS,
    OURS_TFT,
    TFDS,
    TFDS_BEAM,
    Timing,
    best_time,
    build,
    race,
    time_in_turns,
    time_one,
)
from .inputs import NOUNS, InputSet, link_files
from .outputs import read_shard, size_of
from .tables import Goal, Table, figure, ratio

# The likely winner goes first, so that the others can be stopped early.
AUDIO_PEERS = (TFDS, BEAM, TFDS_BEAM)
IMAGE_PEERS = (BEAM, IMG2DATASET, TFDS, TFDS_BEAM)
FIDELITY_SAMPLE = 12
_COLUMNS = ("Seconds", "Range", "Runs", "PSS, MB", "Summed RSS, MB", "Output, MB", "Check")


def wavs(bench: Bench) -> Table:
    return _main_build(bench, "wavs", AUDIO_PEERS, {OURS_TFT: 2.5, OURS: 4})


def photos(bench: Bench) -> Table:
    return _main_build(bench, "photos", IMAGE_PEERS, {OURS_TFT: 2.5, OURS: 2.5})


def many_wavs(bench: Bench) -> Table:
    inputs, fewer = bench.inputs("wavs", bench.counts["many-wavs"]), _part(bench, "wavs", 1)
    for peer in () if bench.thorough or len(fewer) >= len(inputs) else AUDIO_PEERS:
        # The peers on Beam hold every record in memory: more inputs only set them further back.
        earlier = bench.builds.get((peer.name, str(fewer), bench.workers))
        if earlier and earlier.runs[-1].stopped_for:
            skipped = Timing(problem=f"not run: already stopped on {fewer}")
            bench.builds.setdefault((peer.name, str(inputs), bench.workers), skipped)
    return _against_peers(bench, inputs, [OURS, OURS_TFT, *AUDIO_PEERS], {OURS: 2})


def large_photos(bench: Bench) -> Table:
    inputs = _part(bench, "large-photos", 1)
    table = _against_peers(bench, inputs, [OURS, OURS_TFT, *IMAGE_PEERS], {OURS: 2})
    subject = f"{inputs}: worst PSNR against a full decode, before encoding"
    table.goals.append(Goal(subject, _worst_psnr_db(bench), "at least", 40, " dB"))
    return table


def per_file(bench: Bench) -> Table:
    table = Table("Each further file, start-up aside", ("Build", *_COLUMNS))
    for kind, goal in (("photos", 1.15), ("wavs", 2)):
        if bench.counts[kind]:
            small, large = _part(bench, kind, 0.1), _part(bench, kind, 1)
            builds = [(OURS, bench.workers), (BASELINE, bench.workers)]
            ours, baseline = _slopes_ms(bench, table, "per-file", builds, small, large)
            subject = f"{NOUNS[kind]}: time for a further file against the baseline's"
            if ours > 0 and baseline > 0:
                subject += f" ({ours:.3f} and {baseline:.3f} ms)"
            table.goals.append(Goal(subject, ratio(ours, baseline), "at most", goal))
    return table


def scaling(bench: Bench) -> Table:
    table = Table("Ten times the inputs", ("Build", *_COLUMNS))
    for kind, count in (("wavs", bench.counts["many-wavs"]), ("photos", bench.counts["photos"])):
        if count:
            small, large = bench.inputs(kind, count // 10), bench.inputs(kind, count)
            few, many = (_listed(bench, table, OURS, inputs) for inputs in (small, large))
            each_bytes = (many.memory_mb - few.memory_mb) * 1e6 / max(1, len(large) - len(small))
            subject = f"{large} against {len(small):,}"
            table.goals += [
                Goal(f"{subject}: time", ratio(many.seconds, few.seconds), "at most", 11),
                Goal(f"{subject}: memory for each further one", each_bytes, "under", 1000, " B"),
            ]
    return table


def memory(bench: Bench) -> Table:
    table = Table("Memory with two workers", ("Build", *_COLUMNS))
    small, large = _part(bench, "wavs", 0.1), _part(bench, "wavs", 1)
    few, many = (_listed(bench, table, OURS, inputs, 2) for inputs in (small, large))
    growth_mb = many.memory_mb - few.memory_mb
    table.goals = [
        Goal(f"{large}: peak memory with two workers", many.memory_mb, "under", 1000, " MB"),
        Goal(f"{large}: more memory than for {len(small):,}", growth_mb, "at most", 250, " MB"),
    ]
    return table


def workers(bench: Bench) -> Table:
    table = Table("Two workers against one, start-up aside", ("Build", *_COLUMNS))
    counts = bench.counts
    for kind, count, goal in (
        ("photos", round(0.3 * counts["photos"]), 1.8),
        ("wavs", counts["many-wavs"] or counts["wavs"], 1.7),
    ):
        if count:
            small, large = bench.inputs(kind, count // 100), bench.inputs(kind, count)
            one, two = _slopes_ms(bench, table, "workers", [(OURS, 1), (OURS, 2)], small, large)
            subject = f"{large}: speed of two workers against one"
            table.goals.append(Goal(subject, ratio(one, two), "at least", goal))
            if kind == "wavs":
                # A build waits until its shards are on the disk, which no second worker speeds up.
                share = ratio(100_000 * _seconds_to_write(bench, large) / len(large), two)
                subject = f"{large}: writing as many bytes, against the time of two workers"
                table.goals.append(Goal(subject, share, "", 0, "%"))
    return table


def _seconds_to_write(bench: Bench, inputs: InputSet) -> float:
    block, path = os.urandom(8 << 20), bench.work / "written"
    whole, rest = divmod(size_of(inputs.folder), len(block))
    os.sync()
    start = time.perf_counter()
    with path.open("wb") as file:
        for data in [*[block] * whole, block[:rest]]:
            file.write(data)
            write_behind(str(path), file)
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds


def update(bench: Bench) -> Table:
    """Adds the last 1% to a dataset of the rest, and compares with building them all afresh."""
    whole = _part(bench, "photos", 1)
    table = Table(f"Adding 1% to make {whole}", ("Build", *_COLUMNS))
    fresh, timing = _listed(bench, table, OURS, whole), Timing()
    added = max(1, round(len(whole) / 101))
    source, out, saved = (bench.work / f"update-{name}" for name in ("source", "out", "saved"))
    moved = math.nan
    if OURS.name in bench.contenders:
        earlier = replace(whole, folder=source, names=whole.names[:-added])
        link_files(((whole.folder / name, name) for name in earlier.names), source)
        first = Timing()
        build(bench, OURS, earlier, out, first, bench.workers)
        timing.problem = first.problem
        if not first.problem:
            out.rename(saved)
            link_files(((whole.folder / name, name) for name in whole.names[-added:]), source)
        while len(timing.runs) < bench.repeats and not timing.problem:
            shutil.rmtree(out, ignore_errors=True)
            shutil.copytree(saved, out)
            grown = replace(whole, folder=source)
            build(bench, OURS, grown, out, timing, bench.workers, ["--update"])
        if not timing.problem:
            before, after = _splits(saved), _splits(out)
            moved = sum(after.get(name, split) != split for name, split in before.items())
        bench.builds["ours-update", str(whole), bench.workers] = timing
    table.lines.append([f"{OURS.title}, `--update` with {added:,} more", *_cells(timing)])
    share = ratio(timing.seconds, fresh.seconds)
    table.goals = [
        Goal("`--update`: time against a fresh build", share, "at most", 1 / 3),
        Goal("`--update`: sources that changed split", moved, "at most", 0, ""),
    ]
    return table


def _main_build(
    bench: Bench, kind: str, peers: Sequence[Contender], goals: dict[Contender, float]
) -> Table:
    inputs = _part(bench, kind, 1)
    table = _against_peers(bench, inputs, [OURS, OURS_TFT, BASELINE, BEAM_BASELINE, *peers], goals)
    memory_mb = time_one(bench, OURS, inputs).memory_mb
    table.goals.append(Goal(f"{inputs}: peak memory", memory_mb, "under", 1000, " MB"))
    return table


def _against_peers(
    bench: Bench, inputs: InputSet, contenders: Sequence[Contender], goals: dict[Contender, float]
) -> Table:
    timings = race(bench, contenders, inputs)
    ours_s = timings.get(OURS, Timing()).seconds
    table = Table(f"Build {inputs}", ("Builder", "Time against ours", *_COLUMNS))
    for contender, timing in timings.items():
        against = figure(ratio(timing.seconds, ours_s), "×")
        table.lines.append([contender.title, against, *_cells(timing)])
    best_s = best_time([timing for c, timing in timings.items() if c.role == "peer"])
    for ours, goal in goals.items():
        subject = f"{inputs}, {ours.title.partition(', ')[2]}: speed against the best peer"
        speed = ratio(best_s, timings.get(ours, Timing()).seconds)
        table.goals.append(Goal(subject, speed, "at least", goal))
    return table


def _part(bench: Bench, kind: str, share: float) -> InputSet:
    return bench.inputs(kind, round(bench.counts[kind] * share))


def _listed(
    bench: Bench, table: Table, contender: Contender, inputs: InputSet, workers: int = 0
) -> Timing:
    timing = time_one(bench, contender, inputs, workers)
    title = f"{contender.title}, {inputs}" + (f", `--workers {workers}`" if workers else "")
    table.lines.append([title, *_cells(timing)])
    return timing


def _slopes_ms(
    bench: Bench,
    table: Table,
    row: str,
    builds: Sequence[tuple[Contender, int]],
    small: InputSet,
    large: InputSet,
) -> list[float]:
    """The time that one more file adds to each (contender, workers). Start-up cancels out."""
    cases = [(contender, inputs, count) for contender, count in builds for inputs in (small, large)]
    timings = time_in_turns(bench, row, cases)
    for (contender, inputs, count), timing in zip(cases, timings, strict=True):
        table.lines.append([f"{contender.title}, {inputs}, on {count}", *_cells(timing)])
    return [
        ratio((many.seconds - few.seconds) * 1000, len(large) - len(small))
        for few, many in zip(timings[::2], timings[1::2], strict=True)
    ]


def _cells(timing: Timing) -> list[str]:
    times = [run.seconds for run in timing.runs]
    stopped = any(run.stopped_for for run in timing.runs)
    return [
        f"over {figure(times[-1])}" if stopped else figure(timing.median("seconds")),
        f"{figure(min(times))} to {figure(max(times))}" if len(times) > 1 else "",
        str(len(times)),
        figure(timing.median("pss_bytes") / 1e6),
        figure(timing.median("rss_bytes") / 1e6),
        figure(timing.output_bytes / 1e6),
        timing.problem or ("complete" if times else "left out"),
    ]


def _worst_psnr_db(bench: Bench) -> float:
    if OURS.name not in bench.contenders:
        return math.nan
    inputs = bench.inputs("large-photos", min(FIDELITY_SAMPLE, bench.counts["large-photos"]))
    out, result, timing = bench.work / "lossless", bench.work / "fidelity.json", Timing()
    build(bench, OURS, inputs, out, timing, bench.workers, ["--set", "image.encoding=png"])
    command = bench.call("fidelity:compare", folder=inputs.folder, out=out, result=result)
    if timing.problem or bench.run("fidelity", command)[1]:
        return math.nan
    return min(json.loads(result.read_text()))


def _splits(out: Path) -> dict[str, str]:
    """Each source's split, by the shard that holds it."""
    return {
        example["source"].decode(): shard.name.rsplit("-", 3)[0]
        for shard in out.glob("*.tfrecord")
        for example in read_shard(shard)
    }
