"""A seekable file over a store's responses: one request lasts until a seek or a broken line."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

_BUFFER_BYTES = 1 << 20
# Reading past this much takes about as long as a new request.
_SKIP_BYTES = 2 << 20


@dataclass
class Body:
    """An object's content from some offset to its end, as it arrives."""

    read: Callable[[int], bytes]
    close: Callable[[], object]
    size_bytes: int
    """Of the whole object."""
    version: str


def buffered(raw: "StreamedFile") -> BinaryIO:
    return io.BufferedReader(raw, _BUFFER_BYTES)


class StreamedFile(io.RawIOBase):
    def __init__(
        self,
        name: str,
        first: Body,
        request: Callable[[int], Body],
        retrying: Callable[[Callable[[], bytes]], bytes],
        error_type: type[Exception],
    ) -> None:
        """`first` starts at 0, `request` at the offset given. `retrying` repeats a failed read."""
        self.name = name
        self._body: Body | None = first
        self._body_offset = 0
        self._offset = 0
        self._size_bytes = first.size_bytes
        self._version = first.version
        self._request = request
        self._retrying = retrying
        self._error_type = error_type
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._offset, self._size_bytes)[whence]
        if offset < 0:
            raise OSError(f"{self.name}: cannot seek before its start")
        self._offset = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._next(self._size_bytes), b""))

    def close(self) -> None:
        """Raises an earlier failure again, since C decoders mistake one for the file's end."""
        self._hang_up()
        super().close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def __del__(self) -> None:
        self._hang_up()

    def _next(self, length: int) -> bytes:
        if self._failure:
            raise self._failure
        length = min(length, self._size_bytes - self._offset)
        if length <= 0:
            return b""
        try:
            data = self._retrying(lambda: self._receive(length))
        except self._error_type as error:
            self._failure = error
            raise
        self._offset += len(data)
        return data

    def _receive(self, length: int) -> bytes:
        try:
            if not 0 <= self._offset - self._body_offset <= _SKIP_BYTES:
                self._hang_up()
            if self._body is None:
                self._body, self._body_offset = self._request(self._offset), self._offset
                if self._body.version != self._version:
                    raise self._error_type(
                        f"{self.name}: it was replaced while being read. "
                        "Try again once nothing writes to it."
                    )
            while self._body_offset < self._offset:
                self._take(self._body, self._offset - self._body_offset)
            return self._take(self._body, length)
        except BaseException:
            self._hang_up()
            raise

    def _take(self, body: Body, length: int) -> bytes:
        data = body.read(length)
        if not data:
            raise ConnectionError("the response ended early")
        self._body_offset += len(data)
        return data

    def _hang_up(self) -> None:
        body, self._body = self._body, None
        if body:
            body.close()
