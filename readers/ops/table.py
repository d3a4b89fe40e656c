"""The operations by name, and how a list of them is read and checked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..validation import Invalid, WrongSetting, field_types, read_settings, show, suggest
from . import audio_level, audio_spectrum, audio_time, image_color, image_geometry
from .mixes import MIXES
from .op import BadResult, Op, Rng, Settings
from .rand_augment import RandAugment

Tables = dict[str, dict[str, type[Op]]]
"""For each kind of media, operations by name."""

OPS: Tables = {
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

Table = Mapping[str, Any]
ReadOwn = Callable[[str, Table, str, str], Op]
"""Makes the user's own operation from its name, parameters, kind of media and key."""


@dataclass(frozen=True)
class Step:
    """An operation with its place in the list."""

    key: str
    name: str
    op: Op


def read_ops(
    tables: Sequence[Table],
    key: str,
    kind: str | None,
    settings: Settings,
    read_own: ReadOwn,
    more: Tables | None = None,
) -> tuple[Step, ...]:
    """With no `kind`, the operations must all suit one. Raises `Invalid`, starting with `key`.

    `more` are known beside `OPS`.
    """
    known = {k: ops | (more[k] if more else {}) for k, ops in OPS.items()}

    def read(of_kind: str) -> Iterator[Step]:
        for index, table in enumerate(tables):
            place, name = f"{key}[{index}]", table.get("op")
            if not isinstance(name, str):
                raise Invalid(
                    f"{place} must name its operation, as in "
                    f'{{ op = "{next(iter(OPS[of_kind]))}" }}, but it is {show(table)}.'
                )
            parameters = {k: v for k, v in table.items() if k != "op"}
            if ":" in name:
                op = read_own(name, parameters, of_kind, place)
            elif cls := known[of_kind].get(name):
                op = read_op(cls, name, parameters, place).resolve(settings, place)
                if op.needs_8_bits and settings.image_dtype != "uint8":
                    others = [n for n, c in known[of_kind].items() if not c.needs_8_bits]
                    raise Invalid(
                        f"{place}: {name} needs 8-bit colour, and image.dtype is "
                        f'"{settings.image_dtype}". Remove it. These suit: {", ".join(others)}.'
                    )
            else:
                raise Invalid(f"{place}: {_not_an_op(name, of_kind, known, bool(kind))}")
            yield Step(place, name, op)

    errors = []
    for candidate in [kind] if kind else sorted(OPS, key=lambda k: -_fit(tables, k)):
        try:
            return tuple(read(candidate))
        except Invalid as error:
            errors.append(error)
    raise errors[0]


def read_op(cls: type[Op], name: str, table: Table, key: str) -> Op:
    """Builds the operation called `name` from its parameters, checking types and limits."""
    try:
        op = cls(**read_settings(cls, table))
    except WrongSetting as error:
        parameter, known = error.path[0], sorted(field_types(cls), key="p".__eq__)
        if error.fault:
            raise Invalid(f"{key}.{parameter} of {name} {error.fault}") from None
        # A name may lack its unit, or have words before it: `snr`, `max_gain_db`.
        sharing = [k for k in known if k.split("_")[0] in parameter.lower().split("_")]
        guess = f" Did you mean {sharing[0]}?" if sharing else suggest(parameter, known)
        raise Invalid(
            f"{key}: {name} has no parameter {parameter}.{guess} It takes {', '.join(known)}."
        ) from None
    if sum(getattr(op, parameter) is not None for parameter in op.alternatives) > 1:
        raise Invalid(f"{key} has both {' and '.join(op.alternatives)}. Keep one of them.")
    return op


def apply_steps(
    steps: Sequence[Step],
    media: Any,
    rng: Rng,
    failure: Callable[[Step, BaseException], BaseException],
    model: Any = None,
) -> Any:
    """Each result gets the size of `model`, if any. Returns `media` itself if no step comes up.

    `failure` makes what is raised in place of an operation's error.
    """
    for step in steps:
        if rng.random() >= step.op.p:
            continue
        try:
            media = step.op(media, rng)
            media = media.sized_as(model) if model else media
        except (Exception, SystemExit) as error:
            if (raised := failure(step, error)) is error:
                raise
            raise raised from error
    return media


def explain(step: Step, error: BaseException) -> str:
    """What follows the word "failed"."""
    if isinstance(error, BadResult):
        return f": {error}"
    return f"{step.op.locate(error)} ({type(error).__name__}: {str(error).strip()})"


def _fit(tables: Sequence[Table], kind: str) -> int:
    """How many of the operations' words belong to this kind, so that errors speak of that one."""
    named = ((table, OPS[kind].get(str(table.get("op")))) for table in tables)
    return sum(1 + len(table.keys() & field_types(cls).keys()) for table, cls in named if cls)


def _not_an_op(name: str, kind: str, ops: Tables, known: bool) -> str:
    if name in MIXES["image"].keys() - ops["image"].keys():
        return f"{name} blends the examples of a batch. Give it to the reader, in the option ops."
    kinds = [kind] if known else list(ops)
    listing = " ".join(f"For {_PLURAL[k]} there are {', '.join(ops[k])}." for k in kinds)
    for other in ops:
        if name in ops[other]:
            clash = "this dataset holds" if known else "the other operations are for"
            return f"{name} is for {_PLURAL[other]}, but {clash} {_PLURAL[kind]}. {listing}"
    guess = suggest(name, [op for k in kinds for op in ops[k]])
    return (
        f"there is no operation {show(name)}.{guess} {listing} "
        'Your own is named "my_module:my_function".'
    )
