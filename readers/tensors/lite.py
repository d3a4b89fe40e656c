"""A served model as a TensorFlow Lite file of built-in operations."""

import io
import os
import re
import tempfile
import zipfile
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from ..errors import OptionError
from .served_model import ServedModel


def write_lite(
    served: ServedModel, specs: Mapping[str, Any], options: Mapping[str, Any], path: str
) -> None:
    """The class names follow the model as `labels.txt` in a zip, where TFLite's tools put them."""
    manifest, shapes = served.manifest, {name: spec.shape.as_list() for name, spec in specs.items()}
    if manifest["kind"] in shapes:
        shapes[manifest["kind"]] = served.prepared(options)[1].shape.as_list()
    # A recurrent layer's loop converts only with a known batch size.
    layers = served.model._flatten_layers()
    batch = 1 if any(isinstance(layer, keras.layers.RNN) for layer in layers) else None
    signature = {
        name: tf.TensorSpec([batch, *shapes[name][1:]], spec.dtype, spec.name)
        for name, spec in specs.items()
    }

    def serve(raw: Any) -> Any:
        outputs = served(raw, checks_shapes=False)
        return outputs if tf.nest.is_nested(outputs) else {"scores": outputs}

    archive = served.new_archive()
    archive.add_endpoint("serving_default", serve, [signature])
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(folder, verbose=False)
        file = io.BytesIO(_convert(folder, path))
    if classes := manifest.get("classes"):
        lines = "".join(" ".join(name.splitlines()) + "\n" for name in classes)
        with zipfile.ZipFile(file, "a") as appended:
            appended.writestr(zipfile.ZipInfo("labels.txt"), lines)
    if parent := os.path.dirname(path):
        tf.io.gfile.makedirs(parent)
    with tf.io.gfile.GFile(path, "wb") as target:
        target.write(file.getvalue())


def _convert(folder: str, path: str) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    try:
        return converter.convert()
    except Exception as error:  # Its own type is not public.
        lacking = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op", str(error)))))
        cause = f"it has no built-in {lacking}" if lacking else "its converter failed"
        raise OptionError(
            f"{path}: TensorFlow Lite cannot run this model: {cause}. Fix its input's size with "
            "duration_s or image_size, change those layers, or export a SavedModel."
        ) from error
