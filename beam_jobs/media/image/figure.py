"""An image as a thumbnail, under its mask and objects, and beside its pair."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from beam_jobs.media.figure import Figure, encoded
from beam_jobs.media.image import stored
from beam_jobs.media.image.deep import stretched
from beam_jobs.media.palette import colour
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted
from readers.ops.picture_objects import Objects

_SIDE_PX, _MARKED_SIDE_PX = 224, 320
_GAP_PX, _DOT_PX = 4, 2


def draw_image(features: Mapping[str, Any], recipe: Recipe) -> Figure:
    height, width, channels = features["image_shape"]
    is_marked = "mask" in features or "boxes" in features
    scale = (_MARKED_SIDE_PX if is_marked else _SIDE_PX) / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    if 1 <= scale <= 2 and not ("boxes" in features or "pair" in features):
        size = width, height
    image = _thumbnail(stored.decode_pixels(features, "image", recipe), size)
    ids: set[int] = set()
    shape = f"{width} × {height}"
    if recipe.image.dtype != "uint8":
        shape += f" × {channels} of {recipe.image.dtype}, stretched"
    if "mask" in features:
        mask = _sampled(stored.decode_mask(features["mask"]), image)
        ids = set(np.unique(mask).tolist()) - {recipe.mask.ignore_index}
        image = _tinted(image, mask, ids)
    if "boxes" in features:
        objects = stored.decode_objects(features, recipe)
        image = _with_objects(image, objects, np.divide(size, (width, height)))
        ids.update(objects.labels.tolist())
        shape += f" · {counted(len(objects.boxes), 'object')}"
    if "pair" in features:
        pair = stored.decode_pixels(features, "pair", recipe)
        both = Image.new("RGB", (2 * size[0] + _GAP_PX, size[1]), "white")
        both.paste(image)
        both.paste(_thumbnail(pair, size), (size[0] + _GAP_PX, 0))
        image, shape = both, f"{shape}, then its pair of {pair.shape[1]} × {pair.shape[0]}"
    # Thin coloured lines need their colour at full resolution.
    options = {"subsampling": 0} if "boxes" in features else {}
    return Figure(encoded(image, "jpeg", quality=75, **options), shape, mask_ids=sorted(ids))


def _thumbnail(pixels: np.ndarray, size: tuple[int, int]) -> Image.Image:
    pixels = pixels if pixels.dtype == np.uint8 else stretched(pixels)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    # A small picture's own pixels say more than a blur.
    is_shrunk = max(size) < max(image.size)
    return image.resize(size, Image.Resampling.BOX if is_shrunk else Image.Resampling.NEAREST)


def _sampled(mask: np.ndarray, image: Image.Image) -> np.ndarray:
    rows = ((np.arange(image.height) + 0.5) * mask.shape[0] / image.height).astype(int)
    columns = ((np.arange(image.width) + 0.5) * mask.shape[1] / image.width).astype(int)
    return mask[rows][:, columns]


def _tinted(image: Image.Image, mask: np.ndarray, ids: set[int]) -> Image.Image:
    tints = np.zeros((max([int(mask.max()), *ids]) + 1, 4), np.uint8)
    for id_ in ids:
        tints[id_] = [*bytes.fromhex(colour(id_)[1:]), 130]
    tint = Image.fromarray(tints[mask])
    image = image.convert("RGB")
    image.paste(tint, mask=tint)
    return image


def _with_objects(image: Image.Image, objects: Objects, scale: np.ndarray) -> Image.Image:
    """A crowd has a thin line, and a hidden keypoint is a ring."""
    image, labels = image.convert("RGB"), objects.labels.tolist()
    if objects.instances is not None and labels:
        mask = np.full(image.size[::-1], max(labels) + 1)
        for label, instance in zip(labels, objects.instances, strict=True):
            mask[_sampled(instance, image)] = label
        image = _tinted(image, mask, set(labels))
    pen = ImageDraw.Draw(image)
    for label, box, is_crowd in zip(labels, objects.boxes, objects.crowd, strict=True):
        low, high = box.reshape(2, 2) * scale
        corners = [*low, *np.maximum(high - 1, low)]
        pen.rectangle(corners, outline=colour(label), width=1 if is_crowd else 2)
    for x, y, visibility in () if objects.keypoints is None else objects.keypoints.reshape(-1, 3):
        if visibility:
            fill, ring = ("white", "black") if visibility > 1 else (None, "white")
            pen.circle((x * scale[0], y * scale[1]), _DOT_PX, fill, ring)
    return image
