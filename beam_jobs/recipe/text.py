"""Recipes as people write them: TOML files, and KEY=VALUE settings."""

import copy
import re
import tomllib
from collections.abc import Iterable
from typing import Any

from beam_jobs.encoding import encoding_of, without_stray_bytes
from beam_jobs.errors import UsageError, explaining_stores
from readers import io as storage

_STRING = re.compile(r""" "(?:[^"\\\n]|\\.)*" | '[^'\n]*' """, re.VERBOSE)
# What a backslash in a Windows path turns into between double quotes: "audio\train".
_ESCAPED = re.compile("[\b\t\n\f\r]")
_PATH_KEYS = ("root", "pattern", "exclude", "path", "mask", "folder", "fixes")

_HINTS = [
    ("[“”‘’„]", 'Use straight quotes ("), not the curly ones of a word processor.'),
    (r'"[^"]*\\', "Write a path with /, or between single quotes."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r"=\s*-?\d+,\d", "Write decimals with a point, and no separator between thousands."),
    (r"^\s*[\w.]+\s*:", "Write key = value, not key: value."),
    (r"=\s*[^\s\"'\[{\d]", 'Put text between quotes: key = "text".'),
]


@explaining_stores()
def read_toml(path: str) -> dict[str, Any]:
    try:
        data = storage.read_bytes(storage.absolute(path))
    except OSError as error:
        raise UsageError(
            f"{path}: cannot read the recipe ({error.strerror}). Check the path."
        ) from None
    try:
        text = without_stray_bytes(data.decode(encoding_of(data), "surrogateescape"))
    except UnicodeError:
        raise UsageError(f"{path}: it is cut short or damaged. Save it again, as UTF-8.") from None
    text = _plain_spaces(re.sub("\r+\n?", "\n", text.lstrip("\ufeff"))).rstrip("\x1a")
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}.{_explain(error, text)}") from None
    _refuse_escaped_paths(table, path)
    return table


def apply_settings(table: dict[str, Any], settings: Iterable[str]) -> dict[str, Any]:
    """A copy of `table` with each "dotted.key=value" put in."""
    table = copy.deepcopy(table)
    for setting in settings:
        key, equals, text = setting.partition("=")
        names = _key_names(key)
        if not equals or not all(names):
            raise UsageError(f"--set takes KEY=VALUE, such as split.test=0.2, not {setting}.")
        place = table
        for name in names[:-1]:
            if not isinstance(place.get(name), dict):
                place[name] = {}
            place = place[name]
        place[names[-1]] = _read_setting(text.strip(), names[-1])
    return table


def _key_names(key: str) -> list[str]:
    return [
        name.strip().strip("\"'") for name in re.findall(r""""[^"]*"|'[^']*'|[^.]+""", key)
    ] or [""]


def _read_setting(text: str, name: str) -> Any:
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return {"true": True, "false": False}.get(text.lower(), text)
    # A folder called 2024-01-31 or 1.10 is a name, though TOML reads a date or a number.
    is_name = name in _PATH_KEYS and not isinstance(value, str | list | dict)
    return text if is_name else value


def _plain_spaces(text: str) -> str:
    """Text pasted from a web page has no-break spaces. Only inside quotes can they be meant."""
    pattern = re.compile(_STRING.pattern + "| [\u00a0\u2009\u202f\u200b]", re.VERBOSE)
    return pattern.sub(lambda match: match[0] if len(match[0]) > 1 else " ", text)


def _explain(error: Exception, text: str) -> str:
    found = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
    hint = next((hint for pattern, hint in _HINTS if re.search(pattern, line)), "")
    return f" The line reads: {line.strip()[:200]}\n{hint}".rstrip()


def _refuse_escaped_paths(value: Any, path: str, key: str = "") -> None:
    if isinstance(value, dict):
        for name, item in value.items():
            _refuse_escaped_paths(item, path, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            _refuse_escaped_paths(item, path, key)
    elif isinstance(value, str) and key.endswith(_PATH_KEYS) and _ESCAPED.search(value):
        raise UsageError(
            f"{path}: in {key} = {value!r}, TOML has read a backslash and a letter as a control "
            "character. Write the path with /, or between single quotes."
        )
