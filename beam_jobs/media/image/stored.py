"""The image features of a record, to and from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_jobs.model import Features
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.keypoints import keypoint_flip
from readers.format.instances import decode_runs, encode_runs, split_outlines
from readers.ops.picture_objects import Objects

_JPEG_START = b"\xff\xd8"


def format_of(features: Mapping[str, Any], recipe: Recipe, name: str = "image") -> str:
    if recipe.image.encoding == "raw" or recipe.image.dtype != "uint8":
        return "raw"
    return "jpeg" if features[name][:2] == _JPEG_START else "png"


def decode_image(
    features: Mapping[str, Any], recipe: Recipe
) -> tuple[np.ndarray, np.ndarray | None]:
    """The pixels, and the mask [h, w] if there is one."""
    mask = decode_mask(features["mask"]) if "mask" in features else None
    return decode_pixels(features, "image", recipe), mask


def encode_image(
    pixels: np.ndarray, mask: np.ndarray | None, stored_format: str, recipe: Recipe
) -> Features:
    data, shape = encode_pixels(pixels, stored_format, recipe), np.atleast_3d(pixels).shape
    features = {"image": data, "image_shape": list(shape)}
    return features if mask is None else features | {"mask": encode_mask(mask, recipe)}


def decode_pixels(features: Mapping[str, Any], name: str, recipe: Recipe) -> np.ndarray:
    """The image or its pair, [h, w, c]."""
    from beam_jobs.media.image import jpeg, png

    data, stored_format = features[name], format_of(features, recipe, name)
    if stored_format == "raw":
        height, width, channels = features["image_shape"]
        scale = (len(data) / len(features["image"])) ** 0.5
        values = np.frombuffer(data, recipe.image.dtype)
        return values.reshape(round(height * scale), round(width * scale), channels).copy()
    if stored_format == "jpeg":
        return np.atleast_3d(jpeg.decode_stored(data, recipe.image.channels))
    return np.atleast_3d(png.decode_stored(data))


def encode_pixels(pixels: np.ndarray, stored_format: str, recipe: Recipe) -> bytes:
    from beam_jobs.media.image import jpeg, png

    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    if stored_format == "raw":
        return pixels.tobytes()
    return (
        jpeg.encode(pixels, recipe.image.quality) if stored_format == "jpeg" else png.encode(pixels)
    )


def decode_mask(data: bytes) -> np.ndarray:
    from beam_jobs.media.image import png

    return png.decode_stored(data)


def encode_mask(mask: np.ndarray, recipe: Recipe) -> bytes:
    from beam_jobs.media.image import png

    return png.encode(np.ascontiguousarray(mask, f"u{mask_bits(recipe) // 8}"))


def mask_bits(recipe: Recipe) -> int:
    """The depth of every stored mask: 16 if the recipe names an id above 255, else 8."""
    highest = max(
        len(recipe.source.classes or ()) - 1,
        recipe.mask.ignore_index or 0,
        *(recipe.mask.values or {}).values(),
    )
    return 16 if highest > 255 else 8


def decode_objects(features: Mapping[str, Any], recipe: Recipe) -> Objects:
    spec, boxes = recipe.boxes, np.reshape(features["boxes"], (-1, 4))
    labels, crowd = (
        np.array(features["box_labels"], np.int64),
        np.array(features["box_crowd"], bool),
    )
    objects = Objects(boxes, labels, crowd, min_visible=spec.min_visible)
    if spec.keypoints:
        shape = len(boxes), len(spec.keypoint_names or ()), 3
        objects.keypoints = np.reshape(features["keypoints"], shape)
        objects.keypoint_flip = keypoint_flip(spec)
    if spec.instances:
        objects.instances = decode_instances(features)
    if len(points := np.reshape(features.get("box_outlines", ()), (-1, 2))):
        objects.outlines = split_outlines(points)
    return objects


def encode_objects(objects: Objects) -> Features:
    features: Features = {
        "boxes": objects.boxes.astype(np.float32).ravel(),
        "box_labels": objects.labels.tolist(),
        "box_crowd": objects.crowd.astype(int).tolist(),
    }
    if objects.keypoints is not None:
        features["keypoints"] = objects.keypoints.astype(np.float32).ravel()
    if objects.instances is not None:
        features["instances"] = encode_runs(objects.instances.ravel()).astype("<u4").tobytes()
    parts = [part for outline in objects.outlines or () for part in ([[np.nan] * 2], outline)]
    return features | ({"box_outlines": np.concatenate(parts).ravel()} if parts else {})


def decode_instances(features: Mapping[str, Any]) -> np.ndarray:
    runs = np.frombuffer(features["instances"], "<u4")
    return decode_runs(runs).reshape(-1, *features["image_shape"][:2])
