"""Calls from tf.data's threads into Python, which must be over before the interpreter ends.

A thread that asks for the GIL after that is ended, and its iterator then waits for it for ever.
"""

import atexit
import contextlib
import ctypes
import mmap
import os
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_M_TRIM_THRESHOLD = -1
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


def keep_no_free_memory() -> None:
    """Has glibc return freed memory at once from now on, as `Dataset.from_generator` does."""
    with contextlib.suppress(AttributeError, TypeError):  # Other systems have no such call.
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 << 10)


def numpy_function(function: Callable[..., Any], arguments: Sequence[Any], types: Any) -> Any:
    return tf.numpy_function(_calling()(function), arguments, types)


def generated(
    generate: Callable[..., Iterator[Any]], arguments: Sequence[Any], types: Any, count: Any
) -> Any:
    """The `count` items of `generate(*arguments)`, as a dataset of unknown shapes.

    `Dataset.from_generator` makes the process's allocator return all free memory at once, for
    good. Every batch then costs its page faults, which is a fifth of the time to read photos.
    """
    running: dict[int, Iterator[Any]] = {}

    def begin(*values: Any) -> np.ndarray:
        # TensorFlow takes an aligned array without a copy, and lets go of it with the iterator.
        handle = np.frombuffer(mmap.mmap(-1, 8), np.int64)
        handle[0] = key = id(handle)
        running[key] = generate(*values)
        weakref.finalize(handle, running.pop, key).atexit = False
        return handle

    def advance(handle: np.ndarray) -> Any:
        return next(running[int(handle[0])])

    def items(_: Any) -> Any:
        handle = numpy_function(begin, arguments, tf.int64)
        return tf.data.Dataset.range(count).map(lambda _: numpy_function(advance, [handle], types))

    return tf.data.Dataset.range(1).flat_map(items)
