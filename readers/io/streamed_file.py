"""A seekable file over a store's responses: one request lasts until a seek or a broken line."""

from functools import partial

from fsspec.spec import AbstractBufferedFile

from ..errors import StoreError
from .entry import Body
from .gcs import Gcs
from .s3 import S3

# Reading past this much takes about as long as a new request.
_SKIP_BYTES = 2 << 20


class StreamedFile(AbstractBufferedFile):
    def __init__(self, store: S3 | Gcs, url: str, first: Body) -> None:
        """`first` is a response with the whole object."""
        self._store, self._version = store, first.version
        self._body: Body | None = first
        self._body_offset = 0
        self._failure: StoreError | None = None
        super().__init__(store.fs, url, size=first.length, cache_type="none")

    def close(self) -> None:
        """Raises an earlier failure again, since C decoders mistake one for the file's end."""
        self._hang_up()
        super().close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _fetch_range(self, start: int, end: int) -> bytes:
        if self._failure:
            raise self._failure
        data, store = bytearray(), self._store
        try:
            while (offset := start + len(data)) < min(end, self.size):
                # A piece at a time, so that a broken line loses little.
                stop = min(end, self.size, offset + _SKIP_BYTES)
                data += store.send(self.path, partial(store.wait_for, self._receive, offset, stop))
        except StoreError as error:
            self._failure = error
            raise
        return bytes(data)

    async def _receive(self, start: int, end: int) -> bytearray:
        try:
            if self._body is None or not 0 <= start - self._body_offset <= _SKIP_BYTES:
                self._hang_up()
                self._body = await self._store.get(self.path, Range=f"bytes={start}-")
                # A store that ignores the range sends the object from its start.
                self._body_offset = self.size - self._body.length
                if self._body.version != self._version:
                    raise StoreError(
                        f"{self.path}: it was replaced while being read. "
                        "Try again once nothing writes to it."
                    )
            data = bytearray()
            while self._body_offset < end:
                if not (piece := await self._body.read(end - self._body_offset)):
                    raise ConnectionError("the response ended early")
                data += piece[max(0, start - self._body_offset) :]
                self._body_offset += len(piece)
            return data
        except BaseException:
            self._hang_up()
            raise

    def _hang_up(self) -> None:
        body, self._body = self._body, None
        if body:
            self._store.hang_up(body)
