"""The reader that a first attempt gives: one example at a time, on one thread, with no prefetch.

It delivers the same features at the same size as ours, and does not even shuffle.
"""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ..format.shards import stream_records
from ..request import Request
from ..tensors.gcs import tensorflow_reads
from .marks import Marks, timestamp

Stages = dict[str, Callable[[Any], Any]]
"""In order: each makes a dataset from the one before. The first takes None."""


def as_written(dataset: Any) -> Any:
    """Stops tf.data from adding parallelism and prefetching of its own."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    return dataset.with_options(options)


class Naive:
    def __init__(self, request: Request, batch_size: int) -> None:
        self._request, self._batch_size = request, batch_size

    def stages(self) -> Stages:
        return {
            "read": lambda _: self._records(),
            "parse": lambda records: records.map(self._parse),
            "decode": lambda parsed: parsed.map(self._decode),
            "batch": self._batch,
        }

    def dataset(self) -> Any:
        decoded = self._records().map(self._parse).map(self._decode)
        return as_written(self._batch(decoded).map(timestamp))

    def marked(self, marks: Marks) -> Any:
        """The "batch" mark covers the other stages of its batch."""
        records = marks.pull("read", self._records())
        parsed = records.map(lambda record: marks.call("parse", self._parse, record))
        decoded = parsed.map(lambda example: marks.call("decode", self._decode, example))
        return as_written(marks.pull("batch", self._batch(decoded)))

    def _records(self) -> Any:
        request = self._request
        if tensorflow_reads(request.folder):
            compression = request.manifest["compression"].upper().removeprefix("NONE")
            return tf.data.TFRecordDataset([s.path for s in request.shards], compression).repeat()

        def stream() -> Iterator[bytes]:
            for shard in request.shards:
                yield from stream_records(shard)

        spec = tf.TensorSpec([], tf.string)
        return tf.data.Dataset.from_generator(stream, output_signature=spec).repeat()

    def _parse(self, record: Any) -> dict[str, Any]:
        known = {
            "label": tf.io.FixedLenFeature([], tf.int64, -1),
            "labels": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
        }
        media = tf.io.FixedLenFeature([], tf.string)
        for name, feature in self._request.annotations.items():
            known[name] = tf.io.FixedLenSequenceFeature(feature.frame, feature.dtype, True)
        specs = {
            f.key or name: known.get(name, media) for name, f in self._request.features.items()
        }
        if self._request.pictures:
            specs["image_shape"] = tf.io.FixedLenFeature([3], tf.int64)
        return tf.io.parse_single_example(record, specs)

    def _decode(self, parsed: dict[str, Any]) -> dict[str, Any]:
        example = {}
        for name, feature in self._request.features.items():
            value = parsed[feature.key or name]
            if feature.form == "sequence":
                value = tf.cast(tf.io.decode_raw(value, feature.dtype), tf.float32)
                value = value / 32768 if feature.dtype == "int16" else value
                value = tf.reshape(value, [-1, *feature.frame]) if feature.frame else value
            elif feature.form == "picture" and feature.holds_classes:
                value = tf.io.decode_png(value, 1, tf.as_dtype(feature.dtype))
                size = self._request.image_size
                value = tf.image.resize(tf.cast(value, tf.int32), size, "nearest")[..., 0]
            elif feature.form == "picture":
                value = self._image(value, feature.scaled(parsed["image_shape"]), name)
            elif feature.geometry == "corners":
                factors = self._request.image_size / tf.cast(parsed["image_shape"][:2], tf.float32)
                value = value * tf.tile(factors[::-1], [2])
            elif feature.form == "set":
                hot = tf.one_hot(value, len(self._request.manifest["classes"]))
                value = tf.reduce_sum(hot, axis=0)
            example[name] = value
        return example

    def _image(self, data: Any, shape: Any, name: str) -> Any:
        feature, size = self._request.features[name], self._request.picture_size(name)
        channels, dtype = feature.channels, tf.as_dtype(feature.dtype)
        if feature.is_raw:
            pixels = tf.reshape(tf.io.decode_raw(data, dtype), [shape[0], shape[1], channels])
        else:
            pixels = tf.io.decode_image(data, channels, expand_animations=False)
        sides, wanted = tf.shape(pixels)[:2], tf.constant(size)
        if self._request.options.crop == "none":
            covering = wanted
        else:
            scale = tf.maximum(tf.reduce_max(wanted / sides), 1)
            covering = tf.maximum(tf.cast(tf.cast(sides, tf.float64) * scale, tf.int32), wanted)
        pixels = tf.cond(
            tf.reduce_all(covering == sides),
            lambda: pixels,
            lambda: tf.cast(tf.image.resize(pixels, covering) + 0.5 * dtype.is_integer, dtype),
        )
        top, left = tf.unstack((covering - wanted) // 2)
        return tf.slice(pixels, [top, left, 0], [*size, channels])

    def _batch(self, examples: Any) -> Any:
        if self._request.annotations or None in self._request.fixed_lengths.values():
            return examples.padded_batch(self._batch_size)
        return examples.batch(self._batch_size)
