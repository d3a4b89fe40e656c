"""Arrays whose memory is used again, once nobody can see them.

Fresh memory costs a page fault for every page, which is more than decoding audio costs.
"""

import contextlib
import math
import mmap
import weakref
from collections import defaultdict, deque
from typing import Any

import numpy as np

_LEAST_BYTES = 1 << 20  # Below this, the allocator reuses memory by itself.


def _new_block(size: int) -> mmap.mmap:
    """Straight from the system, which gets it back. A page that is never written costs nothing.

    It begins at a page's edge, so TensorFlow and JAX take its arrays without a copy.
    """
    block = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with contextlib.suppress(AttributeError, OSError):  # Only Linux has them.
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


class Buffers:
    """It takes no lock, so any thread and any forked child may use it."""

    def __init__(self, spare: int) -> None:
        """At most `spare` unused blocks are kept for each purpose."""
        self._spare = spare
        self._free: dict[str, deque[mmap.mmap]] = defaultdict(lambda: deque(maxlen=spare))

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
        if block is None or not size <= len(block) <= 4 * size:
            block = _new_block(size + size // 4)  # The next batch may be longer.
        # Every view refers to the array that was made from the block, and so keeps it alive.
        lent = np.frombuffer(block, dtype, math.prod(shape))
        weakref.finalize(lent, free.append, block).atexit = False
        return lent.reshape(shape)
