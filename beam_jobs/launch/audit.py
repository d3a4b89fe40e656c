"""One audit: checks what it needs, runs its pipeline, and puts the findings in their place."""

import contextlib
import dataclasses
import importlib.metadata
import os
import shutil
import tempfile
import uuid

from beam_jobs.audit import weights
from beam_jobs.audit.embedders import EMBEDDERS
from beam_jobs.audit.job import (
    FINDINGS_FILE,
    PAGE_FILE,
    SUMMARY_FILE,
    Audit,
    checksum_of,
    open_folder,
)
from beam_jobs.audit.page import TITLE, table_stamp
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.launch import local
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Request, check_request, flag_value, is_for_cluster
from readers import io as storage
from readers.errors import StoreError
from readers.format.manifest import read_manifest

# Each has its own copy of the model on the GPU, and a few decode as fast as it embeds.
_MOST_GPU_WORKERS = 4


def run_audit(request: Request, findings: str, model: str | None, progress: Progress) -> str | None:
    """Writes `findings` and its page, and returns their summary. None after a dry run."""
    check_request(request)
    storage.configure(settings := storage.Settings.from_flags(request.beam_flags))
    out, findings = storage.absolute(request.out), storage.absolute(findings)
    manifest = read_manifest(open_folder(out, settings))
    _check_target(findings, out)
    model = model or EMBEDDERS[manifest["kind"]].default_model
    model = storage.absolute(model) if weights.is_folder(model) else model
    name = f"shardwright-audit-{uuid.uuid4().hex[:12]}"
    audit = Audit(out, f"{tempfile.gettempdir()}/{name}", checksum_of(manifest), model, settings)
    try:
        if is_for_cluster(request.beam_flags):
            from beam_jobs.launch.cluster import Cluster

            cluster = Cluster(request, progress)
            place = flag_value(request.beam_flags, "temp_location") or findings.rpartition("/")[0]
            audit = dataclasses.replace(audit, work=f"{storage.absolute(place)}/{name}")
            cluster.check_reachable([out, audit.work, *[model] * weights.is_folder(model)])
            if not cluster.only_translates:
                weights.locate(model, manifest["kind"])
            cluster.run_audit(audit)
            if cluster.only_translates:
                return None
        else:
            workers = local.count_workers(request, _MOST_GPU_WORKERS if _has_gpu(progress) else 0)
            folder = weights.locate(model, manifest["kind"])
            audit = dataclasses.replace(audit, model=folder, workers=workers)
            local.run_audit(audit, request, progress)
        return _deliver(audit, findings)
    finally:
        progress.close()
        with contextlib.suppress(OSError, StoreError):
            storage.remove_tree(audit.work)


def _page_of(findings: str) -> str:
    return f"{findings[: -len('.csv')]}.html"


def _has_gpu(progress: Progress) -> bool:
    if importlib.metadata.entry_points(group="jax_plugins"):
        return os.environ.get("JAX_PLATFORMS") != "cpu"
    if shutil.which("nvidia-smi"):
        progress.say('To use the GPU, give JAX its libraries: pip install "jax[cuda12]".')
    return False


def _check_target(findings: str, out: str) -> None:
    """Only an earlier audit's files are replaced, and not once somebody has edited them."""
    if not findings.lower().endswith(".csv"):
        raise UsageError(f"{findings} is not a .csv file. Name one, such as findings.csv.")
    real = (path if storage.is_remote(path) else os.path.realpath(path) for path in (findings, out))
    if next(real).startswith(f"{next(real)}/"):
        raise UsageError(f"{findings} is in OUT, which an audit leaves as it is. Put it elsewhere.")
    if path := _to_preserve(findings):
        raise UsageError(
            f"{path} exists, and is not an earlier audit's or may have been edited since, so it "
            "is left as it is. Name another file: source.fixes takes a list of them."
        )
    # Now, and not after an hour of embedding.
    try:
        storage.write_bytes(trial := f"{findings}.{uuid.uuid4().hex[:8]}", b"")
    except OSError as error:
        cause = error.strerror or error
        raise UsageError(f"{findings} cannot be written: {cause}. Choose another place.") from None
    storage.remove(trial)


def _to_preserve(findings: str) -> str | None:
    """The table or its page, if it holds anything but what an audit wrote."""
    contents = []
    for path in (findings, _page_of(findings)):
        if (entry := storage.stat(path)) and entry.is_folder:
            return path
        contents.append(storage.read_bytes(path) if entry else b"")
    table, page = contents
    if table and table_stamp(table).encode() not in page:
        return findings
    is_ours = f"<title>{TITLE}</title>".encode() in page[:4096]
    return _page_of(findings) if page and not is_ours else None


def _deliver(audit: Audit, findings: str) -> str:
    if storage.stat(audit.path(SUMMARY_FILE)) is None:
        raise BuildError(
            f"The job ended, but {audit.work} does not hold its findings. Run the audit again. "
            "On a cluster, check that the workers mount the same disk at any local path."
        )
    lines = [storage.read_bytes(audit.path(SUMMARY_FILE)).decode()]
    if path := _to_preserve(findings):
        lines.append(f"{path} was edited during the audit, so it is left as it is.")
        findings = f"{findings[: -len('.csv')]}-{uuid.uuid4().hex[:8]}.csv"
    storage.copy(audit.path(FINDINGS_FILE), findings)
    storage.copy(audit.path(PAGE_FILE), _page_of(findings))
    return "\n".join([*lines, f"Wrote {findings}. Look through it in {_page_of(findings)}."])
