import keras
import numpy as np
import pytest
import tensorflow as tf

from readers.errors import OptionError
from readers.io import Folder
from readers.log_mel import LogMel
from readers.tensors.serving import export_model, front_end

pytestmark = pytest.mark.filterwarnings("ignore:.* has no serve_file")
MEL = {"type": "log_mel", "sample_rate_hz": 8000, "bins": 8, "frame_ms": 20, "hop_ms": 5}
AUDIO = {
    "kind": "audio",
    "features": {
        "audio": {"type": "audio", "encoding": "pcm16", "channels": 1},
        "log_mel": MEL | {"dtype": "float16"},
        "age": {"type": "float"},
    },
    "normalization": {
        "audio": {"mean": [0.1], "std": [0.5]},
        "log_mel": {"mean": [-2] * 8, "std": [3] * 8},
    },
}
IMAGES = {
    "kind": "image",
    "features": {
        "image": {"type": "image", "formats": ["png"], "channels": 3},
        "mask": {"type": "mask", "bits": 8},
    },
    "normalization": {"image": {"mean": [10, 20, 30], "std": [50, 60, 70]}},
}
CLIPS = np.random.default_rng(0).normal(0, 0.1, (2, 400)).astype(np.float32)


def exported(tmp_path, manifest, model, **options):
    export_model(Folder(""), manifest, model, tmp_path, **options)
    return tf.saved_model.load(tmp_path)


def test_a_log_mel_model_is_served_from_audio(tmp_path):
    model = keras.Sequential([keras.Input((None, 8)), keras.layers.Identity()])
    saved = exported(tmp_path, AUDIO, model)
    expected = np.array([(LogMel(8000, 8, 20, 5).numpy(clip) + 2) / 3 for clip in CLIPS])
    np.testing.assert_allclose(saved.serve({"audio": CLIPS}), expected, atol=1e-3)
    (by_name,) = saved.signatures["serving_default"](audio=CLIPS).values()
    np.testing.assert_allclose(by_name, expected, atol=1e-3)

    expected[1, 2:] = 0
    padded = saved.serve_padded({"audio": CLIPS, "audio_length": np.int32([400, 200])})
    np.testing.assert_allclose(padded, expected, atol=1e-3)


@pytest.mark.parametrize(("pooling", "samples"), [("GlobalMaxPooling1D", 280), ("Flatten", 400)])
def test_a_model_built_by_its_first_batch_takes_the_lengths_that_it_can(tmp_path, pooling, samples):
    layers = [keras.layers.Conv1D(2, 3), getattr(keras.layers, pooling)(), keras.layers.Dense(2)]
    model, clips = keras.Sequential(layers), CLIPS[:, :samples]
    model(np.zeros((4, 7, 8)))
    expected = np.array([(LogMel(8000, 8, 20, 5).numpy(clip) + 2) / 3 for clip in clips])
    for layer in layers:
        expected = layer(expected)
    saved = exported(tmp_path, AUDIO, model)
    np.testing.assert_allclose(saved.serve({"audio": clips}), expected, atol=1e-2)


@pytest.mark.parametrize("normalize", [True, False])
def test_an_image_model_takes_bytes_and_runs_in_inference_mode(tmp_path, normalize):
    layers = [keras.layers.Flatten(), keras.layers.Dropout(0.9), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((4, 5, 3)), *layers])
    image = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)
    expected = model((image - [10, 20, 30]) / [50, 60, 70] if normalize else image)
    saved = exported(tmp_path, IMAGES, model, normalize=normalize)
    np.testing.assert_allclose(saved.serve({"image": image}), expected, atol=1e-4)


def test_inputs_in_a_list_are_named_by_features_and_lengths_are_implied(tmp_path):
    audio, length, age = keras.Input((400,)), keras.Input((1,)), keras.Input((1,))
    model = keras.Model([audio, length, age], keras.layers.Concatenate()([audio, length, age]))
    saved = exported(tmp_path, AUDIO, model, features=["audio", "audio_length", "age"])
    expected = np.column_stack([(CLIPS - 0.1) / 0.5, [400, 400], [30, 40]])
    made = saved.serve({"audio": CLIPS, "age": np.float32([30, 40])})
    np.testing.assert_allclose(made, expected, atol=1e-6)


def test_a_subclassed_model_gets_a_dict(tmp_path):
    class Sum(keras.Model):
        def call(self, x):
            return keras.ops.sum(x["audio"], axis=1) + x["age"]

    model, raw = Sum(), {"audio": CLIPS, "age": np.float32([30, 40])}
    model(raw)
    made = exported(tmp_path, AUDIO, model, features=["age", "audio"]).serve(raw)
    np.testing.assert_allclose(made, (CLIPS - 0.1).sum(axis=1) / 0.5 + [30, 40], rtol=1e-5)


@pytest.mark.parametrize(
    ("manifest", "features", "message"),
    [
        (AUDIO, None, r"The model takes shape \(None, 400\), but log_mel has"),
        (AUDIO, "audoi", "Did you mean 'audio'"),
        (AUDIO, ["audio", "age"], "takes 1 inputs, but `features` has 2"),
        (IMAGES, "mask", "mask is a training target"),
    ],
)
def test_a_model_that_does_not_match_its_features_is_refused(tmp_path, manifest, features, message):
    model = keras.Sequential([keras.Input((400,)), keras.layers.Dense(1)])
    with pytest.raises(OptionError, match=message):
        export_model(Folder(""), manifest, model, tmp_path, features=features)


def test_the_front_end_is_the_datasets_own():
    assert vars(front_end(AUDIO)) == vars(LogMel(8000, 8, 20, 5))
    with pytest.raises(OptionError, match=r"audio\.log_mel"):
        front_end(IMAGES)
