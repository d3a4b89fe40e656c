"""Gives the pipeline its `Listing`s: the launcher's own, or those that workers make."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam

from beam_jobs import sources
from beam_jobs.beam.steps import JobTransform, Spread, Step
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import Listing, list_inputs
from readers import io as storage

_ROWS_BYTES = 64_000_000


class ListSource(JobTransform):
    """Takes what is listed already, and lists of parts, each for whichever worker gets it."""

    def __init__(self, source: list[Listing | list[sources.Part]], job: Job) -> None:
        super().__init__(job)
        self._source = source

    def expand(self, start: Any) -> beam.PCollection:
        if all(isinstance(each, Listing) for each in self._source):
            return start | beam.Create(self._source, reshuffle=False)
        parts = start | beam.Create(enumerate(self._source), reshuffle=False) | Spread()
        return parts | beam.ParDo(Step(_list_part, self.job), len(self._source))


class ListRows(JobTransform):
    """Takes the rows of the user's own pipeline."""

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        # A worker's current folder is not the launcher's.
        root = storage.absolute(self.job.recipe.source.root or ".")
        source = dataclasses.replace(self.job.recipe.source, root=root)
        recipe = dataclasses.replace(self.job.recipe, source=source)
        return (
            rows
            | beam.WindowInto(beam.window.GlobalWindows())
            | beam.ParDo(Step(_read_row, self.job), recipe)
            | beam.BatchElements(_ROWS_BYTES, _ROWS_BYTES, element_size_fn=_size_bytes)
            | beam.ParDo(Step(_list_rows, self.job))
        )


def _list_part(parts: Listing | list[sources.Part], count: int, job: Job) -> Iterator[Listing]:
    if isinstance(parts, Listing):
        yield parts
    else:
        items = (item for part in parts for item in sources.list_part(part, job.recipe))
        yield list_inputs(items, job, listings=count)


def _read_row(row: Mapping[str, Any], recipe: Recipe, _: Job) -> Iterator[Input]:
    # Beam's schema rows and named tuples are rows too.
    yield from sources.row_to_inputs(row._asdict() if hasattr(row, "_asdict") else row, recipe)


def _size_bytes(item: Input) -> int:
    return 1000 + len(item.data or b"")


def _list_rows(inputs: list[Input], job: Job) -> Iterator[Listing]:
    yield list_inputs(inputs, job)
