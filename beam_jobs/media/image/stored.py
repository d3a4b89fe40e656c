"""The image features of a record, to and from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_jobs.model import Features
from beam_jobs.recipe import Recipe


def format_of(features: Mapping[str, Any], recipe: Recipe) -> str:
    if recipe.image.encoding == "raw":
        return "raw"
    return "jpeg" if features["image"][:2] == b"\xff\xd8" else "png"


def decode_image(
    features: Mapping[str, Any], recipe: Recipe
) -> tuple[np.ndarray, np.ndarray | None]:
    """uint8 pixels [h, w, c], and the mask [h, w] if there is one."""
    from beam_jobs.media.image import jpeg, png

    data, stored_format = features["image"], format_of(features, recipe)
    if stored_format == "raw":
        pixels = np.frombuffer(data, np.uint8).reshape(tuple(features["image_shape"])).copy()
    elif stored_format == "jpeg":
        pixels = jpeg.decode_stored(data, recipe.image.channels)
    else:
        pixels = png.decode_stored(data)
    mask = png.decode_stored(features["mask"]) if "mask" in features else None
    return np.atleast_3d(pixels), mask


def encode_image(
    pixels: np.ndarray, mask: np.ndarray | None, stored_format: str, recipe: Recipe
) -> Features:
    """Takes uint8 pixels [h, w, c], and class ids [h, w]."""
    from beam_jobs.media.image import jpeg, png

    pixels = np.ascontiguousarray(np.atleast_3d(pixels))
    if stored_format == "raw":
        data = pixels.tobytes()
    elif stored_format == "jpeg":
        data = jpeg.encode(pixels, recipe.image.quality)
    else:
        data = png.encode(pixels)
    features: Features = {"image": data, "image_shape": list(pixels.shape)}
    if mask is not None:
        features["mask"] = encode_mask(mask, recipe)
    return features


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
