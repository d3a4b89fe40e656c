"""Stopwatches for an iterator of batches."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

Clock = Callable[[], float]
Sleep = Callable[[float], None]

MADE = "_made_at"

_FEWEST_STEPS = 3


class Step(NamedTuple):
    """When a training step asked for its batch, when that was made and taken, and when it ended."""

    asked: float
    made: float
    got: float
    ended: float


def rate(counts: Iterator[int], seconds: float, buffered: int, clock: Clock = time.time) -> float:
    """Examples a second in the long run.

    Up to `buffered` elements are made at once, or ahead. The first so many do not count, and
    then only whole rounds of so many, or a burst would pass for speed.
    """
    for _ in range(buffered):
        next(counts)
    examples, rounds, start = 0, 0, clock()
    while rounds < 2 or clock() - start < seconds:
        examples += sum(itertools.islice(counts, buffered))
        rounds += 1
    return examples / (clock() - start)


def train(
    batches: Iterator[Any],
    step_s: float,
    steps: int,
    clock: Clock = time.time,
    sleep: Sleep = time.sleep,
) -> list[Step]:
    """An accelerator's step is a sleep. A batch may tell under MADE when it was finished."""
    times = []
    for _ in range(steps):
        asked = clock()
        batch = next(batches)
        got = clock()
        sleep(step_s)
        times.append((asked, batch.get(MADE, got), got, clock()))
        del batch
    return [Step(*map(float, step)) for step in times]


def count_steps(seconds: float, step_s: float, batch_s: float, buffered: int) -> tuple[int, int]:
    """How many steps warm up, and how many then count."""
    period_s = max(step_s, batch_s)
    if step_s > 4 * batch_s:  # The buffers fill during the first step, and then stay full.
        return 2, max(_FEWEST_STEPS, round(seconds / period_s))
    return buffered, max(2 * buffered, round(seconds / period_s))


def wait_fraction(times: list[Step], step_s: float, batch_s: float) -> float:
    """The share of time in which the next batch was wanted, and not yet made.

    Python's `next` and a sleep's overrun give the reader time that a compiled loop would not. So
    the share is at least what the reader's own pace, `batch_s`, implies.
    """
    waited_s = sum(max(step.made - step.asked, 0) for step in times)
    return max(waited_s / (waited_s + step_s * len(times)), 1 - step_s / batch_s)


def handover_s(times: list[Step]) -> float:
    """What Python's `next` usually costs once the batch is made."""
    return statistics.median(step.got - max(step.asked, step.made) for step in times)
