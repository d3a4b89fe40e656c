"""Finds a table's column of splits by what it holds, whatever it is called."""

import re
from collections import Counter
from collections.abc import Sequence

from beam_jobs.errors import UsageError
from beam_jobs.sources.multi_hot import flag, flag_columns
from beam_jobs.sources.names import as_utf8, flagged_splits, quoted, quoted_list, split_name
from beam_jobs.sources.roles import Role, Row
from beam_jobs.sources.source import Source
from beam_jobs.sources.table_labels import AllRows

_VALUE = re.compile(
    r"(?:public|private)?[ _-]?(?:train|val|valid|validate|dev|test|eval|hold_?out|held_?out)"
    r"(?:ing|ation|uation)?(?:[ _-]?(?:set|data|clean|other|[ab]|\d+))?",
    re.IGNORECASE,
)
_NAME = re.compile(r"split|partition|subset|usage|phase", re.IGNORECASE)
_MOST_SPLITS = 12


def find_split(source: Source, head: Sequence[Row], all_rows: AllRows) -> None:
    """Rows that the source holds out must not be trained on, so doubt stops the build."""
    reader = source.reader
    is_settled = "split" in reader.roles.given or source.recipe.columns.split is not None
    if is_settled or source.part.split or "split" in source.part.levels:
        return
    used = {column for role in reader.roles.given.values() for column in role.columns()}
    unused = [name for name in source.header or () if name not in used]
    flags = flag_columns(head, filter(flagged_splits, unused))
    named = [name for name in unused if any(_is_split(row.get(name)) for row in head)]
    seen = _count_values([*flags, *named], all_rows)
    found = [name for name in flags if len({flag(value) for value in seen[name]} - {None}) > 1]
    found += [name for name in named if _holds_splits(name, seen[name])]
    if not found:
        if alike := [name for name in unused if _NAME.search(name) and name not in seen]:
            source.notify("warning", f"column {quoted(alike[0])} is not used. {_remedy(alike[0])}")
        return
    column, values = found[0], seen[found[0]]
    if len(found) > 1 or not _is_plain(column, values, column in flags):
        if reader.rows_fn:
            return
        raise UsageError(
            f"{as_utf8(source.path)}: {quoted_list(found)} may say which rows are held out: "
            f"{quoted(column)} holds {quoted_list(sorted(values), 5)}. {_remedy(column)}"
        )
    reader.fallbacks["split"] = Role.of_column(column)
    reader.learn((), chosen=False)
    source.notify(
        "note",
        f"the splits are taken from column {quoted(column)}. To split afresh, set "
        "columns.split = false.",
    )


def _remedy(column: str) -> str:
    return f"If it gives the splits, set columns.split = {quoted(column)}, and if not, false."


def _is_split(cell: object) -> bool:
    return isinstance(cell, str) and bool(_VALUE.fullmatch(cell))


def _count_values(columns: list[str], all_rows: AllRows) -> dict[str, Counter[str]]:
    """Stops counting a column at more values than splits could have."""
    seen: dict[str, Counter[str]] = {name: Counter() for name in columns}
    for row in all_rows() if columns else ():
        for name in (columns := [name for name in columns if len(seen[name]) <= _MOST_SPLITS]):
            if row.get(name) not in ("", None):
                seen[name][str(row[name])] += 1
        if not columns:
            break
    return seen


def _holds_splits(column: str, values: Counter[str]) -> bool:
    """One "train" among other words is the vehicle, and alone it holds nothing out."""
    splits = list(filter(_is_split, values))
    if len(values) > _MOST_SPLITS or {split_name(value) for value in values} == {"train"}:
        return False
    return len(splits) > 1 or len(splits) == len(values) or bool(_NAME.search(column))


def _is_plain(column: str, values: Counter[str], is_flag: bool) -> bool:
    if not is_flag:
        return all(_is_split(value) and split_name(value) for value in values)
    # Where most rows are "valid", the word may mean usable.
    set_count = sum(count for value, count in values.items() if flag(value))
    is_train = (flagged_splits(column) or ("",))[0] == "train"
    return is_train or 2 * set_count <= values.total()
