"""Masks whose values JPEG or anti-aliasing has blended."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

# Values that lie closer, such as 0, 1 and 2, cannot be told apart once they are blended.
_LEAST_SPACING = 16
_PATCH = np.ones((5, 5), np.uint8)


def nearest_ids(
    values: np.ndarray,
    ids: Mapping[int, int | None],
    colours: Sequence[str],
    mapping: Mapping[str, int],
    lossy: bool,
) -> tuple[dict[int, int | None], int] | None:
    """The ids of all values, and how many pixels moved. None if some are a class, and no blend.

    Args:
        ids: Of each value that occurs, ascending. None where `mapping` has no such key.
        colours: Of the same values, as "#rrggbb".
    """
    listed = {key: _rgb(key) for key in mapping if _rgb(key)}
    if len(listed) < 2 or any(len(colour) != 7 for colour in colours):
        return None
    keys = np.array(list(listed.values()))
    gaps = np.abs(keys[:, None] - keys).max(axis=2)
    if not gaps.any() or (spacing := gaps[gaps > 0].min()) < _LEAST_SPACING:
        return None
    found = np.frombuffer(bytes.fromhex("".join(colours).replace("#", "")), np.uint8).reshape(-1, 3)
    distances = np.stack([np.square(found - key).sum(axis=1) for key in keys], axis=1)
    nearest = distances.argmin(axis=1)
    is_unknown = np.array([id_ is None for id_ in ids.values()])
    is_far = is_unknown & (np.abs(found - keys[nearest]).max(axis=1) > spacing / 4)

    places = np.searchsorted(list(ids), values)
    unknown = is_unknown[places]
    if _has_patch(is_far[places]) or not (lossy or _is_blend(places, unknown, is_unknown.sum())):
        return None
    targets = [mapping[key] for key in listed]
    pairs = zip(ids.items(), nearest.tolist(), strict=True)
    moved = {value: targets[at] if id_ is None else id_ for (value, id_), at in pairs}
    return dict(moved), int(unknown.sum())


def _rgb(key: str) -> tuple[int, ...]:
    if key.isdigit():
        return (int(key),) * 3 if int(key) < 256 else ()
    is_colour = len(key) == 7 and key[0] == "#" and not key[1:].strip("0123456789abcdef")
    return tuple(bytes.fromhex(key[1:])) if is_colour else ()


def _has_patch(where: np.ndarray) -> bool:
    return bool(cv2.erode(where.view(np.uint8), _PATCH, borderValue=[0]).any())


def _is_blend(places: np.ndarray, unknown: np.ndarray, distinct: int) -> bool:
    """Anti-aliasing leaves no flat area, and either many levels or only ones between classes."""
    levels = places.astype(np.float32)
    if (unknown & (cv2.erode(levels, _PATCH) == cv2.dilate(levels, _PATCH))).any():
        return False
    lowest = cv2.erode(np.where(unknown, np.inf, levels), _PATCH)
    highest = cv2.dilate(np.where(unknown, -np.inf, levels), _PATCH)
    return distinct >= 3 or bool((lowest < highest)[unknown].all())
