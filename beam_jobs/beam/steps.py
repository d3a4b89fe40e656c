"""One transform for each step. Only names, counts and references travel between them.

Where OUT holds this very dataset already, Ingest and Plan each give None, and no other step works.
"""

import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList

from beam_jobs.errors import explain, lost_by_runner
from beam_jobs.steps.analyze import analyze, begin_analysis
from beam_jobs.steps.assemble import Assembled, assemble
from beam_jobs.steps.augment import augment
from beam_jobs.steps.ingest import Ingested, Packed, begin_ingest, finish_ingest, ingest_batch
from beam_jobs.steps.plan import Planned, ShardTask, plan_build
from beam_jobs.steps.publish import publish
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import Batch, Listing
from beam_jobs.workers import heartbeat
from beam_jobs.workers.decoding import isolated
from readers import io as storage

_log = logging.getLogger(__name__)


class Step(beam.DoFn):
    """Calls `function(element, *side_inputs, job)` for its outputs, and reports its failure."""

    def __init__(self, function: Callable[..., Iterable[Any]], job: Any) -> None:
        """`job` is a build's or an audit's, and has the stores' `settings`."""
        super().__init__()
        self._function, self._job = function, job

    def default_label(self) -> str:
        return self._function.__name__.strip("_")

    def process(self, element: Any, *side_inputs: Any) -> Iterator[Any]:
        storage.configure(self._job.settings)
        # The steps after this one may run while it yields.
        cpu_s = -time.process_time()
        try:
            for output in self._function(element, *side_inputs, self._job):
                cpu_s += time.process_time()
                yield output
                cpu_s -= time.process_time()
        except Exception as error:
            failure = explain(error)
            heartbeat.tell_failure(failure)
            if failure is error:
                raise
            raise failure from error
        _log.debug("%s took %.4f s of CPU time", self.default_label(), cpu_s + time.process_time())


class Spread(beam.PTransform):
    """Spreads (number, value) pairs over the workers. Without it a fan-out stays on one.

    `Reshuffle` draws random keys, which collide, and the local runner never rebalances.
    """

    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        return numbered | beam.GroupByKey() | "Ungroup" >> beam.FlatMap(_values)


class JobTransform(beam.PTransform):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job


class Ingest(JobTransform):
    """`Listing`s → one `Ingested`."""

    def expand(self, listings: beam.PCollection) -> beam.PCollection:
        once = listings.pipeline | beam.Impulse()
        listed = once | beam.ParDo(Step(_begin, self.job), AsList(listings))
        batches = listed | "Batches" >> beam.FlatMap(_batches) | Spread()
        packed = batches | beam.ParDo(Step(_ingest, self.job))
        return listed | beam.ParDo(Step(_finish, self.job), AsList(packed))


class Plan(JobTransform):
    """`Ingested` → one `Planned`."""

    def expand(self, ingested: beam.PCollection) -> beam.PCollection:
        return ingested | beam.ParDo(Step(_plan, self.job))


class Augment(JobTransform):
    """`Planned` → (shard number, pieces)."""

    def expand(self, planned: beam.PCollection) -> beam.PCollection:
        tasks = planned | "Tasks" >> beam.FlatMap(_copy_tasks) | Spread()
        return tasks | beam.ParDo(Step(_augment, self.job)).with_output_types(tuple[int, Any])


class Assemble(JobTransform):
    """(planned, pieces) → one `Assembled` for each shard."""

    def expand(self, inputs: Any) -> beam.PCollection:
        planned, pieces = inputs
        tasks = planned | "Tasks" >> beam.FlatMap(_shard_tasks)
        by_shard = (tasks, pieces) | beam.Flatten() | beam.GroupByKey()
        return by_shard | beam.ParDo(Step(_assemble, self.job))


class Analyze(JobTransform):
    """(planned, assembled) → what TensorFlow Transform fitted, or nothing if it is skipped.

    It waits for Assemble only because the local runner runs one stage at a time: there TFT starts
    with the plan, in its own process, and its result is collected last.
    """

    def expand(self, inputs: Any) -> beam.PCollection:
        planned, assembled = inputs
        begun = planned | beam.ParDo(Step(_begin_analysis, self.job))
        return begun | beam.ParDo(Step(_analyze, self.job), AsList(assembled))


class Publish(JobTransform):
    """(planned, assembled, transforms) → OUT, once it is a dataset. Runs even if they are empty."""

    def expand(self, inputs: Any) -> beam.PCollection:
        once = inputs[0].pipeline | beam.Impulse()
        return once | beam.ParDo(Step(_publish, self.job), *map(AsList, inputs))


def _values(group: tuple[int, Iterable[Any]]) -> Iterable[Any]:
    return group[1]


def _begin(_: bytes, listings: list[Listing], job: Job) -> Iterator[Any]:
    yield isolated(begin_ingest, listings, job)


def _batches(listing: Listing | None) -> Iterable[tuple[int, Any]]:
    return enumerate(listing.batches if listing else ())


def _ingest(batch: Batch, job: Job) -> Iterator[Packed]:
    yield isolated(ingest_batch, batch, job)


def _finish(listing: Listing | None, packed: list[Packed], job: Job) -> Iterator[Any]:
    yield listing and finish_ingest(listing, packed, job)


def _plan(ingested: Ingested | None, job: Job) -> Iterator[Any]:
    yield ingested and plan_build(ingested, job)


def _copy_tasks(planned: Planned | None) -> Iterable[tuple[int, Any]]:
    return enumerate((file, planned.kind) for file in planned.copy_tasks) if planned else ()


def _augment(task: Any, job: Job) -> Iterable[Any]:
    task_file, kind = task
    return augment(task_file, kind, job)


def _shard_tasks(planned: Planned | None) -> Iterable[tuple[int, Any]]:
    return ((task.number, task) for task in planned.shards) if planned else ()


def _assemble(group: tuple[int, Iterable[Any]], job: Job) -> Iterator[Assembled]:
    values = list(group[1])
    tasks = [value for value in values if isinstance(value, ShardTask)]
    if len(tasks) != 1:
        raise lost_by_runner(f"Shard {group[0]} was to have one task, but {len(tasks)} arrived")
    pieces = itertools.chain.from_iterable(value for value in values if value is not tasks[0])
    yield assemble(tasks[0], pieces, job)


def _begin_analysis(planned: Planned | None, job: Job) -> Iterator[Planned]:
    if planned and job.transform:
        begin_analysis(planned.analysis_tasks, planned.kind, job)
        yield planned


def _analyze(planned: Planned, _: list[Assembled], job: Job) -> Iterator[Any]:
    yield analyze(planned.analysis_tasks, planned.kind, job)


def _publish(_: bytes, plans: Any, assembled: Any, transforms: Any, job: Job) -> Iterator[str]:
    if len(plans) != 1:
        raise lost_by_runner(f"The job was to have one plan, but {len(plans)} arrived")
    yield publish(plans[0], assembled, transforms, job)
