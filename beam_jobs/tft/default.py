"""TFT's folders for a recipe with no `[transform]` key, written without TensorFlow.

Such a transform normalises the media, and hands on `label` and the kept columns. Importing TFT to
trace that takes longer than most builds. The tests hold these files to TFT's own, byte for byte.
"""

from google.protobuf.text_encoding import CEscape

from beam_jobs.model import Kind
from beam_jobs.recipe import Recipe
from beam_jobs.tft.saved_model import TEMPLATE, Graph, fill_template
from beam_jobs.tft.specs import Spec, raw_specs
from readers.format.transform import Fitted

_EMPTY_CHECKPOINT = ("variables/variables.data-00000-of-00001", "variables/variables.index")
_SCHEMA_TYPES = {"float32": "FLOAT", "int64": "INT", "string": "BYTES"}
_SCALAR = "  presence {\n    min_fraction: 1.0\n  }\n  shape {\n  }\n"


def default_files(fitted: Fitted, recipe: Recipe, kind: Kind) -> dict[str, bytes]:
    """By their names within the dataset."""
    graph = Graph(raw_specs(recipe, kind))
    outputs = {name: graph.read(name) for name in ("label", *recipe.columns.keep)}
    for name in fitted.normalization:
        outputs[name] = graph.scale(graph.read(name), *fitted.media_scaling(name))
    files = {f"transform_fn/{name}": (TEMPLATE / name).read_bytes() for name in _EMPTY_CHECKPOINT}
    files["transform_fn/saved_model.pb"] = fill_template(graph, outputs)
    schema = "".join(_schema_entry(name, outputs[name].spec) for name in sorted(outputs))
    return files | {"transformed_metadata/schema.pbtxt": schema.encode()}


def _schema_entry(name: str, spec: Spec) -> str:
    """All but the scalars vary in length or size, which a schema tells by giving no shape."""
    head = f'  name: "{CEscape(name, as_utf8=True)}"\n  type: {_SCHEMA_TYPES[spec.dtype]}\n'
    return "feature {\n" + head + _SCALAR * (spec.shape == [None]) + "}\n"
