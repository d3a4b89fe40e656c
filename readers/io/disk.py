"""A disk as a dataset's store. It needs no fsspec, which comes with the stores' extras."""

import os
import stat
from collections.abc import Callable
from typing import Any, TypeVar

from . import local
from .entry import Stat
from .store import Store

T = TypeVar("T")


class Disk(Store):
    def _connect(self, options: dict[str, Any]) -> None:
        return None

    def head(self, url: str) -> Stat:
        if not stat.S_ISREG((found := os.stat(url)).st_mode):
            raise FileNotFoundError
        return Stat(found.st_size, f"{found.st_ino}/{found.st_mtime}/{found.st_ctime}")

    def read(self, url: str, span: tuple[int, int] | None, version: str) -> bytes:
        if span is None:
            return local.read_bytes(url)
        with local.open_read(url) as file:
            file.seek(span[0])
            return file.read(span[1] - span[0])

    def send(self, url: str, request: Callable[[], T]) -> T:
        """Once: a disk would fail alike again, and its own error says why."""
        return request()
