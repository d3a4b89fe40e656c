"""Objects in a store, made to look like the files and folders of `local`."""

import contextlib
import io
import itertools
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, TypeVar, cast

from beam_jobs.errors import BuildError
from beam_jobs.storage.clients import client, send, split
from beam_jobs.storage.entry import Entry
from beam_jobs.storage.store import Store
from beam_jobs.storage.streamed_file import Body, StreamedFile, buffered
from beam_jobs.storage.threads import in_parallel, map_ahead

T = TypeVar("T")

PAGE_SIZE = 1000
# Up to this size a file is held in memory, where seeks are free. A larger one is streamed.
SMALL_BYTES = 8 << 20


class _Fetched(threading.local):
    """What `read_ahead` holds for the item that this thread is working on."""

    def __init__(self) -> None:
        self.files: dict[str, bytes | None] = {}


_fetched = _Fetched()


def stat(path: str) -> Entry | None:
    _, bucket, key = split(path)
    name = path.rpartition("/")[2]
    if key:
        with contextlib.suppress(FileNotFoundError):
            found = send(path, lambda store: store.head(bucket, key))
            return Entry(name, size_bytes=found.size_bytes, version=found.version)
    if next(_list(path, flat=True, page_size=1), None) or not key:
        return Entry(name, is_folder=True, version=path)
    return None


def list_folder(path: str) -> list[Entry]:
    entries = []
    for entry in _list(path, flat=False):
        if entry.is_folder:
            # A key with "//" in it lies in a folder whose name is empty.
            entry.name = entry.name.removesuffix("/")
            entry.version = f"{path}/{entry.name}"
            entries.append(entry)
        elif entry.name:
            entries.append(entry)
    return sorted(entries, key=lambda entry: entry.name)


def list_names(path: str) -> tuple[list[str], list[str]]:
    entries = list_folder(path)
    folders = [entry.name for entry in entries if entry.is_folder]
    return folders, [entry.name for entry in entries if not entry.is_folder]


def list_tree(path: str) -> Iterator[Entry]:
    # Consoles mark a folder with an empty object whose key ends in "/".
    return (entry for entry in _list(path, flat=True) if entry.name and entry.name[-1] != "/")


def _list(path: str, *, flat: bool, page_size: int | None = None) -> Iterator[Entry]:
    _, bucket, key = split(path)
    prefix = f"{key}/" if key else ""
    token = None

    def next_page(store: Store) -> tuple[list[Entry], str | None]:
        return store.list_page(bucket, prefix, flat=flat, token=token, limit=page_size or PAGE_SIZE)

    while True:
        entries, token = send(path, next_page)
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
    found = _start(path) if content is None else content
    if isinstance(found, bytes):
        return io.BytesIO(found)
    scheme, bucket, key = split(path)

    def request(offset: int) -> Body:
        return client(scheme).get(bucket, key, offset)

    def retrying(read: Callable[[], bytes]) -> bytes:
        return send(path, lambda _: read())

    return buffered(StreamedFile(path, found, request, retrying, BuildError))


def _start(path: str) -> bytes | Body:
    """All of a small file, or the beginning of a response for a large one."""
    _, bucket, key = split(path)

    def request(store: Store) -> bytes | Body:
        body = store.get(bucket, key, 0)
        if body.size_bytes > SMALL_BYTES:
            return body
        try:
            content = b"".join(iter(lambda: body.read(body.size_bytes + 1), b""))
        finally:
            body.close()
        if len(content) != body.size_bytes:
            raise ConnectionError("the response ended early")
        return content

    return send(path, request)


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
        found = _start(path)
    except OSError:
        return None
    if isinstance(found, bytes):
        return found
    found.close()
    return None


@contextlib.contextmanager
def open_write(path: str, durable: bool) -> Iterator[BinaryIO]:
    # Kept here until it is whole, so that a failed upload can be repeated.
    with tempfile.SpooledTemporaryFile(2 * SMALL_BYTES) as spool:
        file = cast(BinaryIO, spool)
        yield file
        upload(file, path)


def upload(file: BinaryIO, path: str) -> None:
    _, bucket, key = split(path)
    size_bytes = file.seek(0, os.SEEK_END)

    def request(store: Store) -> None:
        file.seek(0)
        store.put(bucket, key, file, size_bytes)

    send(path, request)


def copy(path: str, target: str) -> None:
    scheme, bucket, key = split(path)
    to_scheme, to_bucket, to_key = split(target)
    if scheme == to_scheme:
        send(path, lambda store: store.copy(bucket, key, to_bucket, to_key))
        return
    with open_read(path) as source, open_write(target, False) as file:
        shutil.copyfileobj(source, file, 1 << 20)


def sync(path: str) -> None:
    """A store has made an object durable by the time it acknowledges it."""


def remove(path: str) -> None:
    _delete(path, [split(path)[2]])


def remove_tree(path: str) -> None:
    scheme, _, key = split(path)
    keys = iter([f"{key}/{entry.name}" if key else entry.name for entry in _list(path, flat=True)])
    size = client(scheme).delete_batch
    batches = iter(lambda: list(itertools.islice(keys, size)), [])
    in_parallel(lambda batch: _delete(path, batch), batches)


def _delete(path: str, keys: list[str]) -> None:
    bucket = split(path)[1]
    with contextlib.suppress(FileNotFoundError):
        send(path, lambda store: store.delete(bucket, keys))
