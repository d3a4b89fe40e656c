"""An image as a thumbnail, under its mask."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from beam_jobs.media.figure import Figure, encoded
from beam_jobs.media.image.stored import decode_image
from beam_jobs.media.palette import colour
from beam_jobs.recipe import Recipe

_SIDE_PX, _MASKED_SIDE_PX = 224, 320


def draw_image(features: Mapping[str, Any], recipe: Recipe) -> Figure:
    pixels, mask = decode_image(features, recipe)
    height, width, channels = pixels.shape
    image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
    scale = (_SIDE_PX if mask is None else _MASKED_SIDE_PX) / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    if scale < 1:
        image = image.resize(size, Image.Resampling.BOX)
    elif scale > 2:  # A small picture's own pixels say more than a blur.
        image = image.resize(size, Image.Resampling.NEAREST)
    ids: list[int] = []
    if mask is not None:
        image, ids = _overlay(image, mask, recipe.mask.ignore_index)
    return Figure(encoded(image, "jpeg", quality=75), f"{width} × {height}", mask_ids=ids)


def _overlay(
    image: Image.Image, mask: np.ndarray, ignored: int | None
) -> tuple[Image.Image, list[int]]:
    rows = ((np.arange(image.height) + 0.5) * mask.shape[0] / image.height).astype(int)
    columns = ((np.arange(image.width) + 0.5) * mask.shape[1] / image.width).astype(int)
    mask = mask[rows][:, columns]
    ids = [id_ for id_ in np.flatnonzero(np.bincount(mask.ravel())).tolist() if id_ != ignored]
    tints = np.zeros((int(mask.max()) + 1, 4), np.uint8)
    for id_ in ids:
        tints[id_] = [*bytes.fromhex(colour(id_)[1:]), 130]
    tint = Image.fromarray(tints[mask])
    image = image.convert("RGB")
    image.paste(tint, mask=tint)
    return image, ids
