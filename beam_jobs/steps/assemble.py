"""Assemble: writes one shard in its planned order, and its index."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import google_crc32c
import numpy as np
import pyarrow as pa
import xxhash

from beam_jobs.dataset.annotation_counts import AnnotationCounts
from beam_jobs.errors import lost_by_runner
from beam_jobs.media.medium import Shape, shared_shape
from beam_jobs.steps.augment import Piece
from beam_jobs.steps.plan import ShardTask
from beam_jobs.workdir.arrow_files import read_table
from beam_jobs.workdir.job import Job, digest
from beam_jobs.workdir.model_garden import small_keys
from beam_jobs.workdir.packs import PackReader, encode_features
from beam_jobs.workers import heartbeat
from readers import io as storage
from readers.format.checksums import FileChecksum
from readers.format.example import bytes_entry, example_header, ints_entry
from readers.format.framing import FRAME_BYTES, compressing, write_record
from readers.format.index import encode_index
from readers.format.manifest import ShardEntry

_WRITE_BYTES = 1 << 20
_SYNC_BYTES = 8 << 20


@dataclass
class Assembled:
    task: ShardTask
    staged: str
    """The shard is this name in the work folder with ".tfrecord", and its index with ".npy"."""
    entry: ShardEntry
    uniform: Shape | None
    """The shape of all its records, if they share one."""
    largest: int
    """The most frames or pixels in one record."""
    annotations: AnnotationCounts | None = None


def assemble(task: ShardTask, pieces: Iterable[Piece], job: Job) -> Assembled:
    """A shard is staged under a hash of its contents, so that any attempt's result will do."""
    table = read_table(job.path(task.task_file))
    columns = {name: table[name].to_pylist() for name in table.column_names}
    planned_ids = list(columns.get("annotation_ids", ()))
    media = _gather_media(columns, pieces, task)
    staged = f"shards/{_content_key(table, task, job)}"
    entry = _finished(job.path(staged))
    if entry:
        heartbeat.advance(task.examples)
    else:
        with PackReader(job.work) as packs:
            payloads = packs.read_all(media)
            records = zip(_small_features(columns, task, job), payloads, strict=True)
            entry = {"file": task.file} | _write(job.path(staged), records, columns["label"], job)
        # A release that does not know the key would take it into the fingerprint if it resumed.
        noted = {key: value for key, value in entry.items() if key != "head_crc32c"}
        storage.write_bytes(job.path(f"{staged}.json"), json.dumps(noted).encode())
    shapes = set(zip(columns["height"], columns["width"], strict=True))
    largest = max((height * width for height, width in shapes), default=0)
    counts = AnnotationCounts.of(columns["annotation_ids"], planned_ids) if planned_ids else None
    return Assembled(task, staged, cast(ShardEntry, entry), shared_shape(shapes), largest, counts)


def _gather_media(
    columns: dict[str, list[Any]], pieces: Iterable[Piece], task: ShardTask
) -> list[Any]:
    """Each record's bytes, or their place. The pieces' shapes and classes go into `columns`."""
    media: list[Any] = list(zip(columns["pack"], columns["offset"], columns["length"], strict=True))
    arrived = []
    for position, height, width, piece_media, ids in pieces:
        arrived.append(position)
        media[position] = piece_media
        columns["height"][position], columns["width"][position] = height, width
        if ids is not None:
            columns["annotation_ids"][position] = ids
            if "labels" in columns:
                columns["labels"][position] = sorted(set(ids))
    expected = [position for position, sent in enumerate(columns["sent"]) if sent]
    if sorted(arrived) != expected:
        raise lost_by_runner(
            f"{task.file}: {len(expected):,} records were to come from Augment, but "
            f"{len(arrived):,} arrived"
        )
    return media


def _content_key(table: pa.Table, task: ShardTask, job: Job) -> str:
    hasher = xxhash.xxh3_128()
    for name in ("id", "copy", "input_hash", "label"):
        hasher.update(table[name].to_numpy().tobytes())
    for name in ("kept", "labels", "annotation_ids"):
        if name in table.column_names:
            hasher.update(repr(table[name].to_pylist()).encode())
    settings = [task.file, task.labelled, job.recipe.to_dict(), job.code_fingerprint]
    settings += task.classes
    return digest([hasher.hexdigest(), settings])


def _finished(path: str) -> dict[str, Any] | None:
    try:
        entry = json.loads(storage.read_bytes(f"{path}.json"))
        index = storage.read_bytes(f"{path}.npy")
        with storage.open_read(f"{path}.tfrecord") as file:
            found = FileChecksum.of(file)
        noted = entry["bytes"], entry["crc32c"], entry["index_crc32c"]
    except (FileNotFoundError, ValueError, KeyError):
        return None
    is_whole = noted == (found.size_bytes, found.crc32c, google_crc32c.value(index))
    return entry | {"head_crc32c": found.head_crc32c} if is_whole else None


def _small_features(columns: dict[str, list[Any]], task: ShardTask, job: Job) -> Iterator[bytes]:
    """For each record, all that comes before its media."""
    labels = {
        label: ints_entry("label", [label]) * task.labelled for label in set(columns["label"])
    }
    copies = {copy: ints_entry("copy", [copy]) for copy in set(columns["copy"])}
    several, annotations = columns.get("labels"), columns.get("annotation_ids")
    rows = zip(*(columns[name] for name in ("id", "source", "copy", "label", "kept")), strict=True)
    for position, (record_id, source, copy, label, kept) in enumerate(rows):
        names = ints_entry("id", [record_id]) + bytes_entry("source", source.encode())
        more = ints_entry("labels", several[position] or []) if several else b""
        if annotations:
            more += ints_entry(task.annotation_labels, annotations[position])
        if job.recipe.shards.keys == "model_garden":
            lists = annotations or several
            ids = (lists[position] or []) if lists else [label] * task.labelled
            kept += encode_features(small_keys(record_id, source, ids, task.classes, job.recipe))
        yield b"".join([names, copies[copy], labels[label], more, kept])


class _Checksummed(FileChecksum):
    """A file that keeps the size and checksums of what is written to it."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__()
        self._file = file

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self.update(data)


def _write(
    path: str, records: Iterable[tuple[bytes, bytes]], labels: list[int], job: Job
) -> dict[str, Any]:
    sizes: list[int] = []
    with storage.open_write(f"{path}.tfrecord") as file:
        checked = _Checksummed(file)
        with compressing(cast(BinaryIO, checked), job.recipe.shards.compression) as stream:
            parts: list[bytes] = []
            held_bytes = started_bytes = 0
            for small, media in records:
                head = example_header(len(small) + len(media)) + small
                sizes.append(write_record(parts.append, (head, media)))
                heartbeat.advance(1)
                held_bytes += sizes[-1]
                if held_bytes >= _WRITE_BYTES:
                    stream.write(b"".join(parts))
                    parts, held_bytes = [], 0
                    if checked.size_bytes >= started_bytes + _SYNC_BYTES:
                        storage.write_behind(path, file)
                        started_bytes = checked.size_bytes
            stream.write(b"".join(parts))
    framed = np.array(sizes, np.int64)
    index = encode_index(np.cumsum(framed) - framed, framed - FRAME_BYTES, labels)
    storage.write_bytes(f"{path}.npy", index)
    return {
        "examples": len(sizes),
        "bytes": checked.size_bytes,
        "crc32c": checked.crc32c,
        "index_crc32c": google_crc32c.value(index),
        "record_bytes": sum(sizes) - FRAME_BYTES * len(sizes),
        "max_record_bytes": max(sizes, default=FRAME_BYTES) - FRAME_BYTES,
        "head_crc32c": checked.head_crc32c,
    }
