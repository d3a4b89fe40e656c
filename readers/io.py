"""The one file layer: a folder on a disk or in an object store, through fsspec.

A file that is absent raises `FileNotFoundError` wherever it lives. A store that cannot be
reached or refuses access raises `DatasetError`.
"""

import base64
import contextlib
import errno
import functools
import inspect
import io
import os
import random
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar

from .errors import DatasetError, OptionError, unknown
from .forks import PerProcess

T = TypeVar("T")

REQUESTS_AT_ONCE = 64
_MAX_BLOCK_BYTES = 4 << 20
_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs"}
_ATTEMPTS = 4  # On top of those that s3fs and gcsfs make themselves.
_FIRST_WAIT_S = 0.2

_SECRET_WORDS = ("key", "secret", "token", "password", "username")
# The stores' classes pass these on to fsspec, so their signatures omit them.
_MORE_OPTIONS = ("use_listings_cache", "listings_expiry_time", "max_paths")
_DEFAULT_TOKENS = (None, "google_default", "cloud", "anon")

_clients: PerProcess[dict[int, Any]] = PerProcess(dict)
_requests = PerProcess(lambda: ThreadPoolExecutor(REQUESTS_AT_ONCE, "shardwright-requests"))
# Python would make every waiting request before it exits, and `atexit` runs only after that.
threading._register_atexit(  # type: ignore[attr-defined]
    lambda: _requests.get().shutdown(wait=False, cancel_futures=True)
)


def is_remote(path: str) -> bool:
    return "://" in path


@dataclass(frozen=True)
class Stat:
    size_bytes: int
    version: str
    """Changes when the file is replaced: a generation, an ETag, or an inode and its times."""
    crc32c: int | None
    """Of the whole file, where the store keeps it."""


class Folder:
    """Files by their names below `root`. It holds nothing open, so it can be forked and pickled."""

    def __init__(
        self, root: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
    ) -> None:
        root = os.fspath(root).removeprefix("file://")
        self.is_remote = is_remote(root)
        self.scheme = root.partition("://")[0] if self.is_remote else "file"
        self.root = (
            root.rstrip("/") if self.is_remote else os.path.abspath(os.path.expanduser(root))
        )
        if not isinstance(storage_options, Mapping | None):
            raise OptionError('storage_options should be a dict, such as {"anon": True}.')
        self.storage_options = dict(storage_options or {})
        if self.scheme in _EXTRAS and "@" in root.split("/")[2]:
            raise DatasetError(
                f"A {self.scheme}:// URL must not hold credentials. Set them in the environment."
            )

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def is_plain_gcs(self) -> bool:
        """Whether Google's own service is read, with no more than the default credentials."""
        client = self._client()
        return (
            client.storage_options.get("token") in _DEFAULT_TOKENS
            and not (client.requester_pays or client.session_kwargs)
            and client.base == "https://storage.googleapis.com/storage/v1/"
        )

    def read_bytes(self, name: str) -> bytes:
        return self._request(name, None, "")

    def read_range(self, name: str, offset: int, length: int, version: str = "") -> bytes:
        """One request. The result is shorter than `length` only where the file ends.

        A store serves the given `version` or nothing. A disk serves what it has.
        """
        return self._request(name, (offset, offset + length), version) if length else b""

    def stat(self, name: str) -> Stat | None:
        """None if no file is there."""
        client, path = self._client(), self.path(name)
        try:
            found = self._retrying(path, lambda: client.info(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        if found["type"] != "file":
            return None
        keys = ("generation", "ETag") if self.is_remote else ("ino", "mtime", "created")
        crc32c = found.get("crc32c")
        return Stat(
            int(found["size"]),
            "/".join(str(found[key]) for key in keys if found.get(key)),
            int.from_bytes(base64.b64decode(crc32c)) if crc32c else None,
        )

    def open(
        self, name: str, stat: Stat | None = None, offset: int = 0, buffer_bytes: int = 16 << 20
    ) -> BinaryIO:
        """For reading in order from `offset`.

        From a store, it is the version of `stat`, and about `buffer_bytes` are fetched ahead.
        """
        if not self.is_remote:
            file = self._client().open(self.path(name), "rb")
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

    def _client(self) -> Any:
        import fsspec

        try:
            if self.scheme not in _EXTRAS:
                return fsspec.filesystem(self.scheme, **self.storage_options)
            client = _store_client(self.scheme, self.storage_options)
        except ImportError as error:
            remedy = (
                f'Install shardwright with its extra: pip install ".[{_EXTRAS[self.scheme]}]"'
                if self.scheme in _EXTRAS
                else "Install fsspec's package for that store."
            )
            raise DatasetError(
                f"Reading {self.scheme}:// needs a package ({error}). {remedy}"
            ) from None
        except DatasetError:
            raise
        except Exception as error:  # Such as credentials that cannot be found or parsed.
            raise DatasetError(
                f"{self.scheme}:// cannot be opened ({self._told(error)})."
            ) from None
        # fsspec drops its clients in a forked child, whose finalisers would then wait for the
        # parent's event loop, or take its sockets out of it.
        return _clients.get().setdefault(id(client), client)

    def _told(self, error: Exception) -> str:
        """What an error says, without the secrets that its library may have quoted."""
        text = f"{type(error).__name__}: {error}"
        for secret in sorted(_secrets(self.storage_options), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def _request(self, name: str, span: tuple[int, int] | None, version: str) -> bytes:
        client, path = self._client(), self.path(name)
        start, end = span or (None, None)

        def get() -> bytes:
            if self.scheme == "s3":
                return _get_object(client, path, span, version)
            pin = {"generation": version} if version and self.scheme in _EXTRAS else {}
            return client.cat_file(path, start=start, end=end, **pin)

        def get_or_explain() -> bytes:
            try:
                return get()
            except Exception as error:
                if _is_refusal(error) or not (self.is_remote and span and (now := self.stat(name))):
                    raise
                if version and now.version != version:
                    raise DatasetError(
                        f"{path}: it was replaced while being read. "
                        "Open the dataset again once nothing writes to it."
                    ) from None
                # Stores refuse a range that starts past the end, where a disk gives nothing.
                if span[0] >= now.size_bytes:
                    return b""
                raise

        return self._retrying(path, get_or_explain)

    def _retrying(self, path: str, request: Callable[[], T]) -> T:
        if not self.is_remote:
            return request()
        for attempt in range(_ATTEMPTS):
            if attempt:
                time.sleep(_FIRST_WAIT_S * 2**attempt * random.uniform(0.5, 1))
            try:
                return request()
            except FileNotFoundError:
                raise FileNotFoundError(errno.ENOENT, "No such file", path) from None
            except (DatasetError, MemoryError):
                raise
            except Exception as error:  # Each store's library has error types of its own.
                cause = self._told(error)
                if _is_refusal(error):
                    raise DatasetError(
                        f"{path}: access was refused ({cause}). Give this process credentials "
                        "that may read it. A public or requester-pays bucket needs storage_options."
                    ) from None
        raise DatasetError(
            f"{path}: the store keeps failing ({cause}). Check its address, its state and any "
            "storage_options, then try again."
        )


def _is_refusal(error: Exception) -> bool:
    """gcsfs tells of one only by an error's code or its text."""
    return (
        isinstance(error, PermissionError)
        or "Credential" in type(error).__name__
        or getattr(error, "code", None) == 401
        or str(error).startswith(("Forbidden", "Bucket is requester pays"))
    )


def _secrets(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets(value)
        elif isinstance(value, str) and value not in _DEFAULT_TOKENS:
            if any(word in name for word in _SECRET_WORDS):
                yield from value.split()
            elif "@" in value and is_remote(value):
                yield value.partition("://")[2].rpartition("@")[0]


@functools.cache
def _option_names(store: Any) -> list[str]:
    return inspect.getfullargspec(store.__init__).args[1:]


def _store_client(scheme: str, given: Mapping[str, Any]) -> Any:
    """fsspec makes one for each process and set of options."""
    import fsspec

    # A cached listing would hide a dataset that was built or replaced since.
    options = {"use_listings_cache": False, **given, "skip_instance_cache": False}
    if scheme == "s3":
        store = fsspec.get_filesystem_class("s3")
        known = [*_option_names(store), "profile"]
        configured = fsspec.config.conf.get("s3", {}) | options
        pool = {"max_pool_connections": REQUESTS_AT_ONCE}
        options["config_kwargs"] = pool | (configured.get("config_kwargs") or {})
    else:
        # fsspec's own choice for gs:// also opens a gRPC channel. A forked child that frees it
        # waits for ever for the channel's thread.
        from gcsfs.core import GCSFileSystem as store  # type: ignore[no-redef]

        known = _option_names(store)
    # gcsfs would ignore a misspelt option, and so use other credentials than were meant.
    for name in given:
        if name not in known and name not in _MORE_OPTIONS:
            raise unknown(f"{scheme}:// storage option", name, known)
    return store(**options)


def _get_object(client: Any, path: str, span: tuple[int, int] | None, etag: str) -> bytes:
    """s3fs's `cat_file` takes no ETag, and asks for a whole file's size first."""
    from fsspec.asyn import sync

    bucket, _, key = path.removeprefix("s3://").partition("/")
    headers = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
    headers |= client.req_kw | ({"IfMatch": etag} if etag else {})

    async def get() -> bytes:
        response = await client._call_s3("get_object", Bucket=bucket, Key=key, **headers)
        with contextlib.closing(response["Body"]) as body:
            return await body.read()

    return sync(client.loop, get)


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
