"""Exports a Keras 3 model behind the steps that its training data went through."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import OptionError, unknown
from ..format.features import Feature, features_of
from ..format.manifest import Manifest
from ..format.transform import Batch, stored_feature, transform_outputs
from ..io import Folder
from ..options import as_names
from .log_mel import TensorLogMel


def front_end(manifest: Manifest) -> TensorLogMel:
    described = manifest["features"].get("log_mel")
    if described is None or described["type"] != "log_mel":
        raise OptionError(
            "This dataset has no log-mel spectrograms. Build it with the recipe key "
            "audio.log_mel = { bins = 64 }."
        )
    return TensorLogMel.of(described)


def export_model(
    dataset: Folder,
    manifest: Manifest,
    model: Any,
    folder: str | os.PathLike[str],
    *,
    features: str | Sequence[str] | None = None,
    normalize: bool = True,
) -> None:
    """Writes a SavedModel that takes raw features by name, and needs only TensorFlow to run.

    Its endpoint `serve`, also the default signature, takes each clip or list as whole. Where the
    model takes such features, `serve_padded` takes `NAME_length` as well.
    """
    import keras
    import tensorflow as tf

    from .transform import TensorTransform, implied

    if not isinstance(model, keras.Model) or keras.backend.backend() != "tensorflow":
        raise OptionError("export_model takes a Keras 3 model on the TensorFlow backend.")
    if not model.built:
        raise OptionError("The model has no weights yet. Train or call it before exporting it.")
    made = transform_outputs(manifest) if normalize else {}
    inputs, by_name = _model_inputs(model, features, manifest, made)
    stored = {part for name in inputs for part in made.get(name, [stored_feature(name, manifest)])}
    mel = front_end(manifest) if "log_mel" in stored else None
    transform = TensorTransform(dataset, manifest) if normalize else None

    known = features_of(manifest["features"])
    whole: dict[str, tf.TensorSpec] = {}
    for name in sorted({"audio" if name == "log_mel" else name for name in stored}):
        whole |= _raw_specs(name, known[name], inputs.get(name))
    lengths = {
        f"{name}_length": tf.TensorSpec([None], tf.int32)
        for name in whole
        if name in known and known[name].form == "sequence"
    }

    any_length = _takes_any_length(model, inputs, known)

    def serve(raw: Batch) -> Any:
        batch = dict(raw)
        if mel is not None:
            spectrogram = mel(batch["audio"], batch.get("audio_length"))
            # Training saw float16, whose steps are large beside the spread of a near-empty bin.
            batch["log_mel"] = tf.cast(tf.cast(spectrogram, tf.float16), tf.float32)
            if "audio_length" in batch:
                batch["log_mel_length"] = mel.lengths(batch["audio_length"])
        if transform is not None:
            batch = transform(batch)
        values = {}
        for name, shape in inputs.items():
            if name not in batch:
                batch[name] = implied(name, batch[stored_feature(name, manifest)])
            values[name] = _with_shape(name, batch[name], shape, any_length)
        listed = list(values.values())
        return model(values if by_name else listed if listed[1:] else listed[0], training=False)

    archive = keras.export.ExportArchive()
    for resource in (model, *(transform.resources if transform else ())):
        archive.track(resource)
    archive.add_endpoint("serve", serve, [_named(whole)])
    if lengths:
        archive.add_endpoint("serve_padded", serve, [_named(whole | lengths)])
    archive.write_out(os.fspath(folder), verbose=False)


def _model_inputs(
    model: Any, features: str | Sequence[str] | None, manifest: Manifest, made: Mapping[str, Any]
) -> tuple[dict[str, Any], bool]:
    """Each input's feature with its shape, if known, and whether the model takes a dict."""
    known = dict.fromkeys([*manifest["features"], *made])
    tensors = list(getattr(model, "inputs", None) or ())
    structure = getattr(model, "input", None) if tensors else None
    if isinstance(structure, Mapping):
        names, tensors = tuple(structure), list(structure.values())
        if features is not None and set(as_names("features", features)) != set(names):
            raise OptionError(f"The model takes {', '.join(names)} by name: leave out `features`.")
    elif features is not None:
        names = as_names("features", features)
    elif len(tensors) > 1 or (tensors and tensors[0].name in known):
        names = tuple(tensor.name for tensor in tensors)
    else:
        names = ("log_mel" if "log_mel" in known else manifest["kind"],)

    for name in names:
        if name not in known and stored_feature(name, manifest) not in known:
            raise OptionError(
                f"{unknown('feature', name, known)} Name the model's inputs after their features, "
                "or list those in order as `features`."
            )
    if tensors and len(tensors) != len(names):
        raise OptionError(
            f"The model takes {len(tensors)} inputs, but `features` has {len(names)}."
        )
    shapes: list[Any] = [(None, *tensor.shape[1:]) for tensor in tensors]
    # A subclassed model has no symbolic inputs. It gets a dict for a list of names.
    by_name = isinstance(structure, Mapping) or not (tensors or isinstance(features, str | None))
    return dict(zip(names, shapes or [None] * len(names), strict=True)), by_name


def _takes_any_length(model: Any, inputs: Mapping[str, Any], known: Mapping[str, Feature]) -> bool:
    """A Sequential model with no `Input` reports the length of the first batch that it met."""
    import keras
    import tensorflow as tf

    if not isinstance(model, keras.Sequential) or len(inputs) != 1:
        return False
    ((name, shape),) = inputs.items()
    feature = known.get(name)
    if not feature or feature.form != "sequence" or len(shape or ()) < 2:
        return False
    if feature.is_packed and feature.length:
        return False
    spec = tf.TensorSpec([None, None, *shape[2:]], model.inputs[0].dtype)
    try:
        tf.function(lambda x: model(x, training=False), autograph=False).get_concrete_function(spec)
    except (TypeError, ValueError):
        return False
    return True


def _raw_specs(name: str, feature: Feature, model_shape: Any) -> dict[str, Any]:
    """What a caller sends for one stored feature, in the form that the reader delivers."""
    import tensorflow as tf

    if (feature.holds_classes and feature.form != "fixed") or name == "image_shape":
        raise OptionError(f"{name} is a training target, which a served model cannot be given.")
    shape, dtype = feature.in_batch()
    if feature.form == "picture" and model_shape and len(model_shape) == 4:
        shape[1:3] = model_shape[1:3]
    specs = {name: tf.TensorSpec(shape, dtype)}
    if feature.companion(name) == f"{name}_present":
        specs[f"{name}_present"] = tf.TensorSpec([None], tf.bool)
    return specs


def _named(specs: Mapping[str, Any]) -> dict[str, Any]:
    """A signature's arguments need distinct, plain names: "home town" becomes `home_town`."""
    import tensorflow as tf

    named, taken = {}, set()
    for feature, spec in specs.items():
        name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", feature, flags=re.ASCII))
        while name in taken or (name != feature and name in specs):
            name += "_"
        taken.add(name)
        named[feature] = tf.TensorSpec(spec.shape, spec.dtype, name)
    return named


def _with_shape(name: str, values: Any, shape: Any, any_length: bool) -> Any:
    """Layers such as Flatten need to know the sizes that the model was made for."""
    import tensorflow as tf

    if shape is None:
        return values
    if len(shape) == values.shape.rank + 1 and shape[-1] == 1:
        values = values[..., None]
    if not values.shape.is_compatible_with(shape):
        raise OptionError(
            f"The model takes shape {shape}, but {name} has shape {values.shape}. "
            "Pass the feature that it was trained on as `features`."
        )
    return tf.ensure_shape(values, (None, None, *shape[2:]) if any_length else shape)
