"""Takes the folders above a source out of the notices and reasons that a page shows."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from beam_jobs.wording import printable

_START = r"""(?<![^\s("'])"""
_WORD = r"""(?!and )[^/\s.:,;"()]+"""
# A name with spaces cannot be told from the sentence around it, so only a short one is guessed.
_FOLDER = rf"(?:[^/\s]+|{_WORD}(?: {_WORD}){{1,3}})/"


class Redactor:
    """A page gets passed around, and must not depend on where its files lay."""

    def __init__(self, roots: Iterable[str] = (), labels: Iterable[str] = ()) -> None:
        """`roots` are where the inputs' names start. `labels` may look like paths: "/m/09x0r"."""
        self._roots = {f"{printable(root).rstrip('/')}/" for root in roots if root.strip("/")}
        self._labels = tuple(label for label in labels if label.rfind("/") > 0)
        above = {root[: slash.end()] for root in self._roots for slash in re.finditer("/", root)}
        known = sorted((folder for folder in above if "/" in folder.rstrip("/")), key=len)
        starts = [*map(re.escape, known[::-1]), rf"(?:[a-z][a-z0-9]*:/)?/{_FOLDER}"]
        self._folders = re.compile(f"{_START}({'|'.join(starts)})((?:{_FOLDER})*)")

    def text(self, text: str) -> str:
        return self._folders.sub(self._shorten, text)

    def notice(self, notice: Mapping[str, Any]) -> dict[str, str]:
        return {**notice, "message": self.text(notice["message"])}

    def _shorten(self, found: re.Match[str]) -> str:
        if found.string.startswith(self._labels, found.start()):
            return found[0]
        return f"…/{found[2]}" if found[1] in self._roots else "…/"
