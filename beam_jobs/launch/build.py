"""One build, for the command and for `build` alike: takes OUT, lists the inputs, runs the job."""

import contextlib
import dataclasses
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from beam_jobs.dataset import folder
from beam_jobs.dataset.freshness import is_current
from beam_jobs.errors import BuildError, explain, explaining_stores
from beam_jobs.launch.preflight import open_out, prepare
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Outcome, Request, check_request, is_for_cluster, new_job
from beam_jobs.members import close_containers
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.job import LISTINGS_FOLDER, Job
from beam_jobs.workdir.listing import Listing, list_inputs
from beam_jobs.workdir.lock import hold_out
from readers import io as storage
from readers.errors import StoreError

if TYPE_CHECKING:
    from beam_jobs.sources import Part

# About as many as are listed in the time that the workers take to start.
_LISTED_HERE = 40_000


class Runner(Protocol):
    """What differs between this machine and a cluster."""

    workers: int
    """0 where their number is not known."""
    only_translates: bool

    def place(self, job: Job) -> Job:
        """Says where the work folder is to be, or refuses a place that workers cannot reach."""

    def started(self, job: Job, held: list[int]) -> contextlib.AbstractContextManager[object]:
        """Gets ready while the inputs are listed. `held` are the descriptors of OUT's lock."""

    def run(self, job: Job, source: list[Any]) -> int | None:
        """Runs the job to its end. Returns how many inputs were decoded, if that is known.

        `source` holds `Listing`s, and lists of the parts that one worker is to list.
        """


@explaining_stores()
def run_build(request: Request, progress: Progress) -> Outcome:
    check_request(request)
    try:
        job = new_job(request, storage.Settings.from_flags(request.beam_flags))
        runner = _runner_for(request, progress)
        return _build(request, runner.place(job), runner, progress)
    except OSError as error:
        if getattr(error, "from_rows", False):
            raise
        raise explain(error) from error
    finally:
        close_containers()
        progress.close()


def _runner_for(request: Request, progress: Progress) -> Runner:
    if is_for_cluster(request.beam_flags):
        from beam_jobs.launch.cluster import Cluster

        return Cluster(request, progress)
    from beam_jobs.launch.local import Local

    return Local(request, progress)


def _build(request: Request, job: Job, runner: Runner, progress: Progress) -> Outcome:
    if runner.only_translates:
        runner.run(*_open_source(request, job, runner, progress, False))
        progress.say("The job was translated and not run, so no dataset is written.")
        return Outcome(None, was_built=False)
    folder.check_out(job.out)
    with hold_out(job.out, job.work) as held, contextlib.ExitStack() as stack:
        stack.callback(_remove_listings, job)
        job, old, finished_journal = open_out(request, job, progress)
        stack.enter_context(runner.started(job, held))
        may_stay = bool(old) and (not job.overwrite or finished_journal)
        job, source = _open_source(request, job, runner, progress, may_stay)
        made_from = None
        if len(source) == 1 and isinstance(listing := source[0], Listing):
            # The job would find this out too, but only once its workers are up.
            made_from = job.made_from(listing.totals.digest)
            if old and may_stay and is_current(job, old, listing, request.out):
                folder.clear_work(job.work)
                return Outcome(old, was_built=finished_journal)
            job = dataclasses.replace(job, overwrite=True)
        decoded = runner.run(job, source)
        manifest = folder.read_manifest(job.out)
    if not manifest or made_from not in (None, manifest["made_from"]):
        raise BuildError(
            f"The job ended, but {job.out} does not hold its dataset. Run the same command again. "
            "On a cluster, check that the workers mount the same disk at any local path."
        )
    return Outcome(manifest, job.overwrite or finished_journal or manifest != old, decoded)


def _open_source(
    request: Request, job: Job, runner: Runner, progress: Progress, may_stay: bool
) -> tuple[Job, "list[Listing | list[Part]]"]:
    """The job in full, and its inputs.

    A cluster's workers list a source's parts themselves, and local ones the rest of a large source.
    With `may_stay`, OUT may be up to date, and then no local worker is needed.
    """
    from beam_jobs import sources

    recipe = job.recipe
    parts: deque[Part] = deque()
    if request.rows is None:
        survey = sources.survey(request.sources, recipe, job.out, job.path(LISTINGS_FOLDER))
        recipe = survey.recipe
        job = dataclasses.replace(
            job, recipe=recipe, classes=survey.classes, default_keys=survey.default_keys
        )
        job = prepare(job, survey.kind, survey.notices, request.transform)
        if not (runner.workers or survey.is_in_memory):
            return job, [[part] for part in survey.parts]
        parts += survey.parts
        # A `rows_fn` may keep state from row to row.
        is_alone = runner.workers == 1 or may_stay or survey.is_in_memory or recipe.source.rows_fn
        items = _list_first(parts, recipe, bool(is_alone))
    else:
        job = prepare(job, None, (), request.transform)
        items = sources.rows_to_inputs(_marking_errors(request.rows), recipe)
    progress.begin("Listing", unit="inputs")
    listing = list_inputs(items, job, workers=runner.workers, on_count=progress.update)
    shares = min(len(parts), runner.workers)
    return job, [listing, *(list(parts)[share::shares] for share in range(shares))]


def _list_first(parts: "deque[Part]", recipe: Recipe, is_alone: bool) -> Iterator[Input | Notice]:
    """Takes parts from the left. Unless it `is_alone`, it leaves two or more that are too many."""
    from beam_jobs.sources import list_part

    room = _LISTED_HERE
    while parts:
        items: Iterable[Input | Notice] = list_part(parts[0], recipe)
        if len(parts) > 1 and not is_alone:
            items = list(itertools.islice(items, room + 1))
            if (room := room - len(items)) < 0:
                return
        parts.popleft()
        yield from items


def _remove_listings(job: Job) -> None:
    """A store that is failing has said so already, and that error is the one to show."""
    with contextlib.suppress(OSError, StoreError):
        storage.remove_tree(job.path(LISTINGS_FOLDER))


def _marking_errors(rows: Iterable[Any]) -> Iterator[Any]:
    """Marks what the caller's own generator raises, which is the caller's to see."""
    try:
        yield from rows
    except OSError as error:
        error.from_rows = True  # type: ignore[attr-defined]
        raise
