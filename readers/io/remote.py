"""A build's objects in a store, made to look like the files and folders of `local`."""

import contextlib
import io
import itertools
import math
import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import BinaryIO, TypeVar, cast

from ..errors import UnusableUrl
from ..forks import PerProcess
from .entry import Body, Entry
from .gcs import Gcs
from .s3 import S3
from .settings import Settings
from .store import Refused, answered
from .threads import in_parallel, map_ahead

T = TypeVar("T")

STORES: dict[str, type[S3 | Gcs]] = {"s3": S3, "gs": Gcs}
PAGE_SIZE = 1000
# Up to this size a file is held in memory, where seeks are free. A larger one is streamed.
SMALL_BYTES = 8 << 20


class _Fetched(threading.local):
    """What `read_ahead` holds for the item that this thread is working on."""

    def __init__(self) -> None:
        self.files: dict[str, bytes | None] = {}


_fetched = _Fetched()
_settings: Settings | None = None
_stores: PerProcess[dict[str, S3 | Gcs]] = PerProcess(dict)
_lock = PerProcess(threading.Lock)


def configure(settings: Settings | None) -> None:
    """Sets how this process's builds reach the stores; None leaves it to the environment."""
    global _settings
    with _lock.get():
        if settings != _settings:
            _settings = settings
            _stores.get().clear()
            answered.clear()


def split(url: str) -> tuple[str, str, str]:
    """The scheme, bucket and key."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    # Neither message repeats the URL, which may hold a password or a signature.
    if scheme not in STORES:
        raise UnusableUrl(
            f"{scheme}:// is not a place that a build can use. "
            "Give a local path, or a URL that starts with gs:// or s3://."
        )
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise UnusableUrl(
            f"A URL must be {scheme}://BUCKET/PATH, with no credentials, host or port in it. "
            "Give those by Beam's flags or in the environment."
        )
    return scheme, bucket, key


def _store(url: str) -> S3 | Gcs:
    scheme, stores = split(url)[0], _stores.get()
    with _lock.get():
        if scheme not in stores:
            options = (_settings or Settings.from_flags()).storage_options(scheme)
            stores[scheme] = STORES[scheme](scheme, options, for_build=True)
        return stores[scheme]


def stat(path: str) -> Entry | None:
    store, key, name = _store(path), split(path)[2], path.rpartition("/")[2]
    refusal = None
    try:
        if key:
            found = store.send(path, partial(store.head, path))
            return Entry(name, size_bytes=found.size_bytes, version=found.version)
    except FileNotFoundError:
        pass
    except Refused as error:
        refusal = error
    # A policy for "data/*" says nothing of "data" itself, which is then a folder or nothing.
    if next(_list(path, flat=True, page_size=1), None) or not key:
        return Entry(name, is_folder=True, version=path)
    if refusal and _can_list(path):
        raise refusal
    return None


def _can_list(path: str) -> bool:
    store, (_, bucket, key) = _store(path), split(path)
    with contextlib.suppress(Refused):
        return bool(store.send(path, partial(store.list_page, bucket, key, True, None, 1)))
    return False


def list_folder(path: str) -> list[Entry]:
    entries = [entry for entry in _list(path, flat=False) if entry.name]
    for entry in entries:
        if entry.is_folder:
            # A key with "//" in it lies in a folder whose name is empty.
            entry.name = entry.name.removesuffix("/")
            entry.version = f"{path}/{entry.name}"
    return sorted(entries, key=lambda entry: entry.name)


def list_names(path: str) -> tuple[list[str], list[str]]:
    entries = list_folder(path)
    folders = [entry.name for entry in entries if entry.is_folder]
    return folders, [entry.name for entry in entries if not entry.is_folder]


def list_tree(path: str) -> Iterator[Entry]:
    # Consoles mark a folder with an empty object whose key ends in "/".
    return (entry for entry in _list(path, flat=True) if entry.name and entry.name[-1] != "/")


def _list(path: str, *, flat: bool, page_size: int | None = None) -> Iterator[Entry]:
    """Page by page: fsspec would hold a whole listing, and begin it again after a failure."""
    store, (_, bucket, key) = _store(path), split(path)
    prefix, token = f"{key}/" if key else "", None
    while True:
        request = partial(store.list_page, bucket, prefix, flat, token, page_size or PAGE_SIZE)
        entries, token = store.send(path, request)
        for entry in entries:
            entry.name = entry.name.removeprefix(prefix)
            yield entry
        if not token:
            return


def read_bytes(path: str) -> bytes:
    with open_read(path) as file:
        return file.read()


def open_read(path: str) -> BinaryIO:
    content = _fetched.files.get(path)
    if content is None:
        content, body = _start(path)
        if content is None:
            from .streamed_file import StreamedFile

            return io.BufferedReader(StreamedFile(_store(path), path, body), 1 << 20)
    return io.BytesIO(content)


def read_with_version(path: str) -> tuple[bytes, str]:
    """A small object, and the version to give `write_if`."""
    content, body = _start(path, most_bytes=math.inf)
    return content or b"", body.version


def _start(path: str, most_bytes: float = SMALL_BYTES) -> tuple[bytes | None, Body]:
    """All of a small file. For a large one None, and the response is left open."""
    store = _store(path)

    async def request() -> tuple[bytes | None, Body]:
        if (body := await store.get(path)).length > most_bytes:
            return None, body
        with contextlib.closing(body):
            return await body.read(), body

    return store.send(path, partial(store.wait_for, request))


def read_ahead(items: Iterable[T], paths_of: Callable[[T], list[str]]) -> Iterator[T]:
    def fetch(item: T) -> tuple[T, dict[str, bytes | None]]:
        return item, {path: _small_file(path) for path in paths_of(item)}

    try:
        for item, _fetched.files in map_ahead(fetch, items):
            yield item
    finally:
        _fetched.files = {}


def _small_file(path: str) -> bytes | None:
    """None leaves the file, and any error about it, to whoever opens it."""
    try:
        content, body = _start(path)
    except OSError:
        return None
    if content is None:
        _store(path).hang_up(body)
    return content


@contextlib.contextmanager
def open_write(path: str, durable: bool) -> Iterator[BinaryIO]:
    # Kept here until it is whole, so that a failed upload can be repeated.
    with tempfile.NamedTemporaryFile() as file:
        yield cast(BinaryIO, file.file)
        file.flush()
        upload(file.name, path)


def upload(local_path: str, path: str) -> None:
    # What is wrong with the local file must not be taken for the store's answer.
    open(local_path, "rb").close()
    store = _store(path)
    store.send(path, partial(store.put, local_path, path))


def write_if(path: str, data: bytes, version: str) -> str | None:
    """Writes only if the object has that version, or with "" only if there is none.

    Returns the new version, or None if the store declined. It also declines the repeat of a
    write that it took, but whose answer was lost.
    """
    store = _store(path)
    with tempfile.NamedTemporaryFile(buffering=0) as file, contextlib.suppress(FileNotFoundError):
        file.write(data)
        return store.send(path, partial(store.put, file.name, path, version))
    return None


def copy(path: str, target: str) -> None:
    store = _store(path)
    store.send(path, partial(store.copy, path, target))


def sync(path: str) -> None:
    """A store has made an object durable by the time it acknowledges it."""


def remove(path: str) -> None:
    _delete(path, [split(path)[2]])


def remove_tree(path: str) -> None:
    key, size = split(path)[2], _store(path).delete_batch
    keys = iter([f"{key}/{entry.name}" if key else entry.name for entry in _list(path, flat=True)])
    in_parallel(partial(_delete, path), iter(lambda: list(itertools.islice(keys, size)), []))


def _delete(path: str, keys: list[str]) -> None:
    store = _store(path)
    with contextlib.suppress(FileNotFoundError):
        store.send(path, partial(store.delete, split(path)[1], keys))
