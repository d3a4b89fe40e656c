"""Parquet, read in batches, with what Hugging Face adds: class names and embedded files."""

import contextlib
import json
import posixpath
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_jobs.errors import BuildError, Rejected
from beam_jobs.members import Cell
from beam_jobs.sources.box_cells import nested
from beam_jobs.sources.files import File
from beam_jobs.sources.tables.table import Hints, Table, TableRow, flattened, unreadable

_FAILURES = (pa.ArrowException, OSError, ValueError, OverflowError, KeyError)


def read_parquet(path: str, hints: Hints, origin: File | None = None) -> Table:
    """Given the file as `origin`, embedded files are not read, and their cells are `File`s."""
    try:
        with hints.files.open(path) as file:
            schema = pq.ParquetFile(file).schema_arrow
            columns = [name for field in schema for name in _names(field)]
    except _FAILURES as error:
        raise _damaged(path, error) from None
    # Hugging Face embeds a file as {"bytes": ..., "path": ...}.
    embedded = [name.removesuffix(".bytes") for name in columns if name.endswith(".bytes")]
    if embedded:
        columns = list(dict.fromkeys([*columns, "path", *["data"] * (origin is None)]))
    repeated = frozenset(name for name, count in Counter(schema.names).items() if count > 1)
    # A recipe may list the ids themselves as the classes, or keep them as numbers.
    classes = {
        column: names
        for column, names in _class_names(schema).items()
        if (not hints.classes or set(hints.classes) & set(names)) and column not in hints.numbers
    }
    rows = _named(_rows(path, hints, embedded, "data" in columns, origin), classes)
    return Table(columns, rows, repeated=repeated, classes=classes)


def _names(field: pa.Field) -> Iterator[str]:
    name = field.name.strip()
    yield name
    if pa.types.is_struct(field.type):
        yield from (f"{name}.{inner}" for part in field.type for inner in _names(part))


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    def within(feature: Any, column: str) -> Iterator[tuple[str, list[str]]]:
        if isinstance(feature, list):
            yield from within(feature[0], column)
        elif feature.get("_type") == "ClassLabel":
            yield column, [str(name) for name in feature["names"]]
        elif "_type" in feature:
            yield from within(feature.get("feature", {}), column)
        else:
            for name, inner in feature.items():
                yield from within(inner, f"{column}.{name}".removeprefix("."))

    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return dict(within(json.loads(schema.metadata[b"huggingface"])["info"]["features"], ""))
    return {}


def _rows(
    path: str, hints: Hints, embedded: list[str], holds_files: bool, origin: File | None
) -> Iterator[dict[str, Any]]:
    try:
        with hints.files.open(path) as file:
            table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            if origin and embedded:
                yield from _with_references(table, embedded, origin)
                return
            for batch in table.iter_batches(32 if holds_files else 2048, use_threads=False):
                for row in map(flattened, batch.to_pylist()):
                    if embedded:
                        row["data"] = row.get(f"{embedded[0]}.bytes")
                        row["path"] = row.get(f"{embedded[0]}.path") or row.get("path")
                    yield row
    except _FAILURES as error:
        raise _damaged(path, error) from None


def _with_references(table: Any, embedded: list[str], origin: File) -> Iterator[dict[str, Any]]:
    schema, number = table.schema_arrow, 0
    wanted = [f"{name}.path" if name in embedded else name for name in schema.names]
    for group in range(table.num_row_groups):
        sizes = _mean_sizes(table.metadata.row_group(group))
        batches = table.iter_batches(2048, [group], wanted, use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist())
        for at, row in enumerate(map(flattened, rows)):
            for column in embedded:
                row[column] = written = row.get(f"{column}.path")
                if size_bytes := sizes.get(leaf := f"{column}.bytes"):
                    # The embedded names may repeat, or be missing.
                    name = f"/{number}/{posixpath.basename(written or column)}"
                    cell = Cell(origin.place(), group, leaf, at)
                    path = f"{origin.path}/{column}{name}"
                    row[column] = File(
                        origin.name + name, path, size_bytes, origin.version, "", cell
                    )
            number += 1
            yield row | {"path": row[embedded[0]]}


def _mean_sizes(group: Any) -> dict[str, int]:
    """Of the columns that are not all null."""
    chunks = [group.column(at) for at in range(group.num_columns)]
    return {
        chunk.path_in_schema: 1 + chunk.total_uncompressed_size // max(group.num_rows, 1)
        for chunk in chunks
        if not (chunk.statistics and chunk.statistics.null_count == group.num_rows)
    }


def _named(rows: Iterator[dict[str, Any]], classes: dict[str, list[str]]) -> Iterator[TableRow]:
    """-1 is no class."""
    for number, row in enumerate(rows, 1):
        problem = ""
        for column, names in classes.items():
            outer, *keys = column.split(".")
            # A list of objects is not flattened.
            cell = row[column] if column in row else _within(row.get(outer), keys)
            given = cell if isinstance(cell, list) else [cell]
            ids = [id_ for id_ in given if isinstance(id_, int) and id_ >= 0]
            if max(ids, default=-1) >= len(names):
                problem = f"its {column} is {max(ids)}, and the schema names {len(names)} classes"
            elif isinstance(cell, list):
                row[column] = [names[id_] for id_ in ids]
            else:
                row[column] = names[ids[0]] if ids else None
        yield f"row {number}", row, problem


def _within(cell: Any, keys: list[str]) -> Any:
    with contextlib.suppress(Rejected):
        return nested(cell, keys)
    return None


def _damaged(path: str, error: Exception) -> BuildError:
    cause = f"this Parquet file cannot be read ({str(error).strip().rstrip('.')})"
    return unreadable(path, cause, "Copy or export it again")
