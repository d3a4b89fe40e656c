"""From an image file, and the masks that go with it, to examples."""

import dataclasses
import functools
from collections.abc import Sequence

import cv2
import numpy as np
import xxhash

from beam_jobs.errors import Rejected
from beam_jobs.media.image import jpeg, stored
from beam_jobs.media.image.decoders import decode_picture
from beam_jobs.media.image.geometry import (
    Geometry,
    centre,
    choose_reduction,
    fit_mask,
    is_too_rough,
    plan_geometry,
    scale_picture,
)
from beam_jobs.media.image.mask import count_values, read_mask
from beam_jobs.media.image.phash import perceptual_hash
from beam_jobs.media.image.picture import Picture, turn_upright, upright_size
from beam_jobs.media.limits import check_pixels, check_record
from beam_jobs.media.medium import Converted, Outcomes, Skipped
from beam_jobs.media.sniff import sniff_format
from beam_jobs.model import Features, Input, Measures, Remark
from beam_jobs.recipe import Recipe, sections

_DEFAULT_QUALITY = sections.Image().quality
_SHRINK = "Set image.short_side_px or image.size_px to shrink it"


def convert_image(
    data: bytes, file_format: str, inputs: Sequence[Input], recipe: Recipe
) -> Outcomes:
    """Raises `Rejected` for a fault of the image. A mask's fault skips only its own input."""
    # Bytes that came with a row have no path by which to find them again for an exact hash.
    if inputs[0].data is None:
        picture = _decode_reduced(data, file_format, recipe.image)
    else:
        picture = decode_picture(data, file_format, recipe.image)
    geometry = plan_geometry(upright_size(picture.size_px, picture.orientation), recipe.image)
    example = _example(picture, file_format, geometry, recipe)
    for index, item in enumerate(inputs):
        try:
            if item.start_s is not None or item.end_s is not None:
                raise Rejected("an image has no segments, but its row gives a start or an end")
            masked = item.mask_path is not None
            outcome = _with_mask(example, item, picture, geometry, recipe) if masked else example
        except Rejected as error:
            yield index, Skipped("rejected", str(error), "image")
        else:
            yield index, outcome


def _decode_reduced(data: bytes, file_format: str, spec: sections.Image) -> Picture:
    """At the smallest scale that loses nothing visible, which only the picture itself shows."""
    picture = decode_picture(
        data, file_format, spec, functools.partial(choose_reduction, spec=spec)
    )
    while is_too_rough(picture, spec):
        picture = decode_picture(data, file_format, spec, lambda *_, n=picture.reduction // 2: n)
    return picture


def exact_hash(item: Input) -> tuple[int, int]:
    """The content hash of an image's full pixels, for one that was decoded at reduced scale.

    (0, 0), which equals nothing, if the file can no longer be read.
    """
    try:
        with item.open() as file:
            data = file.read()
        return content_hash(decode_picture(data, sniff_format(data), sections.Image()))
    except (Rejected, OSError):
        return 0, 0


def content_hash(picture: Picture) -> tuple[int, int]:
    """Of the upright pixels as RGB, so that neither the container nor grey storage matters."""
    pixels = turn_upright(picture.pixels, picture.orientation)
    if pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    height, width = upright_size(picture.size_px, picture.orientation)
    content = xxhash.xxh3_128_intdigest(np.ascontiguousarray(pixels).data, height << 32 | width)
    return content >> 64, content & 0xFFFF_FFFF_FFFF_FFFF


def _example(picture: Picture, file_format: str, geometry: Geometry, recipe: Recipe) -> Converted:
    spec = recipe.image
    height, width = geometry.final_px
    check_pixels(height, width)
    stored_format = _stored_format(picture, geometry, spec)
    pixels = scale_picture(picture, geometry)
    phash = perceptual_hash(pixels)
    if picture.profile:
        from beam_jobs.media.image import colour

        # After shrinking, when there are fewer pixels to convert.
        if colour.changes_colours(picture.profile, pixels):
            pixels = colour.to_srgb(pixels, picture.profile)
    if pixels.ndim == 2 and spec.channels == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    elif pixels.ndim == 3 and spec.channels == 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    pixels = centre(pixels, geometry.final_px, 0)

    # A quality that the user chose is applied to every JPEG.
    same_encoding = stored_format == file_format and (
        stored_format == "png" or spec.quality == _DEFAULT_QUALITY
    )
    features: Features
    measured = pixels
    if picture.plain and pixels is picture.pixels and same_encoding:
        data = jpeg.first_picture(picture.plain) if file_format == "jpeg" else picture.plain
        features = {"image": data, "image_shape": [height, width, spec.channels]}
    else:
        features = stored.encode_image(pixels, None, stored_format, recipe)
        # JPEG smooths colour. In small or coarse pictures that lowers the deviation by over 1%.
        if stored_format == "jpeg" and (min(height, width) < 224 or spec.quality < 90):
            measured = stored.decode_image(features, recipe)[0]
    check_record(len(features["image"]), _SHRINK)

    count = height * width
    means, deviations = (values.ravel().tolist() for values in cv2.meanStdDev(measured))
    source_height, source_width = upright_size(picture.size_px, picture.orientation)
    high, low = content_hash(picture)
    measures = Measures(
        content_high=high,
        content_low=low,
        source_format=file_format,
        source_channels=1 if picture.pixels.ndim == 2 else 3,
        count=count,
        # Both are whole numbers, so rounding recovers them exactly.
        sums=tuple(float(round(mean * count)) for mean in means),
        squares=tuple(
            float(round((deviation**2 + mean**2) * count))
            for mean, deviation in zip(means, deviations, strict=True)
        ),
        source_height_px=source_height,
        source_width_px=source_width,
        height_px=height,
        width_px=width,
        stored_format=stored_format,
        reduced=picture.reduction > 1,
        phash=phash,
        remarks=int(picture.remarks),
        source_low=picture.extremes[0],
        source_high=picture.extremes[1],
    )
    return Converted("image", "", features, measures)


def _stored_format(picture: Picture, geometry: Geometry, spec: sections.Image) -> str:
    fits_jpeg = max(geometry.final_px) <= jpeg.MAX_SIDE_PX
    if spec.encoding == "auto":
        return "jpeg" if picture.lossy and fits_jpeg else "png"
    if spec.encoding == "jpeg" and not fits_jpeg:
        raise Rejected(
            f"too large: a JPEG's side is at most {jpeg.MAX_SIDE_PX:,} pixels. {_SHRINK}"
        )
    return spec.encoding


def _with_mask(
    example: Converted, item: Input, picture: Picture, geometry: Geometry, recipe: Recipe
) -> Converted:
    mask, moved, is_guessed = read_mask(item, picture.size_px, picture.orientation, recipe)
    fitted = fit_mask(mask, geometry, recipe.mask.ignore_index or 0)
    features = example.features | {"mask": stored.encode_mask(fitted, recipe)}
    check_record(len(features["image"]) + len(features["mask"]), _SHRINK)
    ids, pixels = count_values(fitted)
    measures = dataclasses.replace(
        example.measures,
        mask_hash=xxhash.xxh3_64_intdigest(np.ascontiguousarray(mask).data),
        mask_ids=tuple(ids),
        mask_pixels=tuple(pixels),
        mask_moved=moved,
        remarks=example.measures.remarks | Remark.mask_turned.value * is_guessed,
    )
    return Converted("image", "", features, measures)
