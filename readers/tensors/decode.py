"""A batch of records to a batch of dense tensors, parsed in one operation."""

from typing import Any

import tensorflow as tf

from ..format.features import Feature, plain_feature
from ..format.transform import Batch
from ..ops.crops import draw_crops
from ..request import Request
from .annotations import decode_annotations
from .images import decode_pictures
from .transform import scale, unpad


def _spec(name: str, feature: Feature) -> Any:
    if feature.is_packed:  # No instances may be no string at all.
        return tf.io.FixedLenFeature([], tf.string, "" if feature.belongs_to else None)
    if feature.form != "fixed" or feature.companion(name):
        return tf.io.RaggedFeature(tf.as_dtype(feature.dtype), row_splits_dtype=tf.int64)
    # An integer that no example should lack gets no stand-in, so that its absence is an error.
    stand_in = None if feature.stand_in == 0 else feature.stand_in
    return tf.io.FixedLenFeature(feature.frame, tf.as_dtype(feature.dtype), stand_in)


def _padded_length(lengths: Any, boundaries: tuple[int, ...]) -> Any:
    longest = tf.reduce_max(lengths)
    if not boundaries:
        return longest
    beyond = longest + -longest % boundaries[-1]
    return tf.reduce_min(tf.where(longest <= boundaries, boundaries, beyond))


def _from_pcm16(samples: Any) -> Any:
    """Exactly `samples / 32768`, in one pass over the batch where a cast and a product take two."""
    return tf.raw_ops.Dequantize(
        input=tf.bitcast(samples, tf.qint16), min_range=-1.0, max_range=0.5, mode="SCALED"
    )


def _frames(request: Request, name: str, data: Any) -> tuple[Any, Any]:
    """A packed sequence as float32, and each example's number of frames."""
    feature, length = request.features[name], request.fixed_lengths[name]
    dtype, frame, frame_bytes = tf.as_dtype(feature.dtype), feature.frame, feature.frame_bytes
    lengths = tf.strings.length(data) // frame_bytes
    if length is None:
        length = _padded_length(lengths, request.boundaries(name))
        # The padding decoder has no float16 kernel.
        read_as = tf.int16 if dtype == tf.float16 else dtype
        values = tf.io.decode_raw(data, read_as, fixed_length=length * frame_bytes)
        values = values if read_as == dtype else tf.bitcast(values, dtype)
    else:
        values = tf.io.decode_raw(data, dtype)
    values = tf.reshape(values, [tf.size(data), length, *frame])
    values = _from_pcm16(values) if dtype == tf.int16 else tf.cast(values, tf.float32)
    if scaling := request.media_scaling.get(name):
        values = scale(values, *scaling)
        values = values if request.fixed_lengths[name] else unpad(values, lengths)
    return values, lengths


def _column(request: Request, name: str, parsed: Any) -> tuple[Any, Any]:
    """A feature of the batch, and its lengths or presence if it has any."""
    feature = request.features[name]
    if feature.is_packed:
        return _frames(request, name, parsed)
    if not isinstance(parsed, tf.RaggedTensor):
        return parsed, None
    if feature.form == "set":
        places = tf.stack([parsed.value_rowids(), parsed.values], axis=1)
        shape = [parsed.nrows(tf.int64), len(request.manifest["classes"])]
        ones = tf.cast(parsed.values >= 0, tf.float32)
        return tf.minimum(tf.scatter_nd(tf.maximum(places, 0), ones, shape), 1), None
    lengths = tf.cast(parsed.row_lengths(), tf.int32)
    if feature.form == "fixed":
        return parsed.to_tensor(shape=[None, 1])[:, 0], lengths > 0
    length = request.fixed_lengths[name]
    if length is None:
        length = _padded_length(lengths, request.boundaries(name))
    values = parsed.to_tensor()
    values = tf.pad(values, [[0, 0], [0, length - tf.shape(values)[1]]])
    return tf.ensure_shape(values, [None, request.fixed_lengths[name]]), lengths


def parse_batch(request: Request, records: Any) -> Batch:
    features = request.features | (
        {"image_shape": plain_feature("shape")} if request.is_cropped else {}
    )
    keys = {name: feature.key or name for name, feature in features.items()}
    specs = {keys[name]: _spec(name, feature) for name, feature in features.items()}
    parsed = tf.io.parse_example(records, specs) if specs else {}
    return {name: parsed[key] for name, key in keys.items()}


def decode_parsed(request: Request, parsed: Batch, draws: Any) -> Batch:
    batch, crops = {}, None
    if request.is_cropped:
        crops = draw_crops(tf, tf.cast, request, parsed["image_shape"][:, :2], draws)
        batch = decode_pictures(request, parsed, crops)
    for name, feature in request.features.items():
        if feature.belongs_to == name:
            batch |= decode_annotations(request, name, parsed, crops)
        elif name not in batch and not feature.belongs_to:
            batch[name], extra = _column(request, name, parsed[name])
            if extra_name := feature.companion(name):
                batch[extra_name] = extra
    return batch


def decode_batch(request: Request, records: Any, draws: Any) -> Batch:
    """`draws` are those of `crops`, where anything is cropped."""
    batch = decode_parsed(request, parse_batch(request, records), draws)
    return {
        name: tf.ensure_shape(value, [records.shape[0], *value.shape[1:]])
        for name, value in batch.items()
    }
