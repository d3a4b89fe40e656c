"""Boxes and events, with all that belongs to them, from parsed records to padded tensors."""

from typing import Any

import tensorflow as tf

from ..format.features import Feature
from ..format.shards import not_as_described
from ..format.transform import Batch
from ..ops.objects import Library, edge_mover, follow_crops
from ..request import Request

_TENSORFLOW = Library(tf, tf.gather, edge_mover(tf))


def _checked(request: Request, fits: Any, cause: str) -> Any:
    """A context whose operations run only if all of `fits` holds."""
    message = str(not_as_described(request.folder.root, cause))
    check = tf.raw_ops.Assert(condition=tf.reduce_all(fits), data=[tf.constant(message)])
    return tf.control_dependencies([check])


def _listed(request: Request, name: str, feature: Feature, parsed: Any, counts: Any) -> Any:
    """The values of all records, end to end."""
    values = parsed.values
    if feature.dtype == "int64":
        in_range = (values >= 0) & (
            values < (2 if feature.is_flag else len(request.manifest["classes"]))
        )
    else:
        in_range = tf.math.is_finite(values)
    fits = tf.concat([tf.equal(parsed.row_lengths(), counts * feature.channels), in_range], 0)
    with _checked(request, fits, f"{name} has too many or too few values, or one out of range"):
        values = tf.identity(values)  # The graph's optimiser would take the check off a reshape.
    values = tf.reshape(values, [tf.reduce_sum(counts), *feature.frame])
    return values > 0 if feature.is_flag else values


def _nearest(side: Any, size: Any) -> Any:
    """The old position for each of `size` new ones, as `tf.image.resize` chooses it."""
    scale = tf.cast(side, tf.float32) / tf.cast(size, tf.float32)
    centres = (tf.cast(tf.range(size), tf.float32) + 0.5) * scale
    return tf.minimum(tf.cast(centres, tf.int64), side - 1)


def _masks(request: Request, data: Any, count: Any, shape: Any, crop: Any, chosen: Any) -> Any:
    """One example's. Runs are resized before they become pixels, which copying strings makes."""
    size, (stored_height, stored_width) = request.image_size, (shape[0], shape[1])
    top, left, height, width, flip, down, across, rows, columns = tf.unstack(crop)
    runs = tf.cast(tf.bitcast(tf.io.decode_raw(data, tf.int32), tf.uint32), tf.int64)
    total = count * stored_height * stored_width
    fits = tf.equal(tf.reduce_sum(runs), total)
    with _checked(request, fits, "instances should have a mask of image_shape for each box"):
        ends, row_starts = tf.cumsum(runs), tf.range(0, total + 1, stored_width)
    cuts = tf.sort(tf.concat([ends, row_starts], 0))
    is_set = tf.searchsorted(ends, cuts[:-1], "right", tf.int64) % 2
    new_columns = tf.searchsorted(
        left + _nearest(width, columns), cuts % stored_width, out_type=tf.int64
    )
    new_cuts = cuts // stored_width * columns + new_columns
    pieces = tf.strings.substr(
        b"\0" * size[1] + b"\1" * size[1], is_set * size[1], new_cuts[1:] - new_cuts[:-1]
    )
    pixels = tf.reshape(tf.io.decode_raw(tf.strings.reduce_join(pieces), tf.bool), [-1, columns])
    chosen_rows = tf.boolean_mask(chosen, chosen >= 0)[:, None] * stored_height
    masks = tf.gather(pixels, chosen_rows + top + _nearest(height, rows))
    if request.options.flip:
        masks = tf.reverse(masks, tf.fill([flip], 2))
    spare = tf.stack([tf.size(chosen, tf.int64), *size]) - tf.shape(masks, tf.int64)
    before = tf.stack([0, down, across])
    return tf.pad(masks, tf.stack([before, spare - before], axis=1))


def _instances(
    request: Request, data: Any, counts: Any, shapes: Any, crops: Any, chosen: Any
) -> Any:
    masks = tf.map_fn(
        lambda row: _masks(request, *row),
        (data, counts, shapes, crops, chosen),
        fn_output_signature=tf.TensorSpec([chosen.shape[1], *request.image_size], tf.bool),
        parallel_iterations=1,
        infer_shape=False,
    )
    return tf.ensure_shape(masks, [*chosen.shape, *request.image_size])


def decode_annotations(request: Request, owner: str, parsed: Batch, crops: Any) -> Batch:
    """All that belongs to `owner`. `crops` are those of `draw_crops`, if it follows them."""
    features = {name: f for name, f in request.annotations.items() if f.belongs_to == owner}
    counts, most = (
        parsed[owner].row_lengths() // features[owner].channels,
        features[owner].max_count,
    )
    if most is not None:
        with _checked(request, counts <= most, f"there are more {owner} than max_count"):
            counts = tf.identity(counts)
    examples, ends = tf.size(counts, tf.int64), tf.cumsum(counts)
    places = tf.range(ends[-1])
    rows = tf.searchsorted(ends, places, "right", tf.int64)
    listed = {
        # An instance stands for now as its place among its example's.
        name: places - tf.gather(ends - counts, rows)
        if feature.is_packed
        else _listed(request, name, feature, parsed[name], counts)
        for name, feature in features.items()
    }
    lengths = counts
    if features[owner].is_cropped:
        of_objects = tf.gather(tf.cast(crops, tf.float32), rows)
        listed, stays = follow_crops(_TENSORFLOW, request, listed, of_objects)
        lengths = tf.math.unsorted_segment_sum(tf.cast(stays, tf.int64), rows, examples)
        staying = tf.where(stays)[:, 0]
        listed, rows = tf.nest.map_structure(lambda v: tf.gather(v, staying), (listed, rows))
    static = request.static_count(owner)
    width = static or tf.maximum(tf.reduce_max(lengths), 1)
    batch = {f"{owner}_length": tf.cast(lengths, tf.int32)}
    for name, values in listed.items():
        feature = features[name]
        ragged = tf.RaggedTensor.from_value_rowids(values, rows, examples, validate=False)
        padding = tf.cast(-1 if feature.is_packed else feature.padding, values.dtype)
        padded = ragged.to_tensor(padding, shape=[examples, width, *feature.frame])
        batch[name] = tf.ensure_shape(padded, [None, static, *feature.frame])
        if feature.is_packed:
            shapes = parsed["image_shape"]
            batch[name] = _instances(request, parsed[name], counts, shapes, crops, batch[name])
    return batch
