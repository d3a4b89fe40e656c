"""A text table's lines, in whatever encoding and with whatever line ends it was saved.

UTF-16 and -32 need a byte-order mark only if the table does not start with an ASCII character.
"""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterator
from typing import Any

from beam_jobs.encoding import STRAY_BYTE, encoding_of, without_stray_bytes
from beam_jobs.errors import BuildError
from beam_jobs.model import Notice
from beam_jobs.sources.names import as_utf8, quoted
from beam_jobs.sources.tables.table import Hints, unreadable

MAX_LINE_CHARS = 16 << 20

_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


def text_of_head(head: bytes, encoding: str | None = None) -> str | None:
    """Enough to tell what kind of table a file is. None if it is not text."""
    text = head.decode(encoding or encoding_of(head), "replace").lstrip("\ufeff")
    # Any bytes that start with a zero pass for UTF-16, but a table has some ASCII in it.
    is_noise = head.startswith(b"\0") and not any(map(str.isascii, _CONTROL.sub("", text)))
    return None if is_noise or len(_CONTROL.findall(text)) > 2 + len(text) / 20 else text


@contextlib.contextmanager
def open_text(path: str, hints: Hints) -> Iterator[Any]:
    """The bytes of a table, which may be in gzip if its name says so."""
    with hints.files.open(path) as file:
        try:
            yield gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise unreadable(
                path, f"it is cut short or damaged ({error})", "Copy it again"
            ) from None


def read_lines(
    path: str, hints: Hints, notices: list[Notice], *, in_pieces: bool = False
) -> Generator[str, None, None]:
    """Each line, ending in "\\n" unless it is the last. `in_pieces` cuts a long line up."""
    limit, encoding = 1 << 20 if in_pieces else MAX_LINE_CHARS, hints.encoding
    with open_text(path, hints) as raw:
        found = encoding_of(raw.read(4))
        raw.seek(0)
        errors = "surrogateescape" if encoding or found.startswith("utf-8") else "strict"
        file = io.TextIOWrapper(raw, encoding or found, errors)
        number, noted = 1, False
        try:
            while line := file.readline(limit):
                if len(line) == limit and not in_pieces:
                    cause = f"line {number} is longer than {limit:,} characters"
                    raise unreadable(path, cause, "A table has one row a line; check the file")
                if not line.isascii() and (stray := STRAY_BYTE.search(line)):
                    if encoding:
                        cause = f"line {number} has the byte {quoted(stray[0])}"
                        raise wrong_encoding(path, encoding, cause)
                    # Line by line, since tables that were joined may each have their own.
                    line = without_stray_bytes(line)
                    if not noted:
                        notices.append(_windows_note(path, number, line, stray.start()))
                    noted = True
                number += line.endswith("\n")
                # Fixed-width exports pad with NUL, and DOS tools end a file with Ctrl-Z.
                yield line.lstrip("\ufeff").replace("\0", "").rstrip("\x1a")
        except UnicodeError as error:
            if encoding:
                raise wrong_encoding(path, encoding, getattr(error, "reason", error)) from None
            cause = f"it starts as {found.upper()}, but is cut short or damaged"
            raise unreadable(path, cause, "Save it again, as UTF-8") from None


def wrong_encoding(path: str, encoding: str, detail: object) -> BuildError:
    cause = f"it cannot be read as {encoding}, which source.encoding names ({detail})"
    return unreadable(path, cause, "Name its own encoding, or save it as UTF-8 and remove the key")


def _windows_note(path: str, number: int, line: str, at: int) -> Notice:
    excerpt = line[max(at - 20, 0) : at + 20].strip()
    message = (
        f"{as_utf8(path)} is not UTF-8, so it was read as Windows-1252 (line {number}: "
        f"{quoted(excerpt)}). If that looks wrong, set source.encoding, or save it as UTF-8."
    )
    return Notice("note", "encoding", message)
