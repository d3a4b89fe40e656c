"""Augmentation in a build: the operations of `readers.ops`, and the copies that they make."""

from beam_jobs.errors import UsageError
from beam_jobs.media.limits import check_recipe
from beam_jobs.model import Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.checks import check_keys_of_kind
from beam_jobs.recipe.keypoints import can_mirror, check_keypoints


def check_for_kind(recipe: Recipe, kind: Kind | None) -> list[Notice]:
    """The recipe's checks that need the kind of media, the user's modules or the file system."""
    check_keys_of_kind(recipe, kind)
    check_recipe(recipe)
    check_keypoints(recipe.boxes)
    if recipe.augment.mirror and not can_mirror(recipe.boxes):
        from readers.ops.picture_objects import NO_FLIP

        raise UsageError(f"Recipe key augment.mirror is set, but {NO_FLIP}.")
    if not recipe.augment.ops:
        return []  # Without importing NumPy.
    from beam_jobs.augment.op_list import check_ops

    return check_ops(recipe, kind)
