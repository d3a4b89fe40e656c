"""The recipe's three ways to speak of names: patterns, templates and exclusions."""

import fnmatch
import re
import string
from collections.abc import Iterator, Sequence

from beam_jobs.errors import UsageError
from beam_jobs.sources.names import composed, quoted

_WILDCARD = re.compile(r"(\*\*/|\*)")
_PADDING = re.compile(r"(?:0?>?(\d{1,2}))?d?")


def _pieces(text: str, key: str) -> Iterator[tuple[str, str | None, str]]:
    """Yields (literal text, the field after it or None, the field's format)."""
    try:
        parsed = list(string.Formatter().parse(text))
    except ValueError:
        raise UsageError(
            f"Recipe key {key}: {quoted(text)} has an unmatched brace. "
            'Write a field as {name}, and a brace itself as "{{" or "}}".'
        ) from None
    for literal, field, spec, conversion in parsed:
        if field is not None and (not field or conversion or not _PADDING.fullmatch(spec or "")):
            raise UsageError(
                f"Recipe key {key}: {quoted(text)} has a field that is not understood. "
                "Write {name}, or {name:d} for a number, or {name:06d} for one of six digits."
            )
        yield literal.replace("\\", "/"), field, spec or ""


def _width(spec: str) -> int:
    return int(spec.strip("d").lstrip("0>") or 0)


class Pattern:
    """`source.pattern`: takes fields out of a relative path."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.fields: list[str] = []
        pieces = list(_pieces(composed(text).removeprefix("./"), "source.pattern"))
        self._shortest = re.compile(self._expression(pieces, "?"), re.DOTALL)
        self.fields.clear()
        self._longest = re.compile(self._expression(pieces, ""), re.DOTALL)

    def _expression(self, pieces: list[tuple[str, str | None, str]], lazy: str) -> str:
        wild = {"**/": f"(?:[^/]+/)*{lazy}", "*": f"[^/]*{lazy}"}
        expression = ""
        for literal, field, spec in pieces:
            extension = ""
            if field is None and (match := re.search(r"\.\w+\Z", literal)):
                literal, extension = literal[: match.start()], f"(?i:{re.escape(match[0])})"
            expression += "".join(wild.get(p) or re.escape(p) for p in _WILDCARD.split(literal))
            expression += extension
            repeat = f"{{{_width(spec)}}}" if _width(spec) else f"+{lazy}"
            body = ("[0-9]" if spec else "[^/]") + repeat
            if field == "_":
                expression += body
            elif field in self.fields:
                expression += f"(?P=f{self.fields.index(field)})"
            elif field is not None:
                expression += f"(?P<f{len(self.fields)}>{body})"
                self.fields.append(field)
        return expression

    def match(self, path: str) -> tuple[str, ...] | None:
        """The values of `fields`. Each takes as little as it can, from left to right."""
        found = self._shortest.fullmatch(composed(path))
        return found.groups() if found else None

    def other_match(self, path: str) -> tuple[str, ...]:
        """The values if each took as much as it can."""
        found = self._longest.fullmatch(composed(path))
        return found.groups() if found else ()


class Template:
    """A value of `[columns]`: a column's name, or text with columns in braces."""

    def __init__(self, text: str, key: str) -> None:
        pieces = _pieces(text, key) if "{" in text or "}" in text else [("", text, "")]
        self.pieces = [(literal, field, _width(spec)) for literal, field, spec in pieces]
        self.fields = [field for _, field, _ in self.pieces if field is not None]

    def ending(self) -> str:
        """The text after its last field, if it has one."""
        literal, field, _ = self.pieces[-1]
        return literal if self.fields and field is None else ""

    def shape(self) -> re.Pattern[str] | None:
        """Matches whatever the template can yield. None if that is nearly any path."""
        literals = "".join(literal for literal, _, _ in self.pieces)
        if not re.sub(r"\.\w+\Z|/", "", literals):
            return None
        parts = (re.escape(text) + ("" if f is None else ".+") for text, f, _ in self.pieces)
        return re.compile("".join(parts), re.DOTALL)


class Exclusions:
    """`source.exclude`. A glob names a path, a folder above it, or either's name alone."""

    def __init__(self, globs: Sequence[str]) -> None:
        self._globs = [(glob, self._compile(glob)) for glob in globs]

    @staticmethod
    def _compile(glob: str) -> re.Pattern[str]:
        text = composed(glob).replace("\\", "/").removeprefix("./").rstrip("/")
        anywhere = "/" not in text or text.startswith("**/")
        text = text.removeprefix("**/").removeprefix("/")
        # "take[1].wav" is more often a file's name than a set of characters, so it is both.
        forms = {text, text.replace("[", "[[]"), text.replace("/**/", "/")}
        either = "|".join(fnmatch.translate(form + end) for form in forms for end in ("", "/*"))
        return re.compile(("(?s:.*/)?" if anywhere else "") + f"(?:{either})")

    def reason(self, path: str) -> str:
        """Why `path` is left out, or nothing."""
        for glob, expression in self._globs:
            if expression.match(composed(path)):
                return exclusion_reason(glob)
        return ""


def exclusion_reason(glob: str) -> str:
    return f"excluded by source.exclude {quoted(glob)}"
