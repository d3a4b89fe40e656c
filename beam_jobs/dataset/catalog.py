"""catalog.parquet: what `--update` needs to know of each example and input, past and present."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from beam_jobs.dataset.folder import CATALOG_FILE
from beam_jobs.errors import BuildError
from beam_jobs.model import MEASURES, row_schema
from beam_jobs.plan import Plan, columns
from readers import io as storage
from readers.format.manifest import shard_file

PLACED_COLUMNS = [
    *("source", "content_high", "content_low", "file_hash", "group", "split", "named_split"),
    "pair_hash",
]

_FROM_ROWS = [
    *("source", "fragment", "window", "status", "kind", "label", "group", "input_hash", "length"),
    *MEASURES,
]
_ORDER = [
    *("source", "input_hash", "window", "shard", "position", "label", "group", "content_low"),
    *("file_hash", "split", "named_split"),
]
# What format 1 calls these columns.
_FILE_NAMES = {"input_hash": "stamp", "phash": "look"}
_HASHES = ["kept_hash", "labels_hash"]
# The first release did not write these, and they are read as null.
_ADDED = [*_HASHES, *MEASURES[MEASURES.index("remarks") :]]
_PARTS = 8
_FEWEST_PART_ROWS = 1000


def make_catalog(rows: pa.Table, plan: Plan, old: pa.Table | None) -> pa.Table:
    """Ingest's rows with their splits and their originals' places.

    Sources, contents and groups that have left stay as "removed", so that they return to their
    split if they come back.
    """
    records = plan.records
    is_original = records.copy == 0
    shards = np.full(rows.num_rows, -1)
    positions = np.full(rows.num_rows, -1)
    shards[records.row[is_original]] = records.shard[is_original]
    positions[records.row[is_original]] = records.position[is_original]
    files = [shard_file(shard.split, shard.index, shard.count) for shard in plan.shards]
    labels = pc.binary_join(rows["labels"], "\0").fill_null("")
    catalog = (
        rows.select(_FROM_ROWS)
        .append_column("split", columns.decode(plan.source_split_ids, pa.array(plan.split_names)))
        .append_column("named_split", rows["split"])
        .append_column("shard", columns.decode(shards, pa.array(files)))
        .append_column("position", pa.array(positions))
        .append_column("kept_hash", pa.array(columns.hash_texts(rows["kept"])))
        .append_column("labels_hash", pa.array(columns.hash_texts(labels)))
    )
    if old is None:
        return catalog
    return pa.concat_tables([catalog, _removed(old, catalog)], promote_options="default")


def count_changes(
    old: pa.Table, new: pa.Table, old_recipe: Mapping[str, Any], recipe: Mapping[str, Any]
) -> dict[str, int]:
    """How many inputs were added, changed, removed and, if any, renamed.

    What differs only because the recipe does is no change of an input.
    """
    compared = ["source", "file_hash", "label", "labels_hash"]
    if all(old_recipe.get(key) == recipe[key] for key in ("source", "columns")):
        compared += ["group", "named_split", "kept_hash"]
    if all(old_recipe.get(key) == recipe.get(key) for key in ("audio", "image", "mask", "boxes")):
        compared += ["content_low", "mask_hash"]
    compared = [
        name for name in compared if name not in _ADDED or pc.any(pc.is_valid(old[name])).as_py()
    ]
    old, new = (table.filter(pc.field("status") != "removed") for table in (old, new))
    before, after = (table.filter(pc.field("window") == 0) for table in (old, new))
    changed = _without(after, before, compared).num_rows
    if "mask_hash" in compared and old_recipe.get("events") == recipe.get("events"):
        # An event that was edited may lie in any window.
        edited = _without(new, old, ["source", "window", "mask_hash"])["source"]
        others = after.filter(pc.invert(pc.is_in(after["source"], edited)))
        changed = after.num_rows - others.num_rows + _without(others, before, compared).num_rows
    come, gone = _without(after, before, ["source"]), _without(before, after, ["source"])
    arrived, left = (Counter(filter(None, t["file_hash"].to_pylist())) for t in (come, gone))
    renamed = (arrived & left).total()
    return {
        "added": come.num_rows - renamed,
        "changed": changed - come.num_rows,
        "removed": gone.num_rows - renamed,
    } | ({"renamed": renamed} if renamed else {})


def write_catalog(path: str, catalog: pa.Table) -> None:
    """In order of source. It is sorted a part at a time: a whole copy would be Plan's peak."""
    order = pc.sort_indices(catalog, [(name, "ascending") for name in _ORDER])
    catalog = catalog.rename_columns([_FILE_NAMES.get(name, name) for name in catalog.column_names])
    size = max(_FEWEST_PART_ROWS, -(-len(order) // _PARTS))
    parts = (catalog.take(order[start : start + size]) for start in range(0, len(order), size))
    write_parquet(path, catalog.schema, parts)


def write_parquet(path: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    with (
        storage.open_write(path) as file,
        pq.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for part in parts:
            # Chunk boundaries follow the workers' batches, and would show in the file's bytes.
            writer.write_table(part.combine_chunks())


def read_catalog(out: str) -> pa.Table:
    path = f"{out}/{CATALOG_FILE}"
    try:
        data = pa.BufferReader(storage.read_bytes(path))
        file = pq.ParquetFile(data, page_checksum_verification=True)
        names = [*_FROM_ROWS, "split", "named_split", "shard", "position", *_HASHES]
        absent = [name for name in _ADDED if name not in file.schema_arrow.names]
        names = [name for name in names if name not in absent]
        table = file.read([_FILE_NAMES.get(name, name) for name in names], use_threads=False)
        table = table.rename_columns(names)
        for name in absent:
            type_ = pa.uint64() if name in _HASHES else row_schema().field(name).type
            table = table.append_column(name, pa.nulls(table.num_rows, type_))
        pairs = table["pair_hash"].fill_null(0)
        return table.set_column(table.column_names.index("pair_hash"), "pair_hash", pairs)
    except (OSError, pa.ArrowException) as error:
        raise BuildError(
            f"{path}: cannot be read ({error}), and --update needs it to keep each source in its "
            "split. Copy it again, or split afresh with --overwrite."
        ) from None


def _removed(old: pa.Table, new: pa.Table) -> pa.Table:
    placed = old.filter(pc.is_valid(old["split"])).select(PLACED_COLUMNS)
    removed = _without(placed, new, PLACED_COLUMNS)
    return removed.append_column("status", pa.repeat("removed", removed.num_rows))


def _without(table: pa.Table, other: pa.Table, names: list[str]) -> pa.Table:
    """The rows of `table` whose values under `names` are in no row of `other`."""

    def keys(of: pa.Table) -> pa.ChunkedArray:
        columns = [of[name].cast(pa.string()).fill_null("\1") for name in names]
        return pc.binary_join_element_wise(*columns, "\0")

    return table.filter(pc.invert(pc.is_in(keys(table), keys(other))))
