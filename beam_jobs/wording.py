"""Counts, sizes, lists and file names as they read in a message."""

import re
from collections.abc import Sequence

# Control characters, marks that reverse the direction of text, and undecodable bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line, with whatever a terminal would act on spelt out."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def counted(count: int, noun: str, plural: str = "") -> str:
    plural = plural or noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def sized(size_bytes: float) -> str:
    for unit, scale in [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)]:
        if size_bytes >= scale:
            return f"{size_bytes / scale:,.1f} {unit}"
    return f"{size_bytes:.0f} B"


def listed(names: Sequence[str], total: int | None = None, most: int = 5) -> str:
    """The first few names, and how many more there are of `total`."""
    shown = ", ".join(names[:most])
    more = (len(names) if total is None else total) - len(names[:most])
    return f"{shown} and {more:,} more" if more > 0 else shown
