"""Whole builds with TensorFlow Transform, read back in every way that applies it."""

import shutil
import sys
import wave

import keras
import numpy as np
import pytest
import tensorflow as tf

from beam_jobs import Recipe, build
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.tft import transform_available
from tests.analyzing import run_with_tft, transform_files
from tests.building import quick_build

pytestmark = pytest.mark.skipif(not transform_available(), reason="TFT is not installed")

DIGITS = {
    "source": {"pattern": "{label}_{speaker}_{take}.wav"},
    "columns": {"keep": {"speaker": "string", "take": "int"}},
    # At twice the recordings' rate the upper bins are all but empty, which is the hard case.
    "audio": {"sample_rate_hz": 16000, "log_mel": {"bins": 32}},
    "augment": {"copies": 1, "ops": [{"op": "gain", "db": [6, 12]}]},
    "transform": {"z_score": ["take"], "buckets": {"take": 3}, "vocabulary": ["speaker"]},
}


def by_tft(data, batch):
    code = (
        "import numpy as np, tensorflow_transform as tft\n"
        "batch = {name: np.array(values, dtype) for name, (dtype, values) in data[1].items()}\n"
        "made = tft.TFTransformOutput(data[0]).transform_raw_features(batch)\n"
        "result = {name: values.numpy() for name, values in made.items()}"
    )
    plain = {name: (str(values.dtype), values.tolist()) for name, values in batch.items()}
    return run_with_tft(code, [data.root, plain])


def write_wav(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.asarray(samples, "<i2").tobytes())


@pytest.fixture
def clips(tmp_path):
    for n in range(12):
        write_wav(tmp_path / "clips" / "ab"[n % 2] / f"{n}.wav", np.arange(100 + n) * n)
    return tmp_path / "clips"


@pytest.fixture(scope="module")
def digits(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    for n, path in enumerate(sorted((shared_data / "fsdd/recordings").iterdir())[::13]):
        (folder / ("train" if n % 5 else "test")).mkdir(exist_ok=True)
        shutil.copy(path, folder / ("train" if n % 5 else "test"))
    sources = [f"{split}={folder / split}" for split in ("train", "test")]
    return sources, build(sources, folder / "out", Recipe.from_dict(DIGITS), workers=2, quiet=True)


@pytest.mark.slow
@pytest.mark.parametrize("reader", ["tf_dataset", "batches"])
def test_training_audio_comes_out_standard(digits, reader):
    (batch,) = getattr(digits[1], reader)("train", 1000, normalize=True)
    batch = {name: np.asarray(values) for name, values in batch.items()}
    originals = batch["copy"] == 0
    assert 0 < originals.sum() < len(originals)
    for name in ("audio", "log_mel"):
        real = np.arange(batch[name].shape[1]) < batch[f"{name}_length"][:, None]
        values = batch[name][real & originals[:, None]].astype(np.float64)
        np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-3)
        np.testing.assert_allclose(values.std(axis=0), 1, atol=1e-3)
        assert not batch[name][~real].any()
    takes = batch["take"][originals]
    np.testing.assert_allclose([takes.mean(), takes.std()], [0, 1], atol=1e-3)
    assert (set(batch["speaker"]), set(batch["take_bucket"])) == (set(range(6)), {0, 1, 2})
    assert "tensorflow_transform" not in sys.modules


@pytest.mark.slow
def test_neither_a_held_out_file_nor_the_workers_change_a_fitted_value(digits, tmp_path):
    sources, first = digits
    shutil.copytree(sources[1].partition("=")[2], tmp_path / "test")
    write_wav(min((tmp_path / "test").iterdir()), [30000] * 50000)
    write_wav(tmp_path / "test" / "3_stranger_9000.wav", [-30000] * 500)
    second = quick_build(
        [sources[0], f"test={tmp_path / 'test'}"], tmp_path / "out", DIGITS, transform=True
    )
    assert second.num_examples("test") == first.num_examples("test") + 1
    assert second.manifest["transform"] == first.manifest["transform"]
    assert transform_files(second.root) == transform_files(first.root) != {}


@pytest.mark.slow
def test_the_reader_tft_and_an_exported_model_agree_on_audio(digits, tmp_path):
    data = digits[1]
    raw = next(iter(data.batches("test", 8, features=["audio", "log_mel", "take", "speaker"])))
    read = next(iter(data.tf_dataset("test", 8, order="indexed", normalize=True)))
    made = by_tft(data, raw)
    for name in ("take", "take_bucket", "speaker"):
        np.testing.assert_allclose(made[name], read[name], atol=1e-6)
    for name in ("audio", "log_mel"):
        for row, length in enumerate(raw[f"{name}_length"]):
            np.testing.assert_allclose(
                made[name][row][:length], read[name][row, :length], atol=1e-5
            )

    inputs = {"log_mel": keras.Input((None, 32), name="log_mel")}
    inputs |= {name: keras.Input((), name=name) for name in ("take", "speaker")}
    outputs = {name: keras.layers.Identity()(x) for name, x in inputs.items()}
    data.export_model(keras.Model(inputs, outputs), tmp_path)
    given = {name: tf.constant(raw[name]) for name in ("audio", "audio_length", "take", "speaker")}
    served = tf.saved_model.load(tmp_path).serve_padded(given)
    for name in ("take", "speaker"):
        np.testing.assert_allclose(served[name], read[name], atol=1e-6)
    # Served from the audio, a value next to a rounding boundary can land one float16 step away.
    errors = np.abs(served["log_mel"] - read["log_mel"])
    assert (errors > 1e-5).mean() < 0.005
    assert (errors * data.manifest["normalization"]["log_mel"]["std"]).max() < 0.008


def assert_standard_photos(data):
    schema = {"image": tf.io.FixedLenFeature([], tf.string)}
    schema["copy"] = tf.io.FixedLenFeature([], tf.int64)
    transform, pixels = data.transform(), []
    for record in tf.data.TFRecordDataset(tf.io.gfile.glob(f"{data.root}/train-*")):
        example = tf.io.parse_single_example(record, schema)
        if example["copy"] == 0:
            image = tf.io.decode_jpeg(example["image"], dct_method="INTEGER_ACCURATE")[None]
            pixels.append(transform({"image": image})["image"].numpy().reshape(-1, 3))
    values = np.concatenate(pixels)
    np.testing.assert_allclose(values.mean(axis=0, dtype=np.float64), 0, atol=0.01)
    np.testing.assert_allclose(values.std(axis=0, dtype=np.float64), 1, atol=0.01)


@pytest.mark.slow
def test_photos_of_the_default_size_come_out_standard(shared_data, tmp_path):
    assert_standard_photos(quick_build(shared_data / "flowers", tmp_path / "out"))


@pytest.mark.slow
def test_training_photos_come_out_standard_in_every_way(shared_data, tmp_path):
    recipe = {"balance": {"strategy": "oversample"}, "image": {"short_side_px": 96}}
    data = quick_build(shared_data / "flowers", tmp_path / "out", recipe, transform=True)
    assert_standard_photos(data)

    options = {"image_size": (20, 30), "remainder": "pad"}
    raw = next(data.tf_dataset("test", 4, **options).as_numpy_iterator())
    read = next(iter(data.tf_dataset("test", 4, normalize=True, **options)))["image"]
    np.testing.assert_allclose(by_tft(data, raw)["image"], read, atol=1e-6)
    model = keras.Sequential([keras.Input((20, 30, 3)), keras.layers.Conv2D(2, 3)])
    data.export_model(model, tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model")
    np.testing.assert_allclose(served.serve({"image": raw["image"]}), model(read), atol=1e-5)


@pytest.mark.slow
def test_a_broken_preprocessing_fn_stops_a_build_with_its_line(clips, tmp_path):
    (tmp_path / "mine.py").write_text("def fix(inputs):\n    return inputs['age']\n")
    (tmp_path / "recipe.toml").write_text('transform.preprocessing_fn = "mine:fix"')
    with pytest.raises(UsageError, match=r"mine\.py, line 2 \(KeyError: 'age'\)"):
        build(clips, tmp_path / "out", Recipe.from_toml(tmp_path / "recipe.toml"), quiet=True)
    assert not (tmp_path / "out" / "manifest.json").exists()


def test_media_is_normalised_without_a_fitted_transform(clips, tmp_path):
    data = quick_build(clips, tmp_path / "out")
    (batch,) = data.tf_dataset("train", 100, normalize=True)
    values = tf.RaggedTensor.from_tensor(batch["audio"], batch["audio_length"]).values.numpy()
    np.testing.assert_allclose([values.mean(), values.std()], [0, 1], atol=1e-4)
    assert not (tmp_path / "out" / "transform_fn").exists()


@pytest.mark.parametrize(
    ("tensorflow", "message"),
    [
        ("raise ImportError('no such wheel')", "cannot be imported.*no such wheel.*--no-transform"),
        ("import os; os._exit(9)", "process died"),
    ],
)
def test_a_broken_tensorflow_is_explained(clips, tmp_path, monkeypatch, tensorflow, message):
    (tmp_path / "tensorflow.py").write_text(tensorflow)
    monkeypatch.syspath_prepend(tmp_path)
    recipe = {"transform": {"preprocessing_fn": "builtins:dict"}}
    with pytest.raises(BuildError, match=message):
        quick_build(clips, tmp_path / "out", recipe, transform=True)


@pytest.mark.slow
def test_a_default_build_fits_the_training_rows_without_tensorflow(clips, tmp_path, monkeypatch):
    (tmp_path / "tensorflow.py").write_text("open(__file__ + '.imported', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    write_wav(tmp_path / "loud/a/0.wav", [30000] * 5000)
    data = build([f"train={clips}", f"test={tmp_path / 'loud'}"], tmp_path / "out", quiet=True)
    assert not (tmp_path / "tensorflow.py.imported").exists()
    assert sorted(transform_files(data.root)) == data.manifest["transform"]["files"]

    samples = np.concatenate([example["audio"] for example in data.examples("train")])
    made = np.array(by_tft(data, {"audio": samples[None]})["audio"])
    np.testing.assert_allclose([made.mean(), made.std()], [0, 1], atol=1e-5)
