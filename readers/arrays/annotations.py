"""Boxes and events, with all that belongs to them, from their spans to padded arrays."""

from collections.abc import Mapping

import numpy as np

from ..format.features import Feature
from ..format.transform import Batch
from ..ops.objects import Library, edge_mover, follow_crops
from ..request import Request
from .buffers import Buffers
from .columns import Misfit, Spans, require
from .compiled import compiled
from .fields import count_items, join_floats, join_ints, sum_words
from .pixels import fill_instances

_NUMPY = Library(np, np.take, compiled(edge_mover(np)))


def _listed(
    name: str, feature: Feature, spans: Spans, counts: np.ndarray, classes: int
) -> np.ndarray:
    """The values of all records, end to end."""
    if feature.dtype == "int64":
        limit = 2 if feature.is_flag else classes
        values, misfit = join_ints(spans.addresses, spans.sizes, counts, limit)
    else:
        values, misfit = join_floats(spans.addresses, spans.sizes, counts, feature.channels)
    if misfit >= 0:
        raise Misfit(misfit, f"{name} has too many or too few values, or one out of range")
    if feature.frame:
        return values.reshape(len(values) // feature.channels, *feature.frame)
    return values.astype(bool) if feature.is_flag else values


def _padded(values: np.ndarray, lengths: np.ndarray, width: int, padding: int) -> np.ndarray:
    shape = len(lengths), width, *values.shape[1:]
    if len(values) == len(lengths) * width:
        return values.reshape(shape)
    padded = np.full(shape, padding, values.dtype)
    padded[np.arange(width) < lengths[:, None]] = values
    return padded


def _instances(
    request: Request,
    spans: Spans,
    counts: np.ndarray,
    layout: np.ndarray,
    chosen: np.ndarray,
    buffers: Buffers,
) -> np.ndarray:
    pixels = counts * layout[:, 0].astype(float) * layout[:, 1]
    fits = (spans.sizes % 4 == 0) & (sum_words(spans.addresses, spans.sizes) == pixels)
    require(fits, "instances should have a mask of image_shape for each box")
    out = buffers.empty("instances", (*chosen.shape, *request.image_size), bool)
    fill_instances(spans.addresses, spans.sizes, layout, chosen, out.view(np.uint8))
    return out


def decode_annotations(
    request: Request, owner: str, spans: Mapping[str, Spans], layout: np.ndarray, buffers: Buffers
) -> Batch:
    """All that belongs to `owner`. `layout` is that of `fill_pictures`, if it follows the crops."""
    features = {name: f for name, f in request.annotations.items() if f.belongs_to == owner}
    most, classes = features[owner].max_count, len(request.manifest["classes"])
    counts, rows, misfit = count_items(
        spans[owner].sizes, features[owner].frame_bytes, 2**31 if most is None else most
    )
    if misfit >= 0:
        raise Misfit(misfit, f"there are more {owner} than max_count")
    listed = {
        # An instance stands for now as its place among its example's.
        name: np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        if feature.is_packed
        else _listed(name, feature, spans[name], counts, classes)
        for name, feature in features.items()
    }
    lengths = counts
    if features[owner].is_cropped:
        crops = layout[:, 2:].astype(np.float32).take(rows, 0)
        listed, stays = follow_crops(_NUMPY, request, listed, crops)
        (staying,) = stays.nonzero()
        if len(staying) < len(rows):
            listed = {name: values.take(staying, 0) for name, values in listed.items()}
            lengths = np.bincount(rows.take(staying), minlength=len(counts)).astype(np.int32)
    width = request.static_count(owner) or max(1, *lengths.tolist())
    batch = {f"{owner}_length": lengths}
    for name, values in listed.items():
        if features[name].is_packed:
            chosen = _padded(values, lengths, width, -1)
            batch[name] = _instances(request, spans[name], counts, layout, chosen, buffers)
        else:
            batch[name] = _padded(values, lengths, width, features[name].padding)
    return batch
