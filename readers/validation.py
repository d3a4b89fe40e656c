"""The one validator of typed data. Pydantic does the work."""

import functools
from typing import Any


class Invalid(Exception):
    """Names the first wrong key in a value, and says what it should be."""


def validate(kind: Any, value: Any, key: str = "") -> Any:
    """`value` as the type `kind`, or what the function `kind` makes of `value`'s items.

    `key` is the value's own dotted name, for messages.
    """
    # Importing it takes a seventh of a second, which `--help` should not wait for.
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(value, strict=True)
    except ValidationError as failure:
        error = failure.errors()[0]
    key += "".join(f"[{part}]" if type(part) is int else f".{part}" for part in error["loc"])
    fault = " is missing" if "missing" in error["type"] else error["msg"].removeprefix("Input")
    raise Invalid(f"{key.removeprefix('.') or 'the whole'}{fault}")


@functools.cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
