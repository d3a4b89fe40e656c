"""Reads `augment.ops` into operations, and checks them against the rest of the recipe."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xxhash

from beam_jobs.augment import audio_level, audio_spectrum, audio_time, image_color, image_geometry
from beam_jobs.augment.op import Op, parameter_types, read_op
from beam_jobs.augment.rand_augment import RandAugment
from beam_jobs.augment.user_op import UserOp
from beam_jobs.errors import UsageError
from beam_jobs.model import Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.values import show, suggest

OPS: dict[Kind, dict[str, type[Op]]] = {
    "audio": {
        "gain": audio_level.Gain,
        "shift": audio_time.Shift,
        "noise": audio_level.Noise,
        "background": audio_level.Background,
        "speed": audio_time.Speed,
        "time_stretch": audio_time.TimeStretch,
        "pitch_shift": audio_time.PitchShift,
        "reverb": audio_spectrum.Reverb,
        "filter": audio_spectrum.Filter,
        "time_mask": audio_level.TimeMask,
        "polarity": audio_level.Polarity,
        "spec_augment": audio_spectrum.SpecAugment,
    },
    "image": {
        "random_crop": image_geometry.RandomCrop,
        "random_resized_crop": image_geometry.RandomResizedCrop,
        "flip": image_geometry.Flip,
        "rotate": image_geometry.Rotate,
        "affine": image_geometry.Affine,
        "color_jitter": image_color.ColorJitter,
        "grayscale": image_color.Grayscale,
        "blur": image_color.Blur,
        "noise": image_color.Noise,
        "jpeg": image_color.Jpeg,
        "cutout": image_color.Cutout,
        "rand_augment": RandAugment,
    },
}
_PLURAL = {"audio": "audio", "image": "images"}


@dataclass(frozen=True)
class Step:
    """An operation with its place in the recipe."""

    key: str
    name: str
    op: Op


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
    steps = _read_any_kind(recipe) if kind is None else read_steps(recipe, kind)
    notices = []
    for step in steps:
        if kind is not None:
            step.op.try_files()
        if warning := step.op.warning(recipe):
            notices.append(Notice("warning", "augment", f"{step.name} ({step.key}) {warning}"))
    return notices


def ops_fingerprint(recipe: Recipe) -> str:
    """Changes when a folder of sounds or the module of a user's operation does."""
    prints = [step.op.fingerprint() for step in _read_any_kind(recipe)]
    return xxhash.xxh3_128_hexdigest(",".join(prints).encode())


def read_steps(recipe: Recipe, kind: Kind) -> tuple[Step, ...]:
    """The recipe's operations. The last answer is kept, as it is asked for at every example."""
    global _last_read
    last = _last_read
    if last is None or last[0] is not recipe or last[1] != kind:
        last = _last_read = (recipe, kind, _read(recipe, kind))
    return last[2]


def _read_any_kind(recipe: Recipe) -> tuple[Step, ...]:
    if recipe.source.kind:
        return _read(recipe, recipe.source.kind, known=True)
    fits = {kind: sum(_fit(table, kind) for table in recipe.augment.ops) for kind in OPS}
    errors = []
    for kind in sorted(OPS, key=lambda kind: -fits[kind]):
        try:
            return _read(recipe, kind, known=False)
        except UsageError as error:
            errors.append(error)
    raise errors[0]


def _fit(table: Mapping[str, Any], kind: Kind) -> int:
    """How many of an operation's words belong to this kind, so that errors speak of that one."""
    cls = OPS[kind].get(str(table.get("op")))
    return 0 if cls is None else 1 + len(table.keys() & parameter_types(cls).keys())


def _read(recipe: Recipe, kind: Kind, known: bool = True) -> tuple[Step, ...]:
    steps = []
    for index, table in enumerate(recipe.augment.ops):
        key, name = f"augment.ops[{index}]", table.get("op")
        if not isinstance(name, str):
            raise UsageError(
                f"Recipe key {key} must name its operation, as in "
                f'{{ op = "{next(iter(OPS[kind]))}" }}, but it is {show(table)}.'
            )
        parameters = {k: v for k, v in table.items() if k != "op"}
        if ":" in name:
            op: Op = UserOp.read(name, parameters, kind, recipe, key)
        elif name in OPS[kind]:
            op = read_op(OPS[kind][name], name, parameters, key).resolve(recipe, key)
        else:
            raise UsageError(f"Recipe key {key}: {_not_an_op(name, kind, known)}")
        steps.append(Step(key, name, op))
    return tuple(steps)


def _not_an_op(name: str, kind: Kind, known: bool) -> str:
    kinds = [kind] if known else list(OPS)
    listing = " ".join(f"For {_PLURAL[k]} there are {', '.join(OPS[k])}." for k in kinds)
    for other in OPS:
        if name in OPS[other]:
            clash = "this dataset holds" if known else "the other operations are for"
            return f"{name} is for {_PLURAL[other]}, but {clash} {_PLURAL[kind]}. {listing}"
    guess = suggest(name, [op for k in kinds for op in OPS[k]])
    return (
        f"there is no operation {show(name)}.{guess} {listing} "
        'Your own is named "my_module:my_function".'
    )
