"""The arrays that the user's own operation is handed, and the checks of what it gives back."""

from dataclasses import replace
from typing import Any

import numpy as np

from .clip import Clip, events_within
from .maps import Crop
from .op import BadResult, Settings
from .picture import Picture
from .picture_objects import Objects

Named = dict[str, Any]
_OF_OBJECTS = {
    "boxes": "boxes",
    "box_labels": "labels",
    "box_crowd": "crowd",
    "keypoints": "keypoints",
    "instances": "instances",
}


def argument_names(kind: str, settings: Settings) -> list[str]:
    """What a function gets first, and then what it is offered by name."""
    pair = ["pair"] * settings.has_pair
    if kind == "audio":
        events = ["events", "event_labels"] * settings.has_events
        return ["samples", "sample_rate_hz", *events, *pair]
    return ["pixels", "mask", *(_OF_OBJECTS if settings.has_boxes else ()), *pair]


def of_clip(clip: Clip) -> tuple[np.ndarray, Named]:
    names = ("sample_rate_hz", "events", "event_labels", "pair")
    return clip.samples, {name: getattr(clip, name) for name in names}


def to_clip(before: Clip, result: Any, named: Named) -> Clip:
    clip = before.with_samples(_samples(result, before))
    is_resized = len(clip.samples) != len(before.samples)
    if before.pair is not None:
        clip.pair = _samples(named["pair"], before)
        if clip.pair.shape != clip.samples.shape:
            raise _left_behind("samples", "pair")
    if before.events is None:
        return clip
    if is_resized and named["events"] is before.events and len(before.events):
        raise _left_behind("samples", "events")
    events = _rows(named, "events", (-1, 2))
    clip.event_labels = _labels(named, "event_labels", len(events), before.event_labels)
    if (events[:, 1] < events[:, 0]).any():
        raise BadResult("it returned an event that ends before it starts")
    duration_s = len(clip.samples) / clip.sample_rate_hz
    return clip.with_events(*events_within(events, duration_s, clip.min_overlap))


def of_picture(picture: Picture) -> tuple[np.ndarray, Named]:
    named = {"mask": picture.mask, "pair": picture.pair}
    if picture.objects:
        named |= {name: getattr(picture.objects, field) for name, field in _OF_OBJECTS.items()}
    return picture.pixels, named


def to_picture(before: Picture, result: Any, named: Named) -> Picture:
    picture = before.with_pixels(pixels := _pixels(result, before))
    if before.mask is not None:
        picture.mask = _mask(named["mask"], pixels, before.mask, before.ignore_index)
    if before.pair is not None:
        picture.pair = _pixels(named["pair"], before)
        sides = np.multiply(picture.pair.shape[:2], len(before.pixels))
        if (sides != np.multiply(pixels.shape[:2], len(before.pair))).any():
            raise _left_behind("pixels", "pair")
    if old := before.objects:
        if pixels.shape != before.pixels.shape and named["boxes"] is old.boxes and len(old.boxes):
            raise _left_behind("pixels", "boxes")
        picture.objects = _objects(named, old, pixels.shape[:2])
    return picture


def _objects(named: Named, before: Objects, size_px: tuple[int, ...]) -> Objects:
    """Clipped to the picture, and without those that lie mostly outside it."""
    boxes = _rows(named, "boxes", (-1, 4))
    count, is_moved = len(boxes), not np.array_equal(boxes, before.boxes)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise BadResult("it returned a box that ends before it starts. Boxes are x1, y1, x2, y2")
    objects = replace(before, boxes=boxes, is_turned=before.is_turned and not is_moved)
    if is_moved:
        objects.outlines, objects.visible = None, 1.0
    objects.labels = _labels(named, "box_labels", count, before.labels)
    # Where no box is a crowd, a function that adds or drops boxes need not think of them.
    is_plain = named["box_crowd"] is before.crowd and not before.crowd.any()
    objects.crowd = np.zeros(count, bool) if is_plain else _rows(named, "box_crowd", (count,)) > 0
    for name, old in (("keypoints", before.keypoints), ("instances", before.instances)):
        if old is not None and is_moved and named[name] is old:
            raise _left_behind("boxes", name)
    if before.keypoints is not None:
        objects.keypoints = _rows(named, "keypoints", (count, *before.keypoints.shape[1:]))
    if before.instances is not None:
        objects.instances = _rows(named, "instances", (count, *size_px), bool)
    objects = objects.only((boxes[:, 2:] > boxes[:, :2]).all(axis=1))
    return objects.moved(Crop((0, 0, size_px[0], size_px[1])), size_px)


def _left_behind(data: str, target: str) -> BadResult:
    return BadResult(
        f"it changed the {data}, and the {target} no longer fit. Take a parameter `{target}`, "
        f'change it alike, and return it in a dict after the result: {{"{target}": {target}}}'
    )


def _rows(named: Named, name: str, shape: tuple[int, ...], dtype: type = float) -> np.ndarray:
    values = np.asarray(named[name])
    shape = (values.size // shape[1], *shape[1:]) if shape[0] < 0 else shape
    fits = values.shape == shape or not (values.size or shape[0])
    if not (fits and values.dtype.kind in "biuf" and np.isfinite(values).all()):
        raise BadResult(
            f"it left {_describe(values)} as {name}, which should be numbers shaped {list(shape)}"
        )
    return values.reshape(shape).astype(dtype)


def _labels(named: Named, name: str, count: int, before: Any) -> np.ndarray:
    labels = _rows(named, name, (count,), np.int64)
    if invented := set(labels.tolist()) - set(np.asarray(before).tolist()):
        raise BadResult(f"it put the class {min(invented)} into {name}, which had none")
    return labels


def _samples(result: Any, before: Clip) -> np.ndarray:
    samples, channels = _array(result), before.samples.shape[1]
    shaped = samples[:, None] if samples.ndim == 1 else samples
    if shaped.dtype.kind != "f" or shaped.shape[1:] != (channels,) or not shaped.size:
        raise BadResult(
            f"it returned {_describe(result)}. Return floats from -1 to 1, shaped "
            f"[frames, {channels}]"
        )
    samples = np.ascontiguousarray(shaped, np.float32)
    if not np.isfinite(samples).all():
        raise BadResult("it returned NaN or infinity. Look for a division by zero in silence")
    return samples


def _pixels(result: Any, before: Picture) -> np.ndarray:
    pixels, dtype, channels = _array(result), before.pixels.dtype, before.pixels.shape[2]
    shaped = pixels[..., None] if pixels.ndim == 2 else pixels
    top = None if dtype.kind == "f" else np.iinfo(dtype).max
    # Floats may run to 1 or to 255, and a wrong guess would blacken every copy.
    kinds, words = ("iu", f"integers from 0 to {top}") if top else ("f", "floats")
    if shaped.dtype.kind not in kinds or shaped.shape[2:] != (channels,) or not shaped.size:
        raise BadResult(
            f"it returned {_describe(result)}. Return {words}, shaped [height, width, {channels}]"
        )
    if top and shaped.dtype != dtype:
        shaped = np.clip(shaped.astype(np.int64), 0, top)
    return np.ascontiguousarray(shaped, dtype)


def _mask(result: Any, pixels: np.ndarray, before: np.ndarray, ignored: int | None) -> np.ndarray:
    mask = _array(result)
    if mask.dtype.kind not in "iu" or mask.shape != pixels.shape[:2]:
        raise BadResult(
            f"it left pixels of shape {list(pixels.shape)} with {_describe(result)} as their "
            "mask. Take a parameter `mask`, move it with the pixels, and return (pixels, mask)"
        )
    if not np.array_equal(mask, before):
        invented = set(np.unique(mask).tolist()) - set(np.unique(before).tolist())
        invented.discard(ignored)
        if invented:
            raise BadResult(
                f"it put the value {min(invented)} into a mask that had none. Resize masks by "
                "nearest neighbour, and fill them with mask.ignore_index"
            )
    return np.ascontiguousarray(mask, before.dtype)


def _array(result: Any) -> np.ndarray:
    """Also takes what converts itself: a tensor, a Pillow image."""
    converts = hasattr(result, "__array__") or hasattr(result, "__array_interface__")
    return np.asarray(result) if converts else np.empty(0, object)


def _describe(result: Any) -> str:
    array = _array(result)
    if array.dtype == object:
        return "None" if result is None else f"a {type(result).__name__}"
    return f"{array.dtype} of shape {list(array.shape)}"
