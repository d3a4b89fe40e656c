"""Keeps copying off the thread that launches the steps."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetch(items: Iterator[T], depth: int = 2) -> Generator[T, None, None]:
    """Draws up to `depth` items ahead, on one thread. No item may be None."""

    def draw() -> T | None:
        return next(items, None)

    pool = ThreadPoolExecutor(1, thread_name_prefix="prefetch")
    try:
        ahead = deque(pool.submit(draw) for _ in range(depth))
        while (item := ahead.popleft().result()) is not None:
            ahead.append(pool.submit(draw))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
