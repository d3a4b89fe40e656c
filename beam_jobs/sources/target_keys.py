"""Checks the recipe's keys for boxes, events and pairs, once the formats have added theirs."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from beam_jobs.errors import Rejected, UsageError
from beam_jobs.model import Input, Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.checks import changed_keys
from beam_jobs.sources.box_columns import check_order, looks_like_coordinates
from beam_jobs.sources.names import quoted_list
from beam_jobs.sources.roles import check_kept_names

_MOVING_OPS = ("random_crop", "random_resized_crop", "flip", "rotate", "affine", "rand_augment")
_NEEDS = {
    "boxes": ("image", 'the column or four columns that hold them, such as "objects.bbox"'),
    "events": ("audio", 'their tables, such as "labels/{stem}.txt"'),
}


def check_targets(
    recipe: Recipe, kind: Kind | None, default_keys: Collection[str] = ()
) -> list[Notice]:
    columns, notices = recipe.columns, []
    check_kept_names(recipe, _made_features(recipe, kind))
    if isinstance(columns.boxes, tuple) and recipe.boxes.format:
        check_order(columns.boxes, recipe.boxes.format)
    asked = [key for key in changed_keys(recipe) if key not in default_keys]
    for name, (own_kind, value) in _NEEDS.items():
        starts = (f"{name}.", *["columns.box_"] * (name == "boxes"))
        key = next((key for key in asked if key.startswith(starts)), None)
        if not key or getattr(columns, name) or kind not in (None, own_kind):
            continue
        message = (
            f"Recipe key {key} is about {name}, and this dataset has none. Set columns.{name} to "
            f"{value}, or remove the key."
        )
        if getattr(columns, name) is None and not columns.mask:
            raise UsageError(message)
        notices.append(Notice("warning", "unused_key", message))
    return notices


def _made_features(recipe: Recipe, kind: Kind | None) -> Iterator[str]:
    if recipe.columns.boxes:
        yield from ("boxes", "box_labels", "box_crowd", "boxes_length")
        yield from (name for name in ("keypoints", "instances") if getattr(recipe.boxes, name))
    if recipe.columns.events:
        yield from ("events", "event_labels", "events_length")
    if recipe.columns.pair:
        yield from ("pair", *["pair_length"] * (kind != "image"))


def stranded_coordinates(recipe: Recipe, images: Sequence[Input]) -> Iterator[Notice]:
    """A kept column stays as it is, whatever becomes of the pixels. `images` are a few inputs."""
    if not (names := looks_like_coordinates(recipe.columns.keep)):
        return
    ops = (op.get("op") for op in recipe.augment.ops)
    causes = [f"augment.ops ({op})" for op in ops if op in _MOVING_OPS][:1]
    causes += ["augment.mirror"] * recipe.augment.mirror
    causes += ["image.size_px"] * bool(recipe.image.size_px)
    if not recipe.image.size_px and any(_is_shrunk(item, names, recipe) for item in images):
        causes.append(f"image.short_side_px ({recipe.image.short_side_px}; 0 keeps the size)")
    if causes:
        message = (
            f"columns.keep has {quoted_list(names, 4)}, which may be coordinates. Kept values do "
            f"not follow the pixels, and these are moved by {' and '.join(causes)}. Give boxes "
            "as columns.boxes, which do follow, or leave the pixels where they are."
        )
        yield Notice("warning", "coordinates", message)


def _is_shrunk(item: Input, names: Sequence[str], recipe: Recipe) -> bool:
    """Shares of the picture's sides hold at any size."""
    from PIL import Image

    values = [value for name in names if (value := (item.kept or {}).get(name))]
    numbers = [n for value in values for n in (value if isinstance(value, list) else [value])]
    if not recipe.image.short_side_px or not any(isinstance(n, str) or n > 2 for n in numbers):
        return False
    # Ingest reports a file that cannot be read.
    failures = (OSError, ValueError, Rejected, Image.DecompressionBombError)
    with contextlib.suppress(*failures), item.open() as file:
        return min(Image.open(file).size) > recipe.image.short_side_px
    return False
