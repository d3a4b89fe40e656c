"""Images and masks: only the part of a JPEG that the crop keeps is decoded."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ..format.features import Feature
from ..ops.crops import FLIP_DRAW, MAX_PLAIN_SHRINK, crop_boxes
from ..request import Request
from .transform import scale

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


def _rows(data: Any, shapes: Any, boxes: Any, flips: Any) -> _Row:
    top, left, height, width = tf.unstack(boxes, axis=1)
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
    return _Row(data, shapes, corner, extent, window, inner, flips)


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
        return tf.slice(_raw(row, tf.uint8, channels), row.corner, row.extent)
    if len(formats) == 1:
        return jpeg() if formats == ("jpeg",) else png()
    return tf.cond(tf.equal(tf.strings.substr(row.data, 0, 2), b"\xff\xd8"), jpeg, png)


def _mask_part(feature: Feature, row: _Row) -> Any:
    dtype = tf.as_dtype(feature.dtype)
    mask = _raw(row, dtype, 1) if feature.is_raw else tf.io.decode_png(row.data, 1, dtype)
    return tf.cast(tf.slice(mask, row.corner, row.extent), tf.int32)


def _resize_image(part: Any, sides: Any, size: tuple[int, int]) -> Any:
    def resize(antialias: bool) -> Any:
        # The kernel takes uint8 too, but is then half as fast.
        resized = tf.image.resize(tf.cast(part, tf.float32), size, antialias=antialias)
        return tf.cast(resized + 0.5, tf.uint8)

    limits = [int(side * MAX_PLAIN_SHRINK) for side in size]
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
    feature, size = request.features[name], request.image_size
    is_mask = feature.holds_classes
    scaling = request.media_scaling.get(name)
    dtype = tf.int32 if is_mask else tf.float32 if scaling else tf.uint8
    spec = tf.TensorSpec([*size, feature.channels], dtype)

    def decode_one(row: _Row) -> Any:
        if is_mask:
            pixels = _mask_part(feature, row)
            if resizing:
                pixels = tf.image.resize(pixels, size, "nearest")
        else:
            pixels = _image_part(feature, row)
            if resizing:
                pixels = _resize_image(pixels, row.extent[:2], size)
        if request.options.flip:
            upright = pixels
            pixels = tf.cond(row.flip, lambda: tf.reverse(upright, [1]), lambda: upright)
        # One picture stays in the processor's cache between these steps, and a batch does not.
        return scale(tf.ensure_shape(pixels, spec.shape), *scaling) if scaling else pixels

    return _for_each_row(decode_one, rows, spec)


def draw_crops(request: Request, sizes_px: Any, draws: Any) -> tuple[Any, Any]:
    """The box of each picture of [height, width], and whether it is flipped."""
    heights, widths = tf.unstack(tf.cast(sizes_px, tf.float32), axis=1)
    boxes = crop_boxes(tf, heights, widths, draws, request.image_size, request.options.crop)
    return tf.cast(boxes, tf.int32), (draws[:, FLIP_DRAW] < 0.5) & bool(request.options.flip)


def decode_pictures(request: Request, parsed: dict[str, Any], draws: Any) -> dict[str, Any]:
    size, shapes = request.image_size, tf.cast(parsed["image_shape"], tf.int32)
    boxes, flips = draw_crops(request, shapes[:, :2], draws)

    def decode(name: str) -> Any:
        rows = _rows(parsed[name], shapes, boxes, flips)
        # Most batches need no resizing, and are spared a branch for each image.
        return tf.cond(
            tf.reduce_all(tf.equal(boxes[:, 2:], size)),
            lambda: _decode_all(request, name, rows, resizing=False),
            lambda: _decode_all(request, name, rows, resizing=True),
        )

    return {
        name: decode(name) if feature.frame else tf.squeeze(decode(name), 3)
        for name, feature in request.pictures.items()
    }
