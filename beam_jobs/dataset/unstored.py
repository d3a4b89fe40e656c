"""Inputs that an earlier version decoded and left out, such as duplicates and dropped ones.

A plan needs only their measures, which the catalog has. So while a dataset is being mended they
get rows with no pack, and one is decoded only if the plan takes it back in.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.dataset.catalog import read_catalog, read_inputs
from beam_jobs.dataset.folder import read_manifest
from beam_jobs.errors import BuildError
from beam_jobs.plan import Plan, columns
from beam_jobs.plan.fixes import DROPPED
from beam_jobs.workdir.job import Job


def is_mending(job: Job) -> bool:
    """Whether an update has or had fixes, and no other key changes. One that does may take many
    inputs back in, which is work for all workers and not for Plan alone.
    """
    manifest = read_manifest(job.out)
    if manifest is None or not job.recipe.augment.keep_original:
        return False
    old, new = dict(manifest["recipe"]), job.recipe.to_dict()
    has_fixes = bool(job.recipe.source.fixes or old["source"].get("fixes"))
    for recipe in (old, new):
        recipe["source"] = recipe["source"] | {"fixes": None}
    return has_fixes and old == new


def ignored_rows(out: str) -> list[pa.Table]:
    """The catalog's rows of the files that were opened and found to be no media."""
    rows = read_catalog(out).filter(pc.field("status") == "ignored")
    try:
        inputs = read_inputs(out, ["source", "status", "reason"])
    except BuildError:
        # The update writes that file again.
        return []
    is_dropped = pc.starts_with(pc.field("reason"), DROPPED)
    inputs = inputs.filter((pc.field("status") == "ignored") & ~is_dropped)
    reasons = inputs["reason"].take(pc.index_in(rows["source"], inputs["source"]))
    more = {"reason": reasons, "pack": pa.repeat("", len(rows)), "offset": pa.repeat(0, len(rows))}
    rows = pa.table({name: rows[name] for name in rows.column_names} | more)
    return [rows.filter(reasons.is_valid())]


def returning_hashes(rows: pa.Table, plan: Plan) -> set[int]:
    """Of the inputs that have a record in the plan, and no bytes."""
    is_packless = columns.numbers(pc.equal(rows["pack"], ""))
    wanted = np.flatnonzero(is_packless & (plan.split_ids >= 0))
    return set(columns.pick(rows["input_hash"], wanted))


def without_packless_pairs(chosen: dict[str, Any]) -> dict[str, Any]:
    """The report still lists such inputs, but cannot show them."""
    pairs = [pair for pair in chosen["pairs"] if all(item["place"][0] for item in pair["items"])]
    return chosen | {"pairs": pairs}
