"""The features that are not pictures, from their spans to arrays."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..request import Request
from .buffers import Buffers
from .fields import FLOAT16, FLOAT32, PCM16, decode_floats, decode_ints

Scaling = tuple[np.ndarray, np.ndarray]
_ENCODINGS = {"int16": PCM16, "float16": FLOAT16, "float32": FLOAT32}
UNSCALED: Scaling = (np.empty(0, np.float32), np.empty(0, np.float32))


class Misfit(Exception):
    """A record that does not hold what the manifest describes."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def require(fits: Any, cause: str) -> None:
    """`fits` has a truth value for each record."""
    if not fits.all():
        raise Misfit(int(fits.argmin()), cause)


@dataclass(frozen=True)
class Spans:
    """Where each record has one feature's values. An absent feature has the size 0."""

    addresses: np.ndarray
    sizes: np.ndarray

    def ints(self, width: int, missing: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The first `width` of each record, and how many each has."""
        values = np.full((len(self.sizes), width), missing, np.int64)
        return values, decode_ints(self.addresses, self.sizes, values)


def _padded_length(longest: int, boundaries: Sequence[int]) -> int:
    """The next boundary, or past the last one, its next multiple."""
    if not boundaries:
        return longest
    return next((b for b in boundaries if b >= longest), longest + -longest % boundaries[-1])


def _width(request: Request, name: str, lengths: np.ndarray) -> int:
    if (fixed := request.fixed_lengths[name]) is not None:
        require(lengths == fixed, f"{name} should have the length {fixed}")
    return _padded_length(int(lengths.max()), request.boundaries(name))


def _floats(
    request: Request, name: str, spans: Spans, scaling: Scaling, buffers: Buffers
) -> tuple[np.ndarray, np.ndarray]:
    feature = request.features[name]
    values, frame, encoding = feature.channels, feature.frame, _ENCODINGS[feature.dtype]
    lengths, spare = np.divmod(spans.sizes, feature.frame_bytes)
    require(spare == 0, f"{name} ends in the middle of a frame")
    width = _width(request, name, lengths)
    out = buffers.empty(name, (len(lengths), width * values), np.float32)
    decode_floats(spans.addresses, lengths * values, encoding, scaling, out)
    return out.reshape(len(lengths), width, *frame), lengths.astype(np.int32)


def _multi_hot(spans: Spans, classes: int) -> np.ndarray:
    labels, _ = spans.ints(int(spans.sizes.max()), -1)
    require((labels < classes).all(axis=1), "a label is past the last class")
    hot = np.zeros((len(labels), classes), np.float32)
    hot[np.nonzero(labels >= 0)[0], labels[labels >= 0]] = 1
    return hot


def decode_column(
    request: Request, name: str, spans: Spans, scaling: Scaling, buffers: Buffers
) -> tuple[np.ndarray, Any]:
    """A feature of the batch, and its lengths or presence if it has any. Strings are bytes."""
    feature = request.features[name]
    match feature.form, feature.dtype:
        case "set", _:
            return _multi_hot(spans, len(request.manifest["classes"])), None
        case "sequence", "int64":
            return spans.ints(_width(request, name, spans.ints(0)[1]))
        case "sequence", _:
            return _floats(request, name, spans, scaling, buffers)
        case _, "int64":
            values, counts = spans.ints(feature.channels, feature.stand_in or 0)
            return values.reshape(-1, *feature.frame), counts > 0
        case _, "string":
            texts = map(ctypes.string_at, spans.addresses.tolist(), spans.sizes.tolist())
            return np.array(list(texts), object), None
    present, out = spans.sizes >= 4, np.empty((len(spans.sizes), 1), np.float32)
    decode_floats(spans.addresses, present.astype(np.int64), FLOAT32, UNSCALED, out)
    return np.where(present, out[:, 0], np.float32(feature.stand_in)), None
