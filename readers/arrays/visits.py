"""The epoch of `examples`, and how often each was drawn in it, shared with a loader's workers."""

import os
from multiprocessing.context import get_spawning_popen
from multiprocessing.heap import Arena
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from .compiled import compiled


@intrinsic
def _add_one(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        long = ir.IntType(64)
        counter = builder.inttoptr(arguments[0], long.as_pointer())
        return builder.atomic_rmw("add", counter, long(1), "monotonic")

    return numba.int64(numba.int64), generate


@compiled
def _take_ticket(address: int) -> int:
    """Atomic, so that no two workers get one number. A lock could be left held by a killed one."""
    return _add_one(address)


class Visits:
    """A forked or spawned child shares it, until it begins an epoch itself. A pickle is a copy."""

    def __init__(self, examples: int, epoch: int = 0) -> None:
        """With no `examples` to count, nothing is shared."""
        self._examples, self._owner = examples, 0
        self._memory: Arena | None = None
        self._values = np.zeros(1, np.int64)
        self.begin(epoch)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._memory and get_spawning_popen():
            return Visits, (0,), (self._examples, self._memory)
        return Visits, (self._examples, self.epoch)

    def __setstate__(self, state: tuple[int, Arena]) -> None:
        self._examples, self._memory = state
        self._values = np.frombuffer(self._memory.buffer, np.int64)

    @property
    def epoch(self) -> int:
        return int(self._values[-1])

    def begin(self, epoch: int) -> None:
        if self._examples and self._owner != os.getpid():
            # Not a RawArray: its memory goes to the next one while a child may still be using it.
            self.__setstate__((self._examples, Arena(8 * (self._examples + 1))))
            self._owner = os.getpid()
        elif self._examples:
            self._values[:-1] = 0
        self._values[-1] = epoch

    def count(self, position: int) -> int:
        """Notes a visit, and returns how many came before it."""
        return _take_ticket(self._values.ctypes.data + 8 * int(position)) if self._examples else 0
