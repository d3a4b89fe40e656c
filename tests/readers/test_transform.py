"""Both forms of the transform, on manifests written by hand."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from readers.arrays.transform import ArrayTransform
from readers.errors import DatasetError, OptionError
from readers.io import Folder
from readers.tensors.transform import TensorTransform


@pytest.fixture(params=[TensorTransform, ArrayTransform])
def load(request):
    return request.param


def unfitted(name, mean, std):
    return {"features": {}, "transform": None, "normalization": {name: {"mean": mean, "std": std}}}


@pytest.fixture
def columns(tmp_path):
    (tmp_path / "words").write_bytes(b"7\n0\n")
    transform = {
        "normalization": {},
        "z_score": {"x": {"mean": 2, "std": 4}, "flat": {"mean": 5, "std": 0}},
        "buckets": {"x": [0, 6]},
        "vocabulary": {"n": {"file": "words", "size": 2}},
    }
    return Folder(tmp_path), {"features": {}, "transform": transform}


def test_images_are_normalised_from_the_manifest_without_a_fitted_transform():
    image = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)
    transform = TensorTransform(Folder(""), unfitted("image", [100, 120, 7], [50, 60, 1e-9]))
    made = transform({"image": image, "label": np.array([3, 4])})
    assert np.asarray(made["image"]).dtype == np.float32
    np.testing.assert_allclose(made["image"], (image - [100, 120, 7]) / [50, 60, 1], atol=1e-6)
    assert list(made["label"]) == [3, 4]


@pytest.mark.parametrize("channels", [(), (2,), (20,)])
def test_padding_stays_zero_and_the_input_is_untouched(channels):
    count = channels[0] if channels else 1
    audio = np.ones((2, 3, *channels), np.float32)
    transform = TensorTransform(Folder(""), unfitted("audio", [0.5] * count, [0.25] * count))
    made = transform({"audio": audio, "audio_length": np.array([3, 1])})["audio"]
    assert np.reshape(made, (2, 3, -1)).mean(axis=2).tolist() == [[2, 2, 2], [2, 0, 0]]
    assert (audio == 1).all()


def test_lists_keep_their_padding_and_survive_odd_values(load, columns):
    x = np.array([[6, np.nan, np.inf], [-2, 0, 0]], np.float32)
    made = load(*columns)({"x": x, "x_length": np.array([3, 2]), "flat": np.array([5, 6])})
    assert np.asarray(made["x"]).tolist() == [[1, 0, 0], [-1, -0.5, 0]]
    assert np.asarray(made["x_bucket"]).tolist() == [[2, 3, 3], [0, 1, 0]]
    assert list(made["flat"]) == [0, 1]


def test_a_missing_int_is_not_taken_for_zero(load, columns):
    values, present = np.array([0, 0, 7]), np.array([True, False, True])
    made = load(*columns)({"n": values, "n_present": present, "x": values, "x_present": present})
    assert list(made["n"]) == [1, 2, 0]
    assert list(made["x"]) == [-0.5, 0, 1.25]
    assert list(made["x_bucket"]) == [1, 3, 2]


def test_the_numpy_form_takes_one_example_and_can_be_pickled(columns):
    transform = pickle.loads(pickle.dumps(ArrayTransform(*columns)))
    made = transform({"x": np.float32(6), "n": np.array([7, 0]), "n_length": np.int32(1)})
    assert (made["x"], made["x_bucket"], made["n"].tolist()) == (1, 2, [0, 0])


def test_a_column_that_was_never_fitted_is_not_handed_on_raw(load):
    manifest = unfitted("audio", [0], [1]) | {"recipe": {"transform": {"z_score": ["age"]}}}
    with pytest.raises(OptionError, match="nothing was fitted for age"):
        load(Folder("out"), manifest)({"age": np.array([30])})


def test_a_damaged_vocabulary_is_named(load, columns, tmp_path):
    (tmp_path / "words").write_bytes(b"7\n")
    with pytest.raises(DatasetError, match="words lists 1 values, but the manifest says 2"):
        load(*columns)
    (tmp_path / "words").unlink()
    with pytest.raises(DatasetError, match="words is missing"):
        load(*columns)


def test_the_numpy_form_needs_no_tensorflow(columns):
    code = (
        "import sys, readers.tensors.serving; from readers.arrays.transform import ArrayTransform\n"
        f"folder, manifest = readers.io.Folder({columns[0].root!r}), {columns[1]}\n"
        "assert ArrayTransform(folder, manifest)({'x': [6]})['x'] == [1]\n"
        "assert 'tensorflow' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
