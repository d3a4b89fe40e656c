"""Lists inputs into a file in the work folder, and divides them into batches of equal work.

Only each input's place in that file stays in memory, so a source may be of any length, and rows
may bring their own bytes.
"""

import io
import math
import operator
import pickle
import tempfile
import uuid
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import BinaryIO, NamedTuple

from beam_jobs.members import Cell
from beam_jobs.model import Input, Notice
from beam_jobs.workdir.hashes import Totals, conversion_seed, hash_input, total
from beam_jobs.workdir.job import LISTINGS_FOLDER, Job
from readers import io as storage

# Opening and accounting for a file costs about as much as converting this many bytes.
_FILE_COST_BYTES = 20_000
_LARGEST_BATCH_BYTES = 64_000_000
# A kill loses one batch on each worker, and a worker that ends early waits for about one.
_FEWEST_BATCHES_PER_WORKER = 24
# On a cluster a batch costs several requests, and the number of workers is not known.
_SMALLEST_CLUSTER_BATCH_BYTES = 4_000_000
_CLUSTER_BATCHES = 64

_values = operator.attrgetter(*(field.name for field in fields(Input)))


class Batch(NamedTuple):
    """Where some inputs are listed."""

    file: str
    start: int
    end: int


@dataclass
class Listing:
    totals: Totals
    batches: list[Batch]
    size_bytes: int


def list_inputs(
    items: Iterable[Input | Notice],
    job: Job,
    *,
    workers: int = 0,
    listings: int = 1,
    on_count: Callable[[int], None] = lambda count: None,
) -> Listing:
    """Lists `items` for a number of `workers`, or else as one of a cluster's `listings`."""
    name, seed = f"{LISTINGS_FOLDER}/{uuid.uuid4().hex}", conversion_seed(job.recipe)
    totals, notices = Totals(), set()

    def inputs() -> Iterator[Input]:
        for item in items:
            if isinstance(item, Notice):
                notices.add(item)
                continue
            totals.add(item, hash_input(item, seed))
            if totals.count % 256 == 0:
                on_count(totals.count)
            yield item

    offsets, costs = array("q", [0]), array("q")
    with storage.open_write(job.path(name)) as file:
        for listed, cost in _by_file(inputs()):
            offsets.append(offsets[-1] + file.write(listed))
            costs.append(cost)
    totals.notices = tuple(sorted(notices))
    spans = _divide(costs, _batch_count(sum(costs), workers, listings))
    batches = [Batch(name, offsets[first], offsets[last]) for first, last in spans]
    return Listing(totals, batches, sum(costs) - _FILE_COST_BYTES * totals.count)


def join_listings(listings: list[Listing]) -> Listing:
    return Listing(
        total(listing.totals for listing in listings),
        [batch for listing in listings for batch in listing.batches],
        sum(listing.size_bytes for listing in listings),
    )


def read_batch(batch: Batch, job: Job) -> list[Input]:
    with storage.open_read(job.path(batch.file)) as file:
        file.seek(batch.start)
        listed: BinaryIO = io.BytesIO(file.read(batch.end - batch.start))
    inputs = []
    while listed.tell() < batch.end - batch.start:
        inputs.append(Input(*pickle.load(listed)))
    return inputs


def _by_file(inputs: Iterable[Input]) -> Iterator[tuple[bytes, int]]:
    """The pickled inputs that no batch may part, and the cost of converting them.

    The segments of one file are gathered, wherever their rows stand, so that it is decoded once.
    So is a Parquet row group. An archive's members come in its own order, to be read straight on.
    """
    gathered: dict[tuple[int, int, str], array] = {}
    containers: dict[object, int] = {}
    with tempfile.SpooledTemporaryFile(8 << 20) as held:
        for item in inputs:
            size_bytes = len(item.data or b"") or item.size_bytes * (item.status == "kept")
            listed = pickle.dumps(_values(item))
            if member := item.member:
                key = containers.setdefault(member.within, len(containers)), member.offset, ""
            elif item.path and (item.start_s is not None or item.end_s is not None):
                key = -1, 0, item.path
            else:
                yield listed, size_bytes + _FILE_COST_BYTES
                continue
            # The cost, and then the start and the length of each input.
            places = gathered.setdefault(key, array("q", [size_bytes]))
            places[0] += _FILE_COST_BYTES + size_bytes * isinstance(member, Cell)
            places.extend((held.tell(), held.write(listed)))
        for key in sorted(gathered):
            cost, *spans = gathered.pop(key)
            pieces = []
            for start, length in zip(spans[::2], spans[1::2], strict=True):
                held.seek(start)
                pieces.append(held.read(length))
            yield b"".join(pieces), cost


def _batch_count(cost: int, workers: int, listings: int) -> int:
    fewest = math.ceil(cost / _LARGEST_BATCH_BYTES)
    if workers:
        return workers * max(_FEWEST_BATCHES_PER_WORKER, math.ceil(fewest / workers))
    # With many listings there is work enough, and batches are larger.
    smallest = _SMALLEST_CLUSTER_BATCH_BYTES * max(1, listings / 16)
    return max(fewest, min(_CLUSTER_BATCHES, math.ceil(cost / smallest)))


def _divide(costs: array, count: int) -> list[tuple[int, int]]:
    """Spans of `costs`, cut where their running sum passes each of `count` equal shares."""
    whole, spans = sum(costs), []
    first = running = cut_at = 0
    for last, cost in enumerate(costs, 1):
        running += cost
        if running * count // whole > cut_at * count // whole:
            spans.append((running - cut_at, first, last))
            first, cut_at = last, running
    # The local runner hands out batches in turn. Long recordings make some far larger than the
    # rest, and those are spread best if they come first.
    spans.sort(key=lambda span: -(span[0] * count // (2 * whole)))
    return [(first, last) for _, first, last in spans]
