"""`serve_file`: from the bytes of files to the model's scores, and what they mean."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import tensorflow as tf

from ...errors import OptionError
from ...format.manifest import target_feature
from ...prepare.settings import check_preparable
from ..served_model import ServedModel
from .audio import prepare_audio
from .fields import File
from .images import prepare_image


def file_endpoint(served: ServedModel, options: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Raises `OptionError`, with the reason, for a model that a file alone cannot answer."""
    manifest = served.manifest
    kind, target = manifest["kind"], target_feature(manifest)
    if others := sorted(served.specs.keys() - {kind}):
        raise OptionError(f"The model needs {', '.join(others)}, which a file does not hold.")
    if target == "boxes":
        raise OptionError(
            "A detector's boxes would not be in the file's pixels. Give serve what prepare returns."
        )
    check_preparable(manifest)
    settings, spec = served.prepared(options)
    prepare: Any = prepare_image if kind == "image" else prepare_audio
    is_windowed = kind == "audio" and settings.window

    def run(media: Any) -> dict[str, Any]:
        return _by_name(served({kind: media}))

    try:
        outputs = tf.function(run, autograph=False).get_concrete_function(spec).structured_outputs
    except (TypeError, ValueError) as error:
        raise OptionError(
            f"The model does not take {kind} of shape {spec.shape}. Pass "
            f"{'image_size' if kind == 'image' else 'duration_s'} as it was trained."
        ) from error
    interpret = _interpreter(served, target, outputs.get("scores"), bool(served.planar))
    is_batched = spec.shape[1:].is_fully_defined() and not is_windowed
    if is_windowed and (len(outputs) > 1 or not interpret):
        raise OptionError(
            "The dataset holds windows, and only class scores can be pooled over them."
        )
    if not is_batched and not all(out.shape[1:].is_fully_defined() for out in outputs.values()):
        raise OptionError("The model's output varies in length with its input. Pass duration_s.")
    # A class is in a recording if it is in any window, but one label is for all of them.
    pool = tf.reduce_max if target == "labels" else tf.reduce_mean

    def serve_file(files: Any) -> dict[str, Any]:
        def each(function: Callable[[Any], Any], like: Any) -> Any:
            return tf.map_fn(
                lambda at: function(prepare(File(files[at], at), settings)),
                tf.range(tf.size(files)),
                fn_output_signature=tf.nest.map_structure(
                    lambda batch: tf.TensorSpec(batch.shape[1:], batch.dtype), like
                ),
            )

        def run_alone(clips: Any) -> Any:
            pick = (lambda rows: pool(rows, axis=0)) if is_windowed else (lambda rows: rows[0])
            return tf.nest.map_structure(pick, run(clips))

        reason = "serve_file: files is empty. Send the bytes of one or more files."
        with tf.control_dependencies([tf.debugging.Assert(tf.size(files) > 0, [reason])]):
            files = tf.identity(files)
        # Padding would make a clip's answer depend on the others in its call.
        results = run(each(lambda one: one[0], spec)) if is_batched else each(run_alone, outputs)
        return results | (interpret(results["scores"]) if interpret else {})

    # AutoGraph would take seconds to rewrite functions that need none of it.
    return tf.autograph.experimental.do_not_convert(serve_file)


def _by_name(outputs: Any) -> dict[str, Any]:
    """A lone output, or the one that is named after the class target, is `scores`."""
    flat = tf.nest.flatten(outputs)
    if len(flat) == 1:
        return {"scores": flat[0]}
    if isinstance(outputs, Mapping) and len(outputs) == len(flat):
        main = next((name for name in ("scores", "label", "labels", "mask") if name in outputs), "")
        return {"scores" if name == main else name: value for name, value in outputs.items()}
    return {f"output_{index}": value for index, value in enumerate(flat)}


def _interpreter(
    served: ServedModel, target: str | None, scores: Any, is_planar: bool = False
) -> Any:
    """A function from scores to their `label` or `mask`. None if they are not of the classes."""
    classes = served.manifest["classes"]
    rank = {"label": 2, "labels": 2, "mask": 4}.get(target or "")
    if scores is None or scores.shape.rank != rank or not classes:
        return None
    axis = 1 if is_planar and scores.shape[1] in (1, len(classes)) else -1
    is_binary = scores.shape[axis] == 1 and len(classes) == 2 and target != "labels"
    threshold = _threshold(served.model) if is_binary else None
    if threshold is None and scores.shape[axis] != len(classes):
        return None

    def interpret(values: Any) -> dict[str, Any]:
        best = (
            tf.argmax(values, axis) if threshold is None else tf.squeeze(values > threshold, axis)
        )
        ids = tf.cast(best, tf.int32)
        return {"mask": ids} if target == "mask" else {"label": tf.gather(classes, ids)}

    return interpret


def _threshold(model: Any) -> float | None:
    """Of one output for two classes. None if nothing shows it to be a logit or a probability."""
    loss = getattr(model, "loss", None)
    if isinstance(loss, keras.losses.BinaryCrossentropy | keras.losses.BinaryFocalCrossentropy):
        return 0.0 if loss.from_logits else 0.5
    activation = getattr(model.layers[-1], "activation", None) if model.layers else None
    return 0.5 if activation is keras.activations.sigmoid else None
