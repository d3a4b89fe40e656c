"""Files on a mounted file system."""

import contextlib
import errno
import os
import shutil
import stat as modes
import uuid
from collections.abc import Iterator
from typing import BinaryIO

from .entry import Entry

# A failed write does not say to which file.
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def stat(path: str) -> Entry | None:
    name = os.path.basename(path)
    try:
        found = os.stat(path)
    except OSError as error:
        if os.path.islink(path):
            return Entry(name, problem=f"a link that leads nowhere ({error.strerror})")
        if isinstance(error, PermissionError):
            return Entry(name, problem=f"cannot be read ({error.strerror})")
        return None
    except ValueError:  # A NUL in the name.
        return None
    if modes.S_ISDIR(found.st_mode):
        return Entry(name, is_folder=True, version=f"{found.st_dev}:{found.st_ino}")
    if not modes.S_ISREG(found.st_mode):
        return Entry(name, problem="a pipe, socket or device, not a file")
    return Entry(name, size_bytes=found.st_size, version=str(found.st_mtime_ns))


def list_folder(path: str) -> list[Entry]:
    found = (stat(f"{path}/{name}") for name in sorted(os.listdir(path)))
    return [entry for entry in found if entry]


def list_names(path: str) -> tuple[list[str], list[str]]:
    folders: list[str] = []
    others: list[str] = []
    with os.scandir(path) as entries:
        for entry in entries:
            try:
                is_folder = entry.is_dir()
            except OSError:  # A link that leads to itself, or out of reach.
                is_folder = False
            (folders if is_folder else others).append(entry.name)
    return sorted(folders), sorted(others)


def list_tree(path: str) -> Iterator[Entry]:
    root = stat(path)
    if root and root.is_folder:
        yield from _walk(path, "", frozenset([root.version]))


def _walk(path: str, prefix: str, above: frozenset[str]) -> Iterator[Entry]:
    for entry in list_folder(path):
        if not entry.is_folder:
            entry.name = prefix + entry.name
            yield entry
        elif entry.version not in above:
            name = entry.name
            yield from _walk(f"{path}/{name}", f"{prefix}{name}/", above | {entry.version})


def read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def open_read(path: str) -> BinaryIO:
    return open(path, "rb")


@contextlib.contextmanager
def open_write(path: str, durable: bool) -> Iterator[BinaryIO]:
    folder, name = os.path.split(path)
    os.makedirs(folder, exist_ok=True)
    partial = f"{folder}/.{name}.{uuid.uuid4().hex[:12]}.partial"
    try:
        with open(partial, "wb", buffering=1 << 20) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException as error:
        remove(partial)
        if isinstance(error, OSError) and (
            error.filename == partial or (error.filename is None and error.errno in _WRITE_ERRORS)
        ):
            error.filename = path
        raise


def move(path: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.replace(path, target)


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def remove_tree(path: str) -> None:
    # Another attempt at this task may be removing the tree too, or still be writing into it.
    for _ in range(3):
        shutil.rmtree(path, ignore_errors=True)
        if not os.path.lexists(path):
            return
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(path)
