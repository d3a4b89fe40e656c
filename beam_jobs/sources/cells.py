"""Text, numbers and lists from cells, however they were typed."""

import ast
import contextlib
import datetime
import json
import math
import numbers
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from beam_jobs.errors import Rejected
from beam_jobs.model import KeptValue
from beam_jobs.sources.names import composed, quoted

DecimalMark = Callable[[str], str]
"""Given a cell such as "1,234", which reads both ways, says which mark is the decimal one."""

_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}
_TYPOGRAPHY = {
    **{code + 0xFEE0: code for code in range(0x21, 0x7F)},  # Full-width forms.
    **dict.fromkeys([0x2212, 0x2013], ord("-")),
    **dict.fromkeys([0xA0, 0x202F, 0x2009, 0x2019], ord(" ")),
}
# Most cells, which need no more care: short, and not with exactly three decimals.
_SIMPLE = re.compile(r"-?\d{1,15}(?:\.(?:\d{1,2}|\d{4,20}))?", re.ASCII)
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_FORMS = {
    point: re.compile(
        # One number has one thousands separator, so the comma of "1 003,125" is a decimal one.
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}([{between} '])\d{{3}}(?:\1\d{{3}})*)(?:[{point}]\d*)?"
        rf"|[{point}]\d+)(?:[eE][+-]?\d{{1,3}})?",
        re.ASCII,
    )
    for point, between in (".,", ",.")
}
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_COMMA_IN_DIGITS = re.compile(r"\d,\d")
_TWO_NUMBERS_OR_ONE = re.compile(r"[+-]?\d+,\d+")
# Three zeros may be thousands.
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})", re.ASCII)
_EXPONENT = re.compile(r"-?\d(?:\.\d+)?[eE]\+[01]\d", re.ASCII)
_FLOAT32_MAX = 3.4028234e38
_MAX_NAME_CHARS = 1_000_000
SHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
# Text pasted from a web page or a chat brings marks that have no width.
_UNSEEN = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"


def whole_number(text: str) -> str:
    """Undoes what a spreadsheet or a column of floats does to a whole number: "1.0" is "1"."""
    if not text[-1:].isdigit():
        return text
    if text.isdecimal() and not text.isascii():
        return unicodedata.normalize("NFKC", text)  # Full-width digits.
    if match := _WHOLE.fullmatch(text):
        return "0" if match[1] == "-0" else match[1]
    if _EXPONENT.fullmatch(text) and (number := Decimal(text)) == int(number):
        return str(int(number))
    return text


def as_text(value: Any) -> str:
    """A single cell of any type as text, empty if it is missing.

    Raises:
        Rejected: The cell holds several values.
    """
    if type(value) is str:
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | bool):
        return str(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real | Decimal):
        if not math.isfinite(value):
            return "" if math.isnan(value) else str(value)
        return str(int(float(value))) if float(value).is_integer() else str(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, Iterable):
        raise Rejected(f"{quoted(value)} holds several values where one is needed")
    return str(value)


def as_name(text: str) -> str:
    """Of a class or a group."""
    if text in SHEET_ERRORS:
        raise Rejected(f"{quoted(text)} is a spreadsheet's error, not a value")
    if len(text) > _MAX_NAME_CHARS:
        raise Rejected(
            f"{quoted(text)} has {len(text):,} characters, and the limit is {_MAX_NAME_CHARS:,}. "
            "Store long text with columns.keep"
        )
    return composed(text).strip(_UNSEEN)


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return _plain(cell).lower() in _MISSING
    return not isinstance(cell, Iterable) and not as_text(cell)


def _plain(text: str) -> str:
    return (text if text.isascii() else text.translate(_TYPOGRAPHY)).strip()


def shown_mark(cell: Any) -> str | None:
    """The decimal mark that a cell proves its table to use, if it does."""
    if not isinstance(cell, str):
        return None
    text = _plain(cell)
    fitting = [point for point, form in _FORMS.items() if form.fullmatch(text)]
    return fitting[0] if len(fitting) == 1 else None


def _read_number(cell: Any, mark: DecimalMark) -> Decimal | float | int | None:
    """None is a missing value. Text is read exactly, so that a long whole number stays itself."""
    if type(cell) is str:
        if _SIMPLE.fullmatch(cell):
            return float(cell) if "." in cell else int(cell)
    elif isinstance(cell, numbers.Integral):
        return int(cell)
    elif isinstance(cell, numbers.Real | Decimal):
        return None if math.isnan(cell) else float(cell)
    text = _plain(as_text(cell))
    word = text.lower()
    if word in _MISSING:
        return None
    if word in ("true", "false"):
        return int(word == "true")
    point = mark(text) if _TWO_WAYS.fullmatch(text) else shown_mark(text) or "."
    try:
        if _FORMS[point].fullmatch(text):
            digits = re.sub("[, ']" if point == "." else "[. ']", "", text)
            return Decimal(digits.replace(",", "."))
    except InvalidOperation:
        pass
    raise Rejected(f"{quoted(cell)} is not a number")


def read_float(cell: Any, mark: DecimalMark) -> float | None:
    number = _read_number(cell, mark)
    if number is not None and not -_FLOAT32_MAX <= number <= _FLOAT32_MAX:
        raise Rejected(f"{quoted(cell)} is too large for a 32-bit float")
    return None if number is None else float(number)


def _read_int(cell: Any, mark: DecimalMark) -> int | None:
    number = _read_number(cell, mark)
    if number is None:
        return None
    if not -(2**63) <= number < 2**63:
        raise Rejected(f"{quoted(cell)} is too large for a 64-bit whole number")
    if number != int(number):
        raise Rejected(f'{quoted(cell)} is not a whole number (keep the column as "float")')
    return int(number)


def read_seconds(cell: Any, mark: DecimalMark) -> float | None:
    """A number of seconds, or a time such as 1:02:03.5."""
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if isinstance(cell, datetime.time):
        cell = cell.isoformat()
    if isinstance(cell, str) and (clock := _CLOCK.fullmatch(_plain(cell))):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    return read_float(cell, mark)


def _own_items(cell: Any) -> list[Any] | None:
    if isinstance(cell, Mapping):
        raise Rejected(f"{quoted(cell)} is an object, not a list (name a part of it: column.key)")
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=str)
    return list(cell) if isinstance(cell, Iterable) and not isinstance(cell, str | bytes) else None


def _number_items(text: str) -> list[str]:
    if text[0] + text[-1] in ("[]", "()", "{}"):
        text = text[1:-1].strip()
    if ";" in text or "|" in text:
        items = re.split("[;|]", text)
    elif re.search(r",\s", text) or len(text.split()) == 1:
        items = text.split(",")
    else:
        items = text.split()
    return items[:-1] if items and not items[-1].strip() else items


def check_commas(cell: Any, *, has_semicolons: bool) -> None:
    """Rejects a list of floats whose commas may part its items or come before decimals."""
    if not isinstance(cell, str) or not _COMMA_IN_DIGITS.search(cell) or set(cell) & set(".;|"):
        return
    if ", " in cell or (has_semicolons and _TWO_NUMBERS_OR_ONE.fullmatch(cell)):
        raise Rejected(
            f"{quoted(cell)} is ambiguous: a comma may part two numbers or be a decimal one. "
            "Write the list as [1.5, 2]"
        )


def read_kept(cell: Any, kept_type: str, mark: DecimalMark) -> KeptValue:
    if kept_type == "string":
        return composed(as_text(cell)) or None
    if kept_type == "float":
        return read_float(cell, mark)
    if kept_type == "int":
        return _read_int(cell, mark)
    items = _own_items(cell)
    if items is None:
        text = _plain(as_text(cell))
        if text.lower() in _MISSING:
            return None
        items = _number_items(text)
    if kept_type == "list[float]":
        floats = (read_float(item, point_in_lists) for item in items)
        return [math.nan if number is None else number for number in floats]
    ints = [_read_int(item, point_in_lists) for item in items]
    if None in ints:
        raise Rejected(f"{quoted(cell)} has a gap, which a list of whole numbers cannot hold")
    return [number for number in ints if number is not None]


def point_in_lists(text: str) -> str:
    if "," in text:
        raise Rejected(f"{quoted(text)} may hold a decimal comma or a thousands separator")
    return "."


def label_separator(cells: Iterable[Any]) -> str | None:
    """What parts the labels of one column. Commas come last: they also occur within a name."""
    seen = "".join(cell for cell in cells if isinstance(cell, str))
    return next((mark for mark in "|;," if mark in seen), None)


def read_labels(cell: Any, separator: str | None) -> list[Any]:
    """The items of a list, of a list as Python or JSON writes it, or of text with separators."""
    items = _own_items(cell)
    if items is not None:
        return items
    text = as_text(cell).strip()
    if text.startswith("[") and text.endswith("]"):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)
        text = text[1:-1]
        if strings := re.findall(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""", text):
            try:
                return [ast.literal_eval(item) for item in strings]
            except (SyntaxError, ValueError):
                raise Rejected(f"{quoted(cell)} is not a list of labels") from None
        return [item.strip() for item in text.split("," if "," in text else None)]
    return [item.strip() for item in text.split(separator or label_separator([text]) or ",")]
