"""Builds in this process, where a test can watch the steps and no child has to start."""

import os

from beam_jobs import Recipe, build, sources
from beam_jobs.launch.preflight import prepare
from beam_jobs.steps.assemble import assemble
from beam_jobs.steps.augment import augment
from beam_jobs.steps.ingest import begin_ingest, finish_ingest, ingest
from beam_jobs.steps.plan import plan_build
from beam_jobs.workdir.job import Job
from beam_jobs.workdir.listing import list_inputs, read_batch

# By its full name it is Beam's own runner, and not our supervised one.
IN_PROCESS = ["--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner"]


def quick_build(source, out, recipe=None, *, transform=False, update=False):
    """Replaces what is in `out`, and returns the opened dataset."""
    options = {"transform": transform, "update": update, "overwrite": not update}
    return build(source, out, _as_recipe(recipe), beam_flags=IN_PROCESS, quiet=True, **options)


# The rest leaves a build unfinished, for tests that put a fault between two steps.


def start_job(source, out, recipe=None):
    """The job, and its listing."""
    recipe, out = _as_recipe(recipe), os.fspath(out)
    survey = sources.survey([os.fspath(source)], recipe, out)
    recipe = survey.recipe
    job = Job(recipe, out, f"{out}/.work", overwrite=True)
    job = prepare(job, survey.kind, survey.notices, transform=False)
    items = (item for part in survey.parts for item in sources.list_part(part, recipe))
    return job, list_inputs(items, job, workers=1)


def ingest_all(job, listing):
    begin_ingest([listing], job)
    return [ingest(read_batch(batch, job), job) for batch in listing.batches]


def plan_all(job, listing):
    return plan_build(finish_ingest(listing, ingest_all(job, listing), job), job)


def assemble_all(planned, job):
    pieces = {task.number: [] for task in planned.shards}
    for task_file in planned.copy_tasks:
        for number, some in augment(task_file, planned.kind, job):
            pieces[number] += some
    return [assemble(task, pieces[task.number], job) for task in planned.shards]


def _as_recipe(recipe):
    return recipe if isinstance(recipe, Recipe) else Recipe.from_dict(recipe or {})
