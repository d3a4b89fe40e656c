"""Compiled loops that crop, resize, flip and normalise a picture into its place in a batch.

They work on one row at a time, which stays in the processor's first cache between the steps.
A row of `places` is a picture's address, its width, and its row of `crops.draw_crops`. What lies
outside its box in the output is left as it is. Positions are sampled as `tf.image.resize` does.
"""

import numba
import numpy as np

from ..ops.crops import MAX_PLAIN_SHRINK
from .compiled import blend, compiled, pointer, subroutine

_HALF = np.float32(0.5)
_MARKER, _BASELINE_FRAME, _START, _END, _FIRST_TABLE = 0xFF, 0xC0, 0xD8, 0xD9, 0xDB
# A JPEG's colour is interpolated from the rows around it.
_MARGIN_PX = 2


@compiled
def cut_jpegs(
    addresses: np.ndarray, sizes: np.ndarray, layout: np.ndarray, first: int, stop: int
) -> np.ndarray:
    """Lowers the height in each baseline JPEG's header to what its box needs. Returns the heights.

    The decoder cannot crop, but it stops where the header says that the picture ends.
    """
    heights = np.zeros(len(layout), np.int64)
    for row in range(first, stop):
        heights[row], wanted = layout[row, 0], layout[row, 2] + layout[row, 4] + _MARGIN_PX
        data, at = numba.carray(pointer(addresses[row]), sizes[row], np.uint8), 2
        if len(data) < 12 or data[1] != _START or data[-1] != _END or wanted >= heights[row]:
            continue
        while at + 9 <= len(data) and data[at] == _MARKER and data[at + 1] >= _FIRST_TABLE:
            at += 2 + 256 * data[at + 2] + data[at + 3]
        is_frame = at + 9 <= len(data) and data[at] == _MARKER and data[at + 1] == _BASELINE_FRAME
        if is_frame and 256 * data[at + 5] + data[at + 6] == heights[row]:
            heights[row], data[at + 5], data[at + 6] = wanted, wanted >> 8, wanted & 0xFF
    return heights


@subroutine
def _taps(side: int, size: int, filtered: bool, flip: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each of `size` new positions, an even number of old ones, and their weights."""
    scale = side / size
    reach = max(scale, 1.0) if filtered else 1.0
    count = 2 * int(np.ceil(reach))
    sources, weights = np.empty((size, count), np.int64), np.empty((size, count), np.float32)
    for position in range(size):
        centre = ((size - 1 - position if flip else position) + 0.5) * scale - 0.5
        first, total = int(np.floor(centre - reach)) + 1, 0.0
        for tap in range(count):
            source = first + tap
            weight = max(0.0, 1 - abs(source - centre) / reach) if 0 <= source < side else 0.0
            sources[position, tap], weights[position, tap] = min(max(source, 0), side - 1), weight
            total += weight
        for tap in range(count):
            weights[position, tap] /= total
    return sources, weights


@subroutine
def _mix_rows(
    corner: int, stride: int, sources: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for tap in range(0, len(sources), 2):
        upper = numba.carray(pointer(corner + sources[tap] * stride), len(out), np.uint8)
        lower = numba.carray(pointer(corner + sources[tap + 1] * stride), len(out), np.uint8)
        a, b = weights[tap], weights[tap + 1]
        for index in range(len(out)):
            mixed = np.float32(upper[index]) * a + np.float32(lower[index]) * b
            out[index] = out[index] + mixed if tap else mixed


@subroutine
def _mix_columns(sources: np.ndarray, weights: np.ndarray, target: int, step: int) -> None:
    """`sources` are addresses. Each pixel is written as four values, the spare ones in vain."""
    if sources.shape[1] == 2:
        for x in range(len(sources)):
            blend(target + x * step, sources[x, 0], sources[x, 1], weights[x, 0], weights[x, 1])
        return
    for x in range(len(sources)):
        pixel = target + x * step
        blend(pixel, sources[x, 0], sources[x, 1], weights[x, 0], weights[x, 1])
        for tap in range(2, sources.shape[1]):
            blend(pixel, pixel, sources[x, tap], np.float32(1), weights[x, tap])


@subroutine
def _copy_row(address: int, channels: int, flip: bool, out: np.ndarray) -> None:
    source, last = numba.carray(pointer(address), len(out), np.uint8), len(out) - channels
    if not flip:
        for index in range(len(out)):
            out[index] = source[index]
        return
    done = 0
    if channels == 3 and last >= 6:
        # Four bytes at once, for all but the pixels at the ends, where the fourth is not ours.
        done, target = last - 3, np.int64(out.ctypes.data)
        for at in range(3, last, 3):
            pixel = numba.carray(pointer(address + last - at), 1, np.uint32)[0]
            numba.carray(pointer(target + at), 1, np.uint32)[0] = pixel
    for at in range(0, len(out), done + channels):  # Every pixel, or only those two.
        for channel in range(channels):
            out[at + channel] = source[last - at + channel]


@compiled
def fill_images(
    places: np.ndarray,
    channels: int,
    means: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """`out` is the bytes of [picture, row]. They are float32 if a row's `means` are given."""
    row_bytes, resized = np.empty(len(means), np.uint8), np.zeros(out.shape[2] + 4, np.float32)
    for picture in range(first, stop):
        address, stored_width, top, left, height, width, flip = places[picture, :7]
        down, across, rows, columns = places[picture, 7:]
        stride, count = stored_width * channels, columns * channels
        margin = across * channels * (4 if len(means) else 1)
        corner = address + top * stride + left * channels
        resizing = height != rows or width != columns
        filtered = height > int(rows * MAX_PLAIN_SHRINK) or width > int(columns * MAX_PLAIN_SHRINK)
        ys, y_weights = _taps(height, rows if resizing else 1, filtered, np.bool_(False))
        xs, x_weights = _taps(width, columns if resizing else 1, filtered, flip != 0)
        mixed = np.zeros(width * channels + 4, np.float32)
        for x in range(len(xs)):
            for tap in range(xs.shape[1]):
                xs[x, tap] = np.int64(mixed.ctypes.data) + 4 * channels * xs[x, tap]
        for y in range(rows):
            target = out[picture, down + y][margin:]
            row = row_bytes[:count] if len(means) else target[:count]
            if resizing:
                _mix_rows(corner, stride, ys[y], y_weights[y], mixed[: width * channels])
                _mix_columns(xs, x_weights, np.int64(resized.ctypes.data), 4 * channels)
                for index in range(count):
                    row[index] = np.int32(resized[index] + _HALF)
            else:
                _copy_row(corner + y * stride, channels, flip != 0, row)
            scaled = numba.carray(pointer(target.ctypes.data), min(count, len(means)), np.float32)
            for index in range(len(scaled)):
                scaled[index] = (np.float32(row[index]) - means[index]) * factors[index]


@compiled
def fill_planes(
    pixels: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """From RGB bytes [picture, values] to [picture, channel, pixel], normalised by any `means`."""
    for picture in range(first, stop):
        source, (red, green, blue) = pixels[picture], out[picture]
        if not len(means):
            for at in range(len(red)):
                red[at], green[at], blue[at] = (
                    source[3 * at],
                    source[3 * at + 1],
                    source[3 * at + 2],
                )
            continue
        (red_mean, green_mean, blue_mean), (red_by, green_by, blue_by) = means[:3], factors[:3]
        for at in range(len(red)):
            red[at] = (np.float32(source[3 * at]) - red_mean) * red_by
            green[at] = (np.float32(source[3 * at + 1]) - green_mean) * green_by
            blue[at] = (np.float32(source[3 * at + 2]) - blue_mean) * blue_by


@subroutine
def _add_weighted(source: np.ndarray, weight: float, out: np.ndarray) -> None:
    if weight:  # Or a NaN would reach pixels that it has no part in.
        for index in range(len(out)):
            out[index] += np.float32(source[index]) * weight


@compiled
def fill_deep_images(
    places: np.ndarray,
    pixel: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """For any dtype and number of channels, which are those of `pixel`. `out` is [picture, row]."""
    channels, is_whole = len(pixel), pixel.itemsize < 4
    for picture in range(first, stop):
        address, stored_width, top, left, height, width, flip = places[picture, :7]
        down, across, rows, columns = places[picture, 7:]
        shape = top + height, stored_width * channels
        stored, start = numba.carray(pointer(address), shape, pixel.dtype), left * channels
        resizing = height != rows or width != columns
        filtered = height > int(rows * MAX_PLAIN_SHRINK) or width > int(columns * MAX_PLAIN_SHRINK)
        ys, y_weights = _taps(height, rows if resizing else 1, filtered, np.bool_(False))
        xs, x_weights = _taps(width, columns if resizing else 1, filtered, flip != 0)
        mixed, row = (
            np.empty(width * channels, np.float32),
            np.empty(columns * channels, np.float32),
        )
        for y in range(rows):
            if resizing:
                mixed[:], row[:] = 0, 0
                for tap in range(ys.shape[1]):
                    _add_weighted(stored[top + ys[y, tap]][start:], y_weights[y, tap], mixed)
                for x in range(columns):
                    for tap in range(xs.shape[1]):
                        at, weight = xs[x, tap] * channels, x_weights[x, tap]
                        for channel in range(channels if weight else 0):
                            row[x * channels + channel] += mixed[at + channel] * weight
                for index in range(len(row) if is_whole else 0):
                    row[index] = np.int32(row[index] + _HALF)
            else:
                source, run = stored[top + y][start:], channels if flip else len(row)
                for at in range(0, len(row), run):
                    values, part = source[len(row) - run - at :], row[at:]
                    for index in range(run):
                        part[index] = values[index]
            for index in range(len(row) if len(means) else 0):
                scaled = (row[index] - means[index]) * factors[index]
                row[index] = scaled if np.isfinite(scaled) else np.float32(0)
            target = out[picture, down + y][across * channels :]
            for index in range(len(row)):
                target[index] = row[index]


@subroutine
def _nearest(position: int, side: int, size: int) -> int:
    scale = np.float32(side) / np.float32(size)
    return min(int((np.float32(position) + _HALF) * scale), side - 1)


@compiled
def fill_masks(
    places: np.ndarray, value_bytes: int, out: np.ndarray, first: int, stop: int
) -> None:
    """`out` is int32 [picture, row, column]."""
    xs = np.empty(out.shape[2], np.uint64)
    for picture in range(first, stop):
        address, stored_width, top, left, height, width, flip = places[picture, :7]
        down, across, rows, columns = places[picture, 7:]
        for x in range(columns):
            xs[x] = left + _nearest(columns - 1 - x if flip else x, width, columns)
        for y in range(rows):
            start = address + (top + _nearest(y, height, rows)) * stored_width * value_bytes
            narrow = numba.carray(pointer(start), stored_width, np.uint8)
            wide = numba.carray(pointer(start), stored_width, np.uint16)
            target = out[picture, down + y][across:]
            for x in range(columns):
                target[x] = narrow[xs[x]] if value_bytes == 1 else wide[xs[x]]


@compiled
def fill_instances(
    addresses: np.ndarray,
    sizes: np.ndarray,
    layout: np.ndarray,
    chosen: np.ndarray,
    out: np.ndarray,
) -> None:
    """Paints `out` [picture, instance, row, column] from run lengths, sampled as masks are.

    `layout` is `places` with each picture's height for its address. `chosen` [picture, instance]
    has rising places among the stored instances, and then -1.
    """
    for picture in range(len(layout)):
        stored_height, stored_width, top, left, height, width, flip = layout[picture, :7]
        down, across, rows, columns = layout[picture, 7:]
        runs = numba.carray(pointer(addresses[picture]), sizes[picture] // 4, np.uint32)
        ends, run = np.cumsum(runs.astype(np.int64)), 0
        before = np.zeros(width + 1, np.int64)  # For each old column, the new ones before it.
        for x in range(columns):
            before[_nearest(x, width, columns) + 1] += 1
        before = np.cumsum(before)
        for instance, stored in enumerate(chosen[picture]):
            pixels = out[picture, instance].reshape(-1)
            for index in range(len(pixels)):
                pixels[index] = 0
            for y in range(rows if stored >= 0 else 0):
                start = (stored * stored_height + top + _nearest(y, height, rows)) * stored_width
                start, target = start + left, out[picture, instance, down + y][across:]
                while run < len(ends) and ends[run] <= start:
                    run += 1
                for ones in range(run | 1, len(ends), 2):
                    if ends[ones - 1] >= start + width:
                        break
                    a, b = (
                        before[max(ends[ones - 1] - start, 0)],
                        before[min(ends[ones] - start, width)],
                    )
                    target[columns - b if flip else a : columns - a if flip else b] = 1
