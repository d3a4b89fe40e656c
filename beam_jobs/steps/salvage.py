"""Finds the conversions that need not be done again: a stopped build's, and an old dataset's."""

import functools
import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs import storage
from beam_jobs.dataset.catalog import read_catalog
from beam_jobs.dataset.folder import check_updatable, is_whole_shard, read_manifest
from beam_jobs.model import MEASURES, row_schema
from beam_jobs.workdir.arrow_files import map_table, read_sealed, write_table
from beam_jobs.workdir.job import WORK_FOLDER, Job
from beam_jobs.workdir.packs import is_whole_pack
from readers.format.framing import HEADER_BYTES, decompressing
from readers.format.index import decode_index, index_file

RESULT_COLUMNS = [
    *("fragment", "window", "status", "reason", "kind", "pack", "offset", "length"),
    *MEASURES,
]
_SCHEMA = pa.schema(
    (name, pa.string() if name == "pack" else row_schema().field(name).type)
    for name in ["input_hash", *RESULT_COLUMNS]
)
_SALVAGE_FILE = "salvage.arrow"


def salvage(job: Job, *, checked: bool = False, alone: bool = True) -> None:
    """Lists, for Ingest, each converted example whose bytes are whole. Runs before the pipeline.

    Rejections are not kept, since their cause (a permission, say) may be gone.

    Args:
        checked: This process has checked the packs already, and has since written the others.
        alone: False on a cluster, where a late twin of this call may find the build under way,
            and so must remove nothing of it.
    """
    if alone:
        _remove_leftovers(job)
    tables = _finished_rows(job, checked, alone) + (_published_rows(job) if job.update else [])
    if any(table.num_rows for table in tables):
        write_table(job.path(_SALVAGE_FILE), _each_example_once(pa.concat_tables(tables)))
    else:
        storage.remove(job.path(_SALVAGE_FILE))


def find_salvaged(job: Job, stamps: Sequence[int]) -> dict[int, list[tuple[Any, ...]]]:
    """For each stamp that was converted before, its rows as RESULT_COLUMNS."""
    entry = storage.stat(job.path(_SALVAGE_FILE))
    if entry is None:
        return {}
    table, known = _load(job.path(_SALVAGE_FILE), entry.version)
    wanted = np.unique(np.array(stamps, np.uint64))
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
    """In order of stamp and window. A repeated row, or a retry, has converted some twice."""
    stamps, windows = table["input_hash"].to_numpy(), table["window"].to_numpy()
    order = np.lexsort((windows, stamps))
    is_new = np.append(True, (np.diff(stamps[order]) != 0) | (np.diff(windows[order]) != 0))
    return table.take(order[is_new]).combine_chunks()


def _remove_leftovers(job: Job) -> None:
    """What a stopped build wrote that no other can use, and that takes up room."""
    storage.remove_tree(job.path("orders"))
    for entry in list(storage.list_tree(job.work)):
        if entry.name.endswith(".partial"):
            storage.remove(job.path(entry.name))


def _names(job: Job, folder: str) -> list[str]:
    if storage.stat(job.path(folder)) is None:
        return []
    return [f"{folder}/{entry.name}" for entry in storage.list_folder(job.path(folder))]


def _finished_rows(job: Job, checked: bool, alone: bool) -> list[pa.Table]:
    whole = []
    for name in _names(job, "packs"):
        if name.endswith(".pack") and (checked or is_whole_pack(job.path(name))):
            whole.append(name)
        elif alone:
            storage.remove(job.path(name))
    tables = []
    paths = [job.path(name) for name in _names(job, "rows") if alone or name.endswith(".rows")]
    for path, table in zip(paths, storage.map_ahead(read_sealed, paths), strict=True):
        if table is None or table.schema != row_schema():
            storage.remove(path)
            continue
        table = table.select(_SCHEMA.names).cast(_SCHEMA)
        tables.append(table.filter(pc.is_in(table["pack"], pa.array(whole, pa.string()))))
    return tables


def _published_rows(job: Job) -> list[pa.Table]:
    """The old dataset's originals. A record ends with its media, so a shard serves as a pack."""
    manifest = read_manifest(job.out)
    if manifest is None:
        return []
    check_updatable(job.out, manifest)
    catalog = read_catalog(job.out)
    catalog = catalog.filter(pc.equal(catalog["status"], "kept"))
    shards = [shard for split in manifest["splits"].values() for shard in split["shards"]]
    numbers = pc.index_in(catalog["shard"], pa.array([shard["file"] for shard in shards]))
    numbers = numbers.fill_null(-1).to_numpy()

    packs = [""] * (len(shards) + 1)
    starts = np.cumsum([0] + [shard["examples"] for shard in shards])
    ends = np.zeros(starts[-1] + 1, np.int64)
    for number, shard in enumerate(shards):
        if found := _open_shard(job, shard, manifest["compression"]):
            packs[number], ends[starts[number] : starts[number + 1]] = found
    record_ends = ends[np.where(numbers < 0, -1, starts[numbers] + catalog["position"].to_numpy())]

    stamps = catalog["input_hash"].to_numpy()
    usable = ~np.isin(stamps, stamps[record_ends == 0])
    columns = {
        "pack": pa.array(packs).take(numbers % len(packs)),
        "offset": record_ends - catalog["length"].to_numpy(),
        "reason": pa.repeat("", catalog.num_rows),
    }
    arrays = [columns[name] if name in columns else catalog[name] for name in _SCHEMA.names]
    return [pa.Table.from_arrays(arrays, schema=_SCHEMA).filter(usable)]


def _open_shard(job: Job, shard: dict[str, Any], compression: str) -> tuple[str, np.ndarray] | None:
    """A whole shard's name as a pack, and where each of its records ends."""
    path, index_path = f"{job.out}/{shard['file']}", f"{job.out}/{index_file(shard['file'])}"
    if not is_whole_shard(job.out, shard):
        return None
    index = decode_index(storage.read_bytes(index_path), index_path)
    ends = index["offset"].astype(np.int64) + HEADER_BYTES + index["length"]
    if compression == "none" and job.work == f"{job.out}/{WORK_FOLDER}":
        return f"../{shard['file']}", ends
    name = f"old/{shard['file']}"
    with (
        storage.open_read(path) as file,
        decompressing(file, compression, path) as records,
        storage.open_write(job.path(name)) as copy,
    ):
        shutil.copyfileobj(records, copy, 1 << 20)
    return name, ends
