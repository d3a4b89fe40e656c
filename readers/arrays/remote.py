"""Records from a store: ranges are fetched ahead and side by side, and neighbours together."""

import os
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from ..format.framing import FRAME_BYTES, unframe
from . import frames
from .buffers import Buffers
from .records import Records, Source

# A request costs the processor as much as a megabyte does, but gaps take up the network too.
_MAX_GAP_BYTES = 256 << 10
_MAX_REQUEST_BYTES = 4 << 20
_MAX_RECORDS_AHEAD = 1 << 16
_MAX_BATCHES_AHEAD = 1 << 10  # The first of them waits until all are planned.
_RECORD_OVERHEAD_BYTES = 200


@dataclass
class Fetch:
    """The frames of one batch, which arrive as its requests end."""

    numbers: np.ndarray
    frames: list[bytes]
    requests: list[Future[None]] = field(default_factory=list)


class RemoteSource(Source):
    def read(self, numbers: np.ndarray, buffers: Buffers) -> Records:
        return self.receive(self._start([numbers], 8 * _MAX_REQUEST_BYTES)[0], buffers)

    def receive(self, fetch: Fetch, buffers: Buffers) -> Records:
        for request in fetch.requests:
            request.result()
        records, at = self._room(fetch.numbers, buffers), 0
        room = records.memory.data
        for frame in fetch.frames:
            room[at : (at := at + len(frame))] = frame
        if (row := frames.first_damaged(records.addresses, records.lengths)) >= 0:
            shard, offset, _ = self._place(fetch.numbers[row])
            unframe(fetch.frames[row], shard.path, offset)
        fetch.frames.clear()
        return records

    def fetch_ahead(
        self, steps: range, numbers_of: Callable[[int], np.ndarray], room_bytes: int
    ) -> Generator[tuple[int, Fetch], None, None]:
        """Each step with its fetch. Batches that are not yet given hold up to `room_bytes`.

        Many batches are started together, since the more records are wanted, the more of them
        are neighbours. Closing the iterator cancels the requests that have not begun.
        """
        arriving_bytes = room_bytes // 16
        room_bytes -= arriving_bytes
        least_bytes = room_bytes // _MAX_RECORDS_AHEAD

        def cost(numbers: np.ndarray) -> int:
            size = int(self.index["length"][numbers].sum()) + len(numbers) * _RECORD_OVERHEAD_BYTES
            return max(size, len(numbers) * least_bytes, room_bytes // _MAX_BATCHES_AHEAD)

        started: deque[tuple[int, Fetch]] = deque()
        held, process = 0, os.getpid()
        try:
            while steps or started:
                if steps and held <= room_bytes // 4:
                    each, batches = cost(numbers_of(steps[0])), []
                    # In equal parts, since a small last one would have few neighbours.
                    parts = -(-len(steps) // max(1, (room_bytes - held) // each))
                    for step in steps[: -(-len(steps) // parts)]:
                        batches.append(numbers_of(step))
                        held += cost(batches[-1])
                        if held > room_bytes:
                            break
                    started.extend(zip(steps, self._start(batches, arriving_bytes), strict=False))
                    steps = steps[len(batches) :]
                held -= cost(started[0][1].numbers)
                yield started.popleft()
        except GeneratorExit:
            # In a forked child, a request's lock may be held for ever.
            for _, fetch in started if os.getpid() == process else ():
                for request in fetch.requests:
                    request.cancel()
            raise

    def _start(self, batches: list[np.ndarray], arriving_bytes: int) -> list[Fetch]:
        """Requests go out in the order in which the batches need them, so many bytes at once."""
        fetches = [Fetch(numbers, [b""] * len(numbers)) for numbers in batches]
        targets = [(fetch, row) for fetch in fetches for row in range(len(fetch.numbers))]
        numbers = np.concatenate(batches)
        order = np.argsort(numbers, kind="stable")
        entries, shards = self.index[numbers[order]], self.shard_numbers(numbers[order])
        starts = entries["offset"].astype(np.int64)
        stops = starts + entries["length"] + FRAME_BYTES
        firsts = plan_requests(shards, starts, stops, min(_MAX_REQUEST_BYTES, arriving_bytes // 8))
        soonest = np.argsort(np.minimum.reduceat(order, firsts))
        lasts = np.append(firsts[1:], len(order))
        places = list(zip(order.tolist(), starts.tolist(), stops.tolist(), strict=True))
        sizes = stops[lasts - 1] - starts[firsts]
        # The request that a byte belongs to is this large on average.
        at_once = int(arriving_bytes / np.average(sizes, weights=sizes))
        with self.shards[0].folder.queue(at_once) as submit:
            for first, last in zip(firsts[soonest].tolist(), lasts[soonest].tolist(), strict=True):
                wanted = places[first:last]
                parts = [(targets[n][0].frames, targets[n][1], a, b) for n, a, b in wanted]
                request = submit(self._request, shards[first], parts)
                for n, _, _ in wanted:
                    targets[n][0].requests.append(request)
        return fetches

    def _request(self, number: int, parts: list[tuple[list[bytes], int, int, int]]) -> None:
        shard, offset = self.shards[number], parts[0][2]
        data = shard.read_range(offset, parts[-1][3] - offset)
        for target, row, start, stop in parts:
            target[row] = data[start - offset : stop - offset]
            if len(target[row]) != stop - start:
                unframe(target[row], shard.path, start)


def plan_requests(
    shards: np.ndarray, starts: np.ndarray, stops: np.ndarray, request_bytes: int
) -> np.ndarray:
    """For spans in stored order, the first of each run that one request fetches.

    The smallest gaps are read through, until that would more than double the bytes fetched.
    """
    gaps = np.where(shards[1:] == shards[:-1], np.maximum(starts[1:] - stops[:-1], 0), 2**40)
    order = np.argsort(gaps, kind="stable")
    affordable = np.cumsum(gaps[order], dtype=float) <= (stops - starts).sum()
    apart = np.ones(len(starts), bool)
    apart[order[affordable & (gaps[order] <= _MAX_GAP_BYTES)] + 1] = False
    run_starts = starts[np.flatnonzero(apart)][np.cumsum(apart) - 1]
    apart[1:] |= np.diff((starts - run_starts) // max(1, request_bytes)) != 0
    return np.flatnonzero(apart)
