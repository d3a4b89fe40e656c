"""Parquet, read in batches."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_jobs.errors import BuildError
from beam_jobs.sources.tables.table import Table, TableRow, flattened, unreadable
from readers import io as storage

_FAILURES = (pa.ArrowException, OSError, ValueError, OverflowError, KeyError)


def read_parquet(path: str) -> Table:
    try:
        with storage.open_read(path) as file:
            schema = pq.ParquetFile(file).schema_arrow
            columns = [name for field in schema for name in _names(field)]
    except _FAILURES as error:
        raise _damaged(path, error) from None
    # Hugging Face embeds a file as {"bytes": ..., "path": ...}.
    embedded = next((c.removesuffix(".bytes") for c in columns if c.endswith(".bytes")), None)
    if embedded:
        columns = list(dict.fromkeys([*columns, "path", "data"]))
    repeated = frozenset(name for name, count in Counter(schema.names).items() if count > 1)
    return Table(columns, _rows(path, embedded, "data" in columns), repeated=repeated)


def _names(field: pa.Field) -> Iterator[str]:
    name = field.name.strip()
    yield name
    if pa.types.is_struct(field.type):
        yield from (f"{name}.{inner}" for part in field.type for inner in _names(part))


def _rows(path: str, embedded: str | None, holds_files: bool) -> Iterator[TableRow]:
    try:
        with storage.open_read(path) as file:
            table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            batches = table.iter_batches(32 if holds_files else 2048, use_threads=False)
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, cells in enumerate(rows, 1):
                row: dict[str, Any] = flattened(cells)
                if embedded:
                    row["data"] = row.get(f"{embedded}.bytes")
                    row["path"] = row.get(f"{embedded}.path") or row.get("path")
                yield f"row {number}", row, ""
    except _FAILURES as error:
        raise _damaged(path, error) from None


def _damaged(path: str, error: Exception) -> BuildError:
    cause = f"this Parquet file cannot be read ({str(error).strip().rstrip('.')})"
    return unreadable(path, cause, "Copy or export it again")
