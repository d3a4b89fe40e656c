"""Indexed order in tf.data: the engine makes each batch, between TensorFlow's own operations.

TensorFlow draws the crops, as it does in the other order. They depend on the pictures' sizes, so
the engine is called twice. What it holds between the calls waits under a ticket.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..arrays.indexed import open_indexed
from ..arrays.remote import RemoteSource
from ..format.transform import Batch
from ..metadata import Metadata
from ..ops.crops import DRAWS, draw_crops
from ..request import Request
from .callbacks import generated, numpy_function
from .decode import decode_batch

_NO_TICKET = -1


class Indexed:
    def __init__(self, data: Metadata, request: Request, batch_size: int | None) -> None:
        self._request = request
        self._engine, self._schedule, self.budget = open_indexed(data, request, batch_size)
        self._held: dict[int, Any] = {}
        self._tickets = itertools.count()

    def _hold(self, value: Any) -> np.int64:
        ticket = next(self._tickets)
        self._held[ticket] = value
        return np.int64(ticket)

    def steps(self, first: Any, stop: Any) -> Any:
        """A dataset of (step, the ticket of its fetch), which `decode` takes."""
        steps = tf.data.Dataset.range(first, stop)
        if not isinstance(self._engine.source, RemoteSource):
            none = tf.data.Dataset.from_tensors(np.int64(_NO_TICKET)).repeat()
            return tf.data.Dataset.zip(steps, none)

        def fetch(first: int, stop: int) -> Iterator[np.int64]:
            tickets: deque[np.int64] = deque(maxlen=self.budget.batches_ahead + 1)
            try:
                for step, fetch in self._engine.ahead(range(first, stop), self._schedule.numbers):
                    tickets.append(self._hold(fetch))
                    if step + 1 == stop:
                        break
                    yield tickets[-1]
            except GeneratorExit:  # The iterator was dropped, and may not have taken the last.
                for ticket in tickets:
                    self._held.pop(int(ticket), None)
                raise
            yield tickets[-1]

        span = [tf.convert_to_tensor(end, tf.int64) for end in (first, stop)]
        tickets = generated(fetch, span, tf.int64, span[1] - span[0])
        return tf.data.Dataset.zip(steps, tickets)

    def _parse(self, step: np.ndarray, ticket: np.ndarray) -> Any:
        fetch = self._held.pop(int(ticket), None)
        return self._engine.parse(fetch or self._schedule.numbers(int(step)))

    def decode(
        self, step: Any, ticket: Any, count: int | None, draw: Callable[[Any], Any]
    ) -> tuple[Batch, Any]:
        """A batch of `count`, and how many are not padding. `draw` gives the draws of crops."""
        specs = _batch_specs(self._request, count)

        def flat(step: np.ndarray, batch: Batch) -> list[Any]:
            return [np.int64(self._schedule.count_valid(int(step))), *(batch[n] for n in specs)]

        def whole(step: np.ndarray, ticket: np.ndarray) -> list[Any]:
            return flat(step, self._engine.fill(self._parse(step, ticket)))

        def first_half(step: np.ndarray, ticket: np.ndarray) -> list[Any]:
            parsed = self._parse(step, ticket)
            return [self._hold(parsed), parsed.sizes_px]

        def second_half(step: np.ndarray, ticket: np.ndarray, crops: np.ndarray) -> list[Any]:
            return flat(step, self._engine.fill(self._held.pop(int(ticket)), crops))

        types = [tf.int64, *(spec.dtype for spec in specs.values())]
        if self._request.is_cropped:
            ticket, sizes = numpy_function(first_half, [step, ticket], [tf.int64] * 2)
            sizes = tf.ensure_shape(sizes, [None, 2])
            crops = draw_crops(tf, tf.cast, self._request, sizes, draw(tf.shape(sizes)[0]))
            results = numpy_function(second_half, [step, ticket, crops], types)
        else:
            results = numpy_function(whole, [step, ticket], types)
        valid, *values = tf.nest.flatten(results)
        pairs = zip(specs.items(), values, strict=True)
        return {name: tf.ensure_shape(value, spec.shape) for (name, spec), value in pairs}, valid


def _batch_specs(request: Request, count: int | None) -> dict[str, Any]:
    """The types and shapes that the other order's decoding gives, from tracing it."""
    with tf.Graph().as_default():
        records = tf.compat.v1.placeholder(tf.string, [count])
        draws = tf.compat.v1.placeholder(tf.float32, [None, DRAWS])
        batch = decode_batch(request, records, draws)
    return {name: tf.TensorSpec(value.shape, value.dtype) for name, value in batch.items()}
