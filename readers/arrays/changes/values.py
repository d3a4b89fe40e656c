"""Between the spans of a batch and the arrays of each record."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...format.example import packed_ints
from ...format.features import Feature
from ..columns import Spans, require
from ..compiled import memory_at

Values = dict[str, np.ndarray]
"""A record's features as they are stored. A picture is the bytes of its file, or of its pixels."""


def _column(name: str, feature: Feature, spans: Spans) -> list[np.ndarray]:
    if feature.list_kind == "int":
        padded, counts = spans.ints(int(spans.sizes.max()))
        return [row[:count] for row, count in zip(padded, counts.tolist(), strict=True)]
    dtype, shape = "uint8", [-1]
    if feature.form != "picture":
        require(spans.sizes % feature.frame_bytes == 0, f"{name} ends in the middle of a value")
        dtype, shape = feature.dtype, [-1, *(feature.frame or [1])]
    places = zip(spans.addresses.tolist(), spans.sizes.tolist(), strict=True)
    return [
        np.frombuffer(memory_at(address, size) if size else b"", dtype).reshape(shape)
        for address, size in places
    ]


def values_of(features: Mapping[str, Feature], spans: Mapping[str, Spans]) -> list[Values]:
    """The arrays lie in the records' own memory, and must not be written to."""
    columns = [_column(name, feature, spans[name]) for name, feature in features.items()]
    return [dict(zip(features, row, strict=True)) for row in zip(*columns, strict=True)]


def spans_of(name: str, feature: Feature, rows: Sequence[Values]) -> Spans:
    """`rows` then hold the memory that the spans point to."""
    for values in rows:
        if feature.list_kind == "int":
            values[name] = np.frombuffer(packed_ints(values[name].ravel().tolist()), np.uint8)
        else:
            values[name] = np.ascontiguousarray(values[name], feature.dtype)
    addresses = np.array([values[name].ctypes.data for values in rows], np.int64)
    return Spans(addresses, np.array([values[name].nbytes for values in rows], np.int64))
