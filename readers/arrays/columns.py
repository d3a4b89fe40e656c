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


def padded_length(longest: int, boundaries: Sequence[int]) -> int:
    """The next boundary, or past the last one, its next multiple."""
    if not boundaries:
        return longest
    return next((b for b in boundaries if b >= longest), longest + -longest % boundaries[-1])


def _width(request: Request, name: str, lengths: np.ndarray) -> int:
    if (fixed := request.fixed_lengths[name]) is not None:
        require(lengths == fixed, f"{name} should have the length {fixed}")
    return padded_length(int(lengths.max()), request.boundaries(name))


def _floats(
    request: Request, name: str, spans: Spans, scaling: Scaling, buffers: Buffers
) -> tuple[np.ndarray, np.ndarray]:
    feature = request.features[name]
    encoding = PCM16 if feature.get("encoding") == "pcm16" else FLOAT32
    frame = [feature["channels"]] if feature.get("channels", 1) > 1 else []
    if feature["type"] == "log_mel":
        encoding, frame = FLOAT16, [feature["bins"]]
    values = frame[0] if frame else 1
    lengths, spare = np.divmod(spans.sizes, values * (4 if encoding == FLOAT32 else 2))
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
    match request.features[name]["type"]:
        case "label":
            return spans.ints(1, -1)[0].ravel(), None
        case "labels":
            return _multi_hot(spans, len(request.manifest["classes"])), None
        case "int":
            values, counts = spans.ints(1)
            return values.ravel(), counts > 0
        case "shape":
            return spans.ints(3)[0], None
        case "list[int]":
            return spans.ints(_width(request, name, spans.ints(0)[1]))
        case "float":
            present, out = spans.sizes >= 4, np.empty((len(spans.sizes), 1), np.float32)
            decode_floats(spans.addresses, present.astype(np.int64), FLOAT32, UNSCALED, out)
            return np.where(present, out[:, 0], np.float32(np.nan)), None
        case "string":
            texts = map(ctypes.string_at, spans.addresses.tolist(), spans.sizes.tolist())
            return np.array(list(texts), object), None
    return _floats(request, name, spans, scaling, buffers)
