"""Boxes and events, with all that belongs to them, from their spans to padded arrays."""

from collections.abc import Mapping

import numpy as np

from ..format.features import Feature
from ..format.transform import Batch
from ..ops.objects import follow_crops
from ..request import Request
from .buffers import Buffers
from .columns import Misfit, Spans, require
from .fields import join_ints, join_spans, sum_words
from .pixels import fill_instances


def _listed(
    name: str, feature: Feature, spans: Spans, counts: np.ndarray, classes: int
) -> np.ndarray:
    """The values of all records, end to end."""
    if feature.dtype == "int64":
        values, found = join_ints(spans.addresses, spans.sizes)
        require(found == counts, f"{name} and {feature.belongs_to} differ in number")
        fits = values.view(np.uint64) < (2 if feature.is_flag else classes)
    else:
        fits = spans.sizes == counts * feature.frame_bytes
        require(fits, f"{name} should have {feature.channels} numbers for each item")
        values = join_spans(spans.addresses, spans.sizes).view(np.float32)
        fits = np.isfinite(values := values.reshape(int(counts.sum()), *feature.frame))
    if not fits.all():
        row = np.searchsorted(counts.cumsum(), np.argwhere(~fits)[0, 0], "right")
        raise Misfit(int(row), f"a value of {name} is out of range")
    return values > 0 if feature.is_flag else values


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
    counts, most = spans[owner].sizes // features[owner].frame_bytes, features[owner].max_count
    if most is not None:
        require(counts <= most, f"there are more {owner} than max_count")
    classes, rows = len(request.manifest["classes"]), np.arange(len(counts)).repeat(counts)
    listed = {
        # An instance stands for now as its place among its example's.
        name: np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
        if feature.is_packed
        else _listed(name, feature, spans[name], counts, classes)
        for name, feature in features.items()
    }
    lengths = counts
    if features[owner].is_cropped:
        crops = layout[:, 2:].astype(np.float32)[rows]
        listed, stays = follow_crops(np, np.take, request, listed, crops)
        if not stays.all():
            listed = {name: values[stays] for name, values in listed.items()}
            lengths = np.bincount(rows[stays], minlength=len(counts))
    filled = np.arange(request.static_count(owner) or max(1, lengths.max())) < lengths[:, None]
    batch = {f"{owner}_length": lengths.astype(np.int32)}
    for name, values in listed.items():
        padding = -1 if features[name].is_packed else features[name].padding
        batch[name] = np.full((*filled.shape, *values.shape[1:]), padding, values.dtype)
        batch[name][filled] = values
        if features[name].is_packed:
            batch[name] = _instances(request, spans[name], counts, layout, batch[name], buffers)
    return batch
