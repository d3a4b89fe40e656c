import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

from readers import OptionError
from tests.readers.deploying import built, stored

layers = keras.layers
pytestmark = pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")


def runner(path):
    interpreter = tf.lite.Interpreter(str(path))
    names = {op["op_name"] for op in interpreter._get_ops_details()}
    assert all(name.isupper() and name != "CUSTOM" for name in names), names
    return interpreter.get_signature_runner()


def test_samples_of_any_length_give_kerass_scores(tmp_path):
    data = built("clips")[0]
    body = [layers.Conv1D(4, 3, padding="same"), layers.GlobalMaxPooling1D(), layers.Dense(3)]
    model = keras.Sequential([keras.Input((None, 8)), *body])
    data.export_model(model, tmp_path / "new" / "model.tflite")
    run = runner(tmp_path / "new" / "model.tflite")
    for (raw,), (read,) in zip(stored(data), stored(data, normalize=True), strict=True):
        scores = run(audio=raw["audio"][None])["scores"]
        np.testing.assert_allclose(scores, model(read["log_mel"][None]), atol=1e-2)
    with zipfile.ZipFile(tmp_path / "new" / "model.tflite") as appended:
        assert appended.read("labels.txt") == b"cat\ndog\nowl\n"


@pytest.mark.slow
def test_pixels_give_kerass_scores(tmp_path):
    data = built("crop")[0]
    body = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.GlobalMaxPooling2D()]
    model = keras.Sequential([keras.Input((None, None, 3)), *body])
    data.export_model(model, tmp_path / "model.tflite")
    raw, read = (
        np.array([e["image"] for (e,) in stored(data, normalize=n)]) for n in (False, True)
    )
    run = runner(tmp_path / "model.tflite")
    assert run.get_input_details()["image"]["shape"].tolist() == [1, 40, 56, 3]
    np.testing.assert_allclose(run(image=raw)["scores"], model(read), atol=1e-4)


@pytest.mark.slow
def test_a_recurrent_model_converts_at_a_fixed_length(tmp_path):
    data, files = built("clips")
    model = keras.Sequential([keras.Input((None, 8)), layers.GRU(4), layers.Dense(3)])
    data.export_model(model, tmp_path / "model.tflite", duration_s=0.1)
    raw, read = (data.prepare(files[0], duration_s=0.1, normalize=n) for n in (False, True))
    scores = runner(tmp_path / "model.tflite")(audio=raw["audio"][None])["scores"]
    np.testing.assert_allclose(scores, model(read["log_mel"][None]), atol=1e-2)


@pytest.mark.slow
def test_an_operation_that_is_not_built_in_is_named(tmp_path):
    model = keras.Sequential([keras.Input((40, 56, 3)), layers.Lambda(tf.math.bessel_i0e)])
    with pytest.raises(OptionError, match="no built-in BesselI0e"):
        built("crop")[0].export_model(model, tmp_path / "model.tflite")
    assert not list(tmp_path.iterdir())
