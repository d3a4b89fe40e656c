"""Arrays that take a pass over a dataset, kept in the user's cache folder.

A file there is only a copy. One that cannot be read is made again, and one that cannot be written
is done without. One that goes unused for 30 days is removed.
"""

import contextlib
import json
import os
import time
import uuid
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xxhash

Arrays = dict[str, np.ndarray]

_LAYOUT = 1  # Part of each file's name: raise it when what is kept changes its form or meaning.
_KEPT_FOR_S = 30 * 24 * 3600
# RuntimeError is for a home folder that is unknown, and for flags that damage set in an archive.
_UNREADABLE = (OSError, EOFError, LookupError, RuntimeError, ValueError, zipfile.BadZipFile)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, however many processes write it."""
    temporary = f"{path}.{uuid.uuid4().hex}.tmp"
    try:
        with open(temporary, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(temporary)


def pack_texts(texts: Sequence[str]) -> np.ndarray:
    return np.frombuffer(json.dumps(texts).encode(), np.uint8)


def unpack_texts(packed: np.ndarray) -> list[str]:
    return json.loads(packed.tobytes())


def _folder() -> Path:
    if own := os.environ.get("SHARDWRIGHT_COLUMNS"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "shardwright/columns")


def _load(path: Path) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        # NumPy stops where an array's header says that it ends, and so could miss its checksum.
        if archive.testzip():
            raise zipfile.BadZipFile
    with np.load(path) as stored:
        names = unpack_texts(stored["arr_0"])
        arrays = {name: stored[f"arr_{n}"] for n, name in enumerate(names, 1)}
    with contextlib.suppress(OSError):
        path.touch()
    return arrays


def _save(path: Path, arrays: Arrays) -> None:
    # Kept columns may be private.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(str(path)) as file:
        np.savez(file, pack_texts(list(arrays)), *arrays.values())
    for other in path.parent.glob("[0-9a-f]" * 32 + ".npz*"):
        if other.stat().st_mtime < time.time() - _KEPT_FOR_S:
            other.unlink()


def remembered(key: Any, make: Callable[[], Arrays]) -> Arrays:
    """`key` is plain data that names all that the result depends on."""
    name = xxhash.xxh3_128_hexdigest(json.dumps([_LAYOUT, key]).encode()) + ".npz"
    with contextlib.suppress(*_UNREADABLE):
        return _load(_folder() / name)
    arrays = make()
    with contextlib.suppress(OSError, RuntimeError):
        _save(_folder() / name, arrays)
    return arrays
