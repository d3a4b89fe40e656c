"""Works out from a table's cells how it gives its labels."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence

from beam_jobs.errors import Rejected, UsageError
from beam_jobs.sources import cells, multi_hot
from beam_jobs.sources.names import as_utf8, is_junk, quoted, quoted_list
from beam_jobs.sources.roles import Role, Row
from beam_jobs.sources.source import Source
from beam_jobs.sources.tables.grid import is_media_name
from beam_jobs.sources.walk import names_in

AllRows = Callable[[], Iterable[Row]]
"""Reads the table again."""

_NUMBERED = re.compile(r"(\D*)(\d{1,9})\.\w+")
_INDEX_NAMES = ("0", "id", "index", "Unnamed: 0")


def find_labels(source: Source, head: Sequence[Row], all_rows: AllRows) -> None:
    reader = source.reader
    if source.is_numbered and reader.is_unlabelled_by_default() and not reader.rows_fn:
        _find_second_column(source, head)
    given = reader.roles.given
    if role := given.get("labels") or given.get("label"):
        found = [role.cell(row) for row in head]
        reader.fields.label_separator = cells.label_separator(found)
        if not (reader.rows_fn or source.classes):
            _find_vectors(source, role, found, all_rows)
    elif reader.is_unlabelled_by_default() and not reader.rows_fn and not source.is_numbered:
        _find_class_columns(source, head, all_rows)
    columns = reader.roles.class_columns
    source.classes = columns or source.classes
    texts = {cells.whole_number(str(row.get(column))) for row in head for column in columns}
    if texts >= {"-1", "0"}:
        message = "its columns of classes hold both 0 and -1, and both were read as no."
        source.notify("warning", f"{message} If -1 means unsure, settle it with source.rows_fn.")


def _find_second_column(source: Source, head: Sequence[Row]) -> None:
    """In a list of "path label" with no header. Transcripts and lengths do not repeat so."""
    others = [name for name in source.header or () if name not in source.reader.roles.columns()]
    if len(others) != 1 or len(source.header or ()) != 2:
        return
    texts = [str(row.get(others[0])) for row in head]
    are_ids = source.separator == " " and all(re.fullmatch(r"-?\d{1,5}", text) for text in texts)
    if are_ids or 2 * len(set(texts)) <= len(texts):
        source.reader.fallbacks["label"] = Role.of_column(others[0])
        source.reader.learn((), chosen=False)
        message = "the column beside the paths is taken as the label. For none, set columns.label"
        source.notify("note", f"{message} = false.")


def _find_vectors(source: Source, role: Role, found: list[object], all_rows: AllRows) -> None:
    fields, named = source.reader.fields, source.recipe.source.classes
    is_single, length = "labels" not in source.reader.roles.given, multi_hot.vector_length(found)
    # In a column of one label, "1,0" is the number 1.
    if not length or (is_single and length == 2 and not str(found[0]).startswith("[")):
        return
    if named and (str(found[0]) in named or (len(named) != length and {"0", "1"} <= set(named))):
        return
    if named and len(named) != length:
        raise UsageError(
            f"{as_utf8(source.path)}: its labels are multi-hot vectors of {length}, but "
            f"source.classes names {len(named)} classes. Name one for each position."
        )
    source.classes = fields.positions = named or tuple(map(str, range(length)))
    fields.is_one_hot = is_single and all(
        sum(multi_hot.vector(role.cell(row)) or ()) < 2 for row in all_rows()
    )
    how = "source.classes names them" if named else "to name them, set source.classes"
    source.notify(
        "note",
        f"column {quoted(role.column)} was read as {'one' if fields.is_one_hot else 'multi'}-hot "
        f"vectors, with a class for each of the {length} positions; {how}.",
    )


def _find_class_columns(source: Source, head: Sequence[Row], all_rows: AllRows) -> None:
    reader = source.reader
    unused = [name for name in source.header or () if name not in reader.roles.columns()]
    columns = multi_hot.flag_columns(head, [name for name in unused if name not in _INDEX_NAMES])
    if len(columns) < 2:
        return
    if set(unused) - {*columns, *_INDEX_NAMES}:
        source.notify(
            "warning",
            f"the dataset has no labels, but {quoted_list(columns, 5)} hold only zeros and ones. "
            f"If they are multi-hot classes, set columns.labels = [{quoted_list(columns, 50)}]. "
            "For no labels, set columns.label = false.",
        )
        return
    reader.class_columns = tuple(columns)
    reader.learn((), chosen=False)
    reader.fields.is_one_hot = all(
        sum(bool(multi_hot.flag(row.get(name))) for name in columns) == 1 for row in all_rows()
    )
    source.notify(
        "note",
        f"each of the columns {quoted_list(columns, 5)} was read as a class, "
        f"{'one' if reader.fields.is_one_hot else 'multi'}-hot. To choose, set columns.labels.",
    )


def check_list_of_labels(source: Source, head: Sequence[Row], all_rows: AllRows) -> None:
    """Refuses a table whose rows belong to numbered files by their order alone."""
    reader, columns = source.reader, list(source.header or ())
    if reader.rows_fn or source.recipe.columns.path or len(columns) > 20 or "data" in columns:
        return
    if role := reader.roles.given.get("path"):
        try:
            names = [role.text(row) for row in head]
        except Rejected:
            return
        are_files = len(set(names)) == len(names) and not source.finder.find(names[0]).problem
        if "path" not in reader.fallbacks or are_files or any(map(is_media_name, names)):
            return
    top = names_in(source.part.root, source.part.files)
    count = 0
    for folder in ["", *(name for name in top.folders[:30] if not is_junk(name))]:
        files = (
            names_in(f"{source.part.root}/{folder}", source.part.files).files
            if folder
            else top.files
        )
        matches = [_NUMBERED.fullmatch(name) for name in files if is_media_name(name)]
        numbered = sorted(filter(None, matches), key=lambda match: int(match[2]))
        if len(numbered) < max(len(head), 2) or (first := int(numbered[0][2])) > 1:
            continue
        count = count or sum(1 for _ in all_rows())
        if [int(match[2]) for match in numbered] == list(range(first, first + count)):
            start, digits, name = *numbered[0].groups(), numbered[0][0]
            field = f"row{first}" + (f":0{len(digits)}d" if len(digits) > 1 else "")
            path = posixpath.join(folder, f"{start}{{{field}}}{name[len(start + digits) :]}")
            has_label = reader.roles.given.keys() & {"label", "labels"}
            label = "" if has_label else f" and columns.label = {quoted(columns[-1])}"
            raise UsageError(
                f"{as_utf8(source.path)} names no files, but has a row for each of the {count:,} "
                f"numbered ones from {quoted(posixpath.join(folder, name))} on. If its rows are in "
                f"their order, set columns.path = {quoted(path)}{label}."
            )
