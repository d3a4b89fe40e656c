"""Fills the manual's tables of recipe keys, reader options and operations from the code.

    python -m scripts.reference

A page marks a table with `<!-- generated: keys audio image -->` and `<!-- end -->`. A row's words
are the first paragraph of the docstring under its field, or of its operation's class.
"""

import ast
import dataclasses
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from beam_jobs import Recipe
from readers.ops.mixes import MIXES
from readers.ops.table import OPS
from readers.options import Options
from readers.validation import field_types, members, plain, show

PAGES = [
    Path(__file__).parents[1] / "docs" / f"{name}.md" for name in ("recipe", "reader", "operations")
]
_REGION = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", re.DOTALL)
_TOML_TYPES = {tuple: "list", dict: "table"}
_PYTHON_TYPES = {Sequence: "list", Mapping: "dict", Callable: "function"}

Row = tuple[str, ...]


class Undescribed(Exception):
    """A key, option or operation has no docstring."""


@functools.cache
def _docstrings(cls: type) -> dict[str, str]:
    """By field, and the class's own by "". Python keeps none for fields, so this reads source."""
    body = ast.parse(inspect.getsource(cls)).body[0].body  # type: ignore[attr-defined]
    found = {}
    for before, node in itertools.pairwise([None, *body]):
        match before, node:
            case None, ast.Expr(ast.Constant(str(text))):
                found[""] = text
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = text
    return found


def describe(cls: type, field: str = "") -> str:
    if not (text := _docstrings(cls).get(field)):
        name = f"{cls.__module__}.{cls.__name__}.{field}".rstrip(".")
        raise Undescribed(f"{name} has no description. Write a docstring under it.")
    return " ".join(text.split("\n\n")[0].split())


def _takes(hint: Any, write: Callable[[Any], str], names: Mapping[Any, str]) -> str:
    words: list[str] = []
    for member in members(hint):
        kind = dict if dataclasses.is_dataclass(member) else get_origin(member) or member
        if kind is Literal:
            words += [f"`{write(choice)}`" for choice in get_args(member)]
        elif kind is not type(None):
            words.append(names.get(kind, kind.__name__))
    return ", ".join(dict.fromkeys(words))


def _key_rows(settings: Any, prefix: str = "") -> Iterator[Row]:
    for name, hint in field_types(type(settings)).items():
        default = getattr(settings, name)
        if not dataclasses.is_dataclass(default):
            written = "" if default in (None, (), {}) else f"`{show(default)}`"
            takes = _takes(hint, show, _TOML_TYPES)
            yield f"`{prefix}{name}`", takes, written, describe(type(settings), name)
        for section in filter(dataclasses.is_dataclass, members(hint)):
            yield from _key_rows(section(), f"{prefix}{name}.")  # type: ignore[operator]


def keys(*sections: str) -> Iterator[Row]:
    yield "Key", "Takes", "Default", "Meaning"
    rows = list(_key_rows(Recipe()))
    for section in sections:
        yield from (row for row in rows if row[0].strip("`").split(".")[0] == section)


def options() -> Iterator[Row]:
    yield "Option", "Takes", "Default", "Meaning"
    for name, hint in field_types(Options).items():
        default = getattr(Options, name)
        written = "" if default is None else f"`{default!r}`".replace("'", '"')
        yield f"`{name}`", _takes(hint, show, _PYTHON_TYPES), written, describe(Options, name)


def _parameter(cls: type, name: str, hint: Any) -> str:
    default = getattr(cls, name)
    choices = [c for m in members(hint) if get_origin(m) is Literal for c in get_args(m)]
    others = " or ".join(f"`{show(choice)}`" for choice in choices if choice != default)
    if default is None:
        return f"`{name}`" + (f" ({others})" if others else "")
    written = show(plain(default)).replace(" ", "")
    return f"`{name}={written}`" + (f" (or {others})" if others else "")


def operations(kind: str) -> Iterator[Row]:
    yield "Operation", "Parameters", "Effect"
    for name, cls in (OPS | {"batch": MIXES["audio"] | MIXES["image"]})[kind].items():
        hints = field_types(cls)
        shown = [field for field in hints if field != "p"] + ["p"] * (cls.p != 1)
        yield f"`{name}`", ", ".join(_parameter(cls, f, hints[f]) for f in shown), describe(cls)


def _table(rows: Iterable[Row]) -> str:
    header, *body = rows
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in r) for r in (header, *body)]
    lines.insert(1, "|" + "---|" * len(header))
    return "\n".join(lines)


def filled(page: str) -> str:
    tables: dict[str, Callable[..., Iterator[Row]]] = {
        "keys": keys,
        "options": options,
        "operations": operations,
    }

    def fill(region: re.Match[str]) -> str:
        name, *arguments = region[2].split()
        return f"{region[1]}\n{_table(tables[name](*arguments))}\n\n{region[3]}"

    return _REGION.sub(fill, page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text("utf-8")), "utf-8")
