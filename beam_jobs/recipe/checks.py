"""What a recipe's values must satisfy beyond their types, alone and together."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from beam_jobs.encoding import is_encoding
from beam_jobs.errors import UsageError
from beam_jobs.model import Kind, Notice
from beam_jobs.recipe.values import field_types, show, suggest

if TYPE_CHECKING:
    from beam_jobs.recipe import Recipe

_Rule = tuple[Callable[[Any], bool], str]


def _between(low: float, high: float) -> _Rule:
    return (lambda value: low <= value <= high, f"from {low:,} to {high:,}")


_SHARE: _Rule = (lambda value: 0 <= value < 1, "a share from 0 to below 1, such as 0.1 for 10%")
_SECONDS = _between(0.001, 86_400)
_RULES: dict[str, _Rule] = {
    "seed": _between(0, 2**63 - 1),
    "source.max_rejected_fraction": _between(0, 1),
    "source.encoding": (is_encoding, 'the name of an encoding, such as "cp1251" or "shift_jis"'),
    "source.classes": (lambda names: 0 < len(names) == len(set(names)), "distinct names"),
    "audio.sample_rate_hz": _between(1000, 768_000),
    "audio.channels": _between(1, 64),
    "audio.duration_s": _SECONDS,
    "audio.window_s": _SECONDS,
    "audio.hop_s": _SECONDS,
    "audio.max_windows": _between(1, 2**31 - 1),
    "audio.log_mel.bins": _between(1, 1024),
    "audio.log_mel.frame_ms": _between(2, 1000),
    "audio.log_mel.hop_ms": _between(1, 1000),
    "image.short_side_px": _between(0, 16_384),
    "image.size_px": (lambda size: all(1 <= n <= 16_384 for n in size), "from 1 to 16,384 each"),
    "image.quality": _between(1, 100),
    "mask.ignore_index": _between(0, 65_535),
    "mask.values": (lambda ids: all(0 <= n <= 65_535 for n in ids.values()), "ids up to 65,535"),
    "split.validation": _SHARE,
    "split.test": _SHARE,
    "balance.target": (
        lambda target: target == "uniform" or _is_target(target),
        '"uniform", a power from 0 to 1, or a table of shares above 0',
    ),
    "balance.max_copies": _between(1, 1_000_000),
    "augment.copies": _between(0, 10_000),
    "transform.buckets": (lambda sizes: all(n >= 2 for n in sizes.values()), "2 or more each"),
    "shards.size_mb": (lambda size: 0 < size <= 100_000, "above 0 and at most 100,000"),
    "shards.count": _between(1, 99_999),
}

_KEYS_OF_KIND = {
    "audio": ("audio.", "columns.start_s", "columns.end_s"),
    "image": ("image.", "mask.", "columns.mask", "augment.mirror"),
}


def check_values(recipe: Recipe) -> None:
    for key, (holds, words) in _RULES.items():
        value = value_of(recipe, key)
        if value is not None and not holds(value):
            raise UsageError(f"Recipe key {key} must be {words}, not {show(value)}.")
    for clashes, message in _clashes(recipe):
        if clashes:
            raise UsageError(message)
    _check_transform_columns(recipe)


def check_for_kind(recipe: Recipe, kind: Kind | None) -> list[Notice]:
    """The checks that need the kind of media, the user's modules or the file system."""
    for owner, prefixes in _KEYS_OF_KIND.items():
        stray = [key for key in changed_keys(recipe) if key.startswith(prefixes)]
        if stray and kind not in (None, owner):
            raise UsageError(
                f"Recipe key {stray[0]} is for {owner} files, but this source holds {kind} files. "
                "Remove the key, or check the source."
            )
    if not recipe.augment.ops:
        return []
    from beam_jobs.augment import check_ops

    return check_ops(recipe, kind)


def idle_keys(recipe: Recipe, kind: Kind | None, transform: bool) -> list[Notice]:
    """Warnings for keys that were changed, and that the other settings leave with no effect."""
    image, strategy = recipe.image, recipe.balance.strategy
    idle = {
        "source.near_duplicates": (kind == "audio", "near-duplicates are sought among images"),
        "image.short_side_px": (bool(image.size_px), "image.size_px fixes the size"),
        "image.quality": (image.encoding in ("png", "raw"), f"{image.encoding} is lossless"),
        "balance.max_copies": (strategy != "oversample", "nothing is oversampled"),
        "shards.size_mb": (recipe.shards.count is not None, "shards.count is set"),
        "transform.": (not transform, "TensorFlow Transform is skipped"),
    }
    notices = [
        Notice("warning", "unused_key", f"Recipe key {key} has no effect, since {why}.")
        for key in changed_keys(recipe)
        for prefix, (applies, why) in idle.items()
        if applies and key.startswith(prefix)
    ]
    if recipe.augment.copies and not recipe.augment.ops:
        message = "augment.copies makes identical copies, since augment.ops is empty."
        notices.append(Notice("warning", "unused_key", message))
    return notices


def changed_keys(recipe: Recipe, base: Recipe | None = None) -> list[str]:
    """The dotted keys in which `recipe` differs from `base`, or from the defaults."""
    base = base or type(recipe)()
    keys = ["seed"] + [
        f"{section}.{name}"
        for section, cls in field_types(type(recipe)).items()
        if section != "seed"
        for name in field_types(cls)
    ]
    return [key for key in keys if value_of(recipe, key) != value_of(base, key)]


def value_of(recipe: Recipe, key: str) -> Any:
    value: Any = recipe
    for name in key.split("."):
        value = getattr(value, name, None)
    return value


def _is_target(target: float | dict[str, float]) -> bool:
    if isinstance(target, dict):
        return bool(target) and min(target.values()) >= 0 and max(target.values()) > 0
    return 0 <= target <= 1


def _clashes(recipe: Recipe) -> Iterator[tuple[object, str]]:
    audio, augment, columns = recipe.audio, recipe.augment, recipe.columns
    yield (
        (recipe.split.validation or 0) + (recipe.split.test or 0) >= 1,
        "split.validation and split.test leave nothing for train. Together they must be below 1.",
    )
    for key in ("hop_s", "max_windows"):
        yield (
            getattr(audio, key) and not audio.window_s,
            f"audio.{key} is about windows. Set audio.window_s too, or remove it.",
        )
    yield (
        audio.duration_s and audio.window_s,
        "audio.duration_s and audio.window_s both fix an example's length. Keep one of them.",
    )
    yield (
        recipe.image.fit != "crop" and not recipe.image.size_px,
        "image.fit says how to reach image.size_px. Set that too, or remove image.fit.",
    )
    yield (
        (recipe.mask.values or recipe.mask.ignore_index is not None) and not columns.mask,
        'The [mask] keys need masks. Set columns.mask, such as "masks/{stem}.png".',
    )
    yield (
        isinstance(columns.label, str) and columns.labels is not None,
        "columns.label (one for each row) and columns.labels (several) are both set. Keep one.",
    )
    yield (
        recipe.balance.target != "uniform" and recipe.balance.strategy == "none",
        'balance.target needs a way to reach it. Set balance.strategy to "oversample" or '
        '"undersample".',
    )
    yield (
        not augment.keep_original and not augment.copies,
        "augment.keep_original = false would leave train empty. Set augment.copies to 1 or more.",
    )
    yield (
        augment.ops and not augment.copies and recipe.balance.strategy != "oversample",
        "augment.ops act on copies, and none would be made. Set augment.copies to 1 or more, or "
        'balance.strategy to "oversample".',
    )


def _check_transform_columns(recipe: Recipe) -> None:
    kept = recipe.columns.keep
    for key in ("z_score", "vocabulary", "buckets"):
        for name in getattr(recipe.transform, key):
            if name not in kept:
                raise UsageError(
                    f"transform.{key} names {name}, which is not a kept column."
                    f'{suggest(name, kept)} Add it to columns.keep: {{ {name} = "float" }}.'
                )
