"""The steps of a build in this process, without Beam: quick, for tests of what a build writes."""

import os

from beam_jobs import Recipe, sources
from beam_jobs.launch.preflight import prepare
from beam_jobs.steps.analyze import analyze
from beam_jobs.steps.assemble import assemble
from beam_jobs.steps.augment import augment
from beam_jobs.steps.ingest import ingest
from beam_jobs.steps.plan import plan_build
from beam_jobs.steps.publish import publish
from beam_jobs.steps.salvage import salvage
from beam_jobs.workdir.job import WORK_FOLDER, Job
from beam_jobs.workdir.listing import list_inputs, read_batch
from beam_jobs.workdir.lock import hold_out
from readers import open_dataset


def start_job(source, out, recipe=None, *, transform=False, update=False):
    """The job, and its listing. `source` is a path, a list of them, or a list of rows."""
    if not isinstance(recipe, Recipe):
        recipe = Recipe.from_dict(recipe or {})
    out = os.path.abspath(out)
    job = Job(recipe, out, f"{out}/{WORK_FOLDER}", update=update)
    given = [source] if isinstance(source, str | os.PathLike) else list(source)
    if isinstance(given[0], dict):
        job = prepare(job, None, (), transform)
        items = (sources.row_to_input(row, recipe) for row in given)
    else:
        survey = sources.survey([os.fspath(path) for path in given], recipe, out)
        job = prepare(job, survey.kind, survey.notices, transform)
        items = (item for part in survey.parts for item in sources.list_part(part, recipe))
    return job, list_inputs(items, job, 1, lambda count: None)


def ingest_all(job, listing):
    salvage(job)
    return [ingest(read_batch(batch, job), job) for batch in listing.batches]


def assemble_all(planned, job):
    pieces = {order.number: [] for order in planned.shards}
    for order_file in planned.copy_orders:
        for number, some in augment(order_file, planned.kind, job):
            pieces[number] += some
    return [assemble(order, pieces[order.number], job) for order in planned.shards]


def quick_build(source, out, recipe=None, *, transform=False, update=False):
    """Replaces what is in `out`, and returns the opened dataset."""
    with hold_out(os.path.abspath(out), f"{os.path.abspath(out)}/{WORK_FOLDER}"):
        job, listing = start_job(source, out, recipe, transform=transform, update=update)
        planned = plan_build(ingest_all(job, listing), [listing.tally], job)
        fitted = [analyze(planned.analysis_orders, planned.kind, job)] if job.transform else []
        publish(planned, assemble_all(planned, job), fitted, job)
    return open_dataset(out)
