"""Lists the inputs on this machine into one file, and divides them into batches of equal work.

Only each input's place in that file stays in memory, so a source may be of any length, and rows
may bring their own bytes.
"""

import math
import operator
import pickle
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields

from beam_jobs import storage
from beam_jobs.model import Input, Notice
from beam_jobs.workdir.batching import FILE_COST_BYTES, LARGEST_BATCH_BYTES
from beam_jobs.workdir.hashes import Tally, conversion_seed, stamp
from beam_jobs.workdir.job import Job

LISTING_FILE = "listing.pickle"

# A kill loses one batch on each worker, and a worker that ends early waits for about one.
_FEWEST_BATCHES_PER_WORKER = 24

_values = operator.attrgetter(*(field.name for field in fields(Input)))


@dataclass
class Listing:
    tally: Tally
    batches: list[int]
    """Where the file lists each batch's inputs. In the pipeline's graph, those lists are slow."""
    size_bytes: int


def list_inputs(
    items: Iterable[Input | Notice], job: Job, workers: int, on_count: Callable[[int], None]
) -> Listing:
    seed = conversion_seed(job.recipe)
    tally, notices = Tally(), set()
    offsets, costs = array("q"), array("q")
    # The segments of one file go into one batch, wherever their rows stand, to be decoded once.
    segments: dict[tuple[str, int], array] = defaultdict(lambda: array("q"))
    offset = 0
    with storage.open_write(job.path(LISTING_FILE)) as file:
        for item in items:
            if isinstance(item, Notice):
                notices.add(item)
                continue
            tally.add(item, stamp(item, seed))
            size_bytes = len(item.data or b"") or item.size_bytes * (item.status == "kept")
            if item.path and (item.start_s is not None or item.end_s is not None):
                segments[item.path, size_bytes].append(offset)
            else:
                offsets.append(offset)
                costs.append(size_bytes + FILE_COST_BYTES)
            offset += file.write(pickle.dumps(_values(item)))
            if tally.count % 256 == 0:
                on_count(tally.count)
        for (_, size_bytes), rows in segments.items():
            offsets.extend(rows)
            costs.extend([size_bytes + FILE_COST_BYTES * len(rows)] + [0] * (len(rows) - 1))
        batches = []
        for batch in _divide(offsets, costs, workers):
            batches.append(offset)
            offset += file.write(pickle.dumps(batch))
    tally.notices = tuple(sorted(notices))
    size_bytes = sum(costs) - FILE_COST_BYTES * tally.count
    return Listing(tally, batches, size_bytes)


def read_batch(start: int, job: Job) -> list[Input]:
    batch = []
    with storage.open_read(job.path(LISTING_FILE)) as file:
        file.seek(start)
        for offset in pickle.load(file):
            file.seek(offset)
            batch.append(Input(*pickle.load(file)))
    return batch


def _divide(offsets: array, costs: array, workers: int) -> list[array]:
    """Cuts where the running cost passes each equal share, but never before an input of cost 0."""
    total = sum(costs)
    rounds = max(_FEWEST_BATCHES_PER_WORKER, math.ceil(total / workers / LARGEST_BATCH_BYTES))
    batches: list[tuple[int, array]] = []
    start = running = cut_at = 0
    for index, cost in enumerate(costs):
        share = running * rounds * workers // total
        if cost and share > cut_at * rounds * workers // total:
            batches.append((running - cut_at, offsets[start:index]))
            start, cut_at = index, running
        running += cost
    if offsets:
        batches.append((running - cut_at, offsets[start:]))
    # The runner deals batches in turn. Long recordings make some far larger than the rest, and
    # those are spread best if they come first.
    batches.sort(key=lambda batch: -(batch[0] * rounds * workers // (2 * total)))
    return [batch for _, batch in batches]
