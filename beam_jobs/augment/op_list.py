"""Reads `augment.ops`, and hands them what only a build has: its folders and the user's code."""

from dataclasses import replace
from functools import partial

import xxhash

from beam_jobs.augment.sound_folder import SoundFolder
from beam_jobs.errors import UsageError
from beam_jobs.model import Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.keypoints import can_mirror
from beam_jobs.recipe.user_code import hash_module, load_function
from readers.ops.op import Op, Settings
from readers.ops.table import Step, Table, read_ops
from readers.ops.user_op import UserOp
from readers.validation import Invalid

_last_read: tuple[Recipe, Kind, tuple[Step, ...]] | None = None


def check_ops(recipe: Recipe, kind: Kind | None) -> list[Notice]:
    """Checks `augment.ops` before a job starts, and returns warnings about what looks unintended.

    With no `kind`, the operations must suit audio or images. With it, a few of the sounds that
    they would mix in are decoded too.

    Raises:
        UsageError: An operation or parameter is wrong.
        BuildError: A file in a folder of sounds cannot be used.
    """
    global _last_read
    _last_read = None  # A folder may have changed since an earlier build in this process.
    notices = []
    for step in _read(recipe, kind):
        if kind and (sounds := _sounds(step)):
            sounds.try_smallest()
        if warning := step.op.warning(_settings(recipe)):
            notices.append(Notice("warning", "augment", f"{step.name} ({step.key}) {warning}"))
    return notices


def ops_fingerprint(recipe: Recipe) -> str:
    """Changes when a folder of sounds or the module of a user's operation does."""
    prints = map(_fingerprint, _read(recipe, None))
    return xxhash.xxh3_128_hexdigest(",".join(prints).encode())


def read_steps(recipe: Recipe, kind: Kind) -> tuple[Step, ...]:
    """The recipe's operations. The last answer is kept, as it is asked for at every example."""
    global _last_read
    last = _last_read
    if last is None or last[0] is not recipe or last[1] != kind:
        last = _last_read = (recipe, kind, _read(recipe, kind))
    return last[2]


def _read(recipe: Recipe, kind: Kind | None) -> tuple[Step, ...]:
    settings, read_own = _settings(recipe), partial(_read_own, recipe)
    try:
        kind = kind or recipe.source.kind
        return read_ops(recipe.augment.ops, "augment.ops", kind, settings, read_own)
    except Invalid as error:
        raise UsageError(f"Recipe key {error}") from None


def _read_own(recipe: Recipe, name: str, table: Table, kind: str, key: str) -> Op:
    function = load_function(name, f"{key}.op", recipe)
    op = UserOp.read(function, _settings(recipe), name, table, kind, key)
    return replace(op, seeds_globals=True)


def _settings(recipe: Recipe) -> Settings:
    return Settings(
        sample_rate_hz=recipe.audio.sample_rate_hz,
        mel_bins=recipe.audio.log_mel.bins if recipe.audio.log_mel else None,
        image_channels=recipe.image.channels,
        size_px=recipe.image.size_px,
        short_side_px=recipe.image.short_side_px,
        has_masks=bool(recipe.columns.mask),
        ignore_index=recipe.mask.ignore_index,
        find_sounds=partial(SoundFolder, recipe),
        image_dtype=recipe.image.dtype,
        has_boxes=bool(recipe.columns.boxes),
        can_mirror=can_mirror(recipe.boxes),
        has_events=bool(recipe.columns.events),
        has_pair=bool(recipe.columns.pair),
    )


def _sounds(step: Step) -> SoundFolder | None:
    return getattr(step.op, "_sounds", None) or None


def _fingerprint(step: Step) -> str:
    """Of what the operation reads from outside the recipe."""
    if isinstance(step.op, UserOp):
        # The module that is named, and the one that defines the function, if another.
        modules = step.name.partition(":")[0], getattr(step.op.function, "__module__", None)
        return ",".join(hash_module(name) for name in modules if name)
    return sounds.fingerprint() if (sounds := _sounds(step)) else ""
