"""The files that are written without TensorFlow, against those of TensorFlow Transform itself."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from beam_jobs import Recipe
from beam_jobs.tft import transform_available
from beam_jobs.tft.default import default_files
from beam_jobs.tft.rows import fit_media
from beam_jobs.tft.saved_model import TEMPLATE
from readers.format.transform import Fitted
from tests.analyzing import make_row, request, run_with_tft, transform_files, write_rows
from tests.building import quick_build
from tests.files import class_folders

KEEP = {"age": "int", "height": "float", "tokens": "list[int]", "scores": "list[float]"}
KEEP |= dict.fromkeys(("text", "a-b", "A_B", "0", "_", "²", "Łó \"dź'\\\t", "inputs"), "string")
OBJECTS = {"keypoints": True, "keypoint_names": ["a", "b"], "instances": True}
# The kind, the recipe, and the number of channels and of bins. Labels, multiple labels or none, and
# a fixed or varying size, are all the same to the graph.
CASES = {
    "audio": ("audio", {}, 1, 0),
    "stereo": ("audio", {"audio": {"channels": 2, "log_mel": {"bins": 1}}}, 2, 1),
    "speech": ("audio", {"audio": {"log_mel": {"bins": 40}}, "columns": {"keep": KEEP}}, 1, 40),
    "events": ("audio", {"columns": {"events": "events"}, "audio": {"duration_s": 1}}, 1, 0),
    "audio pairs": ("audio", {"columns": {"pair": "clean", "label": False}}, 1, 0),
    "photos": ("image", {"columns": {"labels": "tags", "keep": {"audio": "int"}}}, 3, 0),
    "masks": ("image", {"columns": {"mask": "mask"}, "image": {"channels": 1}}, 1, 0),
    "boxes": ("image", {"columns": {"boxes": "boxes"}, "boxes": OBJECTS}, 3, 0),
    "bands": ("image", {"image": {"dtype": "uint16"}, "columns": {"pair": "sharp"}}, 13, 0),
    "heights": ("image", {"image": {"dtype": "float32"}}, 1, 0),
    "no rows": ("image", {"image": {"size_px": [8, 8]}}, 3, 0),
}
CHILD = """
import pathlib, tempfile
from beam_jobs.tft.process import answer
answer([])
from scripts.tft_template import write_template
write_template(pathlib.Path(data["template"]))

import apache_beam as beam, numpy as np, tensorflow as tf
import tensorflow_transform as tft, tensorflow_transform.beam as tft_beam

def z_score(inputs):
    return {"pixel": tft.scale_to_z_score(inputs["pixel"], elementwise=True)}

metadata = tft.DatasetMetadata.from_feature_spec({"pixel": tf.io.FixedLenFeature([3], tf.float32)})
with tempfile.TemporaryDirectory() as folder:
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(temp_dir=folder + "/work"):
        pixels = pipeline | beam.Create([{"pixel": pixel} for pixel in data["pixels"]])
        (pixels, metadata) | tft_beam.AnalyzeDataset(z_score) | tft_beam.WriteTransformFn(folder)
    pixels = np.float32(data["pixels"])
    result = tft.TFTransformOutput(folder).transform_raw_features({"pixel": pixels})
    result = {"scores": result["pixel"].numpy()}

ours, batch = tft.TFTransformOutput(data["ours"]), {"image": np.uint8(pixels)[None, None]}
result["raw"] = ours.transform_raw_features(batch)["image"].numpy()
result["layer"] = ours.transform_features_layer()(batch)["image"].numpy()
result["features"] = sorted(ours.transformed_feature_spec())

# Last, since this adapts TFT to open shapes.
for request in data["requests"]:
    answer([json.dumps(request)])
"""

with_tft = pytest.mark.skipif(not transform_available(), reason="TFT is not installed")


def examples(width):
    rng = np.random.default_rng(width)
    return [rng.integers(0, 100, (3 + n, width)) + np.arange(width) * 2 for n in range(9)]


def write_case(name, folder):
    """Writes what a build does under `folder/ours`, and returns the rows' files."""
    kind, table, channels, bins = CASES[name]
    recipe, pairs = Recipe.from_dict(table), zip(examples(channels), examples(bins), strict=True)
    rows = [make_row(str(n), media, mel if bins else None) for n, (media, mel) in enumerate(pairs)]
    paths = [] if name == "no rows" else write_rows(folder, rows, files=2)
    for file, data in default_files(Fitted(fit_media(paths, recipe, kind)), recipe, kind).items():
        (folder / "ours" / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / "ours" / file).write_bytes(data)
    return paths


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    root = tmp_path_factory.mktemp("traced")
    requests = [
        request(table, kind, write_case(name, root / name), root / name)
        for name, (kind, table, *_) in CASES.items()
    ]
    data = {"template": str(root / "template"), "ours": str(root / "photos/ours")}
    data |= {"requests": requests, "pixels": np.concatenate(examples(3)).tolist()}
    return root, run_with_tft(CHILD, data)


def comparable(files):
    """TensorFlow numbers a function by how much its process has traced before."""
    saved = str(SavedModel.FromString(files["transform_fn/saved_model.pb"]))
    return files | {"transform_fn/saved_model.pb": re.sub(r"(__inference_\w+)_\d+", r"\1", saved)}


@with_tft
@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_files_are_those_that_tft_exports(traced, name):
    folder = traced[0] / name
    assert "transform" in json.loads((folder / "result.json").read_text())
    ours, theirs = (comparable(transform_files(folder / side)) for side in ("ours", "out"))
    assert ours.keys() == theirs.keys()
    for file in theirs:
        assert ours[file].splitlines() == theirs[file].splitlines(), file


@with_tft
@pytest.mark.slow
def test_the_template_is_what_its_script_makes(traced):
    kept, fresh = (
        {file.relative_to(root): file.read_bytes() for file in root.rglob("*") if file.is_file()}
        for root in (TEMPLATE, traced[0] / "template")
    )
    assert kept == fresh, "Run python -m scripts.tft_template"


@with_tft
@pytest.mark.slow
def test_tft_applies_it_as_it_does_its_own_fit_to_the_pixels(traced):
    result = traced[1]
    for way in ("raw", "layer"):
        np.testing.assert_allclose(result[way][0][0], result["scores"], atol=1e-5)
    assert result["features"] == ["audio", "image", "label"]


def test_plain_tensorflow_applies_it_and_saves_it_again(tmp_path):
    write_case("stereo", tmp_path)
    samples = np.concatenate(examples(2))
    loaded = tf.saved_model.load(tmp_path / "ours/transform_fn")
    tf.saved_model.save(loaded, tmp_path / "again", loaded.signatures)
    for folder in ("ours/transform_fn", "again"):
        serve = tf.saved_model.load(tmp_path / folder).signatures["serving_default"]
        given = {
            name: tf.zeros([size or 1 for size in spec.shape or ()], spec.dtype)
            for name, spec in serve.structured_input_signature[1].items()
        }
        made = serve(**given | {"inputs_5": tf.constant(samples[None], tf.float32)})
        expected = (samples - samples.mean(axis=0)) / samples.std(axis=0)
        np.testing.assert_allclose(made["audio"][0], expected, atol=1e-5)


def test_the_fit_does_not_depend_on_how_the_rows_arrive(tmp_path):
    rng = np.random.default_rng(0)
    rows = [make_row(str(n), rng.lognormal(0, 4, (2, 3))) for n in range(500)]
    one, other = (
        fit_media(write_rows(tmp_path / str(files), some, files), Recipe(), "image")
        for some, files in ((rows, 1), (rows[::-1], 7))
    )
    assert one == other


def test_another_process_writes_the_same_bytes_without_tensorflow(tmp_path):
    paths = write_case("speech", tmp_path)
    code = f"""
import sys
from beam_jobs.steps.analyze import Fitted, default_files, fit_media
from beam_jobs.recipe import Recipe
recipe = Recipe.from_dict({CASES["speech"][1]!r})
files = default_files(Fitted(fit_media({paths!r}, recipe, "audio")), recipe, "audio")
print(sorted(files.items()))
print([name for name in sys.modules if name.startswith("tensorflow")])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.splitlines() == [str(sorted(transform_files(tmp_path / "ours").items())), "[]"]


@pytest.mark.parametrize("keys", [{}, {"preprocessing_fn": "builtins:dict"}])
def test_only_a_transform_key_is_skipped_where_tft_is_missing(keys, tmp_path, monkeypatch):
    monkeypatch.setattr("beam_jobs.launch.preflight.transform_available", lambda: False)
    clips = class_folders(tmp_path / "clips", {"a": 3, "b": 3})
    data = quick_build(clips, tmp_path / "out", {"transform": keys}, transform=True)
    assert bool(transform_files(data.root)) == (not keys)
    assert ("Transform is not installed" in json.dumps(data.manifest)) == bool(keys)
