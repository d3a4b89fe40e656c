"""What each reader reads, and how that is written, off the clock."""

import functools
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .bench import Bench
from .builders import OURS, TFDS, Timing, build, output_folder
from .inputs import InputSet


@dataclass(frozen=True)
class Source:
    folder: Path
    problem: str = ""
    options: dict[str, object] = field(default_factory=dict)  # for the reader's program


def shards(bench: Bench, inputs: InputSet) -> Source:
    return _ours(bench, inputs, output_folder(bench, OURS, inputs, bench.workers))


def _raw_shards(bench: Bench, inputs: InputSet) -> Source:
    out = bench.work / f"raw-{output_folder(bench, OURS, inputs, bench.workers).name}"
    return _ours(bench, inputs, out, ["--set", 'image.encoding="raw"'])


def _ours(bench: Bench, inputs: InputSet, out: Path, flags: Sequence[str] = ()) -> Source:
    """Built in each run, since it depends on our code."""
    timing = Timing()
    if not (out / "manifest.json").exists():
        build(bench, OURS, inputs, out, timing, bench.workers, flags)
    return Source(out, timing.problem)


def _indexed_shards(bench: Bench, inputs: InputSet) -> Source:
    ours = shards(bench, inputs)
    out = bench.work / f"dali-{ours.folder.name}"
    command = bench.call("read_ours:write_dali_index", folder=ours.folder, out=out)
    return Source(ours.folder, ours.problem or bench.run(out.name, command)[1], {"indexes": out})


def _peers(bench: Bench, inputs: InputSet, name: str, program: str, environment: str) -> Source:
    """A peer's own dataset does not depend on our code, so it is cached with its inputs."""
    out = inputs.folder.with_name(f"{inputs.folder.name}-{name}-{bench.workers}")
    if not out.exists():
        partial = out.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        command = bench.call(
            program,
            environment,
            folder=inputs.folder,
            out=partial,
            media=inputs.media,
            workers=bench.workers,
        )
        if problem := bench.run(out.name, command)[1]:
            return Source(out, problem)
        partial.rename(out)
    return Source(out)


Prepare = Callable[[Bench, InputSet], Source]
CACHED_SOURCES: dict[str, Prepare] = {
    name: functools.partial(_peers, name=name, program=program, environment=environment)
    for name, program, environment in [
        ("tfds", TFDS.program, "tfds"),
        ("loaders", "build_loaders:build", "loaders"),
        ("litdata", "build_litdata:build", "loaders"),
    ]
}
SOURCES: dict[str, Prepare] = {
    "files": lambda bench, inputs: Source(inputs.folder),
    "shards": shards,
    "bucket": shards,
    "raw-shards": _raw_shards,
    "indexed-shards": _indexed_shards,
    **CACHED_SOURCES,
}
