"""Publish: checks what was written against the plan, and makes it the dataset."""

import contextlib
import io
import json
from collections.abc import Iterable
from typing import Any

from beam_jobs import storage
from beam_jobs.dataset.features import add_shapes, joint_extent
from beam_jobs.dataset.folder import finish_journal, read_manifest, replace_dataset
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.report import REPORT_FILE
from beam_jobs.steps.assemble import Assembled
from beam_jobs.steps.plan import Planned
from beam_jobs.steps.reporting import draw_report
from beam_jobs.workdir.job import STAGED_FOLDER, Job
from beam_jobs.workers import heartbeat
from readers.format.checksums import FileChecksum, fingerprint, manifest_checksum
from readers.format.index import index_file
from readers.format.tfds import tfds_files


def publish(
    planned: Planned, assembled: Iterable[Assembled], transforms: Iterable[dict[str, Any]], job: Job
) -> str:
    """Returns OUT. `transforms` holds what Analyze made, or nothing if it is skipped."""
    heartbeat.tell("step", name="Publishing")
    try:
        if not _is_done_already(planned, job):
            _publish(planned, assembled, transforms, job)
    except (FileNotFoundError, UsageError):
        # A twin of this attempt may have taken the files from under it.
        if not _is_done_already(planned, job):
            raise
    return job.out


def _is_done_already(planned: Planned, job: Job) -> bool:
    """A retry finds the journal of the try before it, or the dataset that it published."""
    with contextlib.suppress(FileNotFoundError):
        if finish_journal(job.out, job.work):
            return True
    return _is_published(planned, job)


def _publish(
    planned: Planned, assembled: Iterable[Assembled], transforms: Iterable[dict[str, Any]], job: Job
) -> None:
    shards = sorted(assembled, key=lambda shard: shard.order.number)
    transforms = list(transforms)
    _check_counts(planned, shards, transforms, job)
    manifest = _complete(json.loads(storage.read_bytes(job.path(planned.draft_file))), shards, job)
    manifest["transform"] = transforms[0] if transforms else None

    extra_files = tfds_files(manifest)
    extra_files[REPORT_FILE] = draw_report(manifest, planned.exhibits_file, job)
    storage.in_parallel(
        lambda name: storage.write_bytes(job.path(f"{STAGED_FOLDER}/{name}"), extra_files[name]),
        extra_files,
    )
    staged = [*planned.staged_files, *extra_files, *(transforms[0]["files"] if transforms else ())]
    moves = {name: f"{STAGED_FOLDER}/{name}" for name in staged}
    for shard in shards:
        moves[shard.order.file] = f"{shard.staged}.tfrecord"
        moves[index_file(shard.order.file)] = f"{shard.staged}.npy"
    manifest["files"] = sorted(moves)
    manifest["file_checksums"] = _file_checksums(sorted(staged), extra_files, job)
    manifest["checksum"] = manifest_checksum(manifest)
    replace_dataset(job.out, job.work, moves, manifest)


def _file_checksums(
    names: list[str], at_hand: dict[str, bytes], job: Job
) -> dict[str, dict[str, int]]:
    """Other steps' files are read back, since a twin of theirs may have written last."""

    def entry(name: str) -> dict[str, int]:
        path = job.path(f"{STAGED_FOLDER}/{name}")
        with io.BytesIO(at_hand[name]) if name in at_hand else storage.open_read(path) as file:
            return FileChecksum.of(file).entry()

    return dict(zip(names, storage.in_parallel(entry, names), strict=True))


def _is_published(planned: Planned, job: Job) -> bool:
    if storage.stat(job.path(planned.draft_file)) is not None:
        return False
    return (read_manifest(job.out) or {}).get("made_from") == planned.made_from


def _check_counts(
    planned: Planned, shards: list[Assembled], transforms: list[Any], job: Job
) -> None:
    wanted = [(shard.file, shard.examples) for shard in planned.shards]
    written = [(shard.entry["file"], shard.entry["examples"]) for shard in shards]
    if written != wanted or len(transforms) != job.transform:
        raise BuildError(
            f"{sum(count for _, count in wanted):,} records in {len(wanted):,} shards were "
            f"planned, but the runner reported {sum(count for _, count in written):,} in "
            f"{len(written):,}, and {len(transforms)} of {job.transform:d} transforms. It lost or "
            "repeated some, so nothing is published. Run the same command again."
        )


def _complete(manifest: dict[str, Any], shards: list[Assembled], job: Job) -> dict[str, Any]:
    extents = {}
    for name, split in manifest["splits"].items():
        own = [shard for shard in shards if shard.order.split == name]
        split["shards"] = [shard.entry for shard in own]
        if own:
            extents[name] = joint_extent(shard.extent for shard in own)
    add_shapes(manifest, extents, job.recipe)
    entries = [shard.entry for shard in shards]
    manifest["fingerprint"] = fingerprint(manifest["classes"], manifest["features"], entries)
    return manifest
