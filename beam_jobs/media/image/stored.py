"""The image features of a record, to and from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_jobs.model import Features
from beam_jobs.recipe import Recipe


def decode_image(
    features: Mapping[str, Any], recipe: Recipe
) -> tuple[np.ndarray, np.ndarray | None, str]:
    """uint8 pixels [h, w, c], the mask [h, w] if there is one, and the stored format."""
    from beam_jobs.media.image import jpeg, png

    data = features["image"]
    if recipe.image.encoding == "raw":
        pixels, stored_format = np.frombuffer(data, np.uint8).copy(), "raw"
    elif data[:2] == b"\xff\xd8":
        pixels, stored_format = jpeg.decode_stored(data, recipe.image.channels), "jpeg"
    else:
        pixels, stored_format = png.decode_stored(data), "png"
    mask = png.decode_stored(features["mask"]) if "mask" in features else None
    if stored_format == "raw":
        pixels = pixels.reshape(tuple(features["image_shape"]))
    return np.atleast_3d(pixels), mask, stored_format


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
