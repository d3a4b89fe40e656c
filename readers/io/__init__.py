"""The one file layer: files by path or URL, on a disk or through fsspec in an object store.

The functions serve a build, and `Folder` serves the reader. Names are never patterns, and nothing
is decompressed by its suffix. A problem with one file is an `OSError`. A store that refuses or
keeps failing is a `StoreError`, and from `Folder` a `DatasetError`.
"""

import itertools
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, TypeVar

from . import local, page_cache, remote
from .entry import Entry as Entry
from .entry import Stat as Stat
from .folder import Folder as Folder
from .page_cache import hint_ahead as hint_ahead
from .remote import configure as configure
from .remote import read_with_version as read_with_version
from .remote import write_if as write_if
from .settings import Settings as Settings
from .threads import in_parallel as in_parallel
from .threads import map_ahead as map_ahead

T = TypeVar("T")

_SCHEME = re.compile("[A-Za-z][A-Za-z0-9+.-]*://")


def is_remote(path: str) -> bool:
    """Not so "train=s3://bucket", which is a source with its split."""
    return "://" in path and _SCHEME.match(path) is not None


def absolute(path: str | os.PathLike[str]) -> str:
    """The name that every worker can open, with no "/" at its end."""
    path = os.fspath(path).removeprefix("file://")
    if not is_remote(path):
        return os.path.abspath(os.path.expanduser(path))
    scheme, bucket, key = remote.split(path)
    if {".", ".."} & set(key.split("/")):
        key = posixpath.normpath(f"/{key}")[1:]
    return f"{scheme}://{bucket}/{key}".rstrip("/")


def _backend(path: str) -> Any:
    return remote if is_remote(path) else local


def stat(path: str) -> Entry | None:
    """None if nothing is there."""
    return _backend(path).stat(path)


def list_folder(path: str) -> list[Entry]:
    """The files and folders directly in `path`, by name. Links are followed."""
    return _backend(path).list_folder(path)


def list_names(path: str) -> tuple[list[str], list[str]]:
    """The sorted names of the folders in `path`, and of all else. On a disk, far quicker."""
    return _backend(path).list_names(path)


def list_tree(path: str) -> Iterator[Entry]:
    """Every file under `path`, at any depth, and no folders. Nothing if `path` is absent.

    In a store this takes one request for each 1,000 files, however many folders they are in.
    Local links are followed, except those that lead back to a folder above themselves.
    """
    return _backend(path).list_tree(path)


def read_bytes(path: str) -> bytes:
    return _backend(path).read_bytes(path)


def open_read(path: str) -> BinaryIO:
    """A seekable file. Close it: that raises a store's failure which a decoder has swallowed."""
    return _backend(path).open_read(path)


def read_ahead(items: Iterable[T], paths_of: Callable[[T], Iterable[str | None]]) -> Iterator[T]:
    """Yields `items` in order, while threads fetch the remote files of those to come.

    Until the next item is asked for, this thread reads the current one's small files from memory.
    """

    def remote_paths(item: T) -> list[str]:
        return [path for path in dict.fromkeys(paths_of(item)) if path and is_remote(path)]

    rest = iter(items)
    for item in rest:
        if remote_paths(item):
            yield from remote.read_ahead(itertools.chain([item], rest), remote_paths)
        else:
            yield item


def open_write(path: str, *, durable: bool = False) -> AbstractContextManager[BinaryIO]:
    """The file appears whole, when the block ends without an error. Folders are made as needed."""
    return _backend(path).open_write(path, durable)


def write_bytes(path: str, data: bytes, *, durable: bool = False) -> None:
    with open_write(path, durable=durable) as file:
        file.write(data)


def copy(path: str, target: str) -> None:
    """Replaces `target`. Within one store, no byte passes through this machine."""
    if is_remote(target) and not is_remote(path):
        remote.upload(path, target)
    elif is_remote(target) and remote.split(path)[0] == remote.split(target)[0]:
        remote.copy(path, target)
    else:
        with open_read(path) as source, open_write(target) as file:
            shutil.copyfileobj(source, file, 1 << 20)


def move(path: str, target: str) -> None:
    """Replaces `target`: by a rename on one disk, and else by a copy and a removal."""
    if is_remote(path) or is_remote(target):
        copy(path, target)
        remove(path)
    else:
        local.move(path, target)


def sync(path: str) -> None:
    """Waits until a file's content, or a folder's names, would survive a power cut."""
    _backend(path).sync(path)


def write_behind(path: str, file: BinaryIO) -> None:
    """For a growing file that this job will not read, and that `sync` is to find little left of."""
    if not is_remote(path):
        page_cache.write_behind(file)


def remove(path: str) -> None:
    """Removes a file, if it is there."""
    _backend(path).remove(path)


def remove_tree(path: str) -> None:
    """Removes a folder with all that is in it, if it is there."""
    _backend(path).remove_tree(path)
