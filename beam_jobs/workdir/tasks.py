"""Tasks: the plan, cut into the tables that Augment, Assemble and Analyze each work from."""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.workdir.job import Job

if TYPE_CHECKING:
    from beam_jobs.plan import Plan

_PLACE = ["pack", "offset", "length"]
_FEWEST_TASKS = 48
_TASK_BYTES = 64_000_000
_RECORD_COST_BYTES = 4_000
_ANALYSIS_ROWS = 100_000


class Tasks:
    """The planned records, joined to the rows that they come from."""

    def __init__(self, rows: pa.Table, plan: "Plan", job: Job) -> None:
        self._plan, self._job, self._records = plan, job, plan.records
        # A `Shape`: media that has no width has one value in each of its frames.
        widths = pc.max_element_wise(rows["width_px"], pa.scalar(1, pa.int32()))
        # Each column becomes one chunk, which may pass 2 GB. Taking from several chunks would
        # join them anew each time.
        columns = {name: rows[name] for name in [*_PLACE, "input_hash"]} | {
            "source": _record_sources(rows).cast(pa.large_string()),
            "kept": rows["kept"].cast(pa.large_binary()),
            "label": plan.label_ids,
            "height": pc.divide(rows["count"], widths),
            "width": widths,
        }
        if plan.task == "labels":
            columns["labels"] = plan.labels_ids
        self._annotations = [] if plan.annotation_ids is None else ["annotation_ids"]
        columns |= dict.fromkeys(self._annotations, plan.annotation_ids)
        self._rows = pa.table(columns).unify_dictionaries().combine_chunks()
        has_ops = bool(job.recipe.augment.ops)
        self._is_made = self._records.mirrored | ((self._records.draw > 0) & has_ops)
        # The records whose media reach Assemble from Augment, and not straight from a pack.
        self._is_sent = self._is_made | job.shuffles_records

    def sent_count(self) -> int:
        return int(self._is_sent.sum())

    def planned_bytes(self) -> tuple[int, int]:
        """The media of all records, and of the augmented ones, at their originals' sizes."""
        lengths = self._rows["length"].to_numpy()[self._records.row]
        return int(lengths.sum()), int(lengths[self._is_made].sum())

    def shard_tasks(self) -> Iterator[pa.Table]:
        """For each shard, its records in their order."""
        records = self._records
        starts = np.cumsum([0] + [shard.examples for shard in self._plan.shards])
        order = np.empty(len(records.row), np.int64)
        order[starts[records.shard] + records.position] = np.arange(len(order))
        for picked in np.split(order, starts[1:-1]):
            yield self._table(picked, self._rows.column_names, ["id", "copy"]).append_column(
                "sent", pa.array(self._is_sent[picked])
            )

    def copy_tasks(self) -> Iterator[pa.Table]:
        """Tasks of about equal work. All copies of an example are in one, and lie together."""
        records = self._records
        picked = np.flatnonzero(self._is_sent)
        if not len(picked):
            return
        rows = records.row[picked]
        if self._job.shuffles_records:
            packs = self._rows["pack"].chunk(0).indices.to_numpy()[rows]
            offsets = self._rows["offset"].to_numpy()[rows]
            order = np.lexsort((records.copy[picked], rows, offsets, packs))
            cuts = np.flatnonzero(np.diff(packs[order])) + 1
        else:
            # By input hash, not by pack, so that a resumed build makes the same tasks.
            order = np.lexsort(
                (records.copy[picked], rows, self._rows["input_hash"].to_numpy()[rows])
            )
            cuts = _even_cuts(rows[order], self._rows["length"].to_numpy()[rows[order]])
        for task in np.split(picked[order], cuts):
            yield self._table(
                task,
                [*_PLACE, "source", "kept", "input_hash", "height", "width", *self._annotations],
                ["draw", "mirrored", "shard", "position"],
            ).append_column("made", pa.array(self._is_made[task]))

    def analysis_tasks(self, measures: pa.Table, missing: list[str]) -> Iterator[pa.Table]:
        """The training originals (all, if no split is called train), in order of source."""
        names, ids = self._plan.split_names, self._plan.split_ids
        table = measures.select(
            ["count", "sums", "squares", "mel_count", "mel_sums", "mel_squares"]
        )
        for name in ("source", "label", "kept"):
            table = table.append_column(name, self._rows[name])
        table = table.filter(ids == names.index("train") if "train" in names else ids >= 0)
        table = table.sort_by("source").replace_schema_metadata({"missing": json.dumps(missing)})
        for start in range(0, table.num_rows, _ANALYSIS_ROWS):
            yield table.slice(start, _ANALYSIS_ROWS)

    def _table(self, picked: np.ndarray, of_rows: list[str], of_records: list[str]) -> pa.Table:
        table = self._rows.select(of_rows).take(self._records.row[picked])
        # A dictionary of all packs would be written again into each task.
        packs = table["pack"].cast(pa.string())
        table = table.set_column(table.column_names.index("pack"), "pack", packs)
        for name in of_records:
            table = table.append_column(name, pa.array(getattr(self._records, name)[picked]))
        return table


def _record_sources(rows: pa.Table) -> pa.ChunkedArray:
    """A window's times count from the file's start, so they replace those of its segment."""
    source = rows["source"]
    is_segment = pc.or_(pc.is_valid(rows["start_s"]), pc.is_valid(rows["end_s"]))
    is_replaced = pc.and_(is_segment, pc.not_equal(rows["fragment"], ""))
    if pc.any(is_replaced).as_py():
        source = pc.if_else(
            is_replaced, pc.replace_substring_regex(source, "#t=[^#]*$", ""), source
        )
    return pc.binary_join_element_wise(source, rows["fragment"], "")


def _even_cuts(rows: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Where to cut into tasks of equal copies × bytes, but never within one row's copies."""
    cost = np.cumsum(lengths + _RECORD_COST_BYTES)
    tasks = max(_FEWEST_TASKS, math.ceil(cost[-1] / _TASK_BYTES))
    starts = np.flatnonzero(np.diff(rows)) + 1
    task_before = (cost[starts - 1] / cost[-1] * tasks).astype(np.int64)
    return starts[np.diff(task_before, prepend=0) > 0]
