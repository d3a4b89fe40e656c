"""Runs both readers: whole, a stage at a time, and beside a training step."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ..cores import usable_cores
from ..dataset import Dataset
from ..errors import DatasetError
from ..selection import media_and_target
from . import timing
from .marks import Marks
from .naive import Naive, as_written
from .results import STAGES, STEP, Measured, Results, Span
from .tuned import Tuned

_HELD_BYTES = 64_000_000
_DRAWN_STEPS = 6


@dataclass(frozen=True)
class Settings:
    split: str
    batch_size: int
    step_ms: float | None
    seconds: float
    """For each measurement of a whole reader."""
    timeline: bool = False


def reader_options(data: Dataset) -> dict[str, Any]:
    """The media and its target, as for training."""
    features = [name for name in media_and_target(data) if name]
    return {"features": features, "epochs": None, "shuffle": True, "remainder": "drop"}


def measure(data: Dataset, settings: Settings, tell: Callable[[str], None]) -> Results:
    try:
        with tf.device("/cpu:0"):
            return _measure(data, settings, tell)
    except tf.errors.OpError as error:
        named = re.search(r"assertion failed: \[(.*?)\]\s*$", error.message, re.MULTILINE)
        if named:
            raise DatasetError(named[1]) from None
        cause = next(filter(None, error.message.splitlines()), "")[:300]
        raise DatasetError(
            f"{data.root}: cannot be read ({cause}). `shardwright verify` finds what is damaged."
        ) from None


def _measure(data: Dataset, settings: Settings, tell: Callable[[str], None]) -> Results:
    size, seconds = settings.batch_size, settings.seconds
    tuned = Tuned(data, settings.split, size, reader_options(data))
    request, budget = tuned.request, tuned.budget
    record_bytes = sum(shard.record_bytes for shard in request.shards) / request.examples
    readers: dict[str, tuple[Naive | Tuned, int]] = {
        "tuned": (tuned, budget.parallel_batches),
        "naive": (Naive(request, size), 1),
    }
    datasets, found = {}, {}
    for name, (reader, at_once) in readers.items():
        tell(f"Measuring the {name} reader")
        datasets[name] = reader.dataset()
        whole = timing.rate((size for _ in datasets[name]), seconds, at_once)
        held = int(min(max(_HELD_BYTES / record_bytes, size), 4 * size))
        found[name] = Measured(whole, _stage_rates(reader, size, held, seconds / 5, at_once))

    step_ms = settings.step_ms
    if step_ms is None and settings.timeline:
        step_ms = float(f"{2000 * size / found['tuned'].examples_per_s:.2g}")
    for name, (reader, at_once) in readers.items():
        if step_ms is None:
            break
        tell(f"Training on the {name} reader")
        step_s, batch_s = step_ms / 1000, size / found[name].examples_per_s
        ahead = at_once + budget.prefetch_batches if reader is tuned else 1
        warm_up, steps = timing.count_steps(seconds, step_s, batch_s, ahead)
        times = timing.train(iter(datasets[name]), step_s, warm_up + steps)[warm_up:]
        found[name].handover_ms = 1000 * timing.handover_s(times)
        found[name].wait_fraction = timing.wait_fraction(times, step_s, batch_s)
        if settings.timeline:
            # Long enough that both timelines fill the same stretch of time.
            naive_s = step_s + size / found["naive"].examples_per_s
            period_s = max(step_s, batch_s) if reader is tuned else naive_s
            steps = min(round(_DRAWN_STEPS * naive_s / period_s), 200)
            found[name].spans = _spans(reader, step_s, warm_up, steps)
    split_bytes = sum(shard.size_bytes for shard in request.shards)
    return Results(
        settings.split, size, step_ms, usable_cores(), record_bytes, split_bytes, **found
    )


def _stage_rates(
    reader: Naive | Tuned, batch_size: int, held: int, seconds: float, at_once: int
) -> dict[str, float]:
    """Each stage runs on `held` examples from the stage before, which are kept in memory."""
    rates, ready = {}, None
    is_batched = isinstance(reader, Tuned)
    for name, stage in reader.stages().items():
        made = stage(ready)
        is_batched = is_batched or name == "batch"
        sizes = made.map(_leading_size if is_batched else lambda _: 1)
        each = int(next(iter(as_written(sizes))))
        # Python takes one number for each batch, so that its own time hardly counts.
        counts = as_written(sizes.batch(max(1, batch_size // each)))
        rates[name] = timing.rate(_sums(counts), seconds, at_once)
        ready = made.take(max(1, held // each)).cache().repeat()
        if len(rates) < len(STAGES):
            next(iter(as_written(ready.skip(max(1, held // each)))))  # Fills the cache.
    return {name: rates[name] for name in STAGES}


def _leading_size(batch: Any) -> Any:
    dense = (part for part in tf.nest.flatten(batch) if isinstance(part, tf.Tensor))
    return tf.shape(next(dense))[0]


def _sums(counts: Any) -> Iterator[int]:
    return (int(sizes.numpy().sum()) for sizes in counts)


def _spans(reader: Naive | Tuned, step_s: float, warm_up: int, steps: int) -> list[Span]:
    """In seconds from the end of the warm-up."""
    marks = Marks()
    times = timing.train(iter(reader.marked(marks)), step_s, warm_up + steps)[warm_up:]
    spans = marks.spans()
    if isinstance(reader, Naive):
        # Its batch is stacked once the last example is decoded.
        ends = sorted(span.end_s for span in spans if span.stage == "decode")
        spans = [
            span._replace(start_s=ends[bisect.bisect(ends, span.end_s) - 1])
            if span.stage == "batch"
            else span
            for span in spans
        ]
    first, last = times[0].asked, times[-1].ended
    return [
        Span(stage, max(start, first) - first, min(end, last) - first)
        for stage, start, end in itertools.chain(spans, ((STEP, t.got, t.ended) for t in times))
        if end > first and start < last
    ]
