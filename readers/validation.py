"""The one validator of typed data. Pydantic does the work.

Importing it takes a seventh of a second, so that waits until there is something to check.
"""

import dataclasses
import difflib
import functools
import json
import math
import numbers
import os
import re
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class Invalid(Exception):
    """Names the first wrong key in a value, and says what it should be."""


@dataclasses.dataclass
class WrongSetting(Exception):
    path: list[str]
    fault: str | None
    """Starts with "must be". None if there is no such key."""


@dataclasses.dataclass(frozen=True)
class Limit:
    """Annotates a setting with what it must be beyond its type."""

    words: str
    holds: Callable[[Any], bool]
    remedy: str = ""

    def __call__(self, value: Any) -> Any:
        if value is not None and not self.holds(value):
            written = re.sub(r"(?<=\d)\.0(?=[,\]]|$)", "", show(value))
            raise ValueError(f"must be {self.words}, not {written}. {self.remedy}".rstrip())
        return value


def between(low: float, high: float) -> Limit:
    """Both ends are included. Of a pair, each number is limited."""
    return Limit(f"from {low:,} to {high:,}", lambda v: low <= min(ends(v)) <= max(ends(v)) <= high)


def ends(values: Any) -> tuple[Any, Any]:
    return values if isinstance(values, tuple) else (values, values)


def validate(kind: Any, value: Any, key: str = "") -> Any:
    """`value` as the type `kind`, or what the function `kind` makes of `value`'s items.

    `key` is the value's own dotted name, for messages.
    """
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(value, strict=True)
    except ValidationError as failure:
        error = failure.errors()[0]
    key += "".join(f"[{part}]" if type(part) is int else f".{part}" for part in error["loc"])
    fault = " is missing" if "missing" in error["type"] else error["msg"].removeprefix("Input")
    raise Invalid(f"{key.removeprefix('.') or 'the whole'}{fault}")


def read_settings(cls: Any, table: Mapping[str, Any]) -> dict[str, Any]:
    """Keys that a person wrote, as arguments for the dataclass `cls`. Raises `WrongSetting`."""
    if not table:
        return {}
    from pydantic import ValidationError

    try:
        return _adapter(_table(cls)).validate_python(table, strict=True)
    except ValidationError as failure:
        error = _explained(failure)[0]
    fault = str(error["ctx"]["error"]) if "ctx" in error else None
    raise WrongSetting([part for part in error["loc"] if part != _MEMBER], fault)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing if none is near."""
    near = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {near[0]}?" if near else ""


def show(value: Any) -> str:
    """The value much as TOML writes it."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text.encode(errors="backslashreplace").decode()


def plain(value: Any) -> Any:
    """As JSON would give it back: dicts and lists, without the keys that are None."""
    if dataclasses.is_dataclass(value):
        value = {name: getattr(value, name) for name in field_types(type(value))}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def field_types(cls: Any) -> dict[str, Any]:
    return {f.name: f.type for f in dataclasses.fields(cls) if not f.name.startswith("_")}


def members(hint: Any) -> list[Any]:
    """The types that a hint allows, without their limits."""
    if get_origin(hint) in (Union, types.UnionType):
        return [member for part in get_args(hint) for member in members(part)]
    return members(hint.__origin__) if get_origin(hint) is Annotated else [hint]


@functools.cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


# The other ways in which people write a value of each type.
_SPELLINGS: dict[Any, Callable[[Any], Any]] = {
    float: lambda v: float(v) if _is_number(v) else None,
    int: lambda v: int(v) if _is_number(v) and v == int(v) else v,
    # Classes and the columns of a table with no header are often named by bare numbers.
    str: lambda v: (
        os.fspath(v)
        if isinstance(v, os.PathLike)
        else (str(v) if isinstance(v, str | int) and not isinstance(v, bool) else v)
    ),
    tuple: lambda v: tuple(v) if isinstance(v, list | tuple) else (v,),
    dict: lambda v: {str(key): item for key, item in v.items()} if isinstance(v, Mapping) else v,
    Any: plain,
}
_MEMBER = "|"
"""Stands in an error's path for a member of a union."""


def _spelt(hint: Any) -> Any:
    """The type that checks `hint` with its limits, and takes the other spellings of its parts."""
    from pydantic import AfterValidator, BeforeValidator, Tag

    kind, args = get_origin(hint) or hint, get_args(hint)
    if kind is Annotated:
        return Annotated[_spelt(args[0]), *map(AfterValidator, args[1:])]
    if kind in (Union, types.UnionType):
        return Union[*(Annotated[_spelt(arg), Tag(_MEMBER)] for arg in args)]
    if kind is Literal:  # To Python, True and 1.0 are 1.
        return Annotated[hint, BeforeValidator(lambda v: v if type(v) is type(args[0]) else None)]
    if dataclasses.is_dataclass(hint):
        given = BeforeValidator(lambda v: vars(v) if isinstance(v, kind) else v)
        return Annotated[_table(kind), given, AfterValidator(lambda keys: kind(**keys))]
    if args:
        hint = dict[str, _keyed(args[1])] if kind is dict else kind[*map(_spelt, args)]  # type: ignore[misc]
    return Annotated[hint, BeforeValidator(_SPELLINGS[kind])] if kind in _SPELLINGS else hint


@functools.cache
def _table(cls: Any) -> Any:
    from pydantic import BeforeValidator, with_config
    from typing_extensions import TypedDict

    hints = {name: _keyed(hint) for name, hint in field_types(cls).items()}
    keys = with_config({"extra": "forbid"})(TypedDict("Keys", hints, total=False))  # type: ignore[operator]
    return Annotated[keys, BeforeValidator(_SPELLINGS[dict])]


def _keyed(hint: Any) -> Any:
    """The type of one key. In place of an error for each thing that it is not, it raises one."""
    from pydantic import ValidationError, WrapValidator

    def check(value: Any, inner: Callable[[Any], Any]) -> Any:
        try:
            return inner(value)
        except ValidationError as failure:
            if _explained(failure):
                raise
        choices = [str(c) for m in members(hint) if get_origin(m) is Literal for c in get_args(m)]
        guess = suggest(value, choices) if isinstance(value, str) else ""
        raise ValueError(f"must be {_describe(hint)}, not {show(value)}.{guess}")

    return Annotated[_spelt(hint), WrapValidator(check)]


def _explained(failure: Any) -> list[Any]:
    """Its unknown keys, and then its errors that are in our words."""
    errors = failure.errors()
    return [e for kind in ("extra_forbidden", "value_error") for e in errors if e["type"] == kind]


def _describe(hint: Any) -> str:
    if members(hint) != [hint]:
        return " or ".join(_describe(m) for m in members(hint) if m is not type(None))
    args = get_args(hint)
    if get_origin(hint) is Literal:
        return " or ".join(map(show, args))
    if get_origin(hint) is tuple:
        length = "" if args[-1] is Ellipsis else f" of {len(args)}"
        return f"a list{length} (each {_describe(args[0])})"
    return _WORDS.get(hint, "a table such as { key = value }")
