"""A range of a file, as a file of its own that a C decoder can safely be handed."""

import io
from typing import Any, BinaryIO


class FileSpan(io.RawIOBase):
    """Has its own position, so several decoders can share one open file.

    A decoder would take a failed read for the end of the file, or print it and go on. So the
    failure is kept, the decoder sees an end, and its caller asks with `raise_failure`.
    """

    def __init__(self, file: BinaryIO, start: int, stop: int) -> None:
        self._file, self._start, self._position = file, start, 0
        self._failures: list[BaseException] = []
        self.size = stop - start

    def part(self, start: int, stop: int) -> "FileSpan":
        part = FileSpan(self._file, self._start + start, self._start + stop)
        part._failures = self._failures
        return part

    def at(self, start: int, count: int) -> bytes:
        """Up to `count` bytes. A failure is raised at once."""
        if not 0 <= start < self.size:
            return b""
        self._file.seek(self._start + start)
        return self._file.read(min(count, self.size - start))

    def raise_failure(self) -> None:
        if self._failures:
            raise self._failures[0]

    def read(self, count: int = -1) -> bytes:
        try:
            data = self.at(self._position, self.size if count < 0 else count)
        except BaseException as error:
            self._failures.append(error)
            return b""
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
