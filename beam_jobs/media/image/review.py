"""Notices of what converting the pictures lost."""

from collections.abc import Iterator

import numpy as np

from beam_jobs.media.medium import Measured, lossy_default
from beam_jobs.model import Notice, Remark
from beam_jobs.recipe import sections
from beam_jobs.wording import counted

_REMARKS = [
    ("note", Remark.transparent, "What was transparent is white, in {}."),
    (
        "warning",
        Remark.fourth_channel,
        "The last channel was taken as transparency, and has paled the colours of {}. If it is "
        "data, such as infrared, choose the channels to keep: image.bands = [0, 1, 2].",
    ),
    (
        "warning",
        Remark.more_bands,
        "Only the first bands are stored of {}. Choose one or three with image.bands, or keep all "
        'as they are with image.dtype = "uint16" or "float32".',
    ),
    (
        "warning",
        Remark.more_pages,
        "Only the first page or frame is stored of {}. Save each as a file of its own, or choose "
        "among a TIFF's pages with image.bands. With a deep image.dtype, pages of one shape are "
        "bands.",
    ),
    (
        "warning",
        Remark.out_of_range,
        "Over a quarter of the values lie outside image.range and are clipped, in {}. Widen it.",
    ),
    (
        "warning",
        Remark.boxes_unturned,
        "Boxes were taken as drawn on the upright view of a photo with an orientation tag, for {}. "
        'See the report. If that is right, set boxes.orientation = "upright", and if they were '
        'drawn on the pixels as the file holds them, "stored".',
    ),
    ("warning", Remark.rounded, "Values were rounded to the nearest float32, in {}."),
    ("note", Remark.channels_first, "An array's first axis was taken as its channels, in {}."),
    (
        "warning",
        Remark.no_data,
        "The value that GeoTIFF marks as no data is stored as a measurement, and distorts the "
        "normalisation, in {}. Replace it with NaN in float32, which is left out.",
    ),
    (
        "note",
        Remark.channels_last,
        "The last axis of an array that was saved as TIFF was taken as its channels, in {}. If the "
        'pages are its channels, save it with tifffile\'s metadata={{"axes": "CYX"}}.',
    ),
    (
        "warning",
        Remark.mask_turned,
        "A mask was turned by its photo's orientation tag, although it would also fit unturned, "
        'for {}. If masks were drawn on the upright view, set mask.orientation = "upright", and '
        'if on the pixels as the file holds them, "stored".',
    ),
]


def of_defaults(measured: Measured, image: sections.Image) -> Iterator[Notice]:
    default = sections.Image()
    height, width = measured.column("source_height_px"), measured.column("source_width_px")
    if image.size_px is None and image.short_side_px == default.short_side_px:
        shrunk = np.minimum(height, width) > image.short_side_px
        if shrunk.any():
            yield lossy_default(
                f"image.short_side_px = {image.short_side_px} shrinks "
                f"{measured.share(shrunk)}. Set it to 0 to keep their size."
            )
    if image.size_px is not None and image.fit == default.fit:
        cropped = abs(height * image.size_px[1] / (width * image.size_px[0]) - 1) > 0.01
        if cropped.any():
            yield lossy_default(
                f'image.fit = "crop" cuts the edges off {measured.share(cropped)} to reach '
                'image.size_px. "pad" and "stretch" keep the whole picture.'
            )


def of_remarks(measured: Measured) -> Iterator[Notice]:
    for level, remark, words in _REMARKS:
        yield from measured.told(level, remark, words)
    if (moved := measured.column("mask_moved")).any():
        area = measured.column("source_height_px").astype(np.int64) @ measured.column(
            "source_width_px"
        )
        yield Notice(
            "note",
            "mask_moved",
            f"{counted(int(moved.sum()), 'mask pixel')} ({moved.sum() / area:.2%}) had a blended "
            f"value and moved to the nearest of mask.values, in {measured.share(moved > 0)}.",
        )


def of_depth(measured: Measured, image: sections.Image) -> Iterator[Notice]:
    """A few dark pictures are no fault of the scale, where many are."""
    lows, highs = measured.column("source_low"), measured.column("source_high")
    is_deep, narrow = highs > lows, measured.having(Remark.narrow)
    if not narrow.any() or 4 * narrow.sum() < is_deep.sum():
        return
    low, high = float(lows[narrow].min()), float(highs[narrow].max())
    if image.range and 2 * (highs[is_deep].max() - lows[is_deep].min()) > np.ptp(image.range):
        return
    if high >= 255 and 0 <= low < high / 2:
        low, high = 0, (1 << int(high).bit_length()) - 1
    yield from measured.told(
        "warning",
        Remark.narrow,
        "The values fill under a quarter of their scale, so most shades are lost and the picture "
        f"is dark or flat, in {{}}. Set image.range to the values that are black and white: these "
        f'lie within [{low:g}, {high:g}]. To store them unchanged, set image.dtype = "uint16" or '
        '"float32".',
    )
