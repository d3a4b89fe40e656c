"""Reads a table of recipe keys, or says which is wrong and why."""

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from typing import Any

from beam_jobs.errors import UsageError
from readers.validation import WrongSetting, field_types, members, plain, read_settings


def read_keys(cls: Any, table: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the dataclass `cls`, checked."""
    fields = [field for field in dataclasses.fields(cls) if field.name in field_types(cls)]
    defaults: dict[str, Any] = {
        f.name: f.default_factory() if callable(f.default_factory) else f.default for f in fields
    }
    # Defaults need no check, which spares a process the validator's import. By text, as False == 0.
    usual = {(name, repr(form)) for name, v in defaults.items() for form in (v, plain(v))}
    changed = {name: value for name, value in table.items() if (name, repr(value)) not in usual}
    try:
        return defaults | read_settings(cls, changed)
    except WrongSetting as error:
        key = ".".join(error.path)
        if error.fault:
            raise UsageError(f"Recipe key {key} {error.fault}") from None
        raise UsageError(f"Unknown recipe key {key}. {_nearest(cls, error.path)}") from None


def dotted_keys(cls: Any, prefix: str = "") -> Iterator[str]:
    for name, hint in field_types(cls).items():
        yield prefix + name
        for section in filter(dataclasses.is_dataclass, members(hint)):
            yield from dotted_keys(section, f"{prefix}{name}.")


def _nearest(cls: Any, path: list[str]) -> str:
    here = [key for key in dotted_keys(cls) if key.split(".")[:-1] == path[:-1]]
    word = path[-1].lower().replace("-", "_")

    def likeness(dotted: str) -> float:
        name = dotted.rpartition(".")[2]
        starts = 0.85 if len(word) > 2 and (name.startswith(word) or word.startswith(name)) else 0
        ratio = difflib.SequenceMatcher(None, word, name).ratio()
        return max(ratio, starts) + 0.14 * (dotted in here)

    nearest = max([*here, *dotted_keys(cls)], key=likeness)
    if likeness(nearest) >= 0.72:
        return f"Did you mean {nearest}?"
    return f"The keys there are {', '.join(key.rpartition('.')[2] for key in here)}."
