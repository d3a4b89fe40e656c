"""What a disk or a store says of one file or folder."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(slots=True)
class Entry:
    name: str
    """Relative to the folder that was listed, with "/"."""
    is_folder: bool = False
    size_bytes: int = 0
    version: str = ""
    """A file's modification time or etag. For a folder, what it is once links are followed."""
    problem: str = ""
    """Why it cannot be read as a file: a broken link, a pipe."""


@dataclass(frozen=True)
class Stat:
    size_bytes: int
    version: str
    """Changes when the file is replaced: a generation, an ETag, or an inode and its times."""
    crc32c: int | None = None
    """Of the whole file, where the store keeps it."""


class Body(NamedTuple):
    """A store's response as it arrives. Only fsspec's event loop may read or close it."""

    read: Callable[..., Awaitable[bytes]]
    close: Callable[[], object]
    length: int
    version: str
