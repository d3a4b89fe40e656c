"""Small files that listing makes and workers need, such as the index of a gzip stream."""

import contextlib
import io
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, cast

from beam_jobs.members import Gunzipped, Place, Whole, gunzipping, outermost
from readers import io as storage

# The workers are idle until listing ends. Each thread costs about 60 MB.
_LISTING_THREADS = 2

_temporary: list[tempfile.TemporaryDirectory] = []


@dataclass(frozen=True)
class Scratch:
    folder: str = ""
    """In a build's work folder. Without one, they last as long as this process."""

    def _new_path(self) -> str:
        if not (self.folder or _temporary):
            _temporary.append(tempfile.TemporaryDirectory(prefix="shardwright-"))
        return f"{self.folder or _temporary[0].name}/{uuid.uuid4().hex}"

    @contextlib.contextmanager
    def writing(self) -> Iterator[tuple[BinaryIO, str]]:
        with storage.open_write(path := self._new_path()) as file:
            yield file, path

    def place(self, path: str) -> Whole:
        return Whole(path, cast(storage.Entry, storage.stat(path)).version)

    @contextlib.contextmanager
    def gunzipped(self, file: BinaryIO, place: Place) -> Iterator[tuple[BinaryIO, Gunzipped]]:
        """What the stream holds, and the place of that. It has an index once the block ends."""
        # Threads take turns to read at distant places, and in a store each turn is a request.
        threads = 1 if storage.is_remote(outermost(place).path) else _LISTING_THREADS
        with gunzipping(file, threads) as stream:
            # Its own reads are dear, however small.
            buffered = io.BufferedReader(stream, 1 << 20)
            yield cast(BinaryIO, buffered), Gunzipped(place, path := self._new_path())
            stream.export_index(index := io.BytesIO())
        storage.write_bytes(path, index.getvalue())
