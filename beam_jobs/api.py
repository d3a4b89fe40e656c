"""`build`: the command, for Python."""

import dataclasses
import importlib.util
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from beam_jobs.errors import UsageError
from beam_jobs.launch.progress import Progress
from beam_jobs.recipe import Recipe
from readers import Dataset, open_dataset

Path = str | os.PathLike[str]


def build(
    source: Path | Mapping[str, Path] | Iterable[Path] | Iterable[Mapping[str, Any]],
    out: Path,
    recipe: Recipe | None = None,
    *,
    workers: int | None = None,
    transform: bool = True,
    overwrite: bool = False,
    update: bool = False,
    beam_flags: Sequence[str] = (),
    shared_disk: bool = False,
    quiet: bool = False,
) -> Dataset:
    """Builds a dataset in `out`, and opens it. This process imports neither Beam nor TensorFlow.

    Args:
        source: A folder, table, archive or glob; several, each "PATH" or "SPLIT=PATH"; a dict from
            split to path; or any iterable of rows, such as {"path": "a.wav", "label": "cat"}.
        workers: By default, one for each core that this process may use.
        transform: False skips TensorFlow Transform.
        beam_flags: Beam's own, as on a command line: ["--runner=FlinkRunner", ...].
        shared_disk: Says that every worker of a cluster mounts the local paths.
        quiet: Prints neither progress nor warnings. The manifest has the warnings too.

    Raises:
        UsageError: An argument or the recipe is wrong.
        BuildError: The data or the job failed. `out` is as it was, but for finished work in
            `.work`, from which the same call goes on.
    """
    check_installed()
    from beam_jobs.launch.build import run_build
    from beam_jobs.launch.request import Request

    sources, rows = _tell_apart(source)
    progress = Progress(quiet)
    request = Request(
        sources, os.fspath(out), recipe, rows, workers, transform, overwrite, update, beam_flags
    )
    manifest = run_build(dataclasses.replace(request, shared_disk=shared_disk), progress).manifest
    if not manifest:
        raise UsageError("These flags only translate the job, so there is no dataset to open.")
    for notice in manifest["notices"]:
        progress.say(f"{notice['level'].capitalize()}: {notice['message']}")
    return open_dataset(out)


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ["apache_beam", "pyarrow", "xxhash", "cv2"])):
        raise UsageError(
            "Only the reader is installed. Building needs the beam extra: "
            'pip install "shardwright[beam]", or in a checkout pip install ".[beam]".'
        )


def _tell_apart(source: Any) -> tuple[list[str], Iterable[Mapping[str, Any]] | None]:
    """(paths, None), or ([], rows)."""
    if isinstance(source, str | os.PathLike):
        return [os.fspath(source)], None
    if isinstance(source, Mapping):
        return [f"{split}={os.fspath(path)}" for split, path in source.items()], None
    if not isinstance(source, Iterable):
        raise UsageError(f"source must be a path, paths or rows, not a {type(source).__name__}.")
    if isinstance(source, Sequence) and source and isinstance(source[0], str | os.PathLike):
        return [os.fspath(path) for path in source], None
    return [], source
