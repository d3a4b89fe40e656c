"""Adds to an image's example what is to be learnt from it: its mask, objects and pair."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import xxhash

from beam_jobs.annotations import Objects
from beam_jobs.errors import Rejected
from beam_jobs.media.image import stored
from beam_jobs.media.image.geometry import Geometry
from beam_jobs.media.image.mask import count_values, read_mask
from beam_jobs.media.image.objects import Placed
from beam_jobs.media.image.picture import Picture
from beam_jobs.media.medium import Converted
from beam_jobs.model import Input, Remark
from beam_jobs.recipe import Recipe
from readers.media.pictures import Size


def with_mask(
    example: Converted, item: Input, picture: Picture, geometry: Geometry, recipe: Recipe
) -> Converted:
    mask, moved, is_guessed = read_mask(item, picture.size_px, picture.orientation, recipe)
    example = _masked(example, geometry.fit_mask(mask, recipe.mask.ignore_index or 0), recipe)
    example.measures.mask_hash = xxhash.xxh3_64_intdigest(np.ascontiguousarray(mask).data)
    example.measures.mask_moved = moved
    example.measures.remarks |= Remark.mask_turned.value * is_guessed
    return example


def _masked(example: Converted, mask: np.ndarray, recipe: Recipe) -> Converted:
    ids, pixels = count_values(mask)
    features = example.features | {"mask": stored.encode_mask(mask, recipe)}
    measures = replace(example.measures, mask_ids=tuple(ids), mask_pixels=tuple(pixels))
    return Converted("image", "", features, measures)


def with_objects(
    example: Converted, item: Input, picture: Picture, geometry: Geometry, recipe: Recipe
) -> Converted:
    """An image that nobody has annotated has empty lists, since every record has each feature."""
    given = item.objects or Objects(())
    placed = Placed(given, picture, geometry, recipe)
    if recipe.columns.mask and item.mask_path is None:
        example = _masked(example, placed.painted(), recipe)
    # The order of the objects, and where they stand in a file, make no other annotation.
    content = sorted((each.label, *(round(v, 4) for v in each.box)) for each in given.instances)
    measures = replace(
        example.measures,
        mask_hash=xxhash.xxh3_64_intdigest(ascii(content).encode(), example.measures.mask_hash),
        remarks=example.measures.remarks | Remark.boxes_unturned.value * placed.is_guessed,
    )
    if not recipe.columns.boxes:
        return Converted("image", "", example.features, measures)
    features = stored.encode_objects(placed.objects())
    boxes = features["boxes"].reshape(-1, 4)
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T.tolist()
    measures.box_widths_px, measures.box_heights_px = tuple(widths), tuple(heights)
    measures.annotation_labels = tuple(
        given.instances[at].label for at in features.pop("box_labels")
    )
    measures.corrections = tuple(placed.corrections)
    return Converted("image", "", example.features | features, measures)


def pair_scale(image_px: Size, pair_px: Size) -> Fraction:
    scale = Fraction(pair_px[0], image_px[0])
    if scale != Fraction(pair_px[1], image_px[1]) or 1 not in scale.as_integer_ratio():
        raise Rejected(
            f"size mismatch: it is {pair_px[1]} x {pair_px[0]} pixels, and the image is "
            f"{image_px[1]} x {image_px[0]}. They must be equal, or differ by a whole factor"
        )
    return scale


def with_pair(example: Converted, pair: Converted, scale: Fraction) -> Converted:
    channels = [each.features["image_shape"][2] for each in (pair, example)]
    if channels[0] != channels[1]:
        raise Rejected(f"it has {channels[0]} channels, and the image has {channels[1]}")
    measures = replace(
        example.measures,
        mask_hash=example.measures.mask_hash ^ pair.measures.content_high,
        pair_hash=pair.measures.content_low,
        pair_scale=float(scale),
        remarks=example.measures.remarks | pair.measures.remarks,
        non_finite=example.measures.non_finite + pair.measures.non_finite,
    )
    return Converted("image", "", example.features | {"pair": pair.features["image"]}, measures)
