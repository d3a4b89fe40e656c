"""The build as a transform in the user's own pipeline, which the user runs."""

import dataclasses
import os
import warnings

import apache_beam as beam

from beam_jobs.beam.listing import ListRows
from beam_jobs.dataset.folder import check_out
from beam_jobs.errors import UsageError, explaining_stores
from beam_jobs.launch import options, shipping
from beam_jobs.launch.preflight import open_out, prepare
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Request, check_request, new_job
from beam_jobs.pipeline import write_dataset
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.lock import hold_out
from beam_jobs.workers.keys import secrets_in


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

    @explaining_stores()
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
        job = prepare(job, None, (), request.transform)
        job = dataclasses.replace(job, isolates_decoders=True)
        if not options.runs_in_process(pipeline) and (
            names := secrets_in(pipeline.options.get_all_options(drop_default=True))
        ):
            # The pipeline's other transforms may need them there.
            warnings.warn(
                f"Beam sends the pipeline's options, with {' and '.join(names)}, to the runner "
                "and into its logs. Give the workers credentials of their own instead.",
                stacklevel=1,
            )
        job = shipping.ship(pipeline.options, job, is_remote)
        return write_dataset(rows | ListRows(job), job)
