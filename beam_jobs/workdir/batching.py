"""Cuts a stream of inputs into batches, on a worker that cannot know how long the stream is."""

from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.hashes import Tally, conversion_seed, stamp

# Opening and accounting for a file costs about as much as converting this many bytes.
FILE_COST_BYTES = 20_000
LARGEST_BATCH_BYTES = 64_000_000
_SMALLEST_BYTES = 4_000_000
# Bytes that a row brings along travel in the batch, and runners like elements of a few megabytes.
_INLINE_WEIGHT = 8

Batch = tuple[int, list[Input]]
"""With a key of its own, by which the runner spreads the batches."""


class Batcher:
    """Batches start small, so that a small source still occupies every worker, and then grow."""

    def __init__(self, recipe: Recipe, streams: int = 1) -> None:
        """With many `streams` like this one there is work enough, and batches start larger."""
        self.tally = Tally()
        self._seed = conversion_seed(recipe)
        self._least_bytes = max(_SMALLEST_BYTES, streams * _SMALLEST_BYTES // 16)
        self._inputs: list[Input] = []
        self._cost = self._total_cost = 0

    def add(self, item: Input | Notice) -> list[Batch]:
        """Returns the batch that `item` does not fit into, if any."""
        if isinstance(item, Notice):
            self.tally.notices = tuple(sorted({*self.tally.notices, item}))
            return []
        # The segments of one file stay together, to be decoded once.
        goes_on = bool(self._inputs and item.path) and item.path == self._inputs[-1].path
        limit = min(LARGEST_BATCH_BYTES, max(self._least_bytes, self._total_cost // 16))
        limit = 4 * LARGEST_BATCH_BYTES if goes_on else limit
        full = self.finish() if self._cost >= limit else []
        cost = FILE_COST_BYTES + len(item.data or b"") * _INLINE_WEIGHT
        if item.status == "kept" and not goes_on:
            cost += item.size_bytes
        self._cost += cost
        self._total_cost += cost
        self._inputs.append(item)
        self.tally.add(item, stamp(item, self._seed))
        return full

    def finish(self) -> list[Batch]:
        inputs, self._inputs, self._cost = self._inputs, [], 0
        return [(self.tally.digest % 2**63, inputs)] if inputs else []
