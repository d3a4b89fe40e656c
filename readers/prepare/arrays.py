"""`Dataset.prepare`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import OptionError, Rejected
from ..format.features import feature_of
from ..format.transform import Fitted, normalized_by
from ..log_mel import LogMel
from .audio import prepare_audio
from .images import prepare_image
from .settings import audio_settings, check_options, check_preparable, image_settings

_OPTIONS = "normalize", "image_size", "crop", "duration_s", "channels_first"
_CHANNELS_FIRST = {"audio": -2, "image": -3}
"""The axis of the channels, counted from the end because windows add one in front."""


def prepare(manifest: Mapping[str, Any], file: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Where the build cut windows, each array has one more axis in front, for this file's."""
    kind = manifest["kind"]
    normalize = check_options(kind, options, _OPTIONS)
    check_preparable(manifest)
    fitted = Fitted.of(normalized_by(manifest, normalize))
    if isinstance(file, str | os.PathLike):
        name, data = os.fspath(file), Path(file).read_bytes()
    elif isinstance(file, bytes | bytearray | memoryview):
        name, data = "The file", bytes(file)
    else:
        raise OptionError(f"prepare takes one file's path or bytes, not {type(file).__name__}.")
    try:
        arrays = (_image if kind == "image" else _audio)(manifest, data, options)
    except Rejected as error:
        raise OptionError(f"{name}: {error}.") from None

    for feature in arrays if normalize else ():
        if feature in fitted.preprocessing_fn:
            raise OptionError(
                f"The dataset's preprocessing_fn makes {feature}, and only TensorFlow can run it. "
                "Use export_model, or pass normalize=False."
            )
        if feature in fitted.normalization:
            mean, factor = fitted.media_scaling(feature)
            arrays[feature] = (arrays[feature].astype(np.float32) - mean) * factor
    if options.get("channels_first") and feature_of(manifest["features"][kind]).frame:
        arrays[kind] = np.moveaxis(arrays[kind], -1, _CHANNELS_FIRST[kind])
    # A fresh, writable copy in C order is what `torch.from_numpy` wants.
    return {name: np.array(values, order="C")[()] for name, values in arrays.items()}


def _image(manifest: Mapping[str, Any], data: bytes, options: Mapping[str, Any]) -> dict[str, Any]:
    return {"image": prepare_image(data, image_settings(manifest, options))}


def _audio(manifest: Mapping[str, Any], data: bytes, options: Mapping[str, Any]) -> dict[str, Any]:
    settings, features = audio_settings(manifest, options), manifest["features"]
    clips = prepare_audio(data, settings)
    arrays = {"audio": clips[..., 0] if settings.channels == 1 else clips}
    if features.get("log_mel", {}).get("type") == "log_mel":
        spectrograms = map(LogMel.of(features["log_mel"]).numpy, clips)
        arrays["log_mel"] = np.array([*spectrograms], np.float16).astype(np.float32)
    for name, values in list(arrays.items()):
        if length := feature_of(features[name]).companion(name):
            arrays[length] = np.full(len(values), values.shape[1], np.int32)
    return arrays if settings.window else {name: values[0] for name, values in arrays.items()}
