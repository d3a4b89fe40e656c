"""Calls from tf.data's threads into Python, which must be over before the interpreter ends.

A thread that asks for the GIL after that is ended, and its iterator then waits for it for ever.
"""

import atexit
import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

_QUIET_S, _LONGEST_WAIT_S = 0.3, 30

_process = os.getpid()
_running: set[object] = set()
_last_ended = -_QUIET_S


@contextlib.contextmanager
def _calling() -> Iterator[None]:
    global _last_ended
    _running.add(call := object())
    try:
        yield
    finally:
        _last_ended = time.monotonic()
        _running.remove(call)


@atexit.register
def _wait_for_quiet() -> None:
    """An iterator that nobody reads stops calling once its buffers are full."""
    deadline = time.monotonic() + _LONGEST_WAIT_S * (os.getpid() == _process)
    while (now := time.monotonic()) < deadline and (_running or now < _last_ended + _QUIET_S):
        time.sleep(0.02)


def numpy_function(function: Callable[..., Any], arguments: Sequence[Any], types: Any) -> Any:
    return tf.numpy_function(_calling()(function), arguments, types)


def from_generator(
    generate: Callable[..., Iterator[Any]], arguments: Sequence[Any], signature: Any
) -> Any:
    def watched(*values: Any) -> Iterator[Any]:
        items = generate(*values)
        while (item := _calling()(next)(items, None)) is not None:
            yield item

    return tf.data.Dataset.from_generator(watched, args=arguments, output_signature=signature)
