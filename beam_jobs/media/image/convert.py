"""From an image file, and the targets that go with it, to examples."""

import functools
from collections.abc import Callable, Sequence

import cv2
import numpy as np
import xxhash

from beam_jobs.errors import Rejected
from beam_jobs.media.image import deep, jpeg, stored, targets
from beam_jobs.media.image.appearance import measure_appearance
from beam_jobs.media.image.decoders import decode_picture
from beam_jobs.media.image.geometry import (
    Geometry,
    choose_reduction,
    is_too_rough,
    plan_geometry,
    scale_picture,
)
from beam_jobs.media.image.mask import read_beside
from beam_jobs.media.image.picture import Picture, turn_upright, upright_size
from beam_jobs.media.limits import check_pixels, check_record
from beam_jobs.media.medium import Converted, Outcomes, Skipped
from beam_jobs.media.sniff import sniff_format, sniff_picture
from beam_jobs.model import Features, Input, Measures
from beam_jobs.recipe import Recipe, sections
from readers.media.pictures import centre
from readers.ops.maps import by_channels

_DEFAULT_QUALITY = sections.Image().quality
_SHRINK = "Set image.short_side_px or image.size_px to shrink it"


def convert_image(
    data: bytes, file_format: str, inputs: Sequence[Input], recipe: Recipe
) -> Outcomes:
    """Raises `Rejected` for a fault of the image. A target's fault skips only its own input."""
    # Bytes that came with a row have no path by which to find them again for an exact hash.
    is_reduced = inputs[0].data is None and not recipe.columns.pair
    picture = _decode(data, file_format, recipe.image, is_reduced)
    example_in = functools.cache(lambda geometry: _example(picture, file_format, geometry, recipe))
    for index, item in enumerate(inputs):
        try:
            if item.start_s is not None or item.end_s is not None:
                raise Rejected("an image has no segments, but its row gives a start or an end")
            geometry = plan_geometry(
                upright_size(picture.size_px, picture.orientation), recipe.image
            )
            if item.pair:
                example, geometry = _paired(item.pair, example_in, geometry, recipe)
            else:
                example = example_in(geometry)
            if item.mask_path is not None:
                example = targets.with_mask(example, item, picture, geometry, recipe)
            if item.objects or recipe.columns.boxes:
                example = targets.with_objects(example, item, picture, geometry, recipe)
            if len(example.features) > 2:
                stored_bytes = (len(v) for v in example.features.values() if isinstance(v, bytes))
                check_record(sum(stored_bytes), _SHRINK)
        except Rejected as error:
            yield index, Skipped("rejected", str(error), "image")
        else:
            example.measures.source_bytes = len(data)
            yield index, example


def _paired(
    pair: Input, example_in: Callable[[Geometry], Converted], geometry: Geometry, recipe: Recipe
) -> tuple[Converted, Geometry]:
    """The image's geometry may change, so that its cuts fall between a smaller pair's pixels."""
    try:
        data = read_beside(pair.open, "columns.pair")
        if not (file_format := sniff_picture(data, recipe.image.dtype)):
            raise Rejected("not an image in any known format" if data else "empty: it has no bytes")
        picture = _decode(data, file_format, recipe.image, is_reduced=False)
        size_px = upright_size(picture.size_px, picture.orientation)
        scale = targets.pair_scale(geometry.source_px, size_px)
        if any(side % scale.denominator for side in recipe.image.size_px or ()):
            raise Rejected(
                f"it is {1 / scale} times smaller, so image.size_px must be a multiple of that"
            )
        of_pair = geometry.scaled(scale)
        geometry = of_pair.scaled(1 / scale)
        target = _example(picture, file_format, of_pair, recipe)
        return targets.with_pair(example_in(geometry), target, scale), geometry
    except Rejected as error:
        raise Rejected(f"its pair {pair.path or pair.source}: {error}") from None


def _decode(data: bytes, file_format: str, spec: sections.Image, is_reduced: bool) -> Picture:
    if spec.dtype != "uint8":
        return deep.decode_deep(data, file_format, spec)
    if is_reduced:
        return _decode_reduced(data, file_format, spec)
    return decode_picture(data, file_format, spec)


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
        return _content_hash(decode_picture(data, sniff_format(data), sections.Image()))
    except (Rejected, OSError):
        return 0, 0


def _content_hash(picture: Picture) -> tuple[int, int]:
    """Of the upright pixels as RGB, so that neither the container nor grey storage matters."""
    pixels = by_channels(lambda part: turn_upright(part, picture.orientation), picture.pixels)
    if picture.pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    height, width = upright_size(picture.size_px, picture.orientation)
    content = xxhash.xxh3_128_intdigest(np.ascontiguousarray(pixels).data, height << 32 | width)
    return content >> 64, content & 0xFFFF_FFFF_FFFF_FFFF


def _example(picture: Picture, file_format: str, geometry: Geometry, recipe: Recipe) -> Converted:
    height, width = geometry.final_px
    check_pixels(height, width)
    source_height, source_width = geometry.source_px
    high, low = _content_hash(picture)
    measures = Measures(
        content_high=high,
        content_low=low,
        source_format=file_format,
        source_channels=np.atleast_3d(picture.pixels).shape[2],
        count=height * width,
        source_height_px=source_height,
        source_width_px=source_width,
        height_px=height,
        width_px=width,
        stored_format=_stored_format(picture, geometry, recipe.image),
        reduced=picture.reduction > 1,
        remarks=int(picture.remarks),
        source_low=picture.extremes[0],
        source_high=picture.extremes[1],
    )
    store = _store_colours if recipe.image.dtype == "uint8" else _store_values
    return Converted("image", "", store(picture, geometry, measures, recipe), measures)


def _store_colours(
    picture: Picture, geometry: Geometry, measures: Measures, recipe: Recipe
) -> Features:
    """Completes `measures`."""
    spec, stored_format = recipe.image, measures.stored_format
    height, width = geometry.final_px
    pixels = scale_picture(picture, geometry)
    # A picture that is enlarged is cropped first, and a larger copy of it is not.
    is_cropped = geometry.taken_px != geometry.source_px
    whole = turn_upright(picture.pixels, picture.orientation) if is_cropped else pixels
    measure_appearance(whole, measures)
    if picture.profile:
        from beam_jobs.media.image import colour

        # After shrinking, when there are fewer pixels to convert.
        if colour.changes_colours(picture.profile, pixels):
            pixels = colour.to_srgb(pixels, picture.profile)
    if pixels.ndim == 2 and spec.channels == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    elif pixels.ndim == 3 and spec.channels == 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    pixels = centre(pixels, geometry.final_px, 0, geometry.grid_px)

    # A quality that the user chose is applied to every JPEG.
    same_encoding = stored_format == measures.source_format and (
        stored_format == "png" or spec.quality == _DEFAULT_QUALITY
    )
    features: Features
    measured = pixels
    if picture.plain and pixels is picture.pixels and same_encoding:
        data = jpeg.first_picture(picture.plain) if stored_format == "jpeg" else picture.plain
        features = {"image": data, "image_shape": [height, width, spec.channels]}
    else:
        features = stored.encode_image(pixels, None, stored_format, recipe)
        # JPEG smooths colour. In small or coarse pictures that lowers the deviation by over 1%.
        if stored_format == "jpeg" and (min(height, width) < 224 or spec.quality < 90):
            measured = stored.decode_image(features, recipe)[0]
    check_record(len(features["image"]), _SHRINK)

    count = height * width
    means, deviations = (values.ravel().tolist() for values in cv2.meanStdDev(measured))
    # Both are whole numbers, so rounding recovers them exactly.
    measures.sums = tuple(float(round(mean * count)) for mean in means)
    measures.squares = tuple(
        float(round((deviation**2 + mean**2) * count))
        for mean, deviation in zip(means, deviations, strict=True)
    )
    return features


def _store_values(
    picture: Picture, geometry: Geometry, measures: Measures, recipe: Recipe
) -> Features:
    """Completes `measures`."""
    check_record(measures.count * picture.pixels[0, 0].nbytes, _SHRINK)
    pixels = np.atleast_3d(scale_picture(picture, geometry))
    measure_appearance(deep.stretched(pixels[..., :1])[..., 0], measures)
    # Measurements have no exposure, and stretching has made one up.
    measures.brightness, measures.highlight = 0, 256
    pixels = centre(pixels, geometry.final_px, 0, geometry.grid_px)
    measures.sums, measures.squares, measures.non_finite = deep.moments(pixels)
    return stored.encode_image(pixels, None, "raw", recipe)


def _stored_format(picture: Picture, geometry: Geometry, spec: sections.Image) -> str:
    if spec.dtype != "uint8":
        return "raw"
    fits_jpeg = max(geometry.final_px) <= jpeg.MAX_SIDE_PX
    if spec.encoding == "auto":
        return "jpeg" if picture.lossy and fits_jpeg else "png"
    if spec.encoding == "jpeg" and not fits_jpeg:
        raise Rejected(
            f"too large: a JPEG's side is at most {jpeg.MAX_SIDE_PX:,} pixels. {_SHRINK}"
        )
    return spec.encoding
