"""The whole build as one job, from listed inputs to a published dataset."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, TaggedOutput

from beam_jobs.beam.inputs import ReadRows, received
from beam_jobs.beam.steps import Collections, Spread, Step
from beam_jobs.dataset.folder import check_out
from beam_jobs.errors import UsageError
from beam_jobs.launch.cluster import options, shipping
from beam_jobs.launch.preflight import open_out, prepare
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Request, check_request, new_job
from beam_jobs.model import Input
from beam_jobs.pipeline import write_dataset
from beam_jobs.recipe import Recipe
from beam_jobs.steps.opening import begin, confirm
from beam_jobs.workdir.hashes import Tally, total
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.lock import hold_out


class WriteDataset(beam.PTransform):
    """Builds a dataset from rows such as {"path": "gs://b/a.wav", "label": "cat"}.

    The result has one element, OUT, which appears once the dataset is published. The arguments
    are those of `build`. This package and the recipe's modules are added to what the pipeline
    ships to its workers.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        recipe: Recipe | None = None,
        *,
        transform: bool = True,
        overwrite: bool = False,
        update: bool = False,
        shared_disk: bool = False,
    ) -> None:
        super().__init__()
        self._request = Request(
            (),
            os.fspath(out),
            recipe,
            transform=transform,
            overwrite=overwrite,
            update=update,
            shared_disk=shared_disk,
        )
        check_request(self._request)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        if not rows.is_bounded:
            raise UsageError("WriteDataset plans over all its rows, so they must be bounded.")
        request, pipeline = self._request, rows.pipeline
        job = new_job(request, options.storage_settings(pipeline.options))
        is_remote = options.has_remote_workers(pipeline)
        if is_remote:
            options.check_reachable([job.out], request, "shared_disk=True")
        if not options.only_translates(pipeline.options):
            check_out(job.out)
            with hold_out(job.out, job.work):
                job = open_out(request, job, Progress(quiet=True))[0]
        job = for_workers(prepare(job, None, (), request.transform))
        if is_remote:
            shipping.ship(pipeline.options, job)
        rows = rows | beam.WindowInto(beam.window.GlobalWindows())
        return rows | ReadRows(job) | Build(request, job)


def for_workers(job: Job) -> Job:
    """What the recipe names may lie in the current folder, which is not the workers'."""
    recipe = dataclasses.replace(job.recipe, _folder=job.recipe._folder or os.getcwd())
    return dataclasses.replace(job, recipe=recipe)


class Build(beam.PTransform):
    """(keyed batches, tallies) → OUT. Does no work if OUT holds this very dataset already."""

    def __init__(self, request: Request, job: Job) -> None:
        super().__init__()
        # The rest of a request may hold credentials, or a generator.
        self._request = Request((), request.out, overwrite=request.overwrite, update=request.update)
        self._job = job

    def expand(self, listed: Collections) -> beam.PCollection:
        (keyed, tallies), job = listed, self._job
        once = keyed.pipeline | beam.Impulse()
        step = beam.ParDo(Step(_begin, job), AsList(tallies), self._request)
        begun = once | step.with_outputs("current", main="tally")
        batches = keyed | Spread() | beam.ParDo(Step(_admit, job), AsList(begun.tally))
        published = write_dataset(batches, begun.tally, job)
        return once | beam.ParDo(Step(_confirm, job), AsList(published), AsList(begun.current))


def _begin(_: bytes, tallies: list[Tally], request: Request, job: Job) -> Iterator[Any]:
    tally = total(tallies)
    yield tally if begin(tally, request, job) else TaggedOutput("current", job.out)


def _admit(batch: list[Input] | str, begun: list[Tally], job: Job) -> Iterator[list[Input]]:
    if begun:
        yield received(batch, job)


def _confirm(_: bytes, published: list[str], current: list[str], job: Job) -> Iterator[str]:
    yield confirm([*published, *current], job)
