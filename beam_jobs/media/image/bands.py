"""Pictures with more bits or bands than are stored, and which of their values are taken.

Without `image.range`, a float TIFF is read as 0 to 1, or as 0 to 255 if a value exceeds 1.5. A
signed or 32-bit one is read as 0 to 255. A range that ends above 255 leaves 8-bit files as they
are.
"""

import contextlib
import io
import json
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.media.limits import check_decoded, check_pixels
from beam_jobs.model import Remark

MAX_PAGES = 1000
_GREY, _RGB, _ALPHAS = 1, 2, ((1,), (2,))
_OUT_OF_RANGE_SHARE = 0.25


@contextlib.contextmanager
def tiff_pages(data: bytes) -> Iterator[list[Any]]:
    """tifffile's pages, but for thumbnails and masks. What it raises becomes `Rejected`."""
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            others: Any = file.pages[1:MAX_PAGES]
            yield [file.pages.first, *(page for page in others if not page.subfiletype & 5)]
    except (Rejected, MemoryError):
        raise
    except Exception as error:  # Each of its codecs has errors of its own.
        raise Rejected(f"damaged or cut short: tiff: {' '.join(str(error).split())}") from None


def has_own_bands(page: Any) -> bool:
    """Whether its samples are other than the grey or colour, and alpha, that Pillow knows."""
    colours = {_GREY: 1, _RGB: 3}.get(page.photometric)
    extra = page.samplesperpixel - (colours or 0)
    is_deep_planes = page.planarconfig == 2 and page.bitspersample != 8 and page.samplesperpixel > 1
    is_alpha = extra == 1 and (tuple(page.extrasamples) in _ALPHAS or not page.extrasamples)
    return bool(colours) and (is_deep_planes or (extra > 0 and not is_alpha))


def array_shape(page: Any) -> tuple[int, int, int] | None:
    """That of an [h, w, bands] array which tifffile or scikit-image saved, a page to each row."""
    text = page.shaped_description or ""
    described = json.loads(text) if text.startswith("{") else {}
    shape = described.get("shape", ())
    if len(shape) != 3 or page.samplesperpixel > 1 or page.shape != tuple(shape[1:]):
        return None
    height, width, count = shape
    if axes := described.get("axes"):
        is_last = axes.upper().startswith("YX")
    else:
        is_last = height > 1 and width != count and (height == width or count < min(height, width))
    return (height, width, count) if is_last else None


def tiff_values(pages: list[Any], size_bytes: int, bands: Sequence[int]) -> np.ndarray:
    """[h, w, bands]. Pages of the first one's shape count as further bands."""
    first, each = pages[0], pages[0].samplesperpixel
    if shape := array_shape(first):
        check_bands(bands, shape[2])
        check_decoded(math.prod(shape) * first.dtype.itemsize)
        return first.parent.asarray(maxworkers=1).reshape(shape)[..., list(bands)]
    pages = [page for page in pages if (page.shape, page.dtype) == (first.shape, first.dtype)]
    check_bands(bands, each * len(pages))
    check_pixels(first.imagelength, first.imagewidth)
    check_decoded(math.prod(first.shape) * first.dtype.itemsize)
    planes: dict[int, np.ndarray] = {}
    for number in {band // each for band in bands}:
        page = pages[number]
        needed = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        if needed > size_bytes:
            raise Rejected(f"cut short: it has {size_bytes:,} bytes, and needs {needed:,}")
        # The axes are planes, depth, height, width and samples.
        values = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        values = np.moveaxis(values, 0, -1).reshape(*values.shape[1:3], each)
        planes |= {b: values[..., b % each].copy() for b in bands if b // each == number}
    return np.dstack([planes[band] for band in bands])


def check_bands(bands: Sequence[int], count: int) -> None:
    if max(bands) >= count:
        raise Rejected(
            f"it has only the bands 0 to {count - 1}, and image.bands names {max(bands)}"
        )


def to_8_bits(values: np.ndarray, top: float, bottom: float = 0) -> np.ndarray:
    scaled = values.astype(np.float32)
    scaled -= bottom
    scaled *= 255 / (top - bottom)
    return np.rint(scaled, out=scaled).clip(0, 255).astype(np.uint8)


def _top_of(values: np.ndarray, bits: int) -> int:
    """The format's white, and not the picture's own, so that pictures stay comparable."""
    low, high = extremes(values)
    if values.dtype.kind != "f" and bits <= 16 and low >= 0:
        return (1 << bits) - 1
    if low < -0.5 or high > 255.5:
        raise Rejected(
            f"unsupported: its values run from {low:g} to {high:g}, on no known scale of "
            "brightness. Set image.range to the values that are black and white"
        )
    return 1 if values.dtype.kind == "f" and high <= 1.5 else 255


def extremes(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    if math.isnan(high):
        raise Rejected("holds NaN pixels")
    return low, high


def scaled(
    values: np.ndarray, bits: int, range_: tuple[float, float] | None
) -> tuple[np.ndarray, tuple[float, float], int]:
    """As 8 bits, with the extremes of deeper values, and any remark."""
    # An 8-bit preview among deep pictures is on its own scale.
    if bits <= 8 and (range_ is None or range_[1] > 255):
        return (values if bits == 8 else to_8_bits(values, (1 << bits) - 1)), (0, 0), 0
    (low, high), (bottom, top) = extremes(values), range_ or (0, _top_of(values, bits))
    remarks = Remark.narrow if 0 < 4 * (high - low) < top - bottom else 0
    if range_ and np.mean((values < bottom) | (values > top)) > _OUT_OF_RANGE_SHARE:
        remarks = Remark.out_of_range
    return to_8_bits(values, top, bottom), (low, high), remarks
