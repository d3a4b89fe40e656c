"""The one spelling of each name: of files, labels, splits and columns."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from beam_jobs.encoding import as_bytes, without_stray_bytes

SPLIT_RULE = 'A split\'s name holds only letters, digits and "_"'

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_JUNK = {
    "__macosx",
    "__pycache__",
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "lost+found",
    "@eadir",
}
_SPLIT_NAME = re.compile(r"\w{1,100}")


def as_utf8(name: str) -> str:
    """Valid UTF-8 that tells any two file names apart: a stray byte is spelled `\\xe9`."""
    return name if name.isascii() else as_bytes(name).decode("utf-8", "backslashreplace")


def composed(text: str) -> str:
    """The text as people read it: composed accents, and Windows-1252 where it is not UTF-8."""
    return text if text.isascii() else unicodedata.normalize("NFC", without_stray_bytes(text))


def stem_of(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def is_junk(name: str) -> bool:
    """Whether a file or folder is hidden, or one that systems and tools leave behind."""
    return name.startswith(".") or name.lower() in _JUNK


def has_junk(path: str) -> bool:
    return any(map(is_junk, path.split("/")))


def is_usual_split(name: str) -> bool:
    return name.lower() in _SPLITS


@functools.lru_cache(maxsize=1024)
def split_name(text: str) -> str | None:
    """None if `text` cannot name a split, whose name becomes part of file names."""
    text = unicodedata.normalize("NFKC", composed(text))
    return _SPLITS.get(text.lower(), text) if _SPLIT_NAME.fullmatch(text) else None


@functools.lru_cache(maxsize=1024)
def flagged_splits(column: str) -> tuple[str, str] | None:
    """For a column such as "is_valid", the split of a row that is true, and of one that is not."""
    match = re.fullmatch(r"(?:is|in|for)?(.+?)(?:set|split|image|img)?", column_key(column))
    split = _SPLITS.get(match[1]) if match else None
    return (split, "test" if split == "train" else "train") if split else None


@functools.lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """What "File Name", "file_name" and "fileName" have in common."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(filter(str.isalnum, folded)) or folded


def quoted(value: Any) -> str:
    """A user's value for a message: short, and on one line."""
    text = as_utf8(str(value))
    text = text if len(text) <= 120 else text[:117] + "..."
    return '"' + "".join(c if c.isprintable() else repr(c)[1:-1] for c in text) + '"'


def quoted_list(names: Iterable[str], limit: int = 40) -> str:
    every = list(names)
    more = f" and {len(every) - limit:,} more" if len(every) > limit else ""
    return ", ".join(quoted(name) for name in every[:limit]) + more


def columns_sentence(columns: list[str], is_numbered: bool) -> str:
    start = "It has no header, so its columns are" if is_numbered else "Its columns are"
    return f"{start} {quoted_list(columns)}."
