"""Gives TensorFlow Transform the reader's shapes: dense batches of any length or size.

TFT would fix every dimension but the first. Its graphs do not need that, only its input adapter
and its schema inference, so `allow_any_shapes` replaces those two. This leans on TFT's
insides, which is why the `beam` extra pins its minor version.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform import schema_inference
from tensorflow_transform.beam import impl
from tfx_bsl.tfxio.tensor_adapter import TensorAdapterConfig

from beam_jobs.tft.specs import Spec

Specs = dict[str, tf.TensorSpec]
# Reading them here fails at import if a release of TFT has renamed them.
_INFER_SPECS, _ = schema_inference._feature_spec_from_batched_tensors, impl.TensorAdapter


def tensor_specs(specs: Mapping[str, Spec]) -> Specs:
    return {name: tf.TensorSpec(*spec) for name, spec in specs.items()}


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


def _infer_open_shapes(
    tensors: Mapping[str, Any], is_evaluation_complete: bool, forced_sparse_keys: Any
) -> dict[str, Any]:
    specs = _INFER_SPECS(tensors, False, forced_sparse_keys)
    for name, spec in specs.items():
        if isinstance(spec, tf.io.FixedLenFeature) and None in spec.shape:
            specs[name] = tf.io.VarLenFeature(spec.dtype)
    return specs


def allow_any_shapes() -> None:
    """From now on TFT, which has this process to itself, takes and gives tensors of open shape."""
    impl.TensorAdapter = _PaddingAdapter
    schema_inference._feature_spec_from_batched_tensors = _infer_open_shapes
