"""Fills the templates. Every value is escaped, and what would be invisible is spelt out."""

import base64
import functools
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import tomli_w
from markupsafe import Markup

from beam_jobs.media.palette import colour
from beam_jobs.wording import counted, printable_lines, sized

_TEMPLATES = Path(__file__).with_name("templates")
_SECRET_KEY = re.compile("secret|passw|token|credential|api_?key|access_?key", re.IGNORECASE)
_RECIPE_CHARS = 30_000


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(template).render(values).encode()


def recipe_text(recipe: Mapping[str, Any]) -> str:
    """As TOML, less the folders above an absolute path and any secret given to an operation."""
    sections = {key: _public(value, False) for key, value in recipe.items()}
    text = tomli_w.dumps({key: value for key, value in sections.items() if value != {}}, indent=2)
    if len(text) > _RECIPE_CHARS:
        return f"{text[:_RECIPE_CHARS]}\n# … manifest.json has the whole recipe."
    return text


def size(size_bytes: float) -> str:
    return sized(size_bytes).replace(" ", "\N{NO-BREAK SPACE}")


def clip(text: str, most: int = 200) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 2 :]}"


def _public(value: Any, in_op: bool, key: str = "") -> Any:
    if isinstance(value, Mapping):
        in_op = in_op or key == "ops"
        return {name: _public(item, in_op, name) for name, item in value.items() if item != {}}
    if isinstance(value, list):
        # Tens of thousands of class names would bury the rest.
        return [_public(item, in_op, key) for item in value[:200]] + ["…"] * (len(value) > 200)
    if not isinstance(value, str) or key == "classes":
        return value
    if in_op and _SECRET_KEY.search(key):
        return "…"
    if value.startswith("/") or "://" in value:
        return "…/" + value.partition("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2]
    return value


def _visible(value: Any) -> Any:
    return printable_lines(value) if type(value) is str else value


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # A template is filled once, so compiling it is most of the cost.
    )
    environment.filters |= {"number": "{:,}".format, "size": size, "clip": clip, "counted": counted}
    script = (_TEMPLATES / "page.js").read_text("utf-8")
    environment.globals |= {
        "colour": colour,
        "style": Markup((_TEMPLATES / "page.css").read_text("utf-8")),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment
