"""Arrow columns as NumPy arrays, and back.

Text is worked on chunk by chunk, since a whole column may pass the 2 GB that one array can hold.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.plan.draws import hash_pieces

Column: TypeAlias = pa.Array | pa.ChunkedArray

_HASHED_AT_ONCE = 1 << 14


def chunks_of(column: Column) -> list[pa.Array]:
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return [chunk for chunk in chunks if len(chunk)]


def numbers(column: Column, missing: float = 0) -> np.ndarray:
    """A writable copy of a numeric or boolean column, with `missing` for null."""
    if column.null_count:
        column = column.fill_null(pa.scalar(missing).cast(column.type))
    return np.require(column.to_numpy(zero_copy_only=False), requirements="W")


def is_empty(column: Column) -> bool:
    return bool(column.null_count == len(column))


def lengths(column: Column) -> np.ndarray:
    """The bytes in each text, or the items in each list. 0 for null."""
    is_list = pa.types.is_list(column.type)
    return numbers(pc.list_value_length(column) if is_list else pc.binary_length(column))


def owners(lists: Column) -> np.ndarray:
    """The row of each item of the lists."""
    return np.repeat(np.arange(len(lists), dtype=np.int32), lengths(lists))


def as_lists(rows: np.ndarray, items: np.ndarray | pa.Array, count: int) -> pa.ListArray:
    """`count` lists of the items, whose `rows` ascend."""
    offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=count)))
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items)


def encode(column: Column) -> tuple[np.ndarray, pa.Array]:
    """Each text's position among the distinct texts (-1 for null), and those, in no set order."""
    if is_empty(column):
        return np.full(len(column), -1, np.int32), texts([])
    chunks = chunks_of(column.dictionary_encode())
    return numbers(pa.chunked_array([c.indices for c in chunks]), -1), chunks[-1].dictionary


def hash_texts(column: Column) -> np.ndarray:
    """A 64-bit hash of each text."""
    hashes = np.empty(len(column), np.uint64)
    done = 0
    for chunk in chunks_of(column):
        for start in range(0, len(chunk), _HASHED_AT_ONCE):
            offsets = _offsets(chunk.slice(start, _HASHED_AT_ONCE))
            data = memoryview(chunk.buffers()[2] or b"")[offsets[0] : offsets[-1]]
            hashes[done : done + len(offsets) - 1] = hash_pieces(data, offsets - offsets[0])
            done += len(offsets) - 1
    return hashes


def pick(column: Column, rows: np.ndarray | Sequence[int]) -> list[Any]:
    """The Python values in some rows."""
    rows = np.asarray(rows, np.int64)
    order = np.argsort(rows)
    ascending = rows[order]
    chunks = chunks_of(column)
    starts = np.cumsum([0, *map(len, chunks)])
    cuts = np.searchsorted(ascending, starts)
    found: list[Any] = []
    for at in np.flatnonzero(np.diff(cuts)).tolist():
        found += chunks[at].take(ascending[cuts[at] : cuts[at + 1]] - starts[at]).to_pylist()
    return [found[place] for place in np.argsort(order).tolist()]


def decode(codes: np.ndarray, names: pa.Array) -> pa.Array:
    """The inverse of `encode`."""
    return names.take(pa.array(codes, mask=codes < 0))


def _offsets(chunk: pa.Array) -> np.ndarray:
    return np.frombuffer(chunk.buffers()[1], np.int32, len(chunk) + 1, chunk.offset * 4)


def texts(values: Sequence[str]) -> pa.Array:
    return pa.array(values, pa.string())
