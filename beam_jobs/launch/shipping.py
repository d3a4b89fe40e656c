"""A wheel for the workers: this package as it is installed here, and the recipe's own modules.

It is zipped from the imported files, so it needs no checkout, no build tools and no network.
"""

import ast
import atexit
import base64
import dataclasses
import hashlib
import importlib.machinery
import importlib.metadata
import importlib.util
import json
import shutil
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions, WorkerOptions
from packaging.requirements import Requirement

from beam_jobs.errors import UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import search_folders
from beam_jobs.tft import needs_tft
from beam_jobs.workdir.job import Job
from beam_jobs.workers.keys import FiledSettings, secrets_in

if TYPE_CHECKING:
    from beam_jobs.audit.job import Audit

AnyJob = TypeVar("AnyJob", Job, "Audit")

_OWN_PACKAGES = ("beam_jobs", "readers")
_KEYS = "shardwright-keys-"
_WHEEL = "Wheel-Version: 1.0\nGenerator: shardwright\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def ship(options: PipelineOptions, job: AnyJob, is_remote: bool) -> AnyJob:
    """Gives the workers their code and keys. Returns the job as the graph may hold it."""
    files, values = {}, dataclasses.asdict(job.settings)
    if not ((secrets := secrets_in(values)) or is_remote):
        return job
    folder = tempfile.mkdtemp(prefix="shardwright-wheel-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if secrets:
        name = f"{_KEYS}{uuid.uuid4().hex}.json"
        files[name] = Path(folder, name)
        files[name].write_text(json.dumps(secrets))
        settings = FiledSettings(**values, file=name if is_remote else str(files[name]))
        job = dataclasses.replace(job, settings=settings)
    if is_remote:
        _add_wheel(options, job if isinstance(job, Job) else None, files, folder)
    return job


def _add_wheel(
    options: PipelineOptions, job: Job | None, files: dict[str, Path], folder: str
) -> None:
    """To the job's extra packages. An image of the user's has the libraries.

    An audit has no `job`.
    """
    files |= {name: path for package in _OWN_PACKAGES for name, path in _files_of(package, [])}
    setup = options.view_as(SetupOptions)
    packages = []
    for package in setup.extra_packages or []:
        if Path(package).parent.name.startswith("shardwright-wheel-"):
            # Another WriteDataset's, whose recipe may name other modules.
            with zipfile.ZipFile(package) as earlier:
                names = [n for n in earlier.namelist() if n.endswith(".py") or n.startswith(_KEYS)]
                files |= {name: Path(earlier.extract(name, f"{folder}/earlier")) for name in names}
        else:
            packages.append(package)
    has_image = options.view_as(WorkerOptions).sdk_container_image or options.get_all_options().get(
        "environment_config"
    )
    runs_tft = bool(job and job.transform and needs_tft(job.recipe))
    pins = pinned_requirements(runs_tft, "beam" if job else "audit")
    files |= user_files(job.recipe) if job else {}
    setup.extra_packages = [*packages, write_wheel(folder, files, [] if has_image else pins)]


def user_files(recipe: Recipe) -> dict[str, Path]:
    """The modules that the recipe names, and the user's other modules that those import.

    Imports are read and not run: a `preprocessing_fn` would load TensorFlow into the launcher.
    """
    functions = [recipe.source.rows_fn, recipe.transform.preprocessing_fn]
    functions += [op.get("op") for op in recipe.augment.ops]
    named = {name.partition(":")[0].split(".")[0] for name in functions if name and ":" in name}
    if "__main__" in named:
        raise UsageError(
            "The recipe names a function of __main__, which a cluster's workers do not have. "
            "Move it into a module beside the recipe."
        )
    files: dict[str, Path] = {}
    pending, seen = sorted(named), {*_OWN_PACKAGES, *sys.stdlib_module_names}
    while pending:
        if (module := pending.pop()) in seen:
            continue
        seen.add(module)
        is_named = module in named
        for name, path in _files_of(module, search_folders(recipe), installed_too=is_named):
            files[name] = path
            pending += _imports(path)
    return files


def pinned_requirements(transform: bool, extra: str = "beam") -> list[str]:
    """The builder's libraries at the versions installed here, so that workers give equal bytes."""
    pins = set()
    for line in importlib.metadata.requires("shardwright") or []:
        needed = Requirement(line)
        is_used = not needed.marker or any(
            needed.marker.evaluate({"extra": e}) for e in ("beam", extra)
        )
        if is_used and (transform or needed.name != "tensorflow-transform"):
            pins.add(needed.name)
    pins |= {"s3fs", "gcsfs"} | ({"tensorflow"} if transform else set())
    # The runner brings a Beam that matches the launcher's.
    return [pin for name in sorted(pins - {"apache-beam", "shardwright"}) for pin in _pin(name)]


def write_wheel(folder: str, files: dict[str, Path], requirements: list[str]) -> str:
    version = importlib.metadata.version("shardwright")
    info = f"shardwright-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", "Name: shardwright", f"Version: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    contents = {name: path.read_bytes() for name, path in sorted(files.items())}
    contents[f"{info}/METADATA"] = "\n".join([*metadata, ""]).encode()
    contents[f"{info}/WHEEL"] = _WHEEL.encode()
    record = [f'"{name}",sha256={_hash(data)},{len(data)}' for name, data in contents.items()]
    contents[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,", ""]).encode()
    path = f"{folder}/shardwright-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in contents.items():
            wheel.writestr(name, data)
    return path


def _files_of(
    module: str, folders: list[str], *, installed_too: bool = True
) -> Iterator[tuple[str, Path]]:
    """The files of a top-level module or package, by their names in a wheel."""
    spec = importlib.util.find_spec(module) if module not in sys.modules else None
    spec = spec or getattr(sys.modules.get(module), "__spec__", None)
    spec = spec or importlib.machinery.PathFinder.find_spec(module, folders)
    if spec is None:
        return
    for place in map(Path, spec.submodule_search_locations or filter(None, [spec.origin])):
        is_installed = bool({"site-packages", "dist-packages"} & set(place.parts))
        if is_installed and not installed_too:
            continue
        if not place.is_dir():
            if place.suffix == ".py":
                yield place.name, place
        # Half of a compiled package would hide the whole one that the workers may have.
        elif not (is_installed and any(place.rglob("*.so"))):
            for path in place.rglob("*"):
                inner = path.relative_to(place)
                is_wanted = path.suffix == ".py" or module in _OWN_PACKAGES
                is_litter = any(part.startswith((".", "__pycache__")) for part in inner.parts)
                if is_wanted and not is_litter and path.is_file():
                    yield f"{module}/{inner.as_posix()}", path


def _imports(path: Path) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):  # Whoever imports it will say so.
        return []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return [name.split(".")[0] for name in names]


def _pin(name: str) -> list[str]:
    try:
        return [f"{name}=={importlib.metadata.version(name).partition('+')[0]}"]
    except importlib.metadata.PackageNotFoundError:
        return []


def _hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
