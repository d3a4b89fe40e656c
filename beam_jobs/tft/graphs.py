"""The two preprocessing functions that TensorFlow Transform traces.

`measure` reduces the columns to fitted numbers. `Preprocess` is the one that is exported: it
holds those numbers as constants, beside the media's mean and deviation.
"""

import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import schema_inference

from beam_jobs.errors import UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import load_function
from readers.format.transform import Fitted, bucket_feature
from readers.tensors.transform import apply_built_ins

Tensors = dict[str, tf.Tensor]
_KEY = "transform.preprocessing_fn"
_OUTPUT_DTYPES = (tf.float32, tf.int64, tf.string)
_ADDED_BY_READER = ("valid", "weight")


def measure(recipe: Recipe, inputs: Tensors) -> Tensors:
    """Gives each fitted value as text, the only output of TFT's that can hold a float64."""
    found = {}
    for name in recipe.transform.z_score:
        values = tf.cast(_known_values(name, inputs), tf.float64)
        found[f"z_score/{name}"] = tf.stack([tft.mean(values), tft.var(values)])
    for name, count in recipe.transform.buckets.items():
        values = tf.cast(_known_values(name, inputs), tf.float32)
        found[f"buckets/{name}"] = tft.quantiles(values, count, epsilon=min(1e-4, 0.1 / count))[0]
    return {key: tf.io.serialize_tensor(value)[None] for key, value in found.items()}


def _known_values(name: str, inputs: Tensors) -> tf.Tensor:
    """A column's values in one dimension, without padding or missing ones."""
    values = inputs[name]
    if values.shape.rank == 2:
        values = values[tf.sequence_mask(inputs[f"{name}_length"], tf.shape(values)[1])]
    elif values.dtype == tf.int64:
        values = values[inputs[f"{name}_present"]]
    return values[tf.math.is_finite(values)] if values.dtype.is_floating else values


def vocabulary_file(recipe: Recipe, column: str) -> str:
    """The column's name, where TFT would leave that as it is."""
    if re.fullmatch(r"\w{1,100}", column, re.ASCII):
        return column
    return f"column-{recipe.transform.vocabulary.index(column)}"


@dataclass(frozen=True)
class Preprocess:
    recipe: Recipe
    fitted: Fitted
    incomplete: frozenset[str]
    """The int columns that come with `NAME_present`."""

    def __call__(self, inputs: Tensors) -> Tensors:
        keep = self.recipe.columns.keep
        # TFT withholds an output whose inputs were not all given, so depend on no needless one.
        needless = {f"{name}_present" for name in keep.keys() - self.incomplete} - keep.keys()
        batch = {name: values for name, values in inputs.items() if name not in needless}

        def look_up(name: str, text: tf.Tensor) -> tf.Tensor:
            file = vocabulary_file(self.recipe, name)
            tft.annotate_asset(name, file)
            vocabulary = tft.vocabulary(_known_values(name, inputs), vocab_filename=file)
            return tft.apply_vocabulary(text, vocabulary, num_oov_buckets=1)

        outputs = {name: inputs[name] for name in ("label", *keep)}
        outputs |= apply_built_ins(self.fitted, batch, look_up)
        for name, boundaries in self.fitted.buckets.items():
            last_id = tf.constant(len(boundaries) + 1, tf.int64)
            schema_inference.set_tensor_schema_override(
                outputs[bucket_feature(name)], tf.constant(0, tf.int64), last_id
            )
        return outputs | users_outputs(self.recipe, inputs)


def users_outputs(recipe: Recipe, inputs: Tensors) -> Tensors:
    """What the user's function makes, without the inputs that it merely hands on."""
    name = recipe.transform.preprocessing_fn
    if name is None:
        return {}
    function = load_function(name, _KEY, recipe)
    # An output made from a feature that no record holds would never be delivered.
    absent = _ADDED_BY_READER if recipe.columns.mask else (*_ADDED_BY_READER, "mask")
    inputs = {key: value for key, value in inputs.items() if key not in absent}
    try:
        outputs = function(dict(inputs))
    except (Exception, SystemExit) as error:
        raise users_error(recipe, _describe_failure(error, function, inputs)) from error

    if not isinstance(outputs, Mapping):
        raise users_error(
            recipe, f"returned {type(outputs).__name__}. It must return a dict of tensors."
        )
    made = {key: value for key, value in outputs.items() if value is not inputs.get(key, ...)}
    for key, value in made.items():
        if problem := _output_problem(key, value):
            raise users_error(recipe, f"returned {key!r} {problem}")
    return made


def users_error(recipe: Recipe, complaint: str) -> UsageError:
    return UsageError(f"Recipe key {_KEY}: {recipe.transform.preprocessing_fn} {complaint}")


def _output_problem(key: Any, value: Any) -> str | None:
    if not isinstance(key, str):
        return "as a name. Names must be strings."
    if key in _ADDED_BY_READER:
        return "as a name, which the reader uses for padding and class weights. Rename it."
    if not isinstance(value, tf.Tensor):
        return (
            f"as a {type(value).__name__}. Batches hold dense tensors only: "
            "see tf.sparse.to_dense and RaggedTensor.to_tensor."
        )
    if value.dtype not in _OUTPUT_DTYPES:
        return f"as {value.dtype.name}. Cast it to float32 or int64."
    if not value.shape.rank or value.shape[0] is not None:
        return f"with shape {value.shape}. Its first dimension must be the batch."
    return None


def _describe_failure(error: BaseException, function: Any, inputs: Tensors) -> str:
    home = getattr(getattr(function, "__code__", None), "co_filename", None)
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == home
    ]
    place = f" at {home}, line {frames[-1].lineno}" if frames else ""
    remedy = "Correct it, and build again."
    if isinstance(error, KeyError):
        remedy = f"It is given: {', '.join(sorted(inputs))}. Add other columns to columns.keep."
    return f"failed{place} ({type(error).__name__}: {gist(error)}). {remedy}"


def gist(error: BaseException) -> str:
    """One line of a message that may run to pages. A graph's error has its cause above "[["."""
    before, marker, _ = str(error).partition("\t [[")
    lines = [line.strip() for line in before.splitlines() if line.strip()] or [""]
    return re.sub(r"{{.*?}} ?", "", lines[-1 if marker else 0])[:500]
