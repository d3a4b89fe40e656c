"""The fit, and its result as TFTransformOutput, the readers and an exported model each apply it."""

import json
import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from beam_jobs.tft import transform_available
from readers.arrays.transform import ArrayTransform
from readers.errors import DatasetError, OptionError
from readers.format.transform import transform_outputs
from readers.io import Folder
from readers.tensors.serving import export_model
from readers.tensors.transform import TensorTransform
from tests.analyzing import make_row, request, run_with_tft, transform_files, write_rows

pytestmark = pytest.mark.skipif(not transform_available(), reason="TFT is not installed")

KEEP = {"age": "int", "height": "float", "home town": "string", "tokens": "list[int]"}
KEEP |= {"stamp": "int", "unknown": "float"}
RECIPE = {
    "audio": {"channels": 2, "log_mel": {"bins": 3}},
    "columns": {"keep": KEEP},
    "transform": {
        "z_score": ["age", "stamp", "unknown"],
        "buckets": {"height": 4},
        "vocabulary": ["home town", "tokens"],
        "preprocessing_fn": "mine:good",
    },
}
USERS_MODULE = """
import tensorflow as tf, scipy.special  # Hidden only while TFT is imported.
import tensorflow_transform as tft

def good(inputs):
    inputs["town_id"] = tft.compute_and_apply_vocabulary(inputs["home town"])
    inputs["peak"] = tf.reduce_max(inputs["audio"], axis=[1, 2])
    return inputs

def wrong_column(inputs): return {"x": inputs["weigth"]}
def raises(inputs): return 1 / 0
def no_return(inputs): pass
def wrong_type(inputs): return {"x": inputs["age"] > 3}
def sparse(inputs): return {"x": tf.sparse.from_dense(inputs["tokens"])}
def no_batch(inputs): return {"x": tft.mean(inputs["height"])}
def over_media(inputs): return {"x": tft.scale_to_0_1(inputs["audio"])}
def bad_value(inputs): return {"x": tf.strings.to_number(inputs["home town"])}
def not_stored(inputs): return {"x": inputs["weight"] * inputs["height"]}
def no_labels(inputs): return {"x": inputs["labels"] * 2}
def no_label(inputs): return {"x": inputs["label"] + 1}
def no_mask(inputs): return {"x": tf.cast(inputs["mask"], tf.int64)}
def readers_name(inputs): return {"weight": inputs["height"] * 2}
"""
COMPLAINTS = {
    "wrong_column": ("mine.py, line 10 (KeyError: 'weigth')", "It is given: age,"),
    "raises": ("mine.py, line 11 (ZeroDivisionError",),
    "no_return": ("returned NoneType",),
    "wrong_type": ("returned 'x' as bool",),
    "sparse": ("returned 'x' as a SparseTensor",),
    "no_batch": ("first dimension must be the batch",),
    "over_media": ("runs an analyzer or an assertion over audio",),
    "not_stored": ("KeyError: 'weight'",),
    "no_mask": ("KeyError: 'mask'",),
    "readers_name": ("returned 'weight' as a name, which the reader uses",),
    "absent": ("module mine has no function absent",),
}
STAMP = 1_700_000_000_000
BATCH = {
    "audio": ("float32", np.random.default_rng(1).normal(0, 0.2, (3, 7, 2)).tolist()),
    "log_mel": ("float32", np.random.default_rng(2).normal(-3, 2, (3, 5, 3)).tolist()),
    "id": ("int64", [1, 2, 3]),
    "label": ("int64", [0, 1, -1]),
    "age": ("int64", [30, 0, 70]),
    "age_present": ("bool", [True, False, True]),
    "stamp": ("int64", [STAMP, STAMP + 50, STAMP + 99]),
    "height": ("float32", [-5, float("nan"), 1000]),
    "unknown": ("float32", [float("nan"), 1, 2]),
    "home town": ("object", ["Łódź", "Paris", ""]),
    "tokens": ("int64", [[7, 5], [5, 0], [9, 7]]),
}
CHILD = """
import numpy as np
from beam_jobs.tft.process import answer
result = {"answers": []}
for request in data["requests"]:
    answer([json.dumps(request)])
    result["answers"].append(json.load(open(request["work"] + "/result.json")))
if "batch" in data:
    import tensorflow_transform as tft
    output = tft.TFTransformOutput(data["requests"][0]["folder"])
    batch = {name: np.array(values, dtype) for name, (dtype, values) in data["batch"].items()}
    plain = lambda made: {name: values.numpy() for name, values in made.items()}
    result["all"] = plain(output.transform_raw_features(batch))
    result["audio"] = plain(output.transform_features_layer()({"audio": batch["audio"][:1, :2]}))
    result["towns"] = [town.decode() for town in output.vocabulary_by_name("home town")]
    result["buckets"] = output.num_buckets_for_transformed_feature("height_bucket")
"""


def raw_batch():
    return {name: np.array(values, dtype) for name, (dtype, values) in BATCH.items()}


@pytest.fixture(scope="module")
def training():
    rng = np.random.default_rng(0)
    clips = [rng.normal([0.1, 0.25], [0.2, 0], (10 + n, 2)) for n in range(100)]
    spectrograms = [rng.normal([-8, 0, 3], [1, 2, 3], (1 + n % 9, 3)) for n in range(100)]
    kept = [
        {
            "age": n if n % 5 else None,
            "stamp": STAMP + n,
            "height": float(n) if n < 80 else None,
            "home town": ["Oslo", "Łódź", "Oslo", "a\tb", "Oslo", "Łódź", None][n % 7],
            "tokens": [7] * (n % 4) + [5],
        }
        for n in range(100)
    ]
    return clips, spectrograms, kept


@pytest.fixture(scope="module")
def fitted(training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    (folder / "mine.py").write_text(USERS_MODULE)
    rows = [
        make_row(f"{n}.wav", clip, spectrogram, kept=kept)
        for n, (clip, spectrogram, kept) in enumerate(zip(*training, strict=True))
    ]
    paths = write_rows(folder, rows, files=3)
    requests = [request(RECIPE, "audio", paths, folder)]
    for name in COMPLAINTS:
        recipe = RECIPE | {"transform": {"preprocessing_fn": f"mine:{name}"}}
        requests.append(request(recipe, "audio", paths, folder))
        del requests[-1]["files"]
    result = run_with_tft(CHILD, {"requests": requests, "batch": BATCH})
    features = {name: {"type": kept_type} for name, kept_type in KEEP.items()}
    features["age"]["missing"] = 20
    features |= {
        "audio": {"type": "audio", "encoding": "pcm16", "channels": 2},
        "log_mel": {"type": "log_mel", "dtype": "float16", "bins": 3},
    }
    manifest = {"kind": "audio", "features": features} | result["answers"][0]
    return result | {"root": str(folder / "out"), "manifest": manifest, "request": requests[0]}


def test_media_is_measured_for_each_channel_over_all_values(fitted, training):
    for name, arrays in zip(("audio", "log_mel"), training, strict=False):
        values, found = np.concatenate(arrays), fitted["manifest"]["transform"]["normalization"]
        np.testing.assert_allclose(found[name]["mean"], values.mean(axis=0), atol=1e-9)
        np.testing.assert_allclose(found[name]["std"], values.std(axis=0), atol=1e-7)


def test_tft_takes_raw_features_of_any_length_and_no_sums(fitted, training):
    first = np.concatenate(training[0])[:, 0]
    audio = raw_batch()["audio"]
    # The second channel is constant, so it is centred and not scaled.
    expected = (audio - [first.mean(), 0.25]) / [first.std(), 1]
    np.testing.assert_allclose(fitted["all"]["audio"], expected, atol=1e-5)
    assert fitted["audio"].keys() == {"audio", "peak"}
    np.testing.assert_allclose(fitted["audio"]["audio"], expected[:1, :2], atol=1e-5)


def test_z_scores_ignore_missing_values_and_give_them_zero(fitted):
    ages, made = np.array([n for n in range(100) if n % 5]), fitted["all"]
    expected = (np.array([30, ages.mean(), 70]) - ages.mean()) / ages.std()
    np.testing.assert_allclose(made["age"], expected, atol=1e-6)
    np.testing.assert_allclose(made["stamp"], np.array([-49.5, 0.5, 49.5]) / 28.866, atol=1e-4)
    assert made["unknown"] == [0, 1, 2]


def test_buckets_are_quantiles_with_one_more_for_missing_values(fitted):
    assert fitted["manifest"]["transform"]["buckets"] == {"height": [20, 40, 60]}
    assert (fitted["all"]["height_bucket"], fitted["buckets"]) == ([0, 4, 3], 5)


def test_vocabularies_go_by_frequency_with_a_last_id_for_the_unseen(fitted):
    assert fitted["towns"] == ["Oslo", "Łódź", "a\tb"]
    assert fitted["all"]["home town"] == [1, 3, 3]
    # Had the lists' padding been counted, 0 would be in the vocabulary.
    assert fitted["all"]["tokens"] == [[0, 1], [1, 2], [2, 0]]


def test_the_users_outputs_are_listed_with_their_inputs(fitted):
    outputs = transform_outputs(fitted["manifest"])
    assert (outputs["town_id"], outputs["peak"]) == (("home town",), ("audio",))
    assert fitted["all"]["town_id"] == [1, -1, -1]


@pytest.mark.parametrize("name", COMPLAINTS)
def test_a_broken_function_is_explained_before_any_row_is_read(fitted, name):
    answer = fitted["answers"][1 + list(COMPLAINTS).index(name)]
    assert answer["exit_status"] == 2
    assert answer["error"].startswith("Recipe key transform.preprocessing_fn: ")
    assert all(part in answer["error"] for part in COMPLAINTS[name]), answer["error"]


def test_the_tensorflow_reader_agrees_with_tft(fitted):
    transform = TensorTransform(Folder(fitted["root"]), fitted["manifest"])
    made = next(iter(tf.data.Dataset.from_tensors(raw_batch()).map(transform)))
    assert made.keys() == fitted["all"].keys() | BATCH.keys()
    for name, expected in fitted["all"].items():
        np.testing.assert_allclose(made[name], expected, atol=1e-6, err_msg=name)


def test_the_numpy_reader_agrees_with_tft_but_cannot_run_the_users_function(fitted):
    with pytest.raises(OptionError, match="only TensorFlow can run it"):
        ArrayTransform(Folder(fitted["root"]), fitted["manifest"])(raw_batch())
    manifest = json.loads(json.dumps(fitted["manifest"]))
    del manifest["transform"]["preprocessing_fn"]
    made = ArrayTransform(Folder(fitted["root"]), manifest)(raw_batch())
    for name in fitted["all"].keys() - {"town_id", "peak", "audio", "log_mel"}:
        np.testing.assert_allclose(made[name], fitted["all"][name], atol=1e-6, err_msg=name)


def test_an_exported_model_agrees_with_tft_and_stands_alone(fitted, tmp_path):
    shapes = {"audio": (None, 2), "tokens": (None,), "age": (), "home town": (), "town_id": ()}
    inputs = {name: keras.Input(shape, name=name) for name, shape in shapes.items()}
    model = keras.Model(inputs, {name: keras.layers.Identity()(x) for name, x in inputs.items()})
    export_model(Folder(fitted["root"]), fitted["manifest"], model, tmp_path)

    raw = raw_batch()
    given = {name: tf.constant(raw[name]) for name in (*list(shapes)[:-1], "age_present")}
    made = tf.saved_model.load(tmp_path).serve(given)
    for name in shapes:
        np.testing.assert_allclose(made[name], fitted["all"][name], atol=1e-6, err_msg=name)
    assert any((tmp_path / "assets").iterdir())


def test_the_transform_is_fetched_from_a_store(fitted):
    store = pytest.importorskip("fsspec").filesystem("memory")
    store.put(fitted["root"], "/fitted", recursive=True)
    made = TensorTransform(Folder("memory://fitted"), fitted["manifest"])(
        {"home town": ["Łódź", "Rome"]}
    )
    assert made["home town"].numpy().tolist() == [1, 3]
    assert made["town_id"].numpy().tolist() == [1, -1]

    store.rm("/fitted/transform_fn/saved_model.pb")
    with pytest.raises(DatasetError, match=r"saved_model\.pb is missing"):
        TensorTransform(Folder("memory://fitted"), fitted["manifest"])
    store.rm("/fitted", recursive=True)


def test_the_output_names_no_folder_of_this_machine(fitted):
    files = transform_files(fitted["root"])
    assert sorted(files) == fitted["manifest"]["transform"]["files"]
    for folder in (tempfile.gettempdir(), str(Path(tf.__file__).parents[1])):
        assert not [name for name, data in files.items() if f"{folder}/".encode() in data]


def test_two_loaded_transforms_keep_their_own_vocabularies(fitted, tmp_path):
    shutil.copytree(fitted["root"], tmp_path / "other")
    (file,) = (tmp_path / "other").glob("transform_fn/assets/vocab_compute*")
    file.write_text("Rome\nOslo\nLima\n")
    both = [
        TensorTransform(Folder(str(root)), fitted["manifest"])
        for root in (fitted["root"], file.parents[2])
    ]
    ids = [transform({"home town": ["Oslo", "Rome"]})["town_id"] for transform in both]
    assert np.array(ids).tolist() == [[0, -1], [1, 0]]


@pytest.mark.slow
def test_another_process_writes_the_same_bytes_after_an_early_check(fitted, tmp_path):
    again = fitted["request"] | {"folder": str(tmp_path), "work": str(tmp_path)}
    early = {key: value for key, value in again.items() if key != "files"}
    code = "from beam_jobs.tft.process import answer\nresult = answer(map(json.dumps, data))"
    run_with_tft(code, [early, again])
    assert transform_files(tmp_path) == transform_files(fitted["root"])


@pytest.mark.slow
def test_fitted_values_do_not_depend_on_how_the_rows_arrive(tmp_path):
    rng = np.random.default_rng(0)
    # So many that the quantiles' sketch has to approximate.
    values = rng.lognormal(size=300_000)
    rows = [
        make_row(f"{n}.png", rng.uniform(0, 255, (1, 3)), kept={"x": part.tolist(), "y": n % 50})
        for n, part in enumerate(values.reshape(-1, 20))
    ]
    recipe = {
        "columns": {"keep": {"x": "list[float]", "y": "int"}},
        "transform": {"z_score": ["x"], "buckets": {"x": 100}, "vocabulary": ["y"]},
    }
    layouts = {"a": (rows, 1), "b": (rows[::-1], 7), "none": ([], 0)}
    requests = [
        request(recipe, "image", write_rows(tmp_path / name, *layout), tmp_path / name)
        for name, layout in layouts.items()
    ]
    one, other, empty = run_with_tft(CHILD, {"requests": requests})["answers"]

    assert one == other
    assert len({(tmp_path / n / "out/transform_fn/assets/y").read_bytes() for n in "ab"}) == 1
    shares = np.searchsorted(np.sort(values), one["transform"]["buckets"]["x"]) / len(values)
    np.testing.assert_allclose(shares, np.arange(1, 100) / 100, atol=2e-4)
    assert "transform" in empty and "NaN" not in json.dumps(empty)


@pytest.mark.slow
def test_a_value_that_the_users_function_cannot_take_stops_the_build(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_MODULE)
    paths = write_rows(tmp_path, [make_row("a", np.ones((1, 1)), kept={"home town": "Oslo"})])
    recipe = {"columns": {"keep": KEEP}, "transform": {"preprocessing_fn": "mine:bad_value"}}
    (answer,) = run_with_tft(CHILD, {"requests": [request(recipe, "audio", paths, tmp_path)]})[
        "answers"
    ]
    assert answer["exit_status"] == 1
    assert "mine:bad_value failed on the training rows" in answer["error"]
    assert "could not correctly convert string: Oslo" in answer["error"]
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_output_made_from_labels_that_are_not_stored_stops_the_build(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_MODULE)
    requests = []
    for name, label in (("no_labels", 0), ("no_label", -1)):
        paths = write_rows(tmp_path / name, [make_row("a", np.ones((1, 1)), label=label)])
        recipe = {"transform": {"preprocessing_fn": f"mine:{name}"}}
        requests.append(request(recipe, "audio", paths, tmp_path))
    single, unlabelled = run_with_tft(CHILD, {"requests": requests})["answers"]
    assert 'makes x from "labels", which no training example has' in single["error"]
    assert 'makes x from "label", which no training example has' in unlabelled["error"]
