"""Hints that keep a disk busy, and the page cache for what will be read. None changes a result.

What the disk has taken of a shard leaves the cache, so that shards do not crowd out the packs that
are still to be read. The first epoch after a build therefore comes mostly from the disk.
"""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, TypeVar

T = TypeVar("T")
Span = tuple[str, int, int]
"""A path, an offset and a length."""

_GROUP = 32
_MOST_BYTES = 4 << 20


def hint_ahead(items: Iterable[T], span_of: Callable[[T], Span | None]) -> Iterator[T]:
    """Yields `items`, having asked the kernel to fetch their spans, a group at a time.

    A hint costs as much as reading a cached clip, so none is given until the disk has been needed.
    """
    rest, blocks = iter(items), _blocks_read()
    while group := list(itertools.islice(rest, _GROUP)):
        before, blocks = blocks, _blocks_read()
        if blocks > before and hasattr(os, "posix_fadvise"):
            for span in filter(None, map(span_of, group)):
                _hint(*span)
        yield from group


def write_behind(file: BinaryIO) -> None:
    """Has the disk begin on what `file` holds so far, and frees the pages that it has taken."""
    if hasattr(os, "posix_fadvise"):
        # The `sync` that must follow reports any failure.
        with contextlib.suppress(OSError):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _blocks_read() -> int:
    import resource  # Windows has none, and imports this module to read a recipe.

    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def _hint(path: str, offset: int, length: int) -> None:
    # Whatever is wrong with the file, reading it will say.
    with contextlib.suppress(OSError, ValueError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            os.posix_fadvise(descriptor, offset, min(length, _MOST_BYTES), os.POSIX_FADV_WILLNEED)
        finally:
            os.close(descriptor)
