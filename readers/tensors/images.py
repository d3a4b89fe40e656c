"""Images and masks: only the part of a JPEG that the crop keeps is decoded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ..format.features import Feature
from ..ops.crops import MAX_PLAIN_SHRINK, scaled_layout
from ..request import Request
from .transform import scale_picture

_MARGIN_PX = 2
_JPEG_BLOCK_PX = 16


class _Row(NamedTuple):
    """What decoding one picture takes. All is worked out for the batch, outside the loop."""

    data: Any
    shape: Any
    corner: Any
    """Of the box: (top, left, 0)."""
    extent: Any
    """Of the box: (height, width, -1)."""
    window: Any
    """The box with a margin at its sides: (top, left, height, width)."""
    corner_in_window: Any
    flip: Any
    place: Any
    """The box that it fills in the output."""


def _rows(data: Any, shapes: Any, crops: Any) -> _Row:
    top, left, height, width, flips = tf.unstack(crops[:, :5], axis=1)
    # A JPEG's colour is interpolated from its neighbours, so a window's outer columns are off.
    # Unless a window starts at a block's edge, TensorFlow copies every row once more.
    first = tf.maximum(left - _MARGIN_PX, 0) // _JPEG_BLOCK_PX * _JPEG_BLOCK_PX
    # An odd width leaves few rows on 32-byte addresses, which libjpeg-turbo writes past the cache.
    end = tf.minimum((left + width + _MARGIN_PX) // 2 * 2 + 1, shapes[:, 1])
    zero = tf.zeros_like(top)
    columns = (
        [top, left, zero],
        [height, width, zero - 1],
        [top, first, height, end - first],
        [zero, left - first, zero],
    )
    corner, extent, window, inner = (tf.stack(column, axis=1) for column in columns)
    return _Row(data, shapes, corner, extent, window, inner, flips > 0, crops[:, 5:])


def _raw(row: _Row, dtype: Any, channels: int) -> Any:
    return tf.reshape(tf.io.decode_raw(row.data, dtype), [row.shape[0], row.shape[1], channels])


def _image_part(feature: Feature, row: _Row) -> Any:
    channels, formats = feature.channels, feature.formats

    def jpeg() -> Any:
        # The accurate method gives the pixels that Pillow gives, and so those of the cache.
        window = tf.io.decode_and_crop_jpeg(
            row.data, row.window, channels, dct_method="INTEGER_ACCURATE"
        )
        return tf.slice(window, row.corner_in_window, row.extent)

    def png() -> Any:
        return tf.slice(tf.io.decode_png(row.data, channels), row.corner, row.extent)

    if feature.is_raw:
        return tf.slice(_raw(row, tf.as_dtype(feature.dtype), channels), row.corner, row.extent)
    if len(formats) == 1:
        return jpeg() if formats == ("jpeg",) else png()
    return tf.cond(tf.equal(tf.strings.substr(row.data, 0, 2), b"\xff\xd8"), jpeg, png)


def _mask_part(feature: Feature, row: _Row) -> Any:
    dtype = tf.as_dtype(feature.dtype)
    mask = _raw(row, dtype, 1) if feature.is_raw else tf.io.decode_png(row.data, 1, dtype)
    return tf.cast(tf.slice(mask, row.corner, row.extent), tf.int32)


def _shrink_floats(part: Any, size: Any) -> Any:
    """The filter alone would let a NaN reach pixels in which its weight is 0."""
    gaps = tf.math.is_nan(part)
    both = tf.stack([tf.where(gaps, 0.0, part), tf.cast(gaps, tf.float32)])
    values, shares = tf.unstack(tf.image.resize(both, size, antialias=True))
    return tf.where(shares > 0, float("nan"), values)


def _resize_image(part: Any, sides: Any, size: Any) -> Any:
    def resize(antialias: bool) -> Any:
        if part.dtype.is_floating:
            return _shrink_floats(part, size) if antialias else tf.image.resize(part, size)
        # The kernel takes uint8 too, but is then half as fast.
        resized = tf.image.resize(tf.cast(part, tf.float32), size, antialias=antialias)
        return tf.cast(resized + 0.5, part.dtype)

    limits = tf.cast(tf.cast(size, tf.float32) * MAX_PLAIN_SHRINK, tf.int32)
    return tf.cond(
        tf.reduce_all(tf.equal(sides, size)),
        lambda: part,
        lambda: tf.cond(tf.reduce_any(sides > limits), lambda: resize(True), lambda: resize(False)),
    )


def _for_each_row(function: Callable[[_Row], Any], rows: _Row, spec: Any) -> Any:
    """Unlike `tf.map_fn`, it puts each result straight into the batch, and runs no loop's ops."""
    signature = [tf.TensorSpec(column.shape[1:], column.dtype) for column in rows]
    traced = tf.function(lambda *row: function(_Row(*row)), autograph=False)
    concrete = traced.get_concrete_function(*signature)
    (results,) = tf.raw_ops.MapDefun(
        arguments=list(rows),
        captured_inputs=concrete.captured_inputs,
        output_types=[spec.dtype],
        output_shapes=[spec.shape],
        f=concrete,
    )
    return results


def _decode_all(request: Request, name: str, rows: _Row, resizing: bool) -> Any:
    feature, size = request.features[name], request.picture_size(name)
    is_mask, is_padded = feature.holds_classes, resizing and request.options.crop == "pad"
    scaling = request.media_scaling.get(name)
    dtype = tf.float32 if scaling else tf.as_dtype(feature.in_batch()[1])
    spec = tf.TensorSpec([*size, feature.channels], dtype)

    def decode_one(row: _Row) -> Any:
        inner = row.place[2:] if is_padded else tf.constant(size)
        if is_mask:
            pixels = _mask_part(feature, row)
            if resizing:
                pixels = tf.image.resize(pixels, inner, "nearest")
        else:
            pixels = _image_part(feature, row)
            if resizing:
                pixels = _resize_image(pixels, row.extent[:2], inner)
        if request.options.flip:
            upright = pixels
            pixels = tf.cond(row.flip, lambda: tf.reverse(upright, [1]), lambda: upright)
        if is_padded:
            margins = tf.stack([row.place[:2], size - row.place[:2] - inner], axis=1)
            pixels = tf.pad(
                pixels, tf.pad(margins, [[0, 1], [0, 0]]), constant_values=feature.padding
            )
        # One picture stays in the processor's cache between these steps, and a batch does not.
        return scale_picture(tf.ensure_shape(pixels, spec.shape), *scaling) if scaling else pixels

    return _for_each_row(decode_one, rows, spec)


def decode_pictures(request: Request, parsed: dict[str, Any], crops: Any) -> dict[str, Any]:
    """`crops` are those of `draw_crops`."""

    def decode(name: str, feature: Feature) -> Any:
        shapes = tf.cast(feature.scaled(parsed["image_shape"]), tf.int32)
        rows = _rows(
            parsed[name], shapes, tf.cast(scaled_layout(tf, crops, feature.scale), tf.int32)
        )
        # Most batches need no resizing, and are spared a branch for each image.
        pixels = tf.cond(
            tf.reduce_all(tf.equal(crops[:, 2:4], request.image_size)),
            lambda: _decode_all(request, name, rows, resizing=False),
            lambda: _decode_all(request, name, rows, resizing=True),
        )
        return pixels if feature.frame else tf.squeeze(pixels, 3)

    return {name: decode(name, feature) for name, feature in request.pictures.items()}
