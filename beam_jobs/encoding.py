"""Turns the bytes of tables, recipes and file names into text.

Text is UTF-8, -16 or -32, and else Windows-1252, unless its encoding is named. Other code pages
are not guessed: a table has too few words for that, and a wrong guess changes its labels.
"""

import json
import re

STRAY_BYTE = re.compile("[\udc80-\udcff]")
"""How Python keeps a byte that does not decode: in a file's name, and with "surrogateescape"."""

# Windows-1252 leaves five bytes undefined. Like browsers, we read those as Latin-1 does.
_WINDOWS = {b: bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(0x80, 0xA0)}


def is_encoding(name: str) -> bool:
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError):
        return False
    return True


def encoding_of(head: bytes) -> str:
    """The form of Unicode that a file's first bytes show. UTF-8 stands for Windows-1252 too."""
    # JSON's rule suits any text: a byte-order mark, or else the zeros of an ASCII character.
    return json.detect_encoding(head)


def as_bytes(text: str) -> bytes:
    """In UTF-8, with each stray byte as it was."""
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return text.encode("utf-8", "replace")


def without_stray_bytes(text: str) -> str:
    """Text that is not UTF-8 after all, read again as Windows-1252."""
    data = as_bytes(text)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1").translate(_WINDOWS)
