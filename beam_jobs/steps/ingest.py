"""Ingest: decodes, checks and converts a batch of inputs into one pack and one file of rows."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.dataset import folder
from beam_jobs.dataset.freshness import is_current
from beam_jobs.dataset.originals import published_rows
from beam_jobs.dataset.unstored import ignored_rows, is_mending
from beam_jobs.errors import BuildError, lost_by_runner
from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Converted, Outcomes, Skipped
from beam_jobs.model import Input
from beam_jobs.plan.reduced import REDUCED_COLUMNS, ContentHash, needing_full_hash
from beam_jobs.workdir.arrow_files import read_all_sealed, write_sealed
from beam_jobs.workdir.disk import check_estimate
from beam_jobs.workdir.hashes import Totals, conversion_seed, hash_input, total
from beam_jobs.workdir.job import LISTINGS_FOLDER, Job
from beam_jobs.workdir.listing import Batch, Listing, join_listings, read_batch
from beam_jobs.workdir.lock import mark_work
from beam_jobs.workdir.packs import PackWriter, Place, encode_media, write_pack
from beam_jobs.workdir.rows import Rows
from beam_jobs.workdir.salvage import find_salvaged, salvage
from beam_jobs.workers import heartbeat
from readers import io as storage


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
    batches: list[Batch]


def begin_ingest(listings: list[Listing], job: Job) -> Listing | None:
    """Readies the work folder. None if OUT already holds this very dataset."""
    listing = join_listings(listings)
    heartbeat.tell("listed", inputs=listing.totals.count, size_bytes=listing.size_bytes)
    may_stay = folder.finish_journal(job.out, job.work) or not job.overwrite
    old = folder.read_manifest(job.out) if may_stay else None
    try:
        if old and is_current(job, old, listing, job.out):
            return None
        check_estimate(listing, job)
    except BuildError:
        storage.remove_tree(job.path(LISTINGS_FOLDER))
        raise
    mark_work(job.work)
    mending = job.update and is_mending(job)
    published = published_rows(job.out, job.work, mending) if job.update else []
    salvage(job, published + (ignored_rows(job.out) if mending else []))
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
        wanted = {os.fsdecode(path): partial for partial, path in needing_full_hash(rows).items()}
        for batch in listing.batches if wanted else ():
            for item in read_batch(batch, job):
                if (partial := wanted.pop(item.path, None)) and any(full := exact_hash(item)):
                    full_hashes[partial] = full
    return Ingested(rows_files, listed, full_hashes, listing.batches)


def ingest_again(input_hashes: set[int], ingested: Ingested, job: Job) -> list[str]:
    """Decodes some inputs whatever is known of them, and returns their files of rows."""
    seed, rows_files = conversion_seed(job.recipe), []
    for batch in ingested.batches:
        inputs = [item for item in read_batch(batch, job) if hash_input(item, seed) in input_hashes]
        if inputs:
            rows_files.append(ingest(inputs, job, afresh=True).rows_file)
    return rows_files


def ingest_batch(batch: Batch, job: Job) -> Packed:
    return ingest(read_batch(batch, job), job)


def ingest(inputs: Sequence[Input], job: Job, *, afresh: bool = False) -> Packed:
    """Gives every input at least one row. An input converted by an earlier run is not decoded."""
    seed = conversion_seed(job.recipe)
    input_hashes = [hash_input(item, seed) for item in inputs]
    salvaged = {} if afresh else find_salvaged(job, input_hashes)
    rows = Rows(inputs, input_hashes, job.recipe)
    by_file: dict[object, list[int]] = defaultdict(list)
    totals = Totals()
    for index, (item, item_hash) in enumerate(zip(inputs, input_hashes, strict=True)):
        totals.add(item, item_hash)
        if item.status != "kept":
            rows.skip(index, Skipped(item.status, item.reason))
        elif item_hash in salvaged:
            for result in salvaged[item_hash]:
                rows.add(index, result)
        else:
            by_file[item.path if item.data is None else index].append(index)
    heartbeat.advance(len(inputs) - sum(map(len, by_file.values())))

    def files_of(indices: list[int]) -> list[str | None]:
        first = inputs[indices[0]]
        files = [item for item in (first, first.pair) if item and _is_loose(item)]
        return [*(item.path for item in files), None if first.mask_member else first.mask_path]

    def span_of(indices: list[int]) -> tuple[str, int, int] | None:
        first = inputs[indices[0]]
        is_on_disk = _is_loose(first) and not storage.is_remote(first.path)
        return (first.path, 0, first.size_bytes) if is_on_disk else None

    stored_bytes = 0
    with write_pack(job.work) as pack:
        for indices in storage.read_ahead(storage.hint_ahead(by_file.values(), span_of), files_of):
            items = [inputs[index] for index in indices]
            for at, made in _convert(items, [input_hashes[index] for index in indices], job):
                if isinstance(made, Skipped):
                    rows.skip(indices[at], made)
                else:
                    place = _store(made, items[at], pack, job)
                    rows.add_example(indices[at], made, place)
                    stored_bytes += place[2]
            heartbeat.advance(len(items), decoded=len(items))

    rows_file = pack.name.replace("packs/", "rows/").replace(".pack", ".rows")
    write_sealed(job.path(rows_file), table := rows.table())
    read_bytes = sum(inputs[indices[0]].size_bytes for indices in by_file.values())
    heartbeat.tell("packed", inputs=len(inputs), read=read_bytes, written=stored_bytes)
    reduced = table["reduced"].filter(pc.equal(table["status"], "kept"))
    return Packed(rows_file, totals, set(reduced.unique().to_pylist()))


def _is_loose(item: Input) -> bool:
    """Whether it is a file of its own."""
    return item.data is item.member is None


def _store(made: Converted, item: Input, pack: PackWriter, job: Job) -> Place:
    payload = encode_media(made.features, job.recipe)
    if made.verbatim and _is_loose(item):
        return pack.name, pack.refer(payload, item.path, *made.verbatim), len(payload)
    return pack.name, pack.append(payload), len(payload)


def _convert(items: list[Input], input_hashes: list[int], job: Job) -> Outcomes:
    """For the inputs that name one file."""
    if job.fatal and (reasons := [job.fatal[key] for key in input_hashes if key in job.fatal]):
        yield from enumerate([Skipped("rejected", reasons[0])] * len(items))
        return
    heartbeat.hold(input_hashes[0], items[0].size_bytes)
    for outcome in convert_file(items, job.recipe):
        heartbeat.tick()
        yield outcome
    heartbeat.release()
