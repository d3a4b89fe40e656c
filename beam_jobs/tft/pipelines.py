"""Fits and exports the transform with TensorFlow Transform's Beam pipelines, in this process."""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from tensorflow_transform import impl_helper

from beam_jobs.errors import BuildError
from beam_jobs.model import Kind
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.transform_checks import check_transform
from beam_jobs.tft import graphs, shapes
from beam_jobs.tft.repeatable import make_repeatable
from beam_jobs.tft.rows import TrainingRows, fit_media, read_rows
from beam_jobs.tft.specs import column_specs, raw_specs
from readers import io as storage
from readers.format.transform import Fitted

_BATCH_ROWS = 4096


def fit_transform(
    paths: Sequence[str], recipe: Recipe, kind: Kind, folder: str, made: list[str]
) -> dict[str, Any]:
    """Writes TFT's folders under `folder`, and returns the manifest's `transform`.

    `made` is what `check_users_function` returned. TensorFlow cannot open every store, so it only
    ever sees a local temporary folder.
    """
    rows = read_rows(paths, recipe)
    shapes.allow_any_shapes()
    with tempfile.TemporaryDirectory(prefix="shardwright-tft-") as scratch:
        fitted = Fitted(fit_media(paths, recipe, kind))
        if recipe.transform.z_score or recipe.transform.buckets:
            fitted = _measure(fitted, rows, recipe, scratch)
        exported = f"{scratch}/exported"
        try:
            fitted = _export(fitted, made, rows, recipe, kind, exported, scratch)
        except (BuildError, OSError, MemoryError):
            raise
        except Exception as error:
            if not recipe.transform.preprocessing_fn:
                raise
            raise _failed_on_rows(recipe, error) from error

        names = sorted(
            os.path.relpath(f"{parent}/{name}", exported)
            for parent, _, names in os.walk(exported)
            for name in names
        )
        for name in names:
            storage.write_bytes(f"{folder}/{name}", storage.read_bytes(f"{exported}/{name}"))
    return dataclasses.asdict(dataclasses.replace(fitted, files=names))


def check_users_function(recipe: Recipe, kind: Kind) -> list[str]:
    """Traces the user's function, which needs no data, and returns the names of its outputs."""
    check_transform(recipe)
    if not recipe.transform.preprocessing_fn:
        return []
    made: list[str] = []

    def trace(inputs: Any) -> graphs.Tensors:
        outputs = graphs.users_outputs(recipe, inputs)
        made[:] = sorted(outputs)
        return outputs

    analyzed = tft.get_analyze_input_columns(trace, shapes.tensor_specs(raw_specs(recipe, kind)))
    seen = column_specs(recipe)
    if unseen := sorted(set(analyzed) - seen.keys()):
        raise graphs.users_error(
            recipe,
            f"runs an analyzer or an assertion over {', '.join(unseen)}. Those see only "
            f"{', '.join(sorted(seen))}. The media's mean and deviation are always fitted.",
        )
    return made


def _measure(fitted: Fitted, rows: TrainingRows, recipe: Recipe, scratch: str) -> Fitted:
    function = functools.partial(graphs.measure, recipe)
    specs = shapes.tensor_specs(column_specs(recipe))
    _analyze(function, rows.columns, specs, f"{scratch}/measured", scratch)

    outputs = tft.TFTransformOutput(f"{scratch}/measured").transform_raw_features({})

    def result(key: str, dtype: tf.DType = tf.float64) -> np.ndarray:
        # A column without one known value has no mean.
        return np.nan_to_num(tf.io.parse_tensor(outputs[key][0], dtype).numpy())

    z_score = {}
    for name in recipe.transform.z_score:
        mean, variance = result(f"z_score/{name}")
        z_score[name] = {"mean": float(mean), "std": float(np.sqrt(variance))}
    buckets = {
        name: result(f"buckets/{name}", tf.float32).tolist() for name in recipe.transform.buckets
    }
    return dataclasses.replace(fitted, z_score=z_score, buckets=buckets)


def _export(
    fitted: Fitted,
    made: list[str],
    rows: TrainingRows,
    recipe: Recipe,
    kind: Kind,
    folder: str,
    scratch: str,
) -> Fitted:
    """Fits what is left, vocabularies and the user's analyzers, and writes TFT's folders."""
    names = recipe.transform.vocabulary
    fitted = dataclasses.replace(fitted, vocabulary={name: {} for name in names})
    function = graphs.Preprocess(recipe, fitted, rows.incomplete)
    specs = shapes.tensor_specs(raw_specs(recipe, kind))
    if not names and not made:
        impl_helper.analyze_in_place(function, False, None, specs, folder)
    else:
        _analyze(function, rows.columns, specs, folder, scratch)
    make_repeatable(f"{folder}/transform_fn")

    vocabulary = {}
    for name in names:
        file = f"transform_fn/assets/{graphs.vocabulary_file(recipe, name)}"
        vocabulary[name] = {
            "file": file,
            "size": storage.read_bytes(f"{folder}/{file}").count(b"\n"),
        }
    needs = _try_outputs(made, rows, folder) if made else {}
    _check_labels(needs, rows, recipe)
    return dataclasses.replace(fitted, vocabulary=vocabulary, preprocessing_fn=needs)


def _check_labels(needs: dict[str, list[str]], rows: TrainingRows, recipe: Recipe) -> None:
    """Only the rows tell whether the examples have a `label`, so the function is offered both."""
    has_label = rows.columns["label"].to_numpy().max(initial=-1) >= 0
    absent = "labels" if has_label else "label"
    for output, inputs in needs.items():
        if absent in inputs:
            remedy = 'Use "label".' if has_label else 'Use "labels", or set columns.label.'
            raise graphs.users_error(
                recipe, f'makes {output} from "{absent}", which no training example has. {remedy}'
            )


def _analyze(
    function: Callable[..., Any],
    columns: dict[str, pa.Array],
    specs: shapes.Specs,
    folder: str,
    scratch: str,
) -> None:
    table, path = pa.table(columns), f"{scratch}/rows.arrow"
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=_BATCH_ROWS)
    pipeline = beam.Pipeline("FnApiRunner", PipelineOptions([], runtime_type_check=False))
    with pipeline, tft_beam.Context(temp_dir=f"{scratch}/tft"):
        # One element fans out into all batches, so each analyzer meets them in order.
        batches = pipeline | beam.Create([path]) | beam.FlatMap(_read_batches)
        dataset = (batches, shapes.adapter_config(table.schema, specs))
        _ = dataset | tft_beam.AnalyzeDataset(function) | tft_beam.WriteTransformFn(folder)


def _read_batches(path: str) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(path) as file:
        reader = pa.ipc.open_file(file)
        for index in range(reader.num_record_batches):
            yield reader.get_batch(index)


def _try_outputs(made: list[str], rows: TrainingRows, folder: str) -> dict[str, list[str]]:
    """The inputs of each of the user's outputs.

    Where the rows hold them all, the function is also run, so that a value that it cannot take
    stops the build and not the training.
    """
    saved = tf.saved_model.load(f"{folder}/transform_fn")
    function = saved.transform_fn
    signature = function.structured_input_signature[0][0]
    names = {
        tensor.op.name: name
        for name, tensor in zip(sorted(signature), function.inputs, strict=False)
    }
    outputs = dict(zip(sorted(function.structured_outputs), function.outputs, strict=True))
    needs = {
        output: sorted(names[op] for op in _ancestors(outputs[output]) & names.keys())
        for output in made
    }
    if all(rows.columns.keys() >= set(inputs) for inputs in needs.values()):
        layer = tft.TFTransformOutput(folder).transform_features_layer()
        for batch in pa.table(rows.columns).to_batches(_BATCH_ROWS):
            layer(shapes.to_tensors(batch))
    return needs


def _ancestors(tensor: tf.Tensor) -> set[str]:
    seen, waiting = set(), [tensor.op]
    while waiting:
        operation = waiting.pop()
        if operation.name not in seen:
            seen.add(operation.name)
            waiting.extend(source.op for source in operation.inputs)
    return seen


def _failed_on_rows(recipe: Recipe, error: BaseException) -> BuildError:
    while error.__cause__ is not None:
        error = error.__cause__
    return BuildError(
        f"The preprocessing_fn {recipe.transform.preprocessing_fn} failed on the training rows "
        f"({type(error).__name__}: {graphs.gist(error)}). Correct the function or the "
        "data, and build again."
    )
