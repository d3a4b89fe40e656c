"""Gathers a batch's rows. One recording may have a million, so they are held in Arrow's form."""

import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.media.medium import Converted, Skipped
from beam_jobs.model import MEASURES, Input, Measures, row_schema
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.packs import Place
from beam_jobs.workdir.salvage import RESULT_COLUMNS
from readers.format.features import plain_feature

_HELD_ROWS = 4096
_ROLE_COLUMNS = [
    *("source", "split", "label", "labels", "group"),
    *("start_s", "end_s", "kept", "path", "input_hash"),
]
_measure_values = operator.attrgetter(*MEASURES)
_ANNOTATION_LABELS = RESULT_COLUMNS.index("annotation_labels")
_NO_MEASURES = _measure_values(Measures())


class Rows:
    """Takes what becomes of each input, by its index, in any order."""

    def __init__(
        self, inputs: Sequence[Input], input_hashes: Sequence[int], recipe: Recipe
    ) -> None:
        self._inputs, self._hashes = inputs, input_hashes
        self._kept = [(n, plain_feature(type_)) for n, type_ in sorted(recipe.columns.keep.items())]
        self._held: list[tuple[Any, ...]] = []
        self._tables: list[pa.Table] = []
        self._owners: list[int] = []
        self._windows = [0] * len(inputs)
        self._skipped_at: dict[int, int] = {}

    def add_example(self, index: int, made: Converted, place: Place) -> None:
        head = (made.fragment, self._windows[index], "kept", "", made.kind)
        self._windows[index] += 1
        self.add(index, head + place + _measure_values(made.measures))

    def skip(self, index: int, why: Skipped) -> None:
        """Withdraws the input's earlier rows."""
        reason, origin = why.reason, self._inputs[index].origin
        if origin and origin not in reason:
            reason = f"{reason} ({origin})"
        reason = reason.encode(errors="backslashreplace").decode()
        self._skipped_at[index] = len(self._owners)
        self.add(index, ("", 0, why.status, reason, why.kind, "", 0, 0, *_NO_MEASURES))

    def add(self, index: int, result: tuple[Any, ...]) -> None:
        """`result` is in the order of RESULT_COLUMNS."""
        item, kept = self._inputs[index], b""
        if item.kept:
            kept = b"".join([type_.encode(name, item.kept.get(name)) for name, type_ in self._kept])
        labels = item.labels
        if item.is_annotated:
            labels = tuple(dict.fromkeys(result[_ANNOTATION_LABELS]))
        roles = (item.source, item.split, item.label, labels, item.group, item.start_s)
        self._held.append(
            (*roles, item.end_s, kept, os.fsencode(item.path), self._hashes[index], *result)
        )
        self._owners.append(index)
        if len(self._held) == _HELD_ROWS:
            self._flush()

    def table(self) -> pa.Table:
        """In the order of the inputs."""
        self._flush()
        owners, first = np.array(self._owners, np.int64), np.zeros(len(self._inputs), np.int64)
        first[list(self._skipped_at)] = list(self._skipped_at.values())
        order = np.argsort(owners, kind="stable")
        order = order[order >= first[owners[order]]]
        columns = pa.concat_tables(self._tables).unify_dictionaries().columns
        self._tables.clear()
        if not np.array_equal(order, np.arange(len(owners))):
            # One by one, so that no second copy of them all is held.
            for at in range(len(columns)):
                columns[at] = columns[at].take(order)
        return pa.Table.from_arrays(columns, schema=row_schema())

    def _flush(self) -> None:
        values = dict(
            zip(_ROLE_COLUMNS + RESULT_COLUMNS, zip(*self._held, strict=True), strict=False)
        )
        arrays = [pa.array(values.get(field.name, ()), field.type) for field in row_schema()]
        self._tables.append(pa.Table.from_arrays(arrays, schema=row_schema()))
        self._held = []
