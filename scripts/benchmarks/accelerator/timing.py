"""Times one training step under several feeds, in turns."""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

from .job import Job

CONSTANT = "constant batch"

Feed = Callable[[int], Generator[Any, None, None]]
"""From a seed, starts an endless run of (media, labels) on the device."""


class Trainer(Protocol):
    def step(self, media: Any, labels: Any) -> None:
        """May return before the device has done it."""

    def synchronize(self) -> float:
        """Waits for every step so far, and returns the loss of the last."""


@dataclass(frozen=True)
class Turn:
    duration_s: float
    loss: float


@dataclass(frozen=True)
class Result:
    framework: str
    network: str
    device: str
    on_cpu: bool
    turns: dict[str, list[Turn]]
    """By feed, one for each round."""


def constant_feed(feed: Feed) -> Feed:
    """Repeats the first batch of `feed`, which is closed by then."""
    with closing(feed(0)) as batches:
        batch = next(batches)

    def repeat(seed: int) -> Generator[Any, None, None]:
        while True:
            yield batch

    return repeat


def time_turn(trainer: Trainer, feed: Feed, job: Job, seed: int) -> Turn:
    # A feed left open would fill its queue during the others' turns. One that is a little too
    # slow could then live on that queue for hundreds of steps, and never be seen to lag.
    with closing(feed(seed)) as batches:
        for _ in range(job.warmup_steps):
            trainer.step(*next(batches))
        trainer.synchronize()
        start = time.perf_counter()
        for _ in range(job.steps):
            trainer.step(*next(batches))
        loss = trainer.synchronize()
        return Turn(time.perf_counter() - start, loss)


def time_feeds(trainer: Trainer, feeds: Mapping[str, Feed], job: Job) -> dict[str, list[Turn]]:
    # Compiling and choosing kernels happen here, where no queue can fill meanwhile.
    with closing(feeds[CONSTANT](0)) as batches:
        for _ in range(job.warmup_steps):
            trainer.step(*next(batches))
        trainer.synchronize()
    names = list(feeds)
    turns: dict[str, list[Turn]] = {name: [] for name in names}
    for number in range(job.rounds):
        # Each round starts with another feed, so that a drifting clock rate favours none.
        first = number % len(names)
        for name in names[first:] + names[:first]:
            turns[name].append(time_turn(trainer, feeds[name], job, seed=number))
    return turns
