"""The engine makes each batch, between TensorFlow's own operations.

TensorFlow draws the crops, as it does in a pure graph. They depend on the pictures' sizes, so
the engine is called twice. What it holds between the calls waits under a ticket.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..arrays.changes.draws import Occasion
from ..arrays.compiled import address_of
from ..arrays.decoder import Decoder, Parsed
from ..arrays.records import Records
from ..format.transform import Batch
from ..ops.crops import DRAWS, draw_crops
from ..request import Request
from .callbacks import numpy_function
from .decode import decode_batch


class InGraph:
    def __init__(self, request: Request, decoder: Decoder) -> None:
        self._request, self._decoder = request, decoder
        self._held: dict[int, Any] = {}
        self._tickets = itertools.count()

    def _hold(self, value: Any) -> np.int64:
        ticket = next(self._tickets)
        self._held[ticket] = value
        return np.int64(ticket)

    def _parse(self, *arguments: Any) -> Parsed:
        raise NotImplementedError

    def decode(
        self, arguments: Sequence[Any], count: int | None, draw: Callable[[Any], Any]
    ) -> tuple[Batch, Any]:
        """A batch of `count`, and how many are not padding. `draw` gives the draws of crops."""
        specs = _batch_specs(self._request, count)

        def fill(parsed: Parsed, crops: np.ndarray | None = None) -> list[Any]:
            batch = self._decoder.fill(parsed, crops)
            return [np.int64(parsed.valid), *(batch[name] for name in specs)]

        def whole(*values: Any) -> list[Any]:
            return fill(self._parse(*values))

        def first_half(*values: Any) -> list[Any]:
            parsed = self._parse(*values)
            return [self._hold(parsed), parsed.sizes_px]

        def second_half(ticket: np.ndarray, crops: np.ndarray) -> list[Any]:
            return fill(self._held.pop(int(ticket)), crops)

        types = [tf.int64, *(spec.dtype for spec in specs.values())]
        if self._request.is_cropped:
            ticket, sizes = numpy_function(first_half, arguments, [tf.int64] * 2)
            sizes = tf.ensure_shape(sizes, [None, 2])
            crops = draw_crops(tf, tf.cast, self._request, sizes, draw(tf.shape(sizes)[0]))
            results = numpy_function(second_half, [ticket, crops], types)
        else:
            results = numpy_function(whole, arguments, types)
        valid, *values = tf.nest.flatten(results)
        pairs = zip(specs.items(), values, strict=True)
        return {name: tf.ensure_shape(value, spec.shape) for (name, spec), value in pairs}, valid


class Streamed(InGraph):
    """Decodes the records of interleave order: (epoch, records, how many are not padding)."""

    def _parse(self, *arguments: Any) -> Parsed:
        epoch, records, valid = arguments
        addresses, lengths = (np.array([*map(f, records)], np.int64) for f in (address_of, len))
        found = Records(np.arange(len(records)), addresses, lengths, records)
        return self._decoder.find(found, Occasion(int(epoch), valid.item()))


def _batch_specs(request: Request, count: int | None) -> dict[str, Any]:
    """The types and shapes that a pure graph's decoding gives, from tracing it."""
    with tf.Graph().as_default():
        records = tf.compat.v1.placeholder(tf.string, [count])
        draws = tf.compat.v1.placeholder(tf.float32, [None, DRAWS])
        batch = decode_batch(request, records, draws)
    specs = {name: tf.TensorSpec(value.shape, value.dtype) for name, value in batch.items()}
    if request.mixed_target == "label":
        specs["label"] = tf.TensorSpec([count, len(request.manifest["classes"])], tf.float32)
    return specs
