"""What the user should know of a table's columns, and of its rows as a whole."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from beam_jobs.model import Input
from beam_jobs.sources.box_cells import ONLY_CLASS
from beam_jobs.sources.events.columns import time_columns
from beam_jobs.sources.names import column_key, quoted, quoted_list
from beam_jobs.sources.row_reader import RowReader
from beam_jobs.sources.source import Source

_LOOKS_LIKE = {
    "group": (
        re.compile(r"(?:speaker|spk|patient|subject|participant)(?:id|name)?|(?:client|group)id"),
        "its values span the splits, which flatters a test score",
    ),
    "mask": (
        re.compile(r"(?:mask|seg|segmentation)(?:path|file|filename|filepath)"),
        "the images have no masks",
    ),
}


def chosen_columns(reader: RowReader) -> Iterator[str]:
    """What was taken, or not taken, without the recipe saying so."""
    columns, given = reader.recipe.columns, reader.roles.given
    is_embedded = any(name == "data" or name.endswith(".bytes") for name in reader.columns)
    for role, others in reader.roles.passed_over.items():
        if others and not (role == "path" and is_embedded):
            yield (
                f"the {role} is taken from {quoted(given[role].column)}, not "
                f"{quoted_list(others)}. Set columns.{role} to choose."
            )
    if columns.boxes and not reader.roles.box_labels():
        yield f'every box is of the class "{ONLY_CLASS}". For classes, set columns.box_labels.'
    if "box_crowd" in given and columns.box_crowd is None:
        column = quoted(given["box_crowd"].column)
        yield f"{column} marks crowds. For ordinary boxes, set columns.box_crowd = false."
    if "labels" in given and columns.labels is None and not (reader.rows_fn or columns.boxes):
        yield 'a row may have several "labels". For one class a row, set columns.label = "labels".'
    if "split" in given and reader.part.split:
        yield f"all rows go to {reader.part.split}, whatever split the table gives them."
    if reader.is_unlabelled_by_default():
        yield "no column has a label's usual name. If one is the label, set columns.label."
    for role in ("group", "mask", "start_s", "end_s"):
        is_unused = role in reader.columns and role not in {*given, *reader.roles.columns()}
        if is_unused and getattr(columns, role) is None:
            yield f'"{role}" is not used. To use it, set columns.{role} = "{role}".'
    is_timed = given.keys() & {"start_s", "events"} or "start_s" in reader.columns or reader.rows_fn
    if not is_timed and (times := time_columns(set(reader.columns) - reader.roles.columns())):
        yield (
            f"{quoted_list(times)} are not used, so each row is a whole file. For segments, set "
            'columns.start_s and columns.end_s, and for timed events, source.format = "events".'
        )


def ignored_roles(reader: RowReader) -> Iterator[str]:
    """Unused columns that are named as if they had a role, without which training is spoilt."""
    given, used = reader.roles.given, reader.roles.columns()
    has_splits = "split" in given or reader.part.split
    for role, (name, loss) in _LOOKS_LIKE.items():
        is_settled = role in given or getattr(reader.recipe.columns, role) is not None
        unused = (c for c in reader.columns if c not in used and name.fullmatch(column_key(c)))
        column = next(unused, None)
        if column and not (is_settled or reader.rows_fn or (role == "group" and has_splits)):
            yield (
                f"column {quoted(column)} is not used, so {loss}. To use it, set "
                f"columns.{role} = {quoted(column)}, and to do without, false."
            )


def watched(items: Iterable[Input], source: Source) -> Iterator[Input]:
    """Says what is odd about the rows as a whole."""
    splits: set[str | None] = set()
    spaced, has_several = "", False
    gaps: dict[str, tuple[int, str]] = {}
    for item in items:
        splits.add(item.split)
        if item.kept and item.status == "kept":
            for name in (name for name, value in item.kept.items() if value is None):
                count, first = gaps.get(name, (0, item.origin))
                gaps[name] = count + 1, first
        if item.labels and not has_several:
            has_several = len(item.labels) > 1
            spaced = spaced or (item.origin if " " in item.labels[0] else "")
        yield item
    _note_gaps(gaps, source)
    if spaced and not has_several:
        message = (
            f"no row has more than one label, but some labels hold spaces ({spaced}). "
            "If spaces part the labels, list the classes in source.classes."
        )
        source.notify("warning", message)
    spellings = Counter(name.casefold() for name in splits if name)
    if alike := sorted(name for name in splits if name and spellings[name.casefold()] > 1):
        source.notify(
            "warning", f"the splits {quoted_list(alike)} differ only in case. Use one form."
        )


def _note_gaps(gaps: dict[str, tuple[int, str]], source: Source) -> None:
    """A missing number trains as 0 or spoils a loss as NaN, unless its user knows of it."""
    for name, column, kept_type in source.reader.roles.kept:
        if column is None or name not in gaps or kept_type not in ("int", "float"):
            continue
        count, first = gaps[name]
        given = f"0, with {name}_present false" if kept_type == "int" else "NaN"
        source.notify(
            "warning",
            f"column {quoted(column)} has no value in {count:,} row{'s' * (count > 1)}, such "
            f"as {first}. The reader gives {given}. If it is a target, leave those rows out of "
            "the loss, or drop them with source.rows_fn.",
        )
