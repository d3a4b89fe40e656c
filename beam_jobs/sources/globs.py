"""A source such as "shards/train-*.tar"."""

import fnmatch
import re

_WILDCARD = re.compile(r"[*?]|\[[^/]+\]|\{[^/]*(?:,|\.\.)[^/]*\}")
_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_FORMS = 100_000


def split_glob(path: str) -> tuple[str, str]:
    """The folder above the first wildcard, and the rest, which is empty if there is none."""
    found = _WILDCARD.search(path)
    root = path[: found.start()].rpartition("/")[0] if found else path
    return root or "/", path[len(root) + 1 :]


class Glob:
    """Matches the files that it names, and all within the folders that it names."""

    def __init__(self, text: str) -> None:
        self._levels = [None if level == "**" else _compile(level) for level in text.split("/")]

    def matches(self, name: str) -> bool:
        return self._matches(name.split("/"), 0)

    def _matches(self, parts: list[str], level: int) -> bool:
        if level == len(self._levels):
            return True
        if (pattern := self._levels[level]) is None:
            return any(self._matches(parts[start:], level + 1) for start in range(len(parts)))
        return bool(parts and pattern.match(parts[0])) and self._matches(parts[1:], level + 1)


def _compile(level: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, _expanded(level))))


def _expanded(text: str) -> list[str]:
    """Braces as a shell expands them: "{a,b}" and "{000..127}"."""
    if not (braces := _BRACES.search(text)):
        return [text]
    forms = braces[1].split(",")
    if ends := re.fullmatch(r"(\d{1,9})\.\.(\d{1,9})", braces[1]):
        numbers = range(int(ends[1]), int(ends[2]) + 1)[:_MOST_FORMS]
        forms = [str(number).zfill(len(ends[1])) for number in numbers]
    rests = _expanded(text[braces.end() :])
    return [text[: braces.start()] + form + rest for form in forms for rest in rests]
