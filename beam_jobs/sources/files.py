"""Where a source's files are: on a disk or in a store, or also in a listing held in memory."""

import contextlib
import copy
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from beam_jobs.errors import Rejected
from beam_jobs.media.sniff import HEAD_BYTES, kind_of_name
from beam_jobs.members import Embedded, Place, Whole, open_file
from readers import io as storage
from readers.io import Entry


@dataclass(slots=True)
class File:
    name: str
    """Relative to the root, as the file system spells it."""
    path: str
    size_bytes: int = 0
    version: str = ""
    problem: str = ""
    member: Embedded | None = None

    def __str__(self) -> str:
        return self.name

    @classmethod
    def of(cls, name: str, path: str, entry: Entry) -> "File":
        member = entry.member if isinstance(entry, Packed) else None
        return cls(name, path, entry.size_bytes, entry.version, entry.problem, member)

    def place(self) -> Place:
        return self.member or Whole(self.path, self.version)


@dataclass(slots=True)
class Packed(Entry):
    """A member of an archive."""

    member: Embedded | None = None


@dataclass
class Archive:
    name: str
    """Relative to the root. Empty if it is the source itself."""
    is_tar: bool
    members: list[tuple[str, Packed]]
    """Each with its path in the archive."""


def kind_by_name(name: str, has_arrays: bool) -> str | None:
    """With `has_arrays`, which a deep `image.dtype` gives, a NumPy file is an image."""
    return "image" if has_arrays and name.lower().endswith(".npy") else kind_of_name(name)


def head_of(path: str, member: Embedded | None = None) -> bytes:
    """Nothing if the file cannot be read."""
    with contextlib.suppress(OSError, Rejected), open_file(path, member) as file:
        return file.read(HEAD_BYTES)
    return b""


class Files:
    """As `readers.io` finds them."""

    stat = staticmethod(storage.stat)
    list_folder = staticmethod(storage.list_folder)
    list_names = staticmethod(storage.list_names)

    @contextlib.contextmanager
    def remembering(self) -> Iterator["Files"]:
        """A copy that, within the block, lists each folder's names only once."""
        files: Any = copy.copy(self)
        files.list_names = functools.cache(self.list_names)
        try:
            yield files
        finally:
            del files.list_names

    def open(self, path: str) -> BinaryIO:
        return storage.open_read(path)

    def file(self, path: str, root: str) -> File:
        """Of one that was listed."""
        entry = self.stat(path) or Entry("", problem="no such file")
        return File.of(path.removeprefix(f"{root}/"), path, entry)


class Tree(Files):
    """What `root` holds once archives are opened or a glob is applied. Listings show no more."""

    def __init__(self, root: str, is_archive: bool = False) -> None:
        self.root, self._is_archive = root, is_archive
        self.archives: list[Archive] = []
        self.merged: list[str] = []
        """The archives whose media was put together as parts of one download."""
        self.strays: list[tuple[str, str]] = []
        """Members that have no place in it, each with the reason."""
        self._folders: dict[str, dict[str, Entry]] = {root: {}}

    def add(self, name: str, entry: Entry) -> bool:
        """False if that name is taken, or a file stands where it needs a folder."""
        folder, _, entry.name = f"{self.root}/{name}".rpartition("/")
        within = self._folder(folder)
        return within is not None and within.setdefault(entry.name, entry) is entry

    def _folder(self, path: str) -> dict[str, Entry] | None:
        if path not in self._folders:
            above, _, name = path.rpartition("/")
            if (within := self._folder(above)) is None or name in within:
                return None
            within[name], self._folders[path] = Entry(name, True, version=path), {}
        return self._folders[path]

    def has_folder(self, path: str) -> bool:
        return path in self._folders

    def _listed(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return self._folders.get(folder, {}).get(name)

    def _is_closed(self, path: str) -> bool:
        return self._is_archive and f"{path}/".startswith(f"{self.root}/")

    def stat(self, path: str) -> Entry | None:
        if path in self._folders:
            return Entry(path.rpartition("/")[2], True, version=path)
        return self._listed(path) or (None if self._is_closed(path) else storage.stat(path))

    def list_folder(self, path: str) -> list[Entry]:
        if path in self._folders:
            return [entry for _, entry in sorted(self._folders[path].items())]
        return [] if self._is_closed(path) else storage.list_folder(path)

    def list_names(self, path: str) -> tuple[list[str], list[str]]:
        entries = self.list_folder(path)
        return [e.name for e in entries if e.is_folder], [
            e.name for e in entries if not e.is_folder
        ]

    def open(self, path: str) -> BinaryIO:
        entry = self._listed(path)
        try:
            return open_file(path, entry.member if isinstance(entry, Packed) else None)
        except Rejected as error:
            raise OSError(0, str(error), path) from None


DISK = Files()
