"""Pictures that are measurements: their values as the file has them, in any number of channels."""

import contextlib
import io
import math

import numpy as np

from beam_jobs.errors import Rejected
from beam_jobs.media.image import bands, png
from beam_jobs.media.image.picture import Picture
from beam_jobs.media.limits import check_decoded, check_pixels
from beam_jobs.model import Remark
from beam_jobs.recipe import sections
from readers.media.pictures import ORIENTATION_TAG

_MAX_CHANNELS = 10_000
_STRETCH_PERCENTS = (2, 98)


def decode_deep(data: bytes, file_format: str, spec: sections.Image) -> Picture:
    """Its pixels are [h, w, c] of `image.dtype`."""
    orientation, remarks = 1, 0
    if file_format == "tiff":
        values, orientation, remarks = _of_tiff(data, spec)
    elif file_format in ("png", "npy"):
        values, remarks = _of_npy(data) if file_format == "npy" else (_of_png(data), 0)
        if spec.bands:
            bands.check_bands(spec.bands, values.shape[2])
            values = values[..., spec.bands]
    else:
        raise Rejected(
            f'unsupported: image.dtype = "{spec.dtype}" takes TIFF, PNG and .npy, and this is '
            f"{file_format}. Convert it, or leave it out with source.exclude"
        )
    if values.dtype.kind not in "biuf" or not 0 < values.shape[2] <= _MAX_CHANNELS:
        raise Rejected(
            f"unsupported: {values.shape[2]:,} channels of {values.dtype}. A picture has real "
            f"numbers, in 1 to {_MAX_CHANNELS:,} channels"
        )
    check_decoded(values.size * np.dtype(spec.dtype).itemsize)
    with np.errstate(all="ignore"):
        pixels = np.ascontiguousarray(values, spec.dtype)
    if not (np.can_cast(values.dtype, spec.dtype) or np.array_equal(pixels, values, True)):
        if spec.dtype == "uint16":
            raise Rejected(
                f"its {values.dtype} values are not all whole numbers from 0 to 65,535. "
                'Set image.dtype = "float32"'
            )
        remarks |= Remark.rounded
    return Picture(pixels, (len(pixels), pixels.shape[1]), False, orientation, remarks=remarks)


def _of_tiff(data: bytes, spec: sections.Image) -> tuple[np.ndarray, int, int]:
    with bands.tiff_pages(data) as pages:
        first = pages[0]
        alike = sum((page.shape, page.dtype) == (first.shape, first.dtype) for page in pages)
        array = bands.array_shape(first)
        *size_px, count = array or (
            first.imagelength,
            first.imagewidth,
            alike * first.samplesperpixel,
        )
        taken = spec.bands or range(count)
        check_decoded(math.prod(size_px) * len(taken) * first.dtype.itemsize)
        values = bands.tiff_values(pages, len(data), taken)
        orientation = first.tags.valueof(ORIENTATION_TAG)
        is_partial = alike < len(pages) or first.imagedepth > 1 or len(pages) == bands.MAX_PAGES
        # ImageJ may describe a whole stack in its first page.
        is_partial |= (first.parent.imagej_metadata or {}).get("images", 0) > len(pages)
        has_no_data = _has_no_data(values, first.tags.valueof("GDAL_NODATA", "0"))
    remarks = Remark.channels_last if array else Remark.more_pages * (is_partial and not spec.bands)
    remarks |= Remark.no_data * has_no_data
    return values, int(orientation) if orientation in range(1, 9) else 1, remarks


def _has_no_data(values: np.ndarray, mark: str) -> bool:
    """A mark of 0 lies near the other values, and does little harm."""
    with contextlib.suppress(ValueError), np.errstate(all="ignore"):
        return bool(float(mark) and (values == float(mark)).any())
    return False


def _of_png(data: bytes) -> np.ndarray:
    data, _ = png.strip(data)
    values = np.atleast_3d(png.decode_stored(data))
    bits, colour_type = data[24], data[25]
    # The decoder makes colours of grey with alpha, an alpha of a colour key, and 255 of any top.
    values = values[..., {0: [0], 2: [0, 1, 2], 4: [0, 3]}.get(colour_type, slice(None))]
    return values // (255 // (2**bits - 1)) if colour_type == 0 and bits < 8 else values


def _of_npy(data: bytes) -> tuple[np.ndarray, int]:
    formats, file = np.lib.format, io.BytesIO(data)
    try:
        is_first = formats.read_magic(file) == (1, 0)
        header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, is_fortran, dtype = header(file)
        values = np.frombuffer(data, dtype, math.prod(shape), file.tell())
        values = values.reshape(shape, order="F" if is_fortran else "C")
    except Exception as error:  # Its header is parsed as Python, with errors of many types.
        raise Rejected(f"damaged or cut short: not an array of numbers: {error}") from None
    if values.ndim not in (2, 3):
        raise Rejected(f"unsupported: an array of shape {list(shape)}. A picture has 2 or 3 axes")
    remarks = 0
    if values.ndim == 3 and shape[0] != shape[1] and (shape[1] == shape[2] or shape[0] < shape[2]):
        values, remarks = np.moveaxis(values, 0, -1), Remark.channels_first
    check_pixels(*values.shape[:2])
    return np.atleast_3d(values), remarks


def array_of_ids(data: bytes) -> np.ndarray:
    """A mask that was saved by NumPy, [h, w]."""
    values = _of_npy(data)[0]
    if values.shape[2] > 1 or values.dtype.kind not in "biuf" or (values != np.rint(values)).any():
        raise Rejected("it should hold one whole number, a class id, for each pixel")
    return values[..., 0].astype(np.float64).clip(-(1 << 30), 1 << 30).astype(np.int32)


def moments(pixels: np.ndarray) -> tuple[tuple[float, ...], tuple[float, ...], int]:
    """Each channel's sum and sum of squares, and how many values had to be taken as the mean."""
    sums, squares, non_finite = [], [], 0
    for channel in range(pixels.shape[2]):
        values = pixels[..., channel].astype(np.float64).ravel()
        finite = values[np.isfinite(values)] if pixels.dtype.kind == "f" else values
        non_finite += len(values) - len(finite)
        weight = len(values) / max(len(finite), 1)
        sums.append(float(finite.sum()) * weight)
        squares.append(float(np.square(finite).sum()) * weight)
    return tuple(sums), tuple(squares), non_finite


def stretched(pixels: np.ndarray) -> np.ndarray:
    """For the eye: the first three channels, or the first, as uint8 between two percentiles."""
    shown = pixels[..., : 3 if pixels.shape[2] >= 3 else 1].astype(np.float32)
    step = 1 + max(shown.shape) // 256
    for channel in np.moveaxis(shown, 2, 0):
        sample = channel[::step, ::step]
        sample = (
            sample[np.isfinite(sample)].astype(np.float64) if np.isfinite(sample).any() else [0]
        )
        low, high = np.percentile(sample, _STRETCH_PERCENTS)
        if low == high:
            low, high = np.min(sample), np.max(sample)
        channel[:] = np.nan_to_num((channel.clip(low, high) - low) / (high - low or 1) * 255)
    return np.rint(shown).astype(np.uint8)
