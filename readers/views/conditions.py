"""`Dataset.where`."""

import bisect
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..arrays.tables import Columns, class_column
from ..errors import OptionError, unknown
from ..metadata import Metadata, Parts

Condition = Callable[[Mapping[str, np.ndarray]], Any]

_COMPARED = 2000
"""Of a column's many texts, so many neighbours of a wrong one are searched for the nearest."""


def _class_id(value: Any, classes: list[str]) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        if str(value) in classes and classes.index(str(value)) != value:
            meant = (
                f", or {classes[int(value)]!r} for that id"
                if 0 <= int(value) < len(classes)
                else ""
            )
            raise OptionError(
                f"{value} could be a class's name or id. Write {str(value)!r} for the name{meant}."
            )
        if not -1 <= int(value) < len(classes):
            raise OptionError(
                f"There is no class id {value}. They run from 0 to {len(classes) - 1}."
            )
        return int(value)
    if value is not None and value not in classes:
        raise unknown("class", value, classes)
    return -1 if value is None else classes.index(value)


def _has_class(columns: Columns, name: str, values: list[Any], classes: list[str]) -> np.ndarray:
    wanted = [_class_id(value, classes) for value in values]
    owners, ids = columns.lists(name)
    found = np.full(columns.size, -1 in wanted)
    found[owners] = False
    found[owners[np.isin(ids, wanted)]] = True
    return found


def _has_text(columns: Columns, name: str, values: list[Any]) -> np.ndarray:
    texts = columns.texts(name)
    for value in values:
        if not isinstance(value, str | None):
            raise OptionError(f"{name} holds text, so write {str(value)!r}, not {value!r}.")
    wanted = {value or "" for value in values}
    matches = np.fromiter(map(wanted.__contains__, texts), bool, len(texts))
    if absent := wanted - {"", *(texts[code] for code in np.flatnonzero(matches).tolist())}:
        known = sorted(set(texts) - {""})
        start = max(0, bisect.bisect(known, min(absent)) - _COMPARED // 2)
        raise unknown(name, min(absent), known[start : start + _COMPARED])
    return matches[columns.codes(name)]


def _has_number(whole: Columns, name: str, values: list[Any]) -> np.ndarray:
    column, present = whole[name], whole.present(name)
    numbers = [value for value in values if value is not None]
    for value in numbers:
        if not isinstance(value, Real | np.bool_):
            raise OptionError(f"{name} holds numbers, and {value!r} is none.")
    # A stored float is the float32 nearest to what the table said.
    wanted = np.array(numbers, column.dtype if column.dtype.kind == "f" else None)
    found = np.isin(column, wanted) & present
    for value in np.setdiff1d(wanted, column[found])[:1]:
        known = column[present]
        hint = len(known) and known[np.abs(known.astype(float) - float(value)).argmin()]
        raise OptionError(
            f"No record has {name} = {value!s}. "
            + (f"The nearest is {hint!s}. " if len(known) else "")
            + f"For a span, write where(lambda columns: columns[{name!r}] >= {value!s})."
        )
    return found | ~present if len(numbers) < len(values) else found


def _matches(data: Metadata, columns: Columns, name: str, given: Any) -> np.ndarray:
    if name == "label" and "label" not in data.features:
        name = class_column(data.manifest) or name
    feature = columns.features.get(name)
    is_class = bool(feature and feature.holds_classes)
    if not is_class and name not in columns:
        if feature:
            raise OptionError(f"{name} is not one value for each record, so where cannot test it.")
        raise unknown("column", name, columns)
    is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    if callable(given):
        raise OptionError(f"Give a function first: where(lambda columns: columns[{name!r}] ...).")
    if isinstance(given, range) and given.step == 1 and not (is_class or columns.is_text(name)):
        column = columns[name]
        return (column >= given.start) & (column < given.stop) & columns.present(name)
    values = [given] if is_one else list(given)
    if is_class:
        return _has_class(columns, name, values, data.classes)
    if columns.is_text(name):
        return _has_text(columns, name, values)
    # A value is wrong only if the dataset lacks it, and not if an earlier view left it out.
    found = _has_number(Columns(data, dict.fromkeys(columns.parts)), name, values)
    sizes = [data._stored["splits"][split]["examples"] for split in columns.parts]
    return columns.taken(np.split(found, np.cumsum(sizes)[:-1]))


def _answer(condition: Any, columns: Columns) -> np.ndarray:
    if not callable(condition):
        raise OptionError(
            f'where takes a function of the columns, or keywords such as label="cat", '
            f"not {condition!r}."
        )
    answer = np.asarray(condition(columns))
    if answer.dtype != bool or answer.shape != (columns.size,):
        raise OptionError(
            f"The function given to where should return {columns.size:,} bools, one for each "
            f"record, not {answer.dtype} of shape {answer.shape}. Join tests with & and |."
        )
    return answer


def where(
    data: Metadata, condition: Condition | None, given: Mapping[str, Any]
) -> dict[str, Parts]:
    """The splits of the view."""
    columns = Columns(data, data._parts_of(data.splits))
    wanted = np.ones(columns.size, bool)
    for name, values in given.items():
        wanted &= _matches(data, columns, name, values)
    if condition is not None:
        wanted &= _answer(condition, columns)
    if not wanted.any():
        raise OptionError(f"None of the {columns.size:,} records meets all these conditions.")
    chosen = columns.chosen(wanted)
    return {name: {split: chosen[split] for split in parts} for name, parts in data._parts.items()}
