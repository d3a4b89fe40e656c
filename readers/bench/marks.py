"""Notes, inside a tf.data graph, when each stage works."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .results import STAGES, Span
from .timing import MADE


class Marks:
    """The times go into a queue, since a call to Python would take longer than most stages."""

    def __init__(self) -> None:
        self._queue = tf.queue.FIFOQueue(2**31 - 1, [tf.float64], [[3]])

    def call(self, stage: str, function: Callable[[Any], Any], value: Any) -> Any:
        start = _now_after(value)
        with tf.control_dependencies([start]):
            value = _copy(value)
        return self._end(stage, start, function(value))

    def pull(self, stage: str, dataset: Any) -> Any:
        """Marks the time that `dataset` takes to give each element."""
        clock = tf.data.Dataset.from_tensors(0).repeat().map(lambda _: tf.timestamp())
        return tf.data.Dataset.zip(clock, dataset).map(
            lambda start, value: self._end(stage, start, value)
        )

    def spans(self) -> list[Span]:
        """Those since the last call, in seconds of `time.time`."""
        found = self._queue.dequeue_many(self._queue.size()).numpy().tolist()
        return [Span(STAGES[int(stage)], start, end) for stage, start, end in found]

    def _end(self, stage: str, start: Any, value: Any) -> Any:
        mark = tf.stack([tf.constant(STAGES.index(stage), tf.float64), start, _now_after(value)])
        with tf.control_dependencies([self._queue.enqueue([mark])]):
            return _copy(value)


@tf.autograph.experimental.do_not_convert
def timestamp(batch: dict[str, Any], seed: Any = None) -> dict[str, Any]:
    """Adds the time at which the batch was finished. Fits the reader's `augment`."""
    return batch | {MADE: _now_after(batch)}


def _now_after(value: Any) -> Any:
    with tf.control_dependencies(tf.nest.flatten(value, expand_composites=True)):
        return tf.timestamp()


def _copy(value: Any) -> Any:
    return tf.nest.map_structure(tf.identity, value, expand_composites=True)
