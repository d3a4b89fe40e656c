"""Indexed order in tf.data."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..arrays.changes.draws import Occasion
from ..arrays.decoder import Parsed
from ..arrays.indexed import open_indexed
from ..arrays.remote import RemoteSource
from ..metadata import Metadata
from ..request import Request
from .callbacks import generated
from .engine import InGraph

_NO_TICKET = -1


class Indexed(InGraph):
    def __init__(self, data: Metadata, request: Request, batch_size: int | None) -> None:
        self._engine, self._schedule, self.budget = open_indexed(data, request, batch_size)
        super().__init__(request, self._engine)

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

    def _parse(self, *arguments: Any) -> Parsed:
        step, ticket = map(int, arguments)
        fetch, picks = self._held.pop(ticket, None), self._schedule.picks(step)
        return self._engine.parse(fetch or picks.numbers, Occasion.of(picks, self._request.options))
