"""One transform for each step. Only names, counts and references travel between them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList

from beam_jobs import storage
from beam_jobs.errors import BuildError, explain
from beam_jobs.steps.analyze import analyze, begin_analysis
from beam_jobs.steps.assemble import Assembled, assemble
from beam_jobs.steps.augment import augment
from beam_jobs.steps.ingest import ingest
from beam_jobs.steps.plan import Planned, ShardOrder, plan_build
from beam_jobs.steps.publish import publish
from beam_jobs.workdir.job import Job
from beam_jobs.workers import heartbeat

Collections = Any
"""A tuple of PCollections. Spelt out, Beam would take it for an element type and warn."""


class Step(beam.DoFn):
    """Calls `function(element, *side_inputs, job)` for its outputs, and reports its failure."""

    def __init__(self, function: Callable[..., Iterable[Any]], job: Job) -> None:
        super().__init__()
        self._function, self._job = function, job

    def default_label(self) -> str:
        return self._function.__name__.strip("_")

    def process(self, element: Any, *side_inputs: Any) -> Iterator[Any]:
        storage.configure(self._job.settings)
        try:
            yield from self._function(element, *side_inputs, self._job)
        except Exception as error:
            failure = explain(error)
            heartbeat.tell("failed", message=str(failure), exit_status=failure.exit_status)
            if failure is error:
                raise
            raise failure from error


class Spread(beam.PTransform):
    """Deals (number, value) pairs over the workers. Without it a fan-out stays on one.

    `Reshuffle` draws random keys, which collide, and the local runner never rebalances.
    """

    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        return numbered | beam.GroupByKey() | "Ungroup" >> beam.FlatMap(_values)


class _JobTransform(beam.PTransform):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job


class Ingest(_JobTransform):
    """Batches of inputs → the name of each batch's file of rows."""

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | beam.ParDo(Step(_ingest, self.job))


class Plan(_JobTransform):
    """(ingested, listed) → one `Planned`."""

    def expand(self, inputs: Any) -> beam.PCollection:
        ingested, listed = inputs
        once = ingested.pipeline | beam.Impulse()
        return once | beam.ParDo(Step(_plan, self.job), AsList(ingested), AsList(listed))


class Augment(_JobTransform):
    """`Planned` → (shard number, pieces)."""

    def expand(self, planned: beam.PCollection) -> beam.PCollection:
        tasks = planned | "Tasks" >> beam.FlatMap(_copy_orders) | Spread()
        return tasks | beam.ParDo(Step(_augment, self.job)).with_output_types(tuple[int, Any])


class Assemble(_JobTransform):
    """(planned, pieces) → one `Assembled` for each shard."""

    def expand(self, inputs: Any) -> beam.PCollection:
        planned, pieces = inputs
        orders = planned | "Orders" >> beam.FlatMap(_shard_orders)
        by_shard = (orders, pieces) | beam.Flatten() | beam.GroupByKey()
        return by_shard | beam.ParDo(Step(_assemble, self.job))


class Analyze(_JobTransform):
    """(planned, assembled) → what TensorFlow Transform fitted, or nothing if it is skipped.

    It waits for Assemble only because the local runner runs one stage at a time: there TFT starts
    with the plan, in its own process, and its result is collected last.
    """

    def expand(self, inputs: Any) -> beam.PCollection:
        planned, assembled = inputs
        return planned | beam.ParDo(Step(_analyze, self.job), AsList(assembled))


class Publish(_JobTransform):
    """(planned, assembled, transforms) → OUT, once it is a dataset."""

    def expand(self, inputs: Any) -> beam.PCollection:
        planned, assembled, transforms = inputs
        step = Step(_publish, self.job)
        return planned | beam.ParDo(step, AsList(assembled), AsList(transforms))


def _values(group: tuple[int, Iterable[Any]]) -> Iterable[Any]:
    return group[1]


def _ingest(batch: list[Any], job: Job) -> Iterator[Any]:
    yield ingest(batch, job)


def _plan(_: bytes, ingested: list[Any], listed: list[Any], job: Job) -> Iterator[Planned]:
    if not listed:  # A cluster's job has found OUT up to date.
        return
    planned = plan_build(ingested, listed, job)
    begin_analysis(planned.analysis_orders, planned.kind, job)
    yield planned


def _copy_orders(planned: Planned) -> Iterable[tuple[int, Any]]:
    return enumerate((order_file, planned.kind) for order_file in planned.copy_orders)


def _augment(task: Any, job: Job) -> Iterable[Any]:
    order_file, kind = task
    return augment(order_file, kind, job)


def _shard_orders(planned: Planned) -> Iterable[tuple[int, Any]]:
    return ((order.number, order) for order in planned.shards)


def _assemble(group: tuple[int, Iterable[Any]], job: Job) -> Iterator[Assembled]:
    values = list(group[1])
    orders = [value for value in values if isinstance(value, ShardOrder)]
    if len(orders) != 1:
        raise BuildError(
            f"The runner lost or repeated the order for shard {group[0]}, so nothing is "
            "published. Run the same command again."
        )
    pieces = itertools.chain.from_iterable(value for value in values if value is not orders[0])
    yield assemble(orders[0], pieces, job)


def _analyze(planned: Planned, _: list[Assembled], job: Job) -> Iterator[Any]:
    if job.transform:
        yield analyze(planned.analysis_orders, planned.kind, job)


def _publish(planned: Planned, assembled: Any, transforms: Any, job: Job) -> Iterator[str]:
    yield publish(planned, assembled, transforms, job)
