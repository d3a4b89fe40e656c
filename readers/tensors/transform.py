"""The fitted transform as TensorFlow operations. The builder exports these as `transform_fn`."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import tensorflow as tf

from ..errors import DatasetError
from ..format.transform import (
    Batch,
    Fitted,
    bucket_feature,
    check_fitted,
    read_transform_file,
    read_vocabulary,
    stored_feature,
)
from ..io import Folder


def apply_built_ins(
    fitted: Fitted, batch: Batch, look_up: Callable[[str, tf.Tensor], tf.Tensor]
) -> Batch:
    """The features that the built-in steps make. Padding is treated like any other value.

    `look_up` takes a column's name and its values as text, and gives their ids.
    """
    made = {}
    for name in fitted.normalization:
        if name in batch:
            scaled = scale_picture if batch[name].shape.rank == 4 else scale
            made[name] = scaled(batch[name], *fitted.media_scaling(name))
    for name in fitted.z_score:
        if name in batch:
            mean, factor = fitted.column_scaling(name)
            scores = (tf.cast(batch[name], tf.float64) - mean) * factor
            made[name] = tf.where(_known(name, batch), tf.cast(scores, tf.float32), 0.0)
    for name in fitted.vocabulary:
        if name in batch:
            text = batch[name] if batch[name].dtype == tf.string else tf.as_string(batch[name])
            made[name] = look_up(name, tf.where(_known(name, batch), text, ""))
    for name, boundaries in fitted.buckets.items():
        if name in batch:
            ids = tf.raw_ops.Bucketize(
                input=tf.cast(batch[name], tf.float32), boundaries=boundaries
            )
            ids = tf.where(_known(name, batch), ids, len(boundaries) + 1)
            made[bucket_feature(name)] = tf.cast(ids, tf.int64)
    return made


def implied(name: str, values: tf.Tensor) -> tf.Tensor:
    """`NAME_length` where nothing is padded, or `NAME_present` where nothing is missing."""
    shape = tf.shape(values)
    return tf.fill(shape[:1], shape[1] if name.endswith("_length") else True)


class TensorTransform:
    """Maps a batch of raw features to the transformed batch, eagerly or in a graph.

    It computes whatever the batch's features allow and passes the others through. Padding, as
    told by `NAME_length`, stays 0.
    """

    def __init__(
        self, folder: Folder, manifest: Mapping[str, Any], normalized: Collection[str] = ()
    ) -> None:
        """`normalized` names the media that arrives so already."""
        self._folder, self._root, self._manifest = folder, folder.root, manifest
        fitted = Fitted.of(manifest)
        remaining = {k: v for k, v in fitted.normalization.items() if k not in normalized}
        self._fitted = fitted = replace(fitted, normalization=remaining)
        # Tables must be made once, outside whatever graph is being traced.
        with tf.init_scope():
            self._tables = {
                name: _table(read_vocabulary(folder, entry))
                for name, entry in fitted.vocabulary.items()
            }
            self._saved = self._load_saved_model() if fitted.preprocessing_fn else None

    @property
    def resources(self) -> list[Any]:
        """What a SavedModel that calls this transform has to track."""
        return [*self._tables.values(), *([self._saved] if self._saved else [])]

    def __call__(self, batch: Batch) -> Batch:
        check_fitted(self._root, self._manifest, batch)
        batch = {name: tf.convert_to_tensor(values) for name, values in batch.items()}
        made = apply_built_ins(self._fitted, batch, lambda name, text: self._tables[name][text])
        columns = {bucket_feature(name): name for name in self._fitted.buckets}
        for name, values in made.items():
            lengths = batch.get(f"{columns.get(name, name)}_length")
            if lengths is not None and values.shape.rank > 1:
                made[name] = unpad(values, lengths)
        return batch | made | self._apply_users_function(batch)

    def _apply_users_function(self, batch: Batch) -> Batch:
        outputs = {
            output: inputs
            for output, inputs in self._fitted.preprocessing_fn.items()
            if all(stored_feature(name, self._manifest) in batch for name in inputs)
        }
        if not outputs or self._saved is None:
            return {}
        needed = {name for inputs in outputs.values() for name in inputs}
        function = self._saved.transform_fn
        size = tf.shape(next(iter(batch.values())))[0]
        arguments = {}
        for name, spec in function.structured_input_signature[0][0].items():
            if name not in needed:
                # The function takes every feature. Stand-ins spare it the work on the media.
                others = spec.shape.as_list()[1:] if spec.shape.rank else []
                values = tf.zeros([size, *(dim or 1 for dim in others)], spec.dtype)
            elif name in batch:
                values = batch[name]
            else:
                values = implied(name, batch[stored_feature(name, self._manifest)])
            arguments[name] = values if spec.dtype == tf.string else tf.cast(values, spec.dtype)
        result = function(*tf.nest.flatten(arguments))
        return {output: result[output] for output in outputs}

    def _load_saved_model(self) -> Any:
        root = self._root
        if self._folder.is_remote:
            # TensorFlow cannot open every store. The copy lasts, as an export reads its assets.
            root = tempfile.mkdtemp(prefix="shardwright-transform-")
            weakref.finalize(self, _remove_copy, root, os.getpid())
            for name in self._fitted.files:
                data = read_transform_file(self._folder, name)
                os.makedirs(os.path.dirname(f"{root}/{name}"), exist_ok=True)
                with open(f"{root}/{name}", "wb") as file:
                    file.write(data)
        try:
            return tf.saved_model.load(f"{root}/transform_fn")
        except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
            raise DatasetError(
                f"{self._root}/transform_fn cannot be loaded ({str(error).strip()}). "
                "Copy the dataset again with that folder."
            ) from error


def _remove_copy(folder: str, owner_pid: int) -> None:
    if os.getpid() == owner_pid:
        shutil.rmtree(folder, ignore_errors=True)


def _table(values: list[bytes]) -> Any:
    ids = tf.range(len(values), dtype=tf.int64)
    entries = tf.lookup.KeyValueTensorInitializer(tf.constant(values, tf.string), ids)
    return tf.lookup.StaticHashTable(entries, default_value=len(values))


def scale(values: tf.Tensor, mean: Any, factor: Any) -> tf.Tensor:
    values = tf.cast(values, tf.float32)
    if len(mean) == 1:
        return (values - mean[0]) * factor[0]
    width = values.shape[-2] if (values.shape.rank or 0) > 1 else None
    if len(mean) >= 16 or not width or values.shape[-1] != len(mean):
        return (values - mean) * factor
    # Broadcasting along an axis as short as one pixel is slow. Whole rows are not.
    rows = tf.reshape(values, [-1, width * len(mean)])
    rows = (rows - tf.tile(mean, [width])) * tf.tile(factor, [width])
    return _shaped_like(values, tf.reshape(rows, tf.shape(values)))


def _shaped_like(values: tf.Tensor, result: tf.Tensor) -> tf.Tensor:
    """TensorFlow Lite has no `ensure_shape`."""
    result.set_shape(values.shape)
    return result


def scale_picture(pixels: tf.Tensor, mean: Any, factor: Any) -> tf.Tensor:
    """A value that is no number becomes 0, the mean, as in a kept column."""
    scaled = scale(pixels, mean, factor)
    return tf.where(tf.math.is_finite(scaled), scaled, 0.0) if pixels.dtype.is_floating else scaled


def _known(name: str, batch: Batch) -> tf.Tensor:
    values = batch[name]
    if values.dtype.is_floating:
        return tf.math.is_finite(values)
    return batch.get(f"{name}_present", tf.constant(True))


def unpad(values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    real = tf.sequence_mask(lengths, tf.shape(values)[1], values.dtype)
    padded = values * (real[..., None] if values.shape.rank == 3 else real)
    return _shaped_like(values, padded)
