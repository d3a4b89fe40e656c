"""Plan: reads every row, decides the dataset, and writes an order for each piece of later work."""

import dataclasses
import functools
import json
import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs import storage
from beam_jobs.dataset import catalog
from beam_jobs.dataset.features import planned_features
from beam_jobs.dataset.folder import CATALOG_FILE, read_manifest
from beam_jobs.dataset.skipped import SKIPPED_FILE, skipped_csv
from beam_jobs.dataset.statistics import describe
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.media import convert
from beam_jobs.model import Kind, Notice, row_schema
from beam_jobs.plan import Plan, Previous, plan_dataset
from beam_jobs.recipe.checks import check_for_kind, idle_keys
from beam_jobs.sources import unused_exclusions
from beam_jobs.steps.ingest import Ingested
from beam_jobs.steps.reporting import choose_exhibits
from beam_jobs.workdir.arrow_files import read_sealed, write_table
from beam_jobs.workdir.disk import check_room
from beam_jobs.workdir.hashes import Tally, total
from beam_jobs.workdir.job import STAGED_FOLDER, Job
from beam_jobs.workdir.tasks import Orders
from beam_jobs.workers import heartbeat
from readers.format.manifest import FORMAT_VERSION, shard_file

INPUTS_FILE = "inputs.parquet"


@dataclass(frozen=True)
class ShardOrder:
    number: int
    """Its place among the shards of all splits."""
    split: str
    file: str
    examples: int
    labelled: bool
    order_file: str


@dataclass
class Planned:
    """Names of files in the work folder, and little else."""

    kind: Kind
    made_from: str
    shards: list[ShardOrder]
    copy_orders: list[str]
    analysis_orders: list[str]
    draft_file: str
    """The manifest, as far as it is known before the shards are written."""
    exhibits_file: str
    """What the report is to show."""
    staged_files: list[str]


def plan_build(ingested: Iterable[Ingested], listed: Iterable[Tally], job: Job) -> Planned:
    heartbeat.tell("step", name="Planning")
    ingested, tally = list(ingested), total(listed)
    rows = _read_rows(ingested, tally, job)
    old_manifest = read_manifest(job.out) if job.update else None
    old_catalog = catalog.read_catalog(job.out) if old_manifest else None
    plan = _decide(rows, job, old_manifest, old_catalog)

    # The orders, the catalog and the table of inputs are each large, so one is held at a time.
    orders = Orders(rows, plan, job)
    _check_room(orders, job)
    draft = _draft_manifest(rows, plan, tally, job)
    # A twin of this attempt may number the packs differently, so each has its own folder.
    folder = f"orders/{uuid.uuid4().hex}"
    order_files = _write_all(orders.shard_orders(), f"{folder}/shard", job)
    copy_orders = _write_all(orders.copy_orders(), f"{folder}/copies", job)
    missing = [name for name, feature in draft["features"].items() if feature.get("missing")]
    analysis = orders.analysis_orders(missing) if job.transform else ()
    analysis_orders = _write_all(analysis, f"{folder}/analysis", job)
    copies = orders.sent_count()
    del orders

    new_catalog = catalog.make_catalog(rows, plan, old_catalog)
    if old_manifest:
        draft["parent"] = old_manifest["fingerprint"]
        draft["changes"] = catalog.count_changes(old_catalog, new_catalog)
    catalog.write_catalog(job.path(f"{STAGED_FOLDER}/{CATALOG_FILE}"), new_catalog)
    del new_catalog

    _stage_inputs(plan.inputs, job)
    storage.write_bytes(job.path(f"{folder}/draft.json"), json.dumps(draft).encode())
    planned = Planned(
        kind=plan.kind,
        made_from=draft["made_from"],
        shards=_shard_orders(plan, "label" in draft["features"], order_files),
        copy_orders=copy_orders,
        analysis_orders=analysis_orders,
        draft_file=f"{folder}/draft.json",
        exhibits_file=choose_exhibits(rows, plan, draft, folder, job),
        staged_files=[INPUTS_FILE, CATALOG_FILE, SKIPPED_FILE],
    )
    heartbeat.tell("planned", records=len(plan.records.row), copies=copies)
    return planned


def _read_rows(ingested: list[Ingested], listed: Tally, job: Job) -> pa.Table:
    paths = [job.path(item.rows_file) for item in ingested]
    read = (storage.map_ahead if storage.is_remote(job.work) else map)(read_sealed, paths)
    tables = [table for table in read if table is not None]  # A damaged file counts as lost.
    rows = pa.concat_tables(tables or [row_schema().empty_table()])
    reported = pc.sum(pc.equal(rows["window"], 0), min_count=0).as_py()
    if (reported, total(item.tally for item in ingested).digest) != (listed.count, listed.digest):
        raise BuildError(
            f"{listed.count:,} inputs were listed, but the {reported:,} that came through the "
            "runner are not the same. It lost or repeated some, so nothing is published. "
            "Run the same command again."
        )
    if not listed.count:
        raise BuildError("The source has no inputs. Check that it yields at least one row.")
    return rows


def _decide(
    rows: pa.Table, job: Job, old_manifest: dict[str, Any] | None, old_catalog: pa.Table | None
) -> Plan:
    previous = None
    if old_manifest and old_catalog is not None:
        placed = old_catalog.filter(pc.is_valid(old_catalog["split"]))
        placed = placed.select([*catalog.PLACED_COLUMNS, "status"])
        previous = Previous(old_manifest["classes"], placed)
    exact_hash = functools.partial(_exact_hash, job=job)
    try:
        return plan_dataset(rows, job.recipe, previous=previous, exact_hash=exact_hash)
    except UsageError:
        raise
    except BuildError as error:
        if not pc.any(pc.equal(rows["status"], "rejected")).as_py():
            raise
        path = job.path(SKIPPED_FILE)
        storage.write_bytes(path, _skipped_csv(rows))
        raise BuildError(f"{error}\nEvery skipped input is listed in {path}.") from None


def _exact_hash(path: bytes, job: Job) -> tuple[int, int]:
    return convert.exact_hash(os.fsdecode(path), job.recipe)


def _check_room(orders: Orders, job: Job) -> None:
    all_bytes, made_bytes = orders.planned_bytes()
    # Compression and cropping shrink records by an amount that is not known yet.
    shrinkage = 1 if job.recipe.shards.compression == "none" else 10
    needed_bytes = (all_bytes - made_bytes) / shrinkage + made_bytes / 2
    done_bytes = sum(entry.size_bytes for entry in storage.list_tree(job.path("shards")))
    check_room(job.work, needed_bytes - done_bytes)


def _draft_manifest(rows: pa.Table, plan: Plan, tally: Tally, job: Job) -> dict[str, Any]:
    described = describe(rows, plan, job.recipe)
    notices: list[Notice] = [
        *plan.notices,
        *described.pop("notices"),
        *sorted({*job.notices, *tally.notices}),
        *check_for_kind(job.recipe, plan.kind),
        *unused_exclusions(pc.unique(rows["reason"]).to_pylist(), job.recipe),
        *idle_keys(job.recipe, plan.kind, job.transform),
    ]
    notices.sort(key=lambda notice: notice.level != "warning")
    return {
        "format_version": FORMAT_VERSION,
        "fingerprint": "",
        "parent": None,
        "made_from": job.made_from(tally.digest),
        "kind": plan.kind,
        "classes": plan.classes,
        "compression": job.recipe.shards.compression,
        "features": planned_features(rows, plan, job.recipe),
        "recipe": job.recipe.to_dict(),
        "inputs": plan.counts,
        "notices": [dataclasses.asdict(notice) for notice in notices],
        **described,
    }


def _shard_orders(plan: Plan, labelled: bool, order_files: list[str]) -> list[ShardOrder]:
    orders = []
    for number, (shard, order_file) in enumerate(zip(plan.shards, order_files, strict=True)):
        file = shard_file(shard.split, shard.index, shard.count)
        orders.append(ShardOrder(number, shard.split, file, shard.examples, labelled, order_file))
    return orders


def _write_all(tables: Iterable[pa.Table], prefix: str, job: Job) -> list[str]:
    def write(numbered: tuple[int, pa.Table]) -> str:
        name = f"{prefix}-{numbered[0]:05d}.arrow"
        write_table(job.path(name), numbered[1])
        return name

    # A large build has thousands of these files, and in a store each means a wait.
    if storage.is_remote(job.work):
        return storage.in_parallel(write, enumerate(tables))
    return list(map(write, enumerate(tables)))


def _stage_inputs(inputs: pa.Table, job: Job) -> None:
    staged = job.path(STAGED_FOLDER)
    catalog.write_parquet(f"{staged}/{INPUTS_FILE}", inputs.schema, [inputs])
    storage.write_bytes(f"{staged}/{SKIPPED_FILE}", _skipped_csv(inputs))


def _skipped_csv(inputs: pa.Table) -> bytes:
    table = inputs.select(["source", "status", "reason"])
    table = table.filter(pc.not_equal(table["status"].cast(pa.string()), "kept"))
    return skipped_csv(sorted(zip(*(column.to_pylist() for column in table), strict=True)))
