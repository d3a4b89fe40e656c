"""The audit's three steps, as plain functions."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.audit import weights
from beam_jobs.audit.embedders import EMBEDDERS
from beam_jobs.audit.findings import find_all, findings_csv
from beam_jobs.audit.job import FINDINGS_FILE, PAGE_FILE, SUMMARY_FILE, Audit, Audited
from beam_jobs.errors import BuildError
from beam_jobs.model import Measures, row_schema
from beam_jobs.plan.fix_names import file_suffix
from beam_jobs.workdir.arrow_files import read_table, write_table
from beam_jobs.workers import heartbeat
from readers import io as storage

_FEWEST_IN_TASK, _MOST_IN_TASK = 16, 1024
_TASKS_FOR_WORKER = 8
_CLUSTER_WORKERS = 32
_HELD_AT_ONCE = 64


@dataclass(frozen=True)
class Task:
    """Some originals of one shard."""

    first_row: int
    shard: str
    positions: list[int]


class Piece(NamedTuple):
    """A task's table of embeddings, in the work folder."""

    first_row: int
    rows: int
    device: str


def cut_tasks(_: bytes, audit: Audit) -> Iterator[tuple[int, Task]]:
    rows = Audited(audit).originals()
    heartbeat.tell("step", name="Embedding", total=len(rows), unit="examples")
    size = len(rows) // (_TASKS_FOR_WORKER * (audit.workers or _CLUSTER_WORKERS))
    size = min(max(size, _FEWEST_IN_TASK), _MOST_IN_TASK) // _FEWEST_IN_TASK * _FEWEST_IN_TASK
    positions, start = rows["position"].to_numpy(), 0
    numbers = itertools.count()
    for shard, run in itertools.groupby(rows["shard"].to_pylist()):
        stop = start + sum(1 for _ in run)
        for at in range(start, stop, size):
            yield next(numbers), Task(at, shard, positions[at : min(at + size, stop)].tolist())
        start = stop


def embed(task: Task, audit: Audit) -> Iterator[Piece]:
    """Writes a table with a row for each original."""
    dataset = Audited(audit)
    embedder = weights.load(audit.model, dataset.manifest["kind"])
    from beam_jobs.audit.networks import device_name

    records = dataset.read(task.shard, task.positions)
    has_label = dataset.manifest["features"].get("label", {}).get("type") == "label"
    rows: list[dict[str, object]] = []

    def prepared() -> Iterator[np.ndarray]:
        for features in records:
            array, thumbnail = embedder.prepare(features, dataset.recipe, measures := Measures())
            row = {name: getattr(measures, name) for name in embedder.measured}
            row |= {"name": features["source"].decode(), "thumbnail": thumbnail}
            rows.append(row | {"class": features["label"][0] if has_label else -1})
            yield array

    vectors, arrays = [], prepared()
    while some := list(itertools.islice(arrays, _HELD_AT_ONCE)):
        vectors += [vector.tobytes() for vector in embedder.embed(some).astype(np.float16)]
        heartbeat.advance(len(some))
    fields = [row_schema().field(name) for name in embedder.measured]
    fields += [("name", pa.string()), ("thumbnail", pa.binary()), ("class", pa.int32())]
    table = pa.Table.from_pylist(rows, pa.schema(fields)).append_column("vector", pa.array(vectors))
    write_table(_piece(task.first_row, audit), table)
    yield Piece(task.first_row, len(table), device_name())


def judge(_: bytes, pieces: list[Piece], audit: Audit) -> Iterator[str]:
    """Writes the findings, their page and, last, their summary into the work folder."""
    from beam_jobs.audit.page import findings_page, summary

    heartbeat.tell("step", name="Comparing")
    dataset = Audited(audit)
    found = find_all(*gather(pieces, audit), dataset.manifest)
    devices = " and ".join(sorted({piece.device for piece in pieces}))
    storage.write_bytes(audit.path(FINDINGS_FILE), table := findings_csv(found))
    storage.write_bytes(audit.path(PAGE_FILE), findings_page(found, table, dataset))
    storage.write_bytes(audit.path(SUMMARY_FILE), summary(found, devices).encode())
    yield audit.work


def gather(pieces: list[Piece], audit: Audit) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """The originals' rows, embeddings and thumbnails."""
    dataset = Audited(audit)
    rows = dataset.originals()
    firsts, counts = np.array([piece[:2] for piece in sorted(pieces)], np.int64).reshape(-1, 2).T
    if counts.sum() != len(rows) or (firsts != np.cumsum(counts) - counts).any():
        raise BuildError(
            f"The dataset has {len(rows):,} originals, and {counts.sum():,} embeddings arrived. "
            "The runner lost or repeated some, so no findings are written. Run the audit again."
        )
    tables, vectors, thumbnails = [], bytearray(), bytearray()
    for first in firsts:
        table = read_table(_piece(first, audit))
        vectors += b"".join(table["vector"].to_pylist())
        thumbnails += b"".join(table["thumbnail"].to_pylist())
        # A copy, so that the file's buffer is freed.
        tables.append(table.drop_columns(["vector", "thumbnail"]).take(np.arange(len(table))))
    embedded = pa.concat_tables(tables)
    for name in EMBEDDERS[dataset.manifest["kind"]].measured:
        # The build measured the source, which says more than what it stored.
        column = pc.coalesce(rows[name], embedded[name])
        rows = rows.set_column(rows.column_names.index(name), name, column)
    shared = dataset.shared_names()
    facts = (column.to_pylist() for column in (embedded["name"], rows["source"], rows["file_hash"]))
    names = [
        name + file_suffix(file_hash) if file_hash and source in shared else name
        for name, source, file_hash in zip(*facts, strict=True)
    ]
    rows = rows.append_column("name", pa.array(names)).append_column("class", embedded["class"])
    return (
        rows,
        np.frombuffer(vectors, np.float16).reshape(len(rows), -1).astype(np.float32),
        np.frombuffer(thumbnails, np.uint8).reshape(len(rows), -1),
    )


def _piece(first_row: int, audit: Audit) -> str:
    return audit.path(f"embedded/{first_row}.arrow")
