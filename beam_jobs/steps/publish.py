"""Publish: checks what was written against the plan, and makes it the dataset."""

import contextlib
import io
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from beam_jobs.dataset.annotation_counts import add_counts
from beam_jobs.dataset.folder import clear_work, finish_journal, read_manifest, replace_dataset
from beam_jobs.errors import UsageError, lost_by_runner
from beam_jobs.media.medium import medium_of, shared_shape
from beam_jobs.report import REPORT_FILE
from beam_jobs.steps.assemble import Assembled
from beam_jobs.steps.plan import Planned
from beam_jobs.workdir.job import LISTINGS_FOLDER, STAGED_FOLDER, Job
from beam_jobs.workdir.lock import unmark_work
from beam_jobs.workdir.model_garden import LABEL_MAP_FILE, label_map
from beam_jobs.workdir.packs import PackReader, Place
from beam_jobs.workers import heartbeat
from readers import io as storage
from readers.format.checksums import FileChecksum, fingerprint, manifest_checksum
from readers.format.index import index_file
from readers.format.manifest import FileEntry, Manifest, TransformEntry
from readers.format.tfds import tfds_files


def publish(
    planned: Planned | None,
    assembled: Iterable[Assembled],
    transforms: Iterable[TransformEntry],
    job: Job,
) -> str:
    """Returns OUT. `planned` is None if OUT is up to date, and `transforms` empty without TFT."""
    heartbeat.tell("step", name="Publishing")
    try:
        if planned and not _is_done_already(planned, job):
            _publish(planned, assembled, transforms, job)
    except (FileNotFoundError, UsageError):
        # A duplicate of this attempt may have taken the files from under it.
        if not (planned and _is_done_already(planned, job)):
            raise
    if not planned:
        clear_work(job.work)
    storage.remove_tree(job.path(LISTINGS_FOLDER))
    unmark_work(job.work)
    return job.out


def _is_done_already(planned: Planned, job: Job) -> bool:
    """A retry finds the journal of the try before it, or the dataset that it published."""
    with contextlib.suppress(FileNotFoundError):
        if finish_journal(job.out, job.work):
            return True
    return _is_published(planned, job)


def _publish(
    planned: Planned, assembled: Iterable[Assembled], transforms: Iterable[TransformEntry], job: Job
) -> None:
    shards = sorted(assembled, key=lambda shard: shard.task.number)
    transforms = list(transforms)
    _check_counts(planned, shards, transforms, job)
    draft, chosen = json.loads(storage.read_bytes(job.path(planned.draft_file)))
    manifest = _complete(draft, shards)
    manifest["transform"] = transforms[0] if transforms else None

    extra_files = tfds_files(manifest)
    if job.recipe.shards.keys == "model_garden":
        extra_files[LABEL_MAP_FILE] = label_map(manifest["classes"], job.recipe)
    extra_files[REPORT_FILE] = _draw_report(manifest, chosen, job)
    storage.in_parallel(
        lambda name: storage.write_bytes(job.path(f"{STAGED_FOLDER}/{name}"), extra_files[name]),
        extra_files,
    )
    staged = [*planned.staged_files, *extra_files, *(transforms[0]["files"] if transforms else ())]
    moves = {name: f"{STAGED_FOLDER}/{name}" for name in staged}
    for shard in shards:
        moves[shard.task.file] = f"{shard.staged}.tfrecord"
        moves[index_file(shard.task.file)] = f"{shard.staged}.npy"
    manifest["files"] = sorted(moves)
    manifest["file_checksums"] = _file_checksums(sorted(staged), extra_files, job)
    manifest["checksum"] = manifest_checksum(manifest)
    replace_dataset(job.out, job.work, moves, manifest)


def _draw_report(manifest: Manifest, chosen: Any, job: Job) -> bytes:
    from beam_jobs.report.writing import write_report

    def read_some(places: list[Place]) -> list[bytes]:
        with PackReader(job.work) as packs:
            return [packs.read(*place) for place in places]

    def read(places: list[Place]) -> list[bytes]:
        if storage.is_remote(job.work):
            return storage.in_parallel(lambda place: read_some([place])[0], places)
        return read_some(places)

    return write_report(manifest, chosen, read, job.recipe)


def _file_checksums(names: list[str], at_hand: dict[str, bytes], job: Job) -> dict[str, FileEntry]:
    """Other steps' files are read back, since a duplicate of theirs may have written last."""

    def entry(name: str) -> FileEntry:
        path = job.path(f"{STAGED_FOLDER}/{name}")
        with io.BytesIO(at_hand[name]) if name in at_hand else storage.open_read(path) as file:
            return FileChecksum.of(file).entry()

    return dict(zip(names, storage.in_parallel(entry, names), strict=True))


def _is_published(planned: Planned, job: Job) -> bool:
    if storage.stat(job.path(planned.draft_file)) is not None:
        return False
    manifest = read_manifest(job.out, may_be_cut=True)
    return manifest is not None and manifest.get("made_from") == planned.made_from


def _check_counts(
    planned: Planned, shards: list[Assembled], transforms: list[Any], job: Job
) -> None:
    wanted = [(shard.file, shard.examples) for shard in planned.shards]
    written = [(shard.entry["file"], shard.entry["examples"]) for shard in shards]
    if written != wanted or len(transforms) != job.transform:
        raise lost_by_runner(
            f"{sum(count for _, count in wanted):,} records in {len(wanted):,} shards were "
            f"planned, but {sum(count for _, count in written):,} came in "
            f"{len(written):,}, and {len(transforms)} of {job.transform:d} transforms"
        )


def _complete(manifest: Manifest, shards: list[Assembled]) -> Manifest:
    uniform = {}
    for name, split in manifest["splits"].items():
        own = [shard for shard in shards if shard.task.split == name]
        split["shards"] = [shard.entry for shard in own]
        if own:
            uniform[name] = shared_shape(shard.uniform for shard in own)
    largest = max(shard.largest for shard in shards)
    medium_of(manifest["kind"]).add_shapes(manifest, uniform, largest)
    counts = defaultdict(list)
    for shard in shards:
        if shard.annotations:
            counts[shard.task.split].append(shard.annotations)
    if counts:
        add_counts(manifest, counts)
    entries = [shard.entry for shard in shards]
    manifest["fingerprint"] = fingerprint(manifest["classes"], manifest["features"], entries)
    return manifest
