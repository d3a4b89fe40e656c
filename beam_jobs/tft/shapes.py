"""Gives TensorFlow Transform the reader's shapes: dense batches of any length or size.

TFT would fix every dimension but the first. Its graphs do not need that, only its input adapter
and its schema inference, so `any_shapes` stands in for those two. This leans on TFT's insides,
which is why the `beam` extra pins its minor version.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform import schema_inference
from tensorflow_transform.beam import impl
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from beam_jobs.model import Kind
from beam_jobs.recipe import Recipe
from beam_jobs.tft.rows import media_channels

Specs = dict[str, tf.TensorSpec]
_KEPT_DTYPES = {"int": tf.int64, "float": tf.float32, "string": tf.string}
_LENGTHS = tf.TensorSpec([None], tf.int32)


def column_specs(recipe: Recipe) -> Specs:
    """The features that the rows hold, and that analyzers can therefore see."""
    specs = {"source": tf.TensorSpec([None], tf.string), "label": tf.TensorSpec([None], tf.int64)}
    for name, kept_type in recipe.columns.keep.items():
        if kept_type.startswith("list["):
            specs[name] = tf.TensorSpec([None, None], _KEPT_DTYPES[kept_type[5:-1]])
            specs.setdefault(f"{name}_length", _LENGTHS)
        else:
            specs[name] = tf.TensorSpec([None], _KEPT_DTYPES[kept_type])
        if kept_type == "int":
            specs.setdefault(f"{name}_present", tf.TensorSpec([None], tf.bool))
    return specs


def raw_specs(recipe: Recipe, kind: Kind) -> Specs:
    """All that a reader's batch can hold, since TFT refuses a feature that it does not know."""
    specs = {
        "id": tf.TensorSpec([None], tf.int64),
        "copy": tf.TensorSpec([None], tf.int64),
        "labels": tf.TensorSpec([None, None], tf.float32),
        "valid": tf.TensorSpec([None], tf.bool),
        "weight": tf.TensorSpec(None, tf.float32),
    }
    for name, channels in media_channels(recipe, kind).items():
        if name == "image":
            specs[name] = tf.TensorSpec([None, None, None, channels], tf.uint8)
            specs["image_shape"] = tf.TensorSpec([None, 3], tf.int64)
            specs["mask"] = tf.TensorSpec([None, None, None], tf.int32)
        else:
            last = [] if name == "audio" and channels == 1 else [channels]
            specs[name] = tf.TensorSpec([None, None, *last], tf.float32)
            specs[f"{name}_length"] = _LENGTHS
    return specs | column_specs(recipe)


def adapter_config(schema: pa.Schema, specs: Specs) -> TensorAdapterConfig:
    """For batches of `schema`, whose columns are some of `specs`."""
    representations = {
        name: schema_pb2.TensorRepresentation(dense_tensor={"column_name": name})
        for name in schema.names
    }
    return TensorAdapterConfig(schema, representations, specs)


def to_tensors(batch: pa.RecordBatch) -> dict[str, tf.Tensor]:
    """Lists are padded with zeros to the batch's longest."""
    tensors = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_large_list(column.type) or pa.types.is_fixed_size_list(column.type):
            lengths, flat = column.value_lengths().to_numpy(), column.flatten().to_numpy()
            values = np.zeros((len(column), lengths.max(initial=0)), flat.dtype)
            values[np.arange(values.shape[1]) < lengths[:, None]] = flat
        else:
            values = column.to_numpy(zero_copy_only=False)
        tensors[name] = tf.constant(values, tf.string if values.dtype == object else None)
    return tensors


class _PaddingAdapter:
    def __init__(self, config: TensorAdapterConfig) -> None:
        self._specs = config.original_type_specs

    def OriginalTypeSpecs(self) -> Specs:
        return self._specs

    def ToBatchTensors(self, batch: pa.RecordBatch, **_: Any) -> dict[str, tf.Tensor]:
        return to_tensors(batch)


@contextlib.contextmanager
def any_shapes() -> Iterator[None]:
    """While it lasts, TFT in this process takes and gives tensors of open shape."""
    infer = schema_inference._feature_spec_from_batched_tensors

    def infer_open_shapes(tensors: Mapping[str, Any], _: bool, sparse_keys: Any) -> dict[str, Any]:
        specs = infer(tensors, False, sparse_keys)
        for name, spec in specs.items():
            if isinstance(spec, tf.io.FixedLenFeature) and None in spec.shape:
                specs[name] = tf.io.VarLenFeature(spec.dtype)
        return specs

    with (
        mock.patch.object(impl, "TensorAdapter", _PaddingAdapter),
        mock.patch.object(
            schema_inference, "_feature_spec_from_batched_tensors", infer_open_shapes
        ),
    ):
        yield
