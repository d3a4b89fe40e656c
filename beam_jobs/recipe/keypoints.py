"""Which keypoints change places in a mirror."""

import functools
import re

from beam_jobs.errors import UsageError
from beam_jobs.recipe import sections

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])|^[lr](?=(?-i:[A-Z][a-z]))", re.IGNORECASE)
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


@functools.cache
def keypoint_flip(spec: sections.Boxes) -> list[int] | None:
    """None where neither the key nor the names tell."""
    if spec.keypoint_flip is not None:
        return list(spec.keypoint_flip)
    given = spec.keypoint_names or ()
    places = {name.lower(): place for place, name in enumerate(given)}
    others = [_SIDE.sub(lambda side: _OTHER_SIDE[side[0].lower()], name).lower() for name in given]
    flip = [places.get(other, place) for place, other in enumerate(others)]
    return flip if len(flip) == 1 or flip != sorted(flip) else None


def can_mirror(spec: sections.Boxes) -> bool:
    return not spec.keypoints or keypoint_flip(spec) is not None


def check_keypoints(spec: sections.Boxes) -> None:
    """For a recipe that has its format's defaults."""
    if not spec.keypoints:
        return
    if not spec.keypoint_names:
        raise UsageError(
            "boxes.keypoints is set, but the source names no keypoints. List them in "
            "boxes.keypoint_names, or remove the key."
        )
    flip, places = spec.keypoint_flip, list(range(len(spec.keypoint_names)))
    if flip is not None and (sorted(flip) != places or [flip[at] for at in flip] != places):
        raise UsageError(
            f"Recipe key boxes.keypoint_flip must have each of 0 to {places[-1]} once, with pairs "
            "in each other's places, as in [0, 2, 1]."
        )
