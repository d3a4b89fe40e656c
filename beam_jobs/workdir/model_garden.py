"""The keys that TensorFlow's Model Garden and Object Detection API decode.

The image and the mask take those keys' names. All else is small, and is written both ways.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_jobs.model import Features
from beam_jobs.recipe import Recipe

KEYS = {"image": "image/encoded", "mask": "image/segmentation/class/encoded"}
LABEL_MAP_FILE = "label_map.pbtxt"
_NAMES = {key: name for name, key in KEYS.items()}


def with_keys(features: Features) -> Features:
    """For the features of a pack."""
    from beam_jobs.media.image import png, stored

    height, width, _ = features["image_shape"]
    keyed = {KEYS.get(name, name): value for name, value in features.items()}
    keyed |= {"image/height": [height], "image/width": [width]}
    keyed["image/format"] = b"png" if features["image"].startswith(b"\x89PNG") else b"jpeg"
    if "mask" in features:
        keyed["image/segmentation/class/format"] = b"png"
    if "boxes" in features:
        boxes = np.reshape(features["boxes"], (-1, 4))
        shares = (boxes / [width, height, width, height]).T
        for name, values in zip(("xmin", "ymin", "xmax", "ymax"), shares, strict=True):
            keyed[f"image/object/bbox/{name}"] = values
        keyed["image/object/is_crowd"] = features["box_crowd"]
        keyed["image/object/area"] = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    if "instances" in features:
        masks = stored.decode_instances(features)
        keyed["image/object/mask"] = tuple(png.encode(mask.view(np.uint8)) for mask in masks)
        keyed["image/object/area"] = masks.sum(axis=(1, 2))
    if "keypoints" in features:
        x, y, visibility = np.reshape(features["keypoints"], (-1, 3)).T
        keyed["image/object/keypoint/x"], keyed["image/object/keypoint/y"] = x / width, y / height
        keyed["image/object/keypoint/visibility"] = visibility.astype(int).tolist()
    return keyed


def without_keys(features: Features) -> Features:
    named = {_NAMES.get(key, key): value for key, value in features.items()}
    return {name: value for name, value in named.items() if "/" not in name}


def small_keys(
    record_id: int, source: str, ids: Sequence[int], classes: Sequence[str], recipe: Recipe
) -> Features:
    """Those that follow from the plan. `ids` are the classes of the image, or of its boxes."""
    keyed: dict[str, Any] = {
        "image/source_id": b"%d" % record_id,
        "image/filename": source.encode(),
    }
    prefix, first = (
        "image/object/class" if recipe.columns.boxes else "image/class",
        _first(classes, recipe),
    )
    keyed[f"{prefix}/label"] = [id_ + first for id_ in ids]
    keyed[f"{prefix}/text"] = tuple(classes[id_].encode() for id_ in ids if id_ >= 0)
    return keyed


def label_map(classes: Sequence[str], recipe: Recipe) -> bytes:
    from google.protobuf.text_encoding import CEscape

    return "".join(
        f'item {{\n  id: {id_}\n  name: "{CEscape(name, as_utf8=True)}"\n}}\n'
        for id_, name in enumerate(classes, _first(classes, recipe))
    ).encode()


def _first(classes: Sequence[str], recipe: Recipe) -> int:
    """Their detectors keep the id 0 for the background."""
    return int(bool(recipe.columns.boxes) and list(classes[:1]) != ["background"])
