"""A dataset's folder, as the reader needs it: on a disk, or in any store that fsspec knows."""

import contextlib
import errno
import io
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

from ..errors import DatasetError, OptionError, StoreError
from ..forks import PerProcess
from .disk import Disk
from .entry import Stat
from .gcs import Gcs
from .s3 import S3
from .store import REQUESTS_AT_ONCE, Store

T = TypeVar("T")

_MAX_BLOCK_BYTES = 4 << 20
_STORES = {"s3": S3, "gs": Gcs, "gcs": Gcs}

_requests = PerProcess(lambda: ThreadPoolExecutor(REQUESTS_AT_ONCE, "shardwright-requests"))
# Python would make every waiting request before it exits, and `atexit` runs only after that.
threading._register_atexit(  # type: ignore[attr-defined]
    lambda: _requests.get().shutdown(wait=False, cancel_futures=True)
)


class Folder:
    """Files by their names below `root`. It holds nothing open, so it can be forked and pickled."""

    def __init__(
        self, root: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
    ) -> None:
        root = os.fspath(root).removeprefix("file://")
        self.is_remote = "://" in root
        self.scheme = root.partition("://")[0] if self.is_remote else "file"
        self.root = (
            root.rstrip("/") if self.is_remote else os.path.abspath(os.path.expanduser(root))
        )
        if not isinstance(storage_options, Mapping | None):
            raise OptionError('storage_options should be a dict, such as {"anon": True}.')
        self.storage_options = dict(storage_options or {})
        if self.scheme in _STORES and "@" in root.split("/")[2]:
            raise DatasetError(
                f"A {self.scheme}:// URL must not hold credentials. Set them in the environment."
            )

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def is_plain_gcs(self) -> bool:
        """Whether Google's own service is read, with no more than the default credentials."""
        with self._store() as store:
            return isinstance(store, Gcs) and store.is_plain()

    def read_bytes(self, name: str) -> bytes:
        return self._request(name, None, "")

    def read_range(self, name: str, offset: int, length: int, version: str = "") -> bytes:
        """One request. The result is shorter than `length` only where the file ends.

        A store serves the given `version` or nothing. A disk serves what it has.
        """
        return self._request(name, (offset, offset + length), version) if length else b""

    def stat(self, name: str) -> Stat | None:
        """None if no file is there."""
        path = self.path(name)
        with self._store() as store, contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return store.send(path, lambda: store.head(path))
        return None

    def open(
        self, name: str, stat: Stat | None = None, offset: int = 0, buffer_bytes: int = 16 << 20
    ) -> BinaryIO:
        """For reading in order from `offset`.

        From a store, it is the version of `stat`, and about `buffer_bytes` are fetched ahead.
        """
        if not self.is_remote:
            file = open(self.path(name), "rb")  # noqa: SIM115
            file.seek(offset)
            return file
        if (stat := stat or self.stat(name)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file", self.path(name))
        return io.BufferedReader(_Blocks(self, name, stat, offset, buffer_bytes))

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Runs a function that makes requests, beside others. It must not wait for those."""
        return _requests.get().submit(function, *arguments)

    @contextlib.contextmanager
    def queue(self, at_once: int) -> Iterator[Callable[..., Future[Any]]]:
        """Gives a `submit` that runs no more than so many calls at once, also after the block."""
        if at_once >= REQUESTS_AT_ONCE:
            yield self.submit
            return
        lanes = ThreadPoolExecutor(max(1, at_once), "shardwright-queue")
        try:
            # Through the common threads, which refuse work once the program ends.
            yield lambda *call: lanes.submit(lambda: self.submit(*call).result())
        finally:
            lanes.shutdown(wait=False)

    def map(self, function: Callable[..., T], *items: Iterable[Any]) -> list[T]:
        """Side by side where each call has a store's latency."""
        return list((_requests.get().map if self.is_remote else map)(function, *items))

    @contextlib.contextmanager
    def _store(self) -> Iterator[Store]:
        kind = _STORES.get(self.scheme, Store) if self.is_remote else Disk
        try:
            yield kind(self.scheme, self.storage_options)
        except StoreError as error:
            raise DatasetError(str(error)) from None

    def _request(self, name: str, span: tuple[int, int] | None, version: str) -> bytes:
        path = self.path(name)

        def read_or_explain() -> bytes:
            try:
                return store.read(path, span, version)
            except Exception as error:
                is_refusal = isinstance(store.translate(error), PermissionError)
                if is_refusal or not (self.is_remote and span and (now := self.stat(name))):
                    raise
                if version and now.version != version:
                    raise StoreError(
                        f"{path}: it was replaced while being read. "
                        "Open the dataset again once nothing writes to it."
                    ) from None
                # Stores refuse a range that starts past the end, where a disk gives nothing.
                if span[0] >= now.size_bytes:
                    return b""
                raise

        with self._store() as store:
            return store.send(path, read_or_explain)


class _Blocks(io.RawIOBase):
    """An object, as ranges that are fetched ahead. No connection waits for the reader."""

    def __init__(self, folder: Folder, name: str, stat: Stat, offset: int, room: int) -> None:
        size = max(1, min(_MAX_BLOCK_BYTES, room // 2))
        self._requests = (
            folder.submit(folder.read_range, name, at, size, stat.version)
            for at in range(offset, stat.size_bytes, size)
        )
        self._block, self._process = memoryview(b""), os.getpid()
        self._ahead: deque[Future[bytes]] = deque()
        for _ in range(max(1, room // size - 1)):
            self._fetch_another()

    def _fetch_another(self) -> None:
        if request := next(self._requests, None):
            self._ahead.append(request)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._block and self._ahead:
            self._block = memoryview(self._ahead.popleft().result())
            self._fetch_another()
        count = min(len(buffer), len(self._block))
        buffer[:count], self._block = self._block[:count], self._block[count:]
        return count

    def close(self) -> None:
        # In a forked child, a request's lock may be held for ever.
        while self._ahead and os.getpid() == self._process:
            self._ahead.pop().cancel()
        super().close()
