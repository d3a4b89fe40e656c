"""A compiled loop that finds where a record's small features end, from its first bytes alone."""

import numba
import numpy as np

from .compiled import compiled, pointer, subroutine


@subroutine
def _field(data: np.ndarray, at: int) -> tuple[int, int]:
    """Where a field's content starts, and its length. The start is past `data` if that is cut."""
    length = 0
    for count in range(min(5, len(data) - at - 1)):
        length |= (data[at + 1 + count] & 0x7F) << 7 * count
        if data[at + 1 + count] < 0x80:
            return at + 2 + count, length
    return len(data) + 1, 0


@compiled
def cut_before_media(
    addresses: np.ndarray, lengths: np.ndarray, key: np.ndarray, media_bytes: np.ndarray
) -> bool:
    """Turns each record, or its head, into an Example of what comes before the feature `key`.

    It changes them and `lengths` in place, and notes the size of that feature's value. False if
    one ends too soon.
    """
    for row in range(len(addresses)):
        data = numba.carray(pointer(addresses[row]), lengths[row], np.uint8)
        first = at = _field(data, 0)[0]
        while True:
            entry, entry_length = _field(data, at)
            name, name_length = _field(data, entry)
            if name + name_length > len(data):
                return False
            is_media = name_length == len(key)
            for index in range(len(key) if is_media else 0):
                is_media &= data[name + index] == key[index]
            if is_media:
                break
            at = entry + entry_length
        # The feature holds a list, which holds the value.
        start, size = _field(data, _field(data, _field(data, name + name_length)[0])[0])
        if start > len(data):
            return False
        lengths[row], media_bytes[row] = at, size
        # The new length takes as many bytes as the old one, which a varint may.
        for index in range(1, first):
            data[index] = (at - first) >> 7 * (index - 1) & 0x7F | (
                0x80 if index < first - 1 else 0
            )
    return True
