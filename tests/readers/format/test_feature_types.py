"""A new type of feature needs its entry in `TYPES` and a medium that stores it, and no more."""

import json

import numpy as np
import pytest

from beam_jobs.media.audio.medium import Audio
from readers import DatasetError, open_dataset
from readers.format.features import TYPES, Feature
from tests.building import quick_build
from tests.files import class_folders
from tests.readers.samples import WAYS, read


def points(axes: int, **_):
    return Feature("sequence", "float32", (axes,), is_packed=True)


def points_of(source):
    return np.arange(3 * (1 + int(source[-5])), dtype="<f4").reshape(-1, 3)


@pytest.fixture
def data(tmp_path, monkeypatch):
    convert, features = Audio.convert, Audio.features

    def convert_with_points(_, file, head, format_, inputs, recipe):
        for index, made in convert(file, head, format_, inputs, recipe):
            made.features["corners"] = points_of(inputs[index].source).tobytes()
            yield index, made

    entry = {"corners": {"type": "points", "axes": 3}}
    monkeypatch.setitem(TYPES, "points", points)
    monkeypatch.setattr(Audio, "convert", convert_with_points)
    monkeypatch.setattr(Audio, "features", lambda *arguments: features(*arguments) | entry)
    clips = class_folders(tmp_path / "clips", {"a": 4})
    return quick_build(clips, tmp_path / "out", {"split": {"validation": 0, "test": 0}})


def test_every_reader_pads_it(data):
    for way in WAYS:
        (batch,) = read(way, data, "train", 4, features=["corners", "source"])
        assert batch["corners"].shape == (4, 4, 3)
        for row, source in enumerate(np.char.asarray(batch["source"].tolist()).astype(str)):
            length = batch["corners_length"][row]
            assert np.array_equal(batch["corners"][row, :length], points_of(source))
            assert not batch["corners"][row, length:].any()


def test_tfds_reads_it(data):
    import tensorflow_datasets as tfds

    for example in tfds.as_numpy(tfds.builder_from_directory(data.root).as_dataset(split="train")):
        assert np.array_equal(example["corners"], points_of(example["source"].decode()))


def test_its_entry_is_checked_by_its_annotations(data, tmp_path):
    data.manifest["features"]["corners"]["axes"] = "three"
    (tmp_path / "out/manifest.json").write_text(json.dumps(data.manifest))
    with pytest.raises(DatasetError, match=r"features\.corners\.axes should be a valid integer"):
        open_dataset(data.root)
