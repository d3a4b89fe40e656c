"""Finds the conversions that need not be done again: a stopped build's, and an old dataset's."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.media.medium import lacks_measures
from beam_jobs.model import MEASURES, row_schema
from beam_jobs.workdir.arrow_files import map_table, read_sealed, write_table
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.packs import is_whole_pack
from readers import io as storage

RESULT_COLUMNS = [
    *("fragment", "window", "status", "reason", "kind", "pack", "offset", "length"),
    *MEASURES,
]
_SCHEMA = pa.schema(
    (name, pa.string() if name == "pack" else row_schema().field(name).type)
    for name in ["input_hash", *RESULT_COLUMNS]
)
_SALVAGE_FILE = "salvage.arrow"


def salvage(job: Job, published: list[pa.Table]) -> None:
    """Lists, for Ingest, each converted example whose bytes are whole.

    Rejections are not kept, since their cause (a permission, say) may be gone.

    Args:
        published: The rows of an old dataset's examples, with places in packs.
    """
    tables = [table.select(_SCHEMA.names).cast(_SCHEMA) for table in published]
    tables = [table.filter(~lacks_measures(job.recipe)) for table in _finished_rows(job) + tables]
    if any(table.num_rows for table in tables):
        write_table(job.path(_SALVAGE_FILE), _each_example_once(pa.concat_tables(tables)))
    else:
        storage.remove(job.path(_SALVAGE_FILE))


def find_salvaged(job: Job, input_hashes: Sequence[int]) -> dict[int, list[tuple[Any, ...]]]:
    """For each input hash that was converted before, its rows as RESULT_COLUMNS."""
    entry = storage.stat(job.path(_SALVAGE_FILE))
    if entry is None:
        return {}
    table, known = _load(job.path(_SALVAGE_FILE), entry.version)
    wanted = np.unique(np.array(input_hashes, np.uint64))
    spans = map(range, known.searchsorted(wanted, "left"), known.searchsorted(wanted, "right"))
    indices = [index for span in spans for index in span]
    taken = table.take(pa.array(indices, pa.int64()))
    found: dict[int, list[tuple[Any, ...]]] = {}
    for row in zip(*(column.to_pylist() for column in taken.columns), strict=True):
        found.setdefault(row[0], []).append(row[1:])
    return found


@functools.lru_cache(maxsize=1)
def _load(path: str, version: str) -> tuple[pa.Table, np.ndarray]:
    table = map_table(path)
    return table, table["input_hash"].to_numpy()


def _each_example_once(table: pa.Table) -> pa.Table:
    """In order of input hash and window. A repeated row, or a retry, has converted some twice."""
    input_hashes, windows = table["input_hash"].to_numpy(), table["window"].to_numpy()
    order = np.lexsort((windows, input_hashes))
    is_new = np.append(True, (np.diff(input_hashes[order]) != 0) | (np.diff(windows[order]) != 0))
    return table.take(order[is_new]).combine_chunks()


def _paths(job: Job, folder: str, ending: str) -> list[str]:
    if storage.stat(job.path(folder)) is None:
        return []
    names = [entry.name for entry in storage.list_folder(job.path(folder))]
    return [job.path(f"{folder}/{name}") for name in names if name.endswith(ending)]


def _finished_rows(job: Job) -> list[pa.Table]:
    # A store shows no object until it is whole, and before a restart the packs were checked.
    is_trusted = job.restarted or storage.is_remote(job.work)
    whole = []
    for path in _paths(job, "packs", ".pack"):
        if is_trusted or is_whole_pack(path):
            whole.append(path.removeprefix(job.path("")))
        else:
            storage.remove(path)
    tables = []
    paths = _paths(job, "rows", ".rows")
    for path, table in zip(paths, storage.map_ahead(read_sealed, paths), strict=True):
        if table is None or table.schema != row_schema():
            storage.remove(path)
            continue
        table = table.select(_SCHEMA.names).cast(_SCHEMA)
        tables.append(table.filter(pc.is_in(table["pack"], pa.array(whole, pa.string()))))
    return tables
