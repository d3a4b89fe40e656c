"""Listing on workers. Each transform gives keyed batches of inputs, and tallies of those inputs."""

import dataclasses
import pickle
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows

from beam_jobs import sources, storage
from beam_jobs.beam.steps import Collections, Spread, Step
from beam_jobs.model import Input
from beam_jobs.workdir.batching import Batcher
from beam_jobs.workdir.job import Job

_TALLIES = "tallies"


class ListParts(beam.PTransform):
    """Lists folders and reads tables, each part on whichever worker gets it."""

    def __init__(self, parts: list[sources.Part], job: Job) -> None:
        super().__init__()
        self._parts, self._job = parts, job

    def expand(self, start: Any) -> Collections:
        numbered = [(number, (part, len(self._parts))) for number, part in enumerate(self._parts)]
        parts = start | beam.Create(numbered, reshuffle=False) | Spread()
        listed = parts | beam.ParDo(Step(_list_part, self._job)).with_outputs(_TALLIES, main="main")
        return listed.main, listed[_TALLIES]


class ReadRows(beam.PTransform):
    """Takes the rows of the user's own pipeline."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, rows: beam.PCollection) -> Collections:
        listed = rows | beam.ParDo(_BatchRows(self._job)).with_outputs(_TALLIES, main="main")
        return listed.main, listed[_TALLIES]


class SendInputs(beam.PTransform):
    """Hands the launcher's own inputs over through the work folder, since a graph must be small."""

    def __init__(self, items: Iterable[Input], job: Job) -> None:
        super().__init__()
        folder, batcher = f"batches/{uuid.uuid4().hex}", Batcher(job.recipe)

        def batches() -> Iterator[Any]:
            for item in items:
                yield from batcher.add(item)
            yield from batcher.finish()

        def send(batch: Any) -> tuple[int, str]:
            name = f"{folder}/{batch[0]}.pickle"
            storage.write_bytes(job.path(name), pickle.dumps(batch[1]))
            return batch[0], name

        self._names = storage.in_parallel(send, batches(), threads=4)
        self._tally = batcher.tally

    def expand(self, start: Any) -> Collections:
        names = start | "Names" >> beam.Create(self._names, reshuffle=False)
        return names, start | "Tally" >> beam.Create([self._tally], reshuffle=False)


def received(batch: list[Input] | str, job: Job) -> list[Input]:
    """The inputs of a batch, which `SendInputs` gives only by name."""
    return pickle.loads(storage.read_bytes(job.path(batch))) if isinstance(batch, str) else batch


def _list_part(task: tuple[sources.Part, int], job: Job) -> Iterator[Any]:
    part, part_count = task
    batcher = Batcher(job.recipe, part_count)
    for item in sources.list_part(part, job.recipe):
        yield from batcher.add(item)
    yield from batcher.finish()
    yield TaggedOutput(_TALLIES, batcher.tally)


class _BatchRows(beam.DoFn):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._settings = job.settings
        # A worker's current folder is not the launcher's.
        root = storage.absolute(job.recipe.source.root or ".")
        source = dataclasses.replace(job.recipe.source, root=root)
        self._recipe = dataclasses.replace(job.recipe, source=source)

    def start_bundle(self) -> None:
        storage.configure(self._settings)
        self._batcher = Batcher(self._recipe)

    def process(self, row: Mapping[str, Any]) -> Iterator[Any]:
        # Beam's schema rows and named tuples are rows too.
        fields = row._asdict() if hasattr(row, "_asdict") else row
        yield from self._batcher.add(sources.row_to_input(fields, self._recipe))

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._batcher.finish())
        yield TaggedOutput(_TALLIES, GlobalWindows.windowed_value(self._batcher.tally))
