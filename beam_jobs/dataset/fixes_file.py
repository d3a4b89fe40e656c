"""The table that `source.fixes` names. The launcher reads it, so no worker needs to reach it."""

import difflib
import json
import os
import posixpath
import re
import unicodedata
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from beam_jobs.dataset.skipped import from_cell
from beam_jobs.errors import BuildError, Rejected, UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import search_folders
from readers import io as storage

if TYPE_CHECKING:
    from beam_jobs.sources.tables.table import Table

MAX_FIXES = 1_000_000

_COLUMNS = ("source", "action", "label", "other")
_ACTIONS = ("drop", "relabel", "group")
_NEEDS = {
    "relabel": ("label", "the right class"),
    "group": ("other", "the input that it is to share a split with"),
}
_SPACE = "\\s\u200b\u200e\u200f\u2060\ufeff"
_PADDING = re.compile(f"\\A[{_SPACE}]+|(?<![{_SPACE}])[{_SPACE}]+\\Z")


def read_fixes(recipe: Recipe) -> bytes:
    """The marked rows, compressed, since every step of a job carries them. Empty without the key.

    Raises:
        UsageError: There is no such file, or a row is no fix.
    """
    if not recipe.source.fixes:
        return b""
    from beam_jobs.sources.names import as_utf8
    from beam_jobs.sources.tables import open_table
    from beam_jobs.sources.tables.table import Hints

    path = _find(recipe.source.fixes, recipe)
    try:
        table = open_table(path, Hints(_COLUMNS))
        fixes = list(_marked_rows(table, as_utf8(posixpath.basename(path))))
    except BuildError as error:
        raise UsageError(f"Recipe key source.fixes: {error}") from None
    return zlib.compress(json.dumps(fixes).encode())


def unpack_fixes(packed: bytes) -> list[list[str]]:
    """Each is its place ("fixes.csv, line 3"), source, action, label and other."""
    return json.loads(zlib.decompress(packed)) if packed else []


def _find(name: str, recipe: Recipe) -> str:
    from beam_jobs.sources.finder import join

    name = os.path.expanduser(name.replace("\\", "/"))
    tried = list(dict.fromkeys(join(folder, name) for folder in search_folders(recipe)))
    for path in tried:
        if (entry := storage.stat(path)) and not entry.is_folder:
            return path
    raise UsageError(
        f"Recipe key source.fixes: there is no file {' or '.join(tried)}. Give it relative to the "
        "recipe file or the current folder, or in full."
    )


def _marked_rows(table: "Table", file: str) -> Iterator[list[str]]:
    from beam_jobs.sources.cells import as_text, is_missing
    from beam_jobs.sources.names import quoted

    headers, count = _headers(table, file), 0
    for line, cells, problem in table.rows:
        place = f"{file}, {line}"
        try:
            if problem:
                raise Rejected(problem)
            if is_missing(cells.get(headers["action"])):
                continue
            row: dict[str, Any] = {
                name: from_cell(_PADDING.sub("", as_text(cells.get(headers.get(name, "")))))
                for name in _COLUMNS
            }
        except Rejected as error:
            raise UsageError(f"{place}: {error}.") from None
        action = unicodedata.normalize("NFKC", row["action"]).casefold()
        if action not in _ACTIONS:
            close = difflib.get_close_matches(action, _ACTIONS, 1)
            raise UsageError(
                f"{place}: {quoted(row['action'])} is no action"
                f"{f' (did you mean {quoted(close[0])}?)' if close else ''}. Write drop, relabel "
                "or group, or leave the cell empty."
            )
        for column, content in [
            ("source", "the input's name"),
            *filter(None, [_NEEDS.get(action)]),
        ]:
            if not row[column]:
                raise UsageError(f'{place}: "{action}" needs {content} in the column "{column}".')
        if (count := count + 1) > MAX_FIXES:
            raise UsageError(
                f"{file} has more than {MAX_FIXES:,} fixes, which is the limit. Mend the source "
                "itself, or use source.rows_fn."
            )
        label, other = row["label"] * (action == "relabel"), row["other"] * (action == "group")
        yield [place, row["source"], action, label, other]


def _headers(table: "Table", file: str) -> dict[str, str]:
    """For each of our columns that the table has, its own spelling."""
    from beam_jobs.sources.names import column_key, columns_sentence

    headers: dict[str, str] = {}
    for header in table.columns:
        if (name := column_key(header)) in headers:
            raise UsageError(f'{file} has two columns called "{name}". Remove or rename one.')
        if name in _COLUMNS:
            headers[name] = header
    if lacking := [name for name in _COLUMNS[:2] if name not in headers]:
        raise UsageError(
            f'{file} has no column "{lacking[0]}". '
            f"{columns_sentence(table.columns, not table.has_header)} Give it a header with "
            "source and action, and label or other where an action needs them."
        )
    return headers
