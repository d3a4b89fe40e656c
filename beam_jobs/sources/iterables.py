"""Rows that come from the user's own code."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from beam_jobs.errors import UsageError
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.finder import Finder
from beam_jobs.sources.gathering import gathered
from beam_jobs.sources.names import quoted, quoted_list
from beam_jobs.sources.parts import Part
from beam_jobs.sources.roles import check_columns
from beam_jobs.sources.row_reader import RowReader
from beam_jobs.sources.target_keys import check_targets, stranded_coordinates
from readers import io as storage

_ROW_SHAPE = (
    'A row is a dict such as {"path": "a.wav", "label": "cat"}, with "data": bytes if there is '
    "no file."
)

# One reader for each set of keys, so that a row reads the same whatever came before it.
_readers: dict[tuple[int, str, tuple[Any, ...]], RowReader] = {}


def rows_to_inputs(rows: Iterable[Mapping[str, Any]], recipe: Recipe) -> Iterator[Input | Notice]:
    """As `row_to_inputs`, but the boxes of one image may come in several rows."""
    notices = [*check_targets(recipe, recipe.source.kind), *stranded_coordinates(recipe, ())]
    yield from gathered((item for row in rows for item in _read(row, recipe)), recipe, notices)
    yield from notices
    for key in [key for key in _readers if key[0] == id(recipe)]:
        yield from _readers.pop(key).fields.events.notices("The rows", is_only_source=False)


def row_to_inputs(row: Mapping[str, Any], recipe: Recipe) -> Iterator[Input]:
    """Relative paths start at `source.root`, or else in the current folder.

    Raises:
        UsageError: This is not a row.
    """
    if isinstance(recipe.columns.boxes, tuple) and not recipe.source.rows_fn:
        raise UsageError(
            "Recipe key columns.boxes names four columns, but the rows of a PCollection are read "
            "one by one. Group them by image first, with a list of boxes in one column."
        )
    items = list(_read(row, recipe))
    yield from gathered(items, recipe, []) if items[1:] else items


def _read(row: Mapping[str, Any], recipe: Recipe) -> Iterator[Input]:
    if isinstance(row, str | os.PathLike):
        row = {"path": row}
    if not isinstance(row, Mapping):
        raise UsageError(f"Got a {type(row).__name__} as a row: {quoted(row)}. {_ROW_SHAPE}")
    data = row.get("data")
    if not isinstance(data, bytes | bytearray | memoryview | None):
        raise UsageError(
            f'A row\'s "data" is a {type(data).__name__}. It must be the bytes of an encoded '
            "file, such as a WAV or a JPEG."
        )
    reader = _reader_for(recipe, tuple(row))
    for item in reader.read({name: _plain(cell) for name, cell in row.items()}):
        if data is None and "path" not in reader.roles.given and item.status == "rejected":
            raise UsageError(f"A row with the keys {quoted_list(row)} names no file. {_ROW_SHAPE}")
        item.source = item.source or "(a row with no path)"
        missing = {key: c for key, c in reader.roles.missing.items() if ".keep." not in key}
        if missing and item.status == "kept":
            key, column = next(iter(missing.items()))
            item.status, item.data = "rejected", None
            item.reason = f"{key} names {quoted(column)}, but the row has only {quoted_list(row)}"
        yield item


def _plain(cell: Any) -> Any:
    """A tensor, or an array of no dimensions, as the Python value that it holds."""
    if not hasattr(cell, "__array__"):
        return cell
    if not hasattr(cell, "tolist") and hasattr(cell, "numpy"):
        cell = cell.numpy()
    # A NumPy scalar stays, since a float32 0.1 would become 0.10000000149.
    return cell.tolist() if hasattr(cell, "tolist") and hasattr(cell, "__iter__") else cell


def _reader_for(recipe: Recipe, keys: tuple[Any, ...]) -> RowReader:
    root = storage.absolute(recipe.source.root or ".")
    # A reader holds its recipe, so the id cannot pass to another while the entry lives.
    key = (id(recipe), root, keys)
    if (reader := _readers.get(key)) is None:
        check_columns(recipe)
        check_targets(recipe, recipe.source.kind)
        if len(_readers) >= 64:
            _readers.clear()
        has_arrays = recipe.image.dtype != "uint8"
        finder = Finder(root, recipe.source.kind, files_may_appear=True, has_arrays=has_arrays)
        reader = _readers[key] = RowReader(Part(root), recipe, finder)
    return reader
