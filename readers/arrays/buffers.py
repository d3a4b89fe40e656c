"""Arrays whose memory is used again, once nobody can see them.

Fresh memory costs a page fault for every page, which is more than decoding audio costs.
"""

import contextlib
import math
import mmap
import weakref
from collections import deque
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


class _Unused(dict[str, deque[mmap.mmap]]):
    """Blocks by purpose. A plain dict takes no weak reference."""


class Buffers:
    """It takes no lock, so any thread and any forked child may use it.

    Unused blocks are kept only while some array is in use. TensorFlow never lets go of a Python
    function that a dataset has called, and so of its engine.
    """

    def __init__(self, spare: int) -> None:
        """At most `spare` unused blocks are kept for each purpose."""
        self._spare = spare
        self._unused = weakref.ref(_Unused())

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, (self._spare,)

    def empty(self, purpose: str, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _LEAST_BYTES:
            return np.empty(shape, dtype)
        if (unused := self._unused()) is None:
            self._unused = weakref.ref(unused := _Unused())
        free = unused.setdefault(purpose, deque(maxlen=self._spare))
        try:
            block = free.pop()
        except IndexError:
            block = None
        if block is None or not size <= len(block) <= 4 * size:
            block = _new_block(size + size // 4)  # The next batch may be longer.
        # Every view refers to the array that was made from the block, and so keeps it alive.
        lent = np.frombuffer(block, dtype, math.prod(shape))
        weakref.finalize(lent, lambda: unused[purpose].append(block)).atexit = False
        return lent.reshape(shape)
