"""The two files with which `tfds.builder_from_directory` reads a dataset as it is."""

import json
from typing import Any

from .features import Feature, features_of
from .manifest import Manifest

_PACKAGE = "tensorflow_datasets.core.features"


def _tensor(dtype: str, shape: list[int], encoding: str = "none") -> dict[str, Any]:
    return {
        "pythonClassName": f"{_PACKAGE}.tensor_feature.Tensor",
        "tensor": {"dtype": dtype, "encoding": encoding, "shape": _shape(shape)},
    }


def _shape(sizes: list[int]) -> dict[str, Any]:
    return {"dimensions": [str(size) for size in sizes]} if sizes else {}


def _image(dtype: str, channels: int) -> dict[str, Any]:
    return {
        "pythonClassName": f"{_PACKAGE}.image_feature.Image",
        "image": {"dtype": dtype, "shape": _shape([-1, -1, channels])},
    }


def _sequence(item: dict[str, Any]) -> dict[str, Any]:
    return {
        "pythonClassName": f"{_PACKAGE}.sequence_feature.Sequence",
        "sequence": {"feature": item, "length": "-1"},
    }


def _describe(feature: Feature, class_count: int) -> dict[str, Any]:
    if feature.is_raw:
        # TFDS takes one unknown side at most, so pixels come flat, beside `image_shape`.
        return _tensor(feature.dtype, [-1], "bytes")
    if feature.form == "picture":
        return _image(feature.dtype, feature.channels)
    if feature.is_packed:
        dtype = feature.dtype.replace("uint32", "int32")  # TensorFlow decodes no uint32.
        return _tensor(dtype, [feature.length or -1, *feature.frame], "bytes")
    item = _tensor(feature.dtype, [*feature.frame])
    if feature.holds_classes:
        item = {
            "pythonClassName": f"{_PACKAGE}.class_label_feature.ClassLabel",
            "classLabel": {"numClasses": str(class_count)},
        }
    # TFDS cannot parse an absent scalar, so a column with gaps is a list of one value or none.
    return item if feature.form == "fixed" and not feature.missing else _sequence(item)


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """File names and contents; none where TFDS could not read the shards."""
    stored = features_of(manifest["features"])
    # TFDS takes the "/" in a key for a nested feature.
    if manifest["compression"] != "none" or any(feature.key for feature in stored.values()):
        return {}
    splits = [
        {
            "name": name,
            "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
            "numBytes": str(sum(shard["bytes"] for shard in split["shards"])),
            "shardLengths": [str(shard["examples"]) for shard in split["shards"]],
        }
        for name, split in manifest["splits"].items()
        # TFDS keeps the name "all" for itself, and refuses the whole dataset over it.
        if split["examples"] and name != "all"
    ]
    info = {"name": "shardwright", "version": "1.0.0", "fileFormat": "tfrecord", "splits": splits}
    described = {name: _describe(f, len(manifest["classes"])) for name, f in stored.items()}
    features = {
        "pythonClassName": f"{_PACKAGE}.features_dict.FeaturesDict",
        "featuresDict": {"features": described},
    }
    return {
        "dataset_info.json": json.dumps(info, indent=2, sort_keys=True).encode(),
        "features.json": json.dumps(features, indent=2, sort_keys=True).encode(),
    }
