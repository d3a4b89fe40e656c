"""Has TensorFlow Transform export the template of a default build's `transform_fn`.

    python -m scripts.tft_template

Run it after a change to the version of TensorFlow or TFT.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import descriptor_pb2
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_transform import impl_helper

from beam_jobs.tft.repeatable import make_repeatable
from beam_jobs.tft.saved_model import DESCRIPTORS_FILE, TEMPLATE
from readers.tensors.transform import scale_picture


def use_every_operation(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """A SavedModel defines the operations that it uses, so the template needs them all."""
    numbers = np.ones(1, np.float32)
    return {"image": scale_picture(tf.cast(inputs["image"], tf.float32), numbers, numbers)}


def with_imports(file: Any) -> dict[str, bytes]:
    """A `.proto` file's descriptor, after those that it imports."""
    found: dict[str, bytes] = {}
    for imported in file.dependencies:
        found |= with_imports(imported)
    return found | {file.name: file.serialized_pb}


def write_template(folder: Path) -> None:
    # A signature with a single input would be described differently.
    specs = dict.fromkeys(["image", "other"], tf.TensorSpec([None, 1, 1, 1], tf.uint8))
    with tempfile.TemporaryDirectory() as scratch:
        impl_helper.analyze_in_place(use_every_operation, False, None, specs, scratch)
        make_repeatable(f"{scratch}/transform_fn")
        Path(scratch, "transform_fn/assets").rmdir()
        shutil.copytree(f"{scratch}/transform_fn", folder, dirs_exist_ok=True)
    files = with_imports(saved_model_pb2.DESCRIPTOR).values()
    descriptors = descriptor_pb2.FileDescriptorSet(
        file=map(descriptor_pb2.FileDescriptorProto.FromString, files)
    )
    (folder / DESCRIPTORS_FILE).write_bytes(descriptors.SerializeToString(deterministic=True))


if __name__ == "__main__":
    write_template(TEMPLATE)
