"""The wire form of tf.train.Example, without protobuf.

An *entry* is one item of the `Features.feature` map, with its tag and length. Entries concatenate,
so a record is `example_header(len(entries)) + entries`, and media is never serialised twice.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from ..errors import DatasetError

Value = list[bytes] | list[int] | np.ndarray

# Tags of the length-delimited fields 1, 2 and 3, and of field 1 as a varint and as four bytes.
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A
_LONE_INT, _LONE_FLOAT = 0x08, 0x0D
_BYTES_LIST, _FLOAT_LIST, _INT_LIST = _FIRST, _SECOND, _THIRD
_ONE_BYTE = [bytes([value]) for value in range(128)]


def _varint(value: int) -> bytes:
    if value < 0x80:
        return _ONE_BYTE[value]
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _field_header(tag: int, length: int) -> bytes:
    return _ONE_BYTE[tag] + _varint(length)


@lru_cache(maxsize=4096)
def _entry_header(name: str, kind: int, length: int | None) -> bytes:
    """All of an entry that precedes its `length` bytes of values. None is an empty list."""
    header = b"" if length is None else _field_header(_FIRST, length)
    length = length or 0
    header = _field_header(kind, len(header) + length) + header
    header = _field_header(_SECOND, len(header) + length) + header
    key = name.encode()
    header = _field_header(_FIRST, len(key)) + key + header
    return _field_header(_FIRST, len(header) + length) + header


def bytes_entry(name: str, value: bytes) -> bytes:
    return _entry_header(name, _BYTES_LIST, len(value)) + value


def bytes_list_entry(name: str, values: Iterable[bytes]) -> bytes:
    content = b"".join([_field_header(_FIRST, len(value)) + value for value in values])
    key = name.encode()
    feature = _field_header(_BYTES_LIST, len(content)) + content
    entry = _field_header(_FIRST, len(key)) + key + _field_header(_SECOND, len(feature)) + feature
    return _field_header(_FIRST, len(entry)) + entry


def packed_ints(values: Iterable[int]) -> bytes:
    """Values are int64; those from 2**63 to 2**64 - 1 read back as negative."""
    return b"".join([_varint(int(value) & 0xFFFFFFFFFFFFFFFF) for value in values])


def ints_entry(name: str, values: Iterable[int]) -> bytes:
    packed = packed_ints(values)
    return _entry_header(name, _INT_LIST, len(packed) or None) + packed


def floats_entry(name: str, values: Iterable[float]) -> bytes:
    packed = np.asarray(values, "<f4").tobytes()
    return _entry_header(name, _FLOAT_LIST, len(packed) or None) + packed


def example_header(entries_length: int) -> bytes:
    return _field_header(_FIRST, entries_length)


def _malformed(cause: str) -> DatasetError:
    return DatasetError(f"a record is not a tf.train.Example: {cause}")


def _read_varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    value = shift = 0
    while at < end and shift < 70:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
        shift += 7
    raise _malformed("a number does not end")


def _fields(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yields each field's tag, and where its content starts and stops."""
    while at < end:
        tag = data[at]
        at += 1
        if tag >= 0x80:
            tag, at = _read_varint(data, at - 1, end)
        wire_type = tag & 7
        if wire_type == 2:
            if at < end and data[at] < 0x80:
                length, at = data[at], at + 1
            else:
                length, at = _read_varint(data, at, end)
            stop = at + length
        elif wire_type == 0:
            stop = _read_varint(data, at, end)[1]
        elif wire_type in (1, 5):
            stop = at + (8 if wire_type == 1 else 4)
        else:
            raise _malformed(f"unknown wire type {wire_type}")
        if stop > end:
            raise _malformed("a field runs past its end")
        yield tag, at, stop
        at = stop


def _read_ints(data: bytes, at: int, end: int) -> Iterator[int]:
    while at < end:
        value, at = _read_varint(data, at, end)
        yield ((value + 2**63) & 0xFFFFFFFFFFFFFFFF) - 2**63


def _decode_feature(data: bytes, at: int, end: int) -> Value:
    value: Value = []
    for kind, start, stop in _fields(data, at, end):
        items = _fields(data, start, stop)
        if kind == _BYTES_LIST:
            value = [data[a:b] for tag, a, b in items if tag == _FIRST]
        elif kind == _INT_LIST:
            runs = [(a, b) for tag, a, b in items if tag in (_FIRST, _LONE_INT)]
            value = [number for a, b in runs for number in _read_ints(data, a, b)]
        elif kind == _FLOAT_LIST:
            packed = b"".join([data[a:b] for tag, a, b in items if tag in (_FIRST, _LONE_FLOAT)])
            if len(packed) % 4:
                raise _malformed("a list of floats is cut short")
            value = np.frombuffer(packed, "<f4")
    return value


def _entries(data: bytes, at: int, end: int) -> Iterator[tuple[str, slice, int, int]]:
    """Yields each entry's name, its whole extent, and where its Feature starts and stops."""
    for tag, start, stop in _fields(data, at, end):
        if tag == _FIRST:
            key, feature = b"", (stop, stop)
            for part, a, b in _fields(data, start, stop):
                if part == _FIRST:
                    key = data[a:b]
                elif part == _SECOND:
                    feature = (a, b)
            try:
                name = key.decode()
            except UnicodeDecodeError:
                raise _malformed("a feature's name is not UTF-8") from None
            yield name, slice(at, stop), *feature
        at = stop


def _example_entries(record: bytes) -> Iterator[tuple[str, slice, int, int]]:
    for tag, start, stop in _fields(record, 0, len(record)):
        if tag == _FIRST:
            yield from _entries(record, start, stop)


def decode_entries(buffer: bytes) -> dict[str, Value]:
    data = bytes(buffer)
    return {name: _decode_feature(data, a, b) for name, _, a, b in _entries(data, 0, len(data))}


def decode_example(record: bytes, names: frozenset[str] | None = None) -> dict[str, Value]:
    """Lists of bytes or of ints, or float32 arrays, by name. `names` leaves the others out."""
    data = bytes(record)
    return {
        name: _decode_feature(data, a, b)
        for name, _, a, b in _example_entries(data)
        if names is None or name in names
    }


def locate_values(record: bytes) -> dict[str, tuple[str, list[tuple[int, int]]]]:
    """By name: "bytes", "floats" or "ints", and where each value or packed run of them lies."""
    kinds = {_BYTES_LIST: "bytes", _FLOAT_LIST: "floats", _INT_LIST: "ints"}
    return {
        name: (kinds[kind], [(a, b) for _, a, b in _fields(record, start, stop)])
        for name, _, at, end in _example_entries(record)
        for kind, start, stop in _fields(record, at, end)
        if kind in kinds
    }


def split_entries(record: bytes) -> dict[str, bytes]:
    """The raw entries of a record by name, in stored order."""
    data = bytes(record)
    return {name: data[extent] for name, extent, _, _ in _example_entries(data)}
