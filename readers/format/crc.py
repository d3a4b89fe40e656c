"""Arithmetic on CRC-32C values, which are linear: that of a whole follows from its parts'."""

import functools
from typing import Any

import google_crc32c
import numpy as np

from .framing import MASK_DELTA


def unmasked(stored: Any) -> Any:
    """The CRCs of records, from an array of the uint32 values that follow them."""
    rotated = stored - stored.dtype.type(MASK_DELTA)
    return rotated >> 17 | rotated << 15


def join_checksums(checksums: np.ndarray, bytes_after: np.ndarray) -> int:
    """The CRC of a whole, from that of each part and the number of bytes that follow the part."""
    for bit in range(int(bytes_after.max()).bit_length()):
        checksums = np.where(bytes_after >> bit & 1, _advanced(checksums, bit), checksums)
    return int(np.bitwise_xor.reduce(checksums))


def _advanced(checksums: np.ndarray, bit: int) -> np.ndarray:
    tables = shift_tables(bit)
    parts = [table[checksums >> 8 * place & 255] for place, table in enumerate(tables)]
    return parts[0] ^ parts[1] ^ parts[2] ^ parts[3]


@functools.cache
def shift_tables(bit: int) -> np.ndarray:
    """[4, 256]: what 2**bit more bytes make of each value of each of a CRC's four bytes."""
    if bit:
        return _advanced(shift_tables(bit - 1), bit - 1)
    zero = google_crc32c.value(b"\0")
    values = [[byte << shift for byte in range(256)] for shift in (0, 8, 16, 24)]
    return np.array([[google_crc32c.extend(v, b"\0") ^ zero for v in row] for row in values], "u4")
