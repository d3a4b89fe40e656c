"""What is settled before any file is decoded: the recipe in force, and whether OUT may stay."""

import dataclasses
from collections.abc import Iterable

from beam_jobs import storage
from beam_jobs.dataset import folder
from beam_jobs.dataset.skipped import SKIPPED_FILE, has_unread_files
from beam_jobs.errors import UsageError
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Request
from beam_jobs.model import Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.checks import changed_keys, check_for_kind
from beam_jobs.recipe.text import apply_settings
from beam_jobs.recipe.transform_checks import check_transform
from beam_jobs.recipe.user_code import module_fingerprint
from beam_jobs.steps.analyze import transform_available
from beam_jobs.workdir.job import Job
from readers.format.manifest import Manifest


def open_out(request: Request, job: Job, progress: Progress) -> tuple[Job, Manifest | None, bool]:
    """With OUT held: the job in full, OUT's manifest, and whether a journal was just finished."""
    finished_journal = folder.finish_journal(job.out, job.work)
    old = folder.read_manifest(job.out)
    inherited = old["recipe"] if old and request.update else {}
    recipe = request.recipe or Recipe.from_dict(apply_settings(inherited, request.settings))
    if inherited:
        old_recipe = Recipe.from_dict(inherited)
        if request.recipe is None and changed_keys(old_recipe):
            progress.say(f"No recipe file is given, so the recipe in {request.out} is used again.")
        if keys := changed_keys(recipe, old_recipe):
            progress.say(f"The recipe differs from the last build's in {', '.join(keys)}.")
    elif old and not request.overwrite:
        # Before the listing, which may drain a queue.
        keys = changed_keys(recipe, Recipe.from_dict(old["recipe"]))
        if keys:
            raise _occupied(request, f"another recipe ({', '.join(keys)})")
    job = dataclasses.replace(job, recipe=recipe, update=bool(old) and request.update)
    return job, old, finished_journal


def prepare(job: Job, kind: Kind | None, notices: Iterable[Notice], transform: bool) -> Job:
    """Checks the recipe against what the source holds, and completes the job."""
    recipe, notices = job.recipe, tuple(notices)
    kind = recipe.source.kind or kind
    check_for_kind(recipe, kind)
    check_transform(recipe)
    if transform and not transform_available():
        message = (
            "TensorFlow Transform is not installed (it has wheels for Linux x86-64 and macOS arm64 "
            "only), so transform_fn is not written. The manifest still has the normalisation."
        )
        notices, transform = (*notices, Notice("warning", "no_transform", message)), False
    fingerprint = ""
    if recipe.augment.ops:
        from beam_jobs.augment import ops_fingerprint

        fingerprint = ops_fingerprint(recipe)
    if transform and recipe.transform.preprocessing_fn:
        fingerprint += module_fingerprint(recipe.transform.preprocessing_fn, recipe)
    return dataclasses.replace(
        job, kind=kind, notices=notices, transform=transform, code_fingerprint=fingerprint
    )


def is_current(
    request: Request, job: Job, old: Manifest, inputs_digest: int, finished_journal: bool
) -> bool:
    """Whether OUT is what this build would write. If not, it may be replaced only when asked."""
    if request.overwrite and not finished_journal:
        return False
    is_same = old.get("made_from") == job.made_from(inputs_digest)
    damaged = folder.first_damaged(job.out, old, read=request.update) if is_same else None
    if is_same and not damaged and request.update and old["inputs"]["rejected"]:
        return not has_unread_files(storage.read_bytes(f"{job.out}/{SKIPPED_FILE}"))
    if (is_same and not damaged) or request.overwrite or request.update:
        return is_same and not damaged
    if damaged:
        raise UsageError(
            f"{job.out}/{damaged} is missing or cut short. Add --update to write it again."
        )
    if bool(old.get("transform")) != job.transform:
        raise _occupied(request, f"a command with{'out' * (not job.transform)} --no-transform")
    raise _occupied(request, "other files, or older ones")


def _occupied(request: Request, cause: str) -> UsageError:
    return UsageError(
        f"{request.out} already holds a dataset, built from {cause}. Add --update to bring it up "
        "to date and keep its splits, or --overwrite to build it afresh, or choose another OUT."
    )
