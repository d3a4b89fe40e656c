"""Ingest: decodes, checks and converts a batch of inputs into one pack and one file of rows."""

import operator
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.dataset import folder
from beam_jobs.dataset.freshness import is_current
from beam_jobs.dataset.originals import published_rows
from beam_jobs.errors import BuildError, lost_by_runner
from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Skipped
from beam_jobs.model import MEASURES, Input, Measures, row_schema
from beam_jobs.plan.reduced import REDUCED_COLUMNS, ContentHash, needing_full_hash
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.arrow_files import read_all_sealed, write_sealed
from beam_jobs.workdir.hashes import Totals, conversion_seed, hash_input, total
from beam_jobs.workdir.job import LISTINGS_FOLDER, Job
from beam_jobs.workdir.listing import Listing, join_listings
from beam_jobs.workdir.lock import mark_work
from beam_jobs.workdir.packs import PackWriter, encode_features, write_pack
from beam_jobs.workdir.salvage import RESULT_COLUMNS, find_salvaged, salvage
from beam_jobs.workers import heartbeat
from readers import io as storage
from readers.format.features import plain_feature

# What became of one example or skipped input, in the order of RESULT_COLUMNS.
Result = tuple[Any, ...]

_measure_values = operator.attrgetter(*MEASURES)
_NO_MEASURES = _measure_values(Measures())
_ROLE_COLUMNS = [
    *("source", "split", "label", "labels", "group"),
    *("start_s", "end_s", "kept", "path", "input_hash"),
]


@dataclass
class Packed:
    """One batch."""

    rows_file: str
    totals: Totals
    reduced: set[bool]
    """For its examples, whether they were decoded at reduced scale."""


@dataclass
class Ingested:
    """All batches."""

    rows_files: list[str]
    totals: Totals
    full_hashes: dict[ContentHash, ContentHash]
    """What replaces the hash of a JPEG that was decoded at reduced scale."""


def begin_ingest(listings: list[Listing], job: Job) -> Listing | None:
    """Readies the work folder. None if OUT already holds this very dataset."""
    listing = join_listings(listings)
    may_stay = folder.finish_journal(job.out, job.work) or not job.overwrite
    old = folder.read_manifest(job.out) if may_stay else None
    try:
        if old and is_current(job, old, job.made_from(listing.totals.digest), job.out):
            return None
    except BuildError:
        storage.remove_tree(job.path(LISTINGS_FOLDER))
        raise
    mark_work(job.work)
    salvage(job, published_rows(job.out, job.work) if job.update else [])
    return listing


def finish_ingest(listing: Listing, packed: list[Packed], job: Job) -> Ingested:
    """Checks that every input came through, and decodes in full what may be a duplicate."""
    listed, came = listing.totals, total(batch.totals for batch in packed)
    if (came.count, came.digest) != (listed.count, listed.digest):
        raise lost_by_runner(
            f"{listed.count:,} inputs were listed, but the {came.count:,} that came through are "
            "not the same"
        )
    if not listed.count:
        raise BuildError("The source has no inputs. Check that it yields at least one row.")
    rows_files, full_hashes = [batch.rows_file for batch in packed], {}
    if {reduced for batch in packed for reduced in batch.reduced} == {False, True}:
        from beam_jobs.media.image.convert import exact_hash

        tables = read_all_sealed([job.path(name) for name in rows_files])
        is_kept = pc.field("status") == "kept"
        rows = pa.concat_tables(table.select(REDUCED_COLUMNS).filter(is_kept) for table in tables)
        for partial, path in needing_full_hash(rows).items():
            if any(full := exact_hash(os.fsdecode(path))):
                full_hashes[partial] = full
    return Ingested(rows_files, listed, full_hashes)


def ingest(inputs: Sequence[Input], job: Job) -> Packed:
    """Gives every input at least one row. An input converted by an earlier run is not decoded."""
    seed = conversion_seed(job.recipe)
    input_hashes = [hash_input(item, seed) for item in inputs]
    salvaged = find_salvaged(job, input_hashes)
    results: dict[int, list[Result]] = {}
    by_file: dict[object, list[int]] = defaultdict(list)
    totals = Totals()
    for index, (item, item_hash) in enumerate(zip(inputs, input_hashes, strict=True)):
        totals.add(item, item_hash)
        if item.status != "kept":
            results[index] = [_skipped(item.status, item.reason, "", item)]
        elif item_hash in salvaged:
            results[index] = salvaged[item_hash]
        else:
            by_file[(item.path, item.offset) if item.data is None else index].append(index)
    heartbeat.advance(len(results))

    def files_of(indices: list[int]) -> list[str | None]:
        first = inputs[indices[0]]
        return [
            first.path if first.data is None and first.offset is None else None,
            first.mask_path,
        ]

    def span_of(indices: list[int]) -> tuple[str, int, int] | None:
        first = inputs[indices[0]]
        is_on_disk = first.data is None and not storage.is_remote(first.path)
        return (first.path, first.offset or 0, first.size_bytes) if is_on_disk else None

    with write_pack(job.work) as pack:
        for indices in storage.read_ahead(storage.hint_ahead(by_file.values(), span_of), files_of):
            items = [inputs[index] for index in indices]
            converted = _convert(items, [input_hashes[index] for index in indices], pack, job)
            results.update(zip(indices, converted, strict=True))
            heartbeat.advance(len(items), decoded=len(items))

    rows = (
        _roles(item, input_hashes[index], job.recipe) + result
        for index, item in enumerate(inputs)
        for result in results[index]
    )
    rows_file = pack.name.replace("packs/", "rows/").replace(".pack", ".rows")
    write_sealed(job.path(rows_file), table := _rows_table(rows))
    read_bytes = sum(inputs[indices[0]].size_bytes for indices in by_file.values())
    heartbeat.tell("packed", inputs=len(inputs), read=read_bytes, written=pack.size_bytes)
    reduced = table["reduced"].filter(pc.equal(table["status"], "kept"))
    return Packed(rows_file, totals, set(reduced.unique().to_pylist()))


def _convert(
    items: list[Input], input_hashes: list[int], pack: PackWriter, job: Job
) -> list[list[Result]]:
    """The results of each of the inputs that name one file."""
    if job.fatal and (reasons := [job.fatal[key] for key in input_hashes if key in job.fatal]):
        return [[_skipped("rejected", reasons[0], "", item)] for item in items]
    results: list[list[Result]] = [[] for _ in items]
    heartbeat.hold(input_hashes[0], items[0].size_bytes)
    for index, made in convert_file(items, job.recipe):
        heartbeat.tick()
        if isinstance(made, Skipped):
            results[index] = [_skipped(made.status, made.reason, made.kind, items[index])]
            continue
        payload = encode_features(made.features)
        place = (pack.name, pack.append(payload), len(payload))
        head = (made.fragment, len(results[index]), "kept", "", made.kind)
        results[index].append(head + place + _measure_values(made.measures))
    heartbeat.release()
    return results


def _skipped(status: str, reason: str, kind: str, item: Input) -> Result:
    if item.origin and item.origin not in reason:
        reason = f"{reason} ({item.origin})"
    reason = reason.encode(errors="backslashreplace").decode()
    return ("", 0, status, reason, kind or "", "", 0, 0, *_NO_MEASURES)


def _roles(item: Input, item_hash: int, recipe: Recipe) -> tuple[Any, ...]:
    kept = _encode_kept(item, recipe) if item.kept else b""
    return (
        *(item.source, item.split, item.label, item.labels, item.group),
        *(item.start_s, item.end_s, kept, os.fsencode(item.path), item_hash),
    )


def _encode_kept(item: Input, recipe: Recipe) -> bytes:
    values, types = item.kept or {}, sorted(recipe.columns.keep.items())
    return b"".join([plain_feature(type_).encode(name, values.get(name)) for name, type_ in types])


def _rows_table(rows: Iterable[tuple[Any, ...]]) -> pa.Table:
    columns = dict(zip(_ROLE_COLUMNS + RESULT_COLUMNS, zip(*rows, strict=True), strict=False))
    arrays = [pa.array(columns.get(field.name, ()), field.type) for field in row_schema()]
    return pa.Table.from_arrays(arrays, schema=row_schema())
