"""A text file's lines, in whatever encoding and with whatever line ends it was saved."""

import codecs
import io
import re
from collections.abc import Generator

from beam_jobs import storage
from beam_jobs.model import Notice
from beam_jobs.sources.names import as_utf8, decode_windows, quoted
from beam_jobs.sources.tables.table import unreadable

MAX_LINE_CHARS = 16 << 20

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
]
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def encoding_of(head: bytes) -> str:
    """UTF-8 stands for Windows-1252 too: the two are told apart line by line."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    head = head[: len(head) // 4 * 4]
    mostly_zero = [head[i::4].count(0) > len(head) / 12 for i in range(4)]
    return {
        (False, True, True, True): "utf-32-le",
        (True, True, True, False): "utf-32-be",
        (False, True, False, True): "utf-16-le",
        (True, False, True, False): "utf-16-be",
    }.get((mostly_zero[0], mostly_zero[1], mostly_zero[2], mostly_zero[3]), "utf-8")


def text_of_head(head: bytes) -> str | None:
    """None if the file is not text."""
    text = head.decode(encoding_of(head), "replace").lstrip("\ufeff")
    return None if len(_CONTROL.findall(text)) > 2 + len(text) / 20 else text


def read_lines(
    path: str, notices: list[Notice], *, in_pieces: bool = False
) -> Generator[str, None, None]:
    """Each line, ending in "\\n" unless it is the last. `in_pieces` cuts a long line up."""
    limit = 1 << 20 if in_pieces else MAX_LINE_CHARS
    with storage.open_read(path) as raw:
        encoding = encoding_of(raw.read(4096))
        raw.seek(0)
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
        file = io.TextIOWrapper(raw, encoding, errors, newline=None)
        number, noted = 0, False
        try:
            while line := file.readline(limit):
                number += 1
                if len(line) == limit and not in_pieces:
                    cause = f"line {number} is longer than {limit:,} characters"
                    raise unreadable(path, cause, "A table has one row a line; check the file")
                if not line.isascii():
                    if stray := _STRAY_BYTE.search(line):
                        line = decode_windows(line.encode("utf-8", "surrogateescape"))
                        if not noted:
                            notices.append(_windows_note(path, number, line, stray.start()))
                        noted = True
                    line = line.lstrip("\ufeff")
                # Fixed-width exports pad with NUL, and DOS tools end a file with Ctrl-Z.
                yield line.replace("\0", "").rstrip("\x1a")
        except UnicodeError:
            cause = f"it starts as {encoding.upper()}, but is cut short or damaged"
            raise unreadable(path, cause, "Save it again, as UTF-8") from None


def _windows_note(path: str, number: int, line: str, at: int) -> Notice:
    excerpt = line[max(at - 20, 0) : at + 20].strip()
    message = (
        f"{as_utf8(path)} is not UTF-8, so it was read as Windows-1252 (line {number}: "
        f"{quoted(excerpt)}). If that looks wrong, save it as UTF-8."
    )
    return Notice("note", "encoding", message)
