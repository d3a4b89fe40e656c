"""Plan: reads every row, decides the dataset, and writes a task for each piece of later work."""

import dataclasses
import json
import logging
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.augment import check_for_kind
from beam_jobs.dataset import catalog
from beam_jobs.dataset.catalog import INPUTS_FILE
from beam_jobs.dataset.changes import count_changes
from beam_jobs.dataset.corrections import CORRECTIONS_FILE, list_corrections
from beam_jobs.dataset.features import planned_features
from beam_jobs.dataset.fixes_file import unpack_fixes
from beam_jobs.dataset.folder import CATALOG_FILE, read_manifest
from beam_jobs.dataset.skipped import SKIPPED_FILE, skipped_csv
from beam_jobs.dataset.statistics import describe, weigh_finite
from beam_jobs.dataset.unstored import returning_hashes, without_packless_pairs
from beam_jobs.errors import BuildError, UsageError, lost_by_runner
from beam_jobs.media.medium import medium_of
from beam_jobs.model import Kind, Notice
from beam_jobs.plan import Fix, Plan, Previous, columns, plan_dataset
from beam_jobs.recipe.checks import idle_keys
from beam_jobs.report.choosing import choose
from beam_jobs.sources import unused_exclusions
from beam_jobs.steps.ingest import Ingested, ingest_again
from beam_jobs.workdir.arrow_files import read_all_sealed, write_table
from beam_jobs.workdir.disk import check_room, copy_share
from beam_jobs.workdir.hashes import Totals
from beam_jobs.workdir.job import STAGED_FOLDER, TASKS_FOLDER, Job
from beam_jobs.workdir.tasks import Tasks
from beam_jobs.workers import heartbeat
from readers import io as storage
from readers.format.features import format_version
from readers.format.manifest import Manifest, shard_file


@dataclass(frozen=True)
class ShardTask:
    number: int
    """Its place among the shards of all splits."""
    split: str
    file: str
    examples: int
    labelled: bool
    task_file: str
    annotation_labels: str = ""
    classes: Sequence[str] = ()
    """Only where records hold their names."""


@dataclass
class Planned:
    """Names of files in the work folder, and little else."""

    kind: Kind
    made_from: str
    shards: list[ShardTask]
    copy_tasks: list[str]
    analysis_tasks: list[str]
    draft_file: str
    """The manifest, as far as it is known before the shards are written, and the examples that the
    report is to show."""
    staged_files: list[str]


def plan_build(ingested: Ingested, job: Job) -> Planned:
    heartbeat.tell("step", name="Planning")
    rows = pa.concat_tables(read_all_sealed([job.path(name) for name in ingested.rows_files]))
    if (count := pc.sum(pc.equal(rows["window"], 0)).as_py()) != ingested.totals.count:
        raise lost_by_runner(
            f"{ingested.totals.count:,} inputs were listed, but {count:,} have rows"
        )
    old_manifest = read_manifest(job.out) if job.update else None
    old_catalog = catalog.read_catalog(job.out) if old_manifest else None
    plan = _decide(rows, ingested, job, old_manifest, old_catalog)
    while job.update and (returning := returning_hashes(rows, plan)):
        again = read_all_sealed([job.path(name) for name in ingest_again(returning, ingested, job)])
        is_replaced = pc.is_in(rows["input_hash"], pa.array(returning, pa.uint64()))
        rows = pa.concat_tables([rows.filter(pc.invert(is_replaced)), *again])
        # One that can no longer be read changes the plan.
        plan = _decide(rows, ingested, job, old_manifest, old_catalog)
    rows = plan.rows

    # The tasks, the catalog and the table of inputs are each large, so one is held at a time.
    tasks = Tasks(rows, plan, job)
    _check_room(tasks, job)
    corrections, notices = list_corrections(rows, plan.kind)
    draft = _draft_manifest(rows, plan, ingested.totals, notices, job)
    # A duplicate of this attempt may number the packs differently, so each has its own folder.
    folder = f"{TASKS_FOLDER}/{uuid.uuid4().hex}"
    task_files = _write_all(tasks.shard_tasks(), f"{folder}/shard", job)
    copy_tasks = _write_all(tasks.copy_tasks(), f"{folder}/copies", job)
    missing = [name for name, feature in draft["features"].items() if feature.get("missing")]
    analysis = tasks.analysis_tasks(weigh_finite(rows), missing) if job.transform else ()
    analysis_tasks = _write_all(analysis, f"{folder}/analysis", job)
    copies = tasks.sent_count()
    del tasks

    new_catalog = catalog.make_catalog(rows, plan, old_catalog)
    if old_manifest:
        draft["parent"] = old_manifest["fingerprint"]
        draft["changes"] = count_changes(
            old_catalog, new_catalog, old_manifest["recipe"], draft["recipe"]
        )
    catalog.write_catalog(job.path(f"{STAGED_FOLDER}/{CATALOG_FILE}"), new_catalog)
    del new_catalog

    _stage_inputs(plan, job)
    if corrections:
        storage.write_bytes(job.path(f"{STAGED_FOLDER}/{CORRECTIONS_FILE}"), corrections)
    chosen = _choose_examples(rows, plan, draft, job)
    storage.write_bytes(job.path(f"{folder}/draft.json"), json.dumps([draft, chosen]).encode())
    planned = Planned(
        kind=plan.kind,
        made_from=draft["made_from"],
        shards=_shard_tasks(plan, "label" in draft["features"], task_files, job),
        copy_tasks=copy_tasks,
        analysis_tasks=analysis_tasks,
        draft_file=f"{folder}/draft.json",
        staged_files=[
            INPUTS_FILE,
            CATALOG_FILE,
            SKIPPED_FILE,
            *[CORRECTIONS_FILE] * bool(corrections),
        ],
    )
    heartbeat.tell("planned", records=len(plan.records.row), copies=copies)
    return planned


def _decide(
    rows: pa.Table,
    ingested: Ingested,
    job: Job,
    old_manifest: Manifest | None,
    old_catalog: pa.Table | None,
) -> Plan:
    previous = None
    if old_manifest and old_catalog is not None:
        placed = old_catalog.filter(pc.is_valid(old_catalog["split"]))
        placed = placed.select([*catalog.PLACED_COLUMNS, "status"])
        previous = Previous(old_manifest["classes"], placed)
    try:
        return plan_dataset(
            rows,
            job.recipe,
            declared=job.classes,
            fixes=[Fix(*fix) for fix in unpack_fixes(job.fixes)],
            previous=previous,
            full_hashes=ingested.full_hashes,
        )
    except UsageError:
        raise
    except BuildError as error:
        if not pc.any(pc.equal(rows["status"], "rejected")).as_py():
            raise
        path = job.path(SKIPPED_FILE)
        storage.write_bytes(path, _skipped_csv(rows))
        raise BuildError(f"{error}\nEvery skipped input is listed in {path}.") from None


def _choose_examples(rows: pa.Table, plan: Plan, draft: dict[str, Any], job: Job) -> Any:
    try:
        return without_packless_pairs(choose(rows, plan, draft["splits"], job.recipe))
    except Exception:
        logging.getLogger(__name__).warning("The report will have no examples.", exc_info=True)
        return None


def _check_room(tasks: Tasks, job: Job) -> None:
    all_bytes, made_bytes = tasks.planned_bytes()
    # Compression and cropping shrink records by an amount that is not known yet.
    shrinkage = 1 if job.recipe.shards.compression == "none" else 10
    needed_bytes = (all_bytes - made_bytes) / shrinkage + made_bytes * copy_share(job.recipe)
    needed_bytes += made_bytes * copy_share(job.recipe) / shrinkage
    done_bytes = sum(entry.size_bytes for entry in storage.list_tree(job.path("shards")))
    check_room(job.work, needed_bytes - done_bytes)


def _draft_manifest(
    rows: pa.Table, plan: Plan, totals: Totals, corrected: list[Notice], job: Job
) -> dict[str, Any]:
    described = describe(rows, plan, job.recipe)
    notices: list[Notice] = [
        *plan.notices,
        *corrected,
        *described.pop("notices"),
        *sorted({*job.notices, *totals.notices}),
        *check_for_kind(job.recipe, plan.kind),
        *unused_exclusions(pc.unique(rows["reason"]).to_pylist(), job.recipe),
        *idle_keys(job.recipe, job.transform),
    ]
    notices.sort(key=lambda notice: notice.level != "warning")
    features = planned_features(rows, plan, job.recipe)
    return {
        "format_version": format_version(features),
        "fingerprint": "",
        "parent": None,
        "made_from": job.made_from(totals.digest),
        "kind": plan.kind,
        "classes": plan.classes,
        "compression": job.recipe.shards.compression,
        "features": features,
        "recipe": job.recipe.to_dict(),
        **({"default_keys": list(job.default_keys)} if job.default_keys else {}),
        "inputs": plan.counts,
        "notices": [dataclasses.asdict(notice) for notice in notices],
        **described,
    }


def _shard_tasks(plan: Plan, labelled: bool, task_files: list[str], job: Job) -> list[ShardTask]:
    classes = plan.classes if job.recipe.shards.keys == "model_garden" else []
    tasks, shared = [], (medium_of(plan.kind).annotation_labels, classes)
    for number, (shard, task_file) in enumerate(zip(plan.shards, task_files, strict=True)):
        file = shard_file(shard.split, shard.index, shard.count)
        tasks.append(
            ShardTask(number, shard.split, file, shard.examples, labelled, task_file, *shared)
        )
    return tasks


def _write_all(tables: Iterable[pa.Table], prefix: str, job: Job) -> list[str]:
    def write(numbered: tuple[int, pa.Table]) -> str:
        name = f"{prefix}-{numbered[0]:05d}.arrow"
        write_table(job.path(name), numbered[1])
        return name

    # A large build has thousands of these files, and in a store each means a wait.
    if storage.is_remote(job.work):
        return storage.in_parallel(write, enumerate(tables))
    return list(map(write, enumerate(tables)))


def _stage_inputs(plan: Plan, job: Job) -> None:
    staged, inputs = job.path(STAGED_FOLDER), plan.inputs
    windows = []
    if dropped := plan.dropped_windows:
        sources, fragments = (
            columns.pick(plan.rows[n], [*dropped]) for n in ("source", "fragment")
        )
        for source, fragment, reason in zip(sources, fragments, dropped.values(), strict=True):
            windows.append(((source.rpartition("#t=")[0] or source) + fragment, "ignored", reason))
    catalog.write_parquet(f"{staged}/{INPUTS_FILE}", inputs.schema, [inputs])
    storage.write_bytes(f"{staged}/{SKIPPED_FILE}", _skipped_csv(inputs, windows))


def _skipped_csv(inputs: pa.Table, windows: Iterable[tuple[str, str, str]] = ()) -> bytes:
    table = inputs.select(["source", "status", "reason"])
    table = table.filter(pc.not_equal(table["status"].cast(pa.string()), "kept"))
    return skipped_csv(
        sorted([*zip(*(column.to_pylist() for column in table), strict=True), *windows])
    )
