"""Arrays whose memory is used again, once nobody can see them.

Fresh memory costs a page fault for every page, which is more than decoding audio costs.
"""

import math
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

_ALIGNMENT = 64  # TensorFlow and JAX take such arrays without a copy.
_LEAST_BYTES = 128 << 10  # Below this, the allocator reuses memory by itself.


class Buffers:
    """It takes no lock, so any thread and any forked child may use it."""

    def __init__(self, spare: int) -> None:
        """At most `spare` unused blocks are kept for each purpose."""
        self._spare = spare
        self._free: dict[str, deque[np.ndarray]] = defaultdict(lambda: deque(maxlen=spare))

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, (self._spare,)

    def empty(self, purpose: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _LEAST_BYTES:
            return np.empty(shape, dtype)
        free = self._free[purpose]
        try:
            block = free.pop()
        except IndexError:
            block = None
        if block is None or not size + _ALIGNMENT <= len(block) <= 4 * size:
            # With room for the next batch to be longer. A page that is never written is free.
            block = np.empty(size + size // 4, np.uint8)
        start = -block.ctypes.data % _ALIGNMENT
        # A view of a view refers to the first array that is not one. The memoryview stops that
        # chain here, so whatever sees this memory keeps `lent` alive.
        lent = np.frombuffer(block.data, dtype, math.prod(shape), start)
        weakref.finalize(lent, free.append, block).atexit = False
        return lent.reshape(shape)
