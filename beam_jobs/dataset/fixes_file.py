"""The tables that `source.fixes` names. The launcher reads them, so no worker needs to."""

import difflib
import json
import os
import posixpath
import re
import shlex
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from beam_jobs.dataset.skipped import from_cell
from beam_jobs.errors import BuildError, Rejected, UsageError
from beam_jobs.model import Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import search_folders
from beam_jobs.wording import counted, listed
from readers import io as storage

if TYPE_CHECKING:
    from beam_jobs.sources.tables.table import Table

MAX_FIXES = 1_000_000

_COLUMNS = ("source", "action", "label", "other", "finding")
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
    return zlib.compress(json.dumps(_read_all(_files(recipe), recipe)).encode())


def unpack_fixes(packed: bytes) -> list[list[str]]:
    """Each is its place ("fixes.csv, line 3"), source, action, label, other and finding."""
    return json.loads(zlib.decompress(packed)) if packed else []


def undone_fixes(old: Recipe, recipe: Recipe) -> tuple[Notice, ...]:
    """A warning, if an update's recipe leaves out a table of fixes that the last build applied.

    A second audit does not find again what was mended, so its findings alone would undo that.
    """
    is_cleared = not recipe.source.fixes and "source.fixes" in recipe._given
    left_out = [name for name in _files(old) if name not in _files(recipe)]
    if is_cleared or not left_out:
        return ()
    repeated = {tuple(fix[1:5]) for fix in _read_all(_files(recipe), recipe)}
    try:
        earlier = {tuple(fix[1:5]) for fix in _read_all(left_out, recipe)}
    except UsageError:
        what = "any fixes that it does not repeat"
    else:
        if earlier <= repeated:
            return ()
        what = counted(len(earlier - repeated), "fix", "fixes")
    both = json.dumps([*left_out, *_files(recipe)], ensure_ascii=False)
    message = (
        f"source.fixes no longer names {listed(left_out)}, so this update undoes {what}. To keep "
        f"them, update again with --set {shlex.quote(f'source.fixes={both}')}."
    )
    return (Notice("warning", "undone_fixes", message),)


def _files(recipe: Recipe) -> tuple[str, ...]:
    names = recipe.source.fixes or ()
    return (names,) if isinstance(names, str) else names


def _read_all(names: Sequence[str], recipe: Recipe) -> list[list[str]]:
    from beam_jobs.sources.names import as_utf8
    from beam_jobs.sources.tables import open_table
    from beam_jobs.sources.tables.table import Hints

    fixes: list[list[str]] = []
    for name in names:
        path = _find(name, recipe)
        shown = as_utf8(name if len(names) > 1 else posixpath.basename(path))
        try:
            fixes += _marked_rows(open_table(path, Hints(_COLUMNS)), shown, len(fixes))
        except BuildError as error:
            raise UsageError(f"Recipe key source.fixes: {error}") from None
    return fixes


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


def _marked_rows(table: "Table", file: str, count: int) -> Iterator[list[str]]:
    """`count` fixes came before."""
    from beam_jobs.sources.cells import as_text, is_missing
    from beam_jobs.sources.names import quoted

    headers = _headers(table, file)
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
                f"With {file} there are more than {MAX_FIXES:,} fixes, which is the limit. Mend "
                "the source itself, or use source.rows_fn."
            )
        label, other = row["label"] * (action == "relabel"), row["other"] * (action != "relabel")
        yield [place, row["source"], action, label, other, row["finding"]]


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
