"""Compiled loops that find the wanted features in records, and decode numbers into a batch.

A *span* is the address and the length in bytes of a feature's values. `format.example` describes
the wire form. These loops take only what the builder writes: at most one run of values.
"""

import numba
import numpy as np

from .compiled import compiled, pointer, subroutine

BYTES_LIST, FLOAT_LIST, INT_LIST = 0x0A, 0x12, 0x1A
PCM16, FLOAT16, FLOAT32 = range(3)

_FIRST, _SECOND = 0x0A, 0x12
_FROM_FLOAT16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@subroutine
def _content(data: np.ndarray, at: int, end: int, tag: int) -> tuple[int, int]:
    """Where the content of the field at `at` starts and stops, or -1 twice if it is no such."""
    if 0 <= at < end and data[at] == tag:
        length = 0
        for count in range(min(5, end - at - 1)):
            length |= (data[at + 1 + count] & 0x7F) << 7 * count
            if data[at + 1 + count] < 0x80:
                start = at + 2 + count
                return (start, start + length) if start + length <= end else (-1, -1)
    return -1, -1


@compiled
def find_spans(
    addresses: np.ndarray, lengths: np.ndarray, keys: np.ndarray, spans: np.ndarray
) -> int:
    """Fills `spans` [2, feature, row] where a feature has values. Returns a malformed row, or -1.

    A row of `keys` is a feature's kind of list, the length of its name, and the name's bytes.
    """
    for row in range(len(addresses)):
        data = numba.carray(pointer(addresses[row]), lengths[row], np.uint8)
        at, end = _content(data, 0, len(data), _FIRST)
        if end != len(data):
            return row
        while at < end:
            entry, at = _content(data, at, end, _FIRST)
            name, name_end = _content(data, entry, at, _FIRST)
            feature, feature_end = _content(data, name_end, at, _SECOND)
            if feature < 0 or feature_end != at:
                return row
            for key in range(len(keys)):
                same = keys[key, 1] == name_end - name
                for index in range(name_end - name if same else 0):
                    same &= data[name + index] == keys[key, 2 + index]
                if same and feature < at:
                    items, items_end = _content(data, feature, at, keys[key, 0])
                    start, stop = (at, at) if items == at else _content(data, items, at, _FIRST)
                    if items_end != at or stop != at:
                        return row
                    spans[0, key, row], spans[1, key, row] = addresses[row] + start, stop - start
    return -1


@compiled
def decode_ints(addresses: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Writes as many as fit into each row of `out`, and returns how many each span holds."""
    counts = np.empty(len(addresses), np.int32)
    for row in range(len(addresses)):
        count = value = shift = 0
        for byte in numba.carray(pointer(addresses[row]), sizes[row], np.uint8):
            value |= (byte & 0x7F) << min(shift, 63)
            shift += 7
            if byte < 0x80:
                if count < out.shape[1]:
                    out[row, count] = value
                count, value, shift = count + 1, 0, 0
        counts[row] = count
    return counts


@compiled
def count_items(
    sizes: np.ndarray, item_bytes: int, most: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """How many each span holds, each item's row, and a row with more than `most`, or -1."""
    counts = (sizes // item_bytes).astype(np.int32)
    rows, at = np.empty(counts.sum(), np.int64), 0
    for row, count in enumerate(counts):
        if count > most:
            return counts, rows, row
        rows[at : at + count], at = row, at + count
    return counts, rows, -1


@compiled
def join_floats(
    addresses: np.ndarray, sizes: np.ndarray, counts: np.ndarray, width: int
) -> tuple[np.ndarray, int]:
    """The spans end to end, and one that does not hold `counts` x `width` finite floats, or -1."""
    values, at = np.empty(sizes.sum() // 4, np.float32), 0
    for row in range(len(addresses)):
        if sizes[row] != 4 * width * counts[row]:
            return values, row
        for value in numba.carray(pointer(addresses[row]), sizes[row] // 4, np.float32):
            if not np.isfinite(value):
                return values, row
            values[at], at = value, at + 1
    return values, -1


@compiled
def join_ints(
    addresses: np.ndarray, sizes: np.ndarray, counts: np.ndarray, limit: int
) -> tuple[np.ndarray, int]:
    """The spans end to end, and one that does not hold `counts` ids below `limit`, or -1."""
    values, at = np.empty(counts.sum(), np.int64), 0
    for row, count in enumerate(counts):
        own, at = values[at : at + count], at + count
        found = decode_ints(addresses[row : row + 1], sizes[row : row + 1], own.reshape(1, count))
        if found[0] != count or (count and (own.min() < 0 or own.max() >= limit)):
            return values, row
    return values, -1


@compiled
def sum_words(addresses: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of each span's uint32 values."""
    sums = np.zeros_like(sizes)
    for row in range(len(addresses)):
        for word in numba.carray(pointer(addresses[row]), sizes[row] // 4, np.uint32):
            sums[row] += word
    return sums


def decode_floats(
    addresses: np.ndarray,
    counts: np.ndarray,
    encoding: int,
    scaling: tuple[np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """Fills float32 `out` [row, value], and pads it with zeros.

    `scaling` is the mean and the factor of each channel, or two empty arrays.
    """
    _decode_floats(addresses, counts, encoding, _FROM_FLOAT16, *scaling, out)


@compiled
def _decode_floats(
    addresses: np.ndarray,
    counts: np.ndarray,
    encoding: int,
    from_float16: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    out: np.ndarray,
) -> None:
    is_mono = len(means) == 1
    mean, factor = (means[0], factors[0]) if is_mono else (np.float32(0), np.float32(1))
    for row in range(len(addresses)):
        source, count, target = pointer(addresses[row]), counts[row], out[row]
        if encoding == PCM16:
            samples = numba.carray(source, count, np.int16)
            for index in range(count):
                target[index] = (np.float32(samples[index]) * np.float32(2**-15) - mean) * factor
        elif encoding == FLOAT16:
            halves = numba.carray(source, count, np.uint16)
            for index in range(count):
                target[index] = (from_float16[halves[index]] - mean) * factor
        else:
            floats = numba.carray(source, count, np.float32)
            for index in range(count):
                target[index] = (floats[index] - mean) * factor
        if len(means) > 1:
            for first in range(0, count, len(means)):
                frame = target[first : first + len(means)]
                for index in range(len(frame)):
                    frame[index] = (frame[index] - means[index]) * factors[index]
        padding = target[count:]
        for index in range(len(padding)):
            padding[index] = 0
