"""What a caller asks of one build, and what it gets back."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from beam_jobs.encoding import STRAY_BYTE
from beam_jobs.errors import UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.wording import printable
from beam_jobs.workdir.job import WORK_FOLDER, Job
from readers import io as storage
from readers.format.manifest import Manifest

_LOCAL_RUNNERS = ("direct", "directrunner", "fnapirunner")


@dataclass(frozen=True)
class Request:
    sources: Sequence[str]
    """Each "PATH" or "SPLIT=PATH". Empty where `rows` are given."""
    out: str
    recipe: Recipe | None = None
    """None: the defaults, or with `update` the recipe that OUT was built by."""
    rows: Iterable[Mapping[str, Any]] | None = None
    workers: int | None = None
    transform: bool = True
    overwrite: bool = False
    update: bool = False
    beam_flags: Sequence[str] = ()
    verbose: bool = False
    settings: Sequence[str] = ()
    """Each `--set`, where it is to go on top of the recipe that OUT was built by."""
    shared_disk: bool = False
    """Every worker of a cluster sees the local paths."""


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest | None
    """None after a dry run."""
    was_built: bool
    """False: OUT already held this very dataset."""
    decoded: int | None = None
    """How many inputs were decoded, where that is known. Earlier work supplied the others."""


def check_request(request: Request) -> None:
    if not isinstance(request.recipe, Recipe | None):
        raise UsageError(
            f"recipe must be a Recipe, not a {type(request.recipe).__name__}. "
            "Use Recipe.from_toml(path) or Recipe.from_dict(table)."
        )
    if request.overwrite and request.update:
        raise UsageError("--overwrite builds afresh and --update keeps the splits. Choose one.")
    if request.workers is not None and not 1 <= request.workers <= 1024:
        raise UsageError(f"--workers must be from 1 to 1,024, not {request.workers}.")
    if not request.out:
        raise UsageError("OUT is empty. Name a folder for the dataset.")
    if STRAY_BYTE.search(out := storage.absolute(request.out)):
        raise UsageError(
            f"OUT, {printable(out)}, has a byte that is not UTF-8, and TensorFlow cannot open such "
            "a path. Choose another name, or rename the folder."
        )
    split, _, path = request.out.partition("=")
    if split.isidentifier() and path and os.path.exists(path) and not os.path.exists(request.out):
        raise UsageError(f"{request.out} reads as a SOURCE. Add a folder after it, as OUT.")
    for source in request.sources:
        if storage.absolute(source) == storage.absolute(request.out):
            raise UsageError(f"{source} is both SOURCE and OUT. Choose a new folder as OUT.")


def new_job(request: Request, settings: storage.Settings) -> Job:
    """All that is known before OUT and the sources are looked at. Also configures the stores."""
    storage.configure(settings)
    out = storage.absolute(request.out)
    job = Job(request.recipe or Recipe(), out, f"{out}/{WORK_FOLDER}", settings=settings)
    return replace(job, overwrite=request.overwrite, update=request.update)


def is_for_cluster(flags: Sequence[str]) -> bool:
    return flag_value(flags, "runner", "direct").lower() not in _LOCAL_RUNNERS


def flag_value(flags: Sequence[str], name: str, default: str = "") -> str:
    """The last value of a Beam flag, whether it follows "=" or a space."""
    words = [
        word for flag in flags for word in (flag.split("=", 1) if flag[:2] == "--" else [flag])
    ]
    values = [value for key, value in itertools.pairwise(words) if key == f"--{name}"]
    return values[-1] if values else default
