"""Model Garden's own decoders, which are fetched without the hundred packages that they can use."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from readers.verify import verify
from tests.building import quick_build
from tests.files import class_folders

DECODE = """
import glob, pickle, sys, types
from unittest import mock
site, out, module, name, options = sys.argv[1:]
# Its __init__ imports every model, and its parsers' helpers have dependencies of their own.
sys.modules["official.vision"] = vision = types.ModuleType("official.vision")
vision.__path__ = [f"{site}/official/vision"]
for unused in ("configs", "ops", "dataloaders.utils"):
    sys.modules[f"official.vision.{unused}"] = mock.MagicMock()
config = sys.modules["official.vision.configs"].semantic_segmentation.DenseFeatureConfig()
config.feature_name = "image/encoded"
sys.path.insert(0, site)
import importlib, tensorflow as tf
decoder = getattr(importlib.import_module(f"official.vision.dataloaders.{module}"), name)
decoder = decoder(**eval(options))
records = tf.data.TFRecordDataset(sorted(glob.glob(f"{out}/train-*")))
pickle.dump(list(records.map(decoder.decode).as_numpy_iterator()), sys.stdout.buffer)
"""
KEYED = {"shards": {"keys": "model_garden"}}


@pytest.fixture(scope="module")
def decode(tmp_path_factory):
    site = tmp_path_factory.mktemp("garden")
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", site]
    subprocess.run(
        [sys.executable, "-m", "pip", *install, "tf-models-official==2.20.0"], check=True
    )

    def run(data, module, name="Decoder", **options):
        command = [sys.executable, "-c", DECODE, site, data.root, module, name, repr(options)]
        return pickle.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    return run


@pytest.mark.packaging
def test_its_detection_decoder_reads_what_our_reader_does(decode, shared_data, tmp_path):
    recipe = KEYED | {"boxes": {"instances": True}, "augment": {"mirror": True}}
    recipe["image"] = {"size_px": [96, 128], "fit": "pad"}
    data = quick_build(shared_data / "coco", tmp_path / "out", recipe)
    theirs = decode(data, "tf_example_decoder", "TfExampleDecoder", include_mask=True)
    ours = data.examples("train", box_format="rel_yxyx")
    assert sum(len(each["groundtruth_classes"]) for each in theirs) > 700
    for found, example in zip(theirs, ours, strict=True):
        count = example["boxes_length"]
        assert int(found["source_id"]) == example["id"]
        assert np.abs(found["image"].astype(int) - example["image"]).mean() < 2
        assert np.allclose(found["groundtruth_boxes"], example["boxes"][:count], atol=1e-6)
        assert np.array_equal(found["groundtruth_classes"], example["box_labels"][:count] + 1)
        assert np.array_equal(found["groundtruth_is_crowd"], example["box_crowd"][:count])
        assert np.array_equal(found["groundtruth_instance_masks"], example["instances"][:count])
    label_map = (tmp_path / "out/label_map.pbtxt").read_text()
    assert label_map.startswith('item {\n  id: 1\n  name: "person"\n}\nitem {\n  id: 2\n')


@pytest.mark.packaging
def test_its_other_decoders_read_labels_and_masks(decode, shared_data, tmp_path):
    import tensorflow as tf

    data = quick_build(
        class_folders(tmp_path / "in", {"a": 4, "b": 4}, ".jpg"), tmp_path / "a", KEYED
    )
    labels = [each["image/class/label"] for each in decode(data, "classification_input")]
    assert labels == data.examples("train").labels.tolist()

    recipe = KEYED | {"columns": {"mask": "masks/{stem}.png"}}
    data = quick_build(shared_data / "camvid", tmp_path / "b", recipe)
    for found, example in zip(
        decode(data, "segmentation_input"), data.examples("train"), strict=True
    ):
        mask = tf.io.decode_png(found["image/segmentation/class/encoded"])[..., 0]
        assert np.array_equal(mask, example["mask"])
        assert (found["image/height"], found["image/width"]) == example["mask"].shape


def test_an_update_reuses_such_records(tmp_path):
    recipe = KEYED | {"augment": {"mirror": True}, "split": {"validation": 0, "test": 0}}
    source = class_folders(tmp_path / "in", {"a": 3, "b": 3}, ".jpg")
    quick_build(source, tmp_path / "out", recipe)
    class_folders(source, {"b": 1}, ".jpg", first=50)
    updated = quick_build(source, tmp_path / "out", recipe, update=True)
    assert updated.manifest["format_version"] == 2
    assert verify(updated.root) == []
    fresh = quick_build(source, tmp_path / "fresh", recipe)
    assert updated.manifest["fingerprint"] == fresh.manifest["fingerprint"]
