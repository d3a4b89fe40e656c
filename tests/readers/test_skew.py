"""An export that prepares files in a way in which the data was never read."""

import warnings

import keras
import pytest

from readers import open_dataset
from readers.tensors import lite
from tests.readers.deploying import built


@pytest.fixture
def warned(monkeypatch):
    monkeypatch.setattr(lite, "write_lite", lambda *_: None)

    def warned(data, shape, **options):
        model = keras.Model(inputs := keras.Input(shape), keras.layers.Identity()(inputs))
        with warnings.catch_warnings(record=True, action="always") as caught:
            data.export_model(model, "unwritten.tflite", **options)
        return " ".join(str(w.message) for w in caught if "is exported" in str(w.message))

    return warned


def test_of_pictures(warned):
    data, shape = open_dataset(built("short_side")[0].root), (None, None, 3)
    assert not warned(data, shape)
    data.examples("train", normalize="imagenet", image_size=16, crop="random")
    assert "only with normalize='imagenet'" in warned(data, shape, image_size=16)
    assert "only with image_size=(16, 16)" in warned(data, shape, normalize="imagenet")
    assert not warned(data, (16, 16, 3), normalize="imagenet")
    data.examples("train", crop="pad", image_size=16)
    assert "only with crop='pad'" in warned(data, (16, 16, 3), normalize="imagenet")
    assert not warned(data, (16, 16, 3), normalize=False, crop="pad")


def test_of_a_fold_of_clips(warned):
    data, shape = open_dataset(built("clips")[0].root), (None, 8)
    data.fold(2, 0)[0].examples("train", normalize=True, duration_s=0.1)
    assert "other statistics" in warned(data, shape, duration_s=0.1)
    assert "only with duration_s=0.1" in warned(data.fold(2, 0)[0], shape)
    assert not warned(data.fold(2, 0)[0], shape, duration_s=0.1)
