"""Reads the first inputs of a source: is there anything to build from, and of what kind?"""

import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.media.sniff import kind_of_name, sniff_kind
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.finder import Finder
from beam_jobs.sources.folders import folder_reader, list_folder
from beam_jobs.sources.names import as_utf8, is_junk, quoted, quoted_list
from beam_jobs.sources.parts import Part
from beam_jobs.sources.row_reader import RowReader
from beam_jobs.sources.table_rows import OpenTable
from beam_jobs.sources.walk import kind_of_file, likely_kind, names_in

_PARTS = 12
_INPUTS = 200
_OPENED = 3
_ROOT_REMEDY = (
    "Set source.root to the folder where the table's paths start, or columns.path to a template "
    'such as "audio/{name}.wav".'
)


@dataclass
class Glance:
    path: str
    readers: list[RowReader] = field(default_factory=list)
    """Those that read a usable input, and so know the columns."""
    kinds: dict[str, str] = field(default_factory=dict)
    """An example of each kind, by content."""
    has_header: bool = True


@dataclass
class _Seen:
    usable: dict[str | None, list[Input]] = field(default_factory=dict)
    """A few, by the kind that their extension promises."""
    rejected: Input | None = None
    left_out: Input | None = None
    archive: Input | None = None
    count: int = 0

    def add(self, item: Input, wanted: str | None) -> bool:
        """Returns whether the input is usable."""
        self.count += 1
        kind: str | None = kind_of_name(item.path)
        if item.status == "rejected":
            self.rejected = self.rejected or item
            return False
        if item.status == "kept" and not item.named and (not kind or kind != (wanted or kind)):
            kind = likely_kind(item.path) if not kind else kind_of_file(item.path) or kind
        if kind == "archive":
            self.archive = self.archive or item
        is_media = item.named or kind in ("audio", "image")
        if item.status == "kept" and is_media and (item.named or kind == (wanted or kind)):
            few = self.usable.setdefault(kind, [])
            few += [item] if len(few) < _OPENED else []
            return True
        if is_media:
            self.left_out = self.left_out or item
        return False


def glance_at(path: str, parts: list[Part], recipe: Recipe, notices: list[Notice]) -> Glance:
    glance, seen = Glance(path), _Seen()
    step = max(len(parts) // _PARTS, 1)
    spread = parts[::step]
    for index, part in enumerate(spread + [p for i, p in enumerate(parts) if i % step]):
        if index >= len(spread) and seen.usable:
            break
        reader, items = _open(part, recipe, glance, notices)
        usable = False
        inputs = (item for item in items if isinstance(item, Input))
        for count, item in enumerate(inputs):
            usable = seen.add(item, recipe.source.kind) or usable
            if count >= _INPUTS and seen.usable:
                break
        if usable or (part.table and not seen.usable):
            glance.readers.append(reader)
        if usable:
            notices += _displaced_labels(reader)
        if part.table and usable:
            notices += _choices(part, reader)
        elif usable and reader.pattern and _is_unlabelled_by_default(reader):
            message = "source.pattern has no field {label}. To use another, set columns.label."
            notices.append(Notice("note", "columns", message))
    if not seen.usable:
        raise _nothing_usable(glance, parts, seen, recipe)
    for item in itertools.chain(*seen.usable.values()):
        kind = kind_of_file(item.path) if item.data is None else sniff_kind(item.data[:4096])
        if kind in ("audio", "image"):
            glance.kinds.setdefault(kind, item.source)
    return glance


def _open(
    part: Part, recipe: Recipe, glance: Glance, notices: list[Notice]
) -> tuple[RowReader, Iterator[Input | Notice]]:
    if part.table is None:
        reader = folder_reader(part, recipe)
        return reader, list_folder(part, reader)
    opened = OpenTable(part, recipe)
    glance.has_header = opened.table.has_header
    name, roles = as_utf8(part.table), opened.reader.roles
    if not opened.head:
        raise BuildError(f"{name} has a header but no rows. Export it again.")
    has_data = "data" in opened.table.columns
    if "path" not in roles.given and not recipe.source.rows_fn and not has_data:
        wanted = roles.missing.get("columns.path")
        cause = f"has no column {quoted(wanted)}" if wanted else "has no one column of files"
        raise UsageError(
            f"{name} {cause}. {columns_sentence(opened.table.columns, glance.has_header)} "
            "Set columns.path to the one that names the files."
        )
    if part.folder is not None:
        notices.append(Notice("note", "table", f"{name} describes its folder, and was used."))
    return opened.reader, opened.read(itertools.chain(opened.head, opened.table.rows))


def columns_sentence(columns: list[str], has_header: bool) -> str:
    start = "Its columns are" if has_header else "It has no header, so its columns are"
    return f"{start} {quoted_list(columns)}."


def _is_unlabelled_by_default(reader: RowReader) -> bool:
    columns = reader.recipe.columns
    has_target = reader.roles.given.keys() & {"label", "labels", "mask"} or columns.keep
    return not has_target and columns.label is None and columns.labels is None


def _displaced_labels(reader: RowReader) -> Iterator[Notice]:
    for role in ("label", "labels"):
        if {"mask", role} <= reader.roles.given.keys() and getattr(reader.recipe.columns, role):
            message = (
                f"columns.{role} is not stored: with masks, the classes are their values. "
                "To store that column beside them, put it in columns.keep."
            )
            yield Notice("warning", "columns", message)


def _choices(part: Part, reader: RowReader) -> Iterator[Notice]:
    """What was taken, or not taken, without the recipe saying so."""
    columns, given = reader.recipe.columns, reader.roles.given
    messages = [
        f"the {role} is taken from {quoted(given[role].column)}, not {quoted_list(others)}. "
        f"Set columns.{role} to choose."
        for role, others in reader.roles.passed_over.items()
        if others and (role != "path" or "data" not in reader.columns)
    ]
    if "labels" in given and columns.labels is None and not reader.rows_fn:
        messages.append(
            'a row may have several "labels". For one class a row, set columns.label = "labels".'
        )
    if "split" in given and part.split:
        messages.append(f"all rows go to {part.split}, whatever split the table gives them.")
    if _is_unlabelled_by_default(reader):
        messages.append(
            "no column has a label's usual name. If one is the label, set columns.label."
        )
    for role in ("group", "mask", "start_s", "end_s"):
        if role in reader.columns and role not in given and role not in reader.roles.columns():
            messages.append(f'"{role}" is not used. To use it, set columns.{role} = "{role}".')
    for message in messages:
        yield Notice("note", "columns", f"{as_utf8(part.table or '')}: {message}")


def _nothing_usable(glance: Glance, parts: list[Part], seen: _Seen, recipe: Recipe) -> BuildError:
    name = as_utf8(glance.path)
    if item := seen.rejected:
        remedy = "Fix that in the data or the recipe."
        if "no such file" in item.reason and "columns.mask" not in item.reason:
            found = _likely_root(parts[0], item)
            remedy = f"Set source.root = {quoted(found)}." if found else _ROOT_REMEDY
            if re.search(r"(?:^|/)[A-Za-z]:/", item.source):
                remedy = "The paths name a Windows drive. Cut their start off with source.rows_fn."
        return BuildError(
            f"{name}: none of its inputs can be used. The first is {item.source}: {item.reason}. "
            + remedy
        )
    if item := seen.left_out:
        reason = item.reason or f'source.kind is "{recipe.source.kind}"'
        return BuildError(
            f"{name}: all its media is left out. The first is {item.source}: {reason}. "
            "Check the recipe's [source] section."
        )
    if seen.archive:
        return UsageError(
            f"{name} holds no audio or images, but an archive, {seen.archive.source}. "
            "Unpack it first."
        )
    found = f"has no audio or images among its {seen.count:,} files" if seen.count else "is empty"
    return BuildError(f"The source {name} {found}. Check the path.")


def _likely_root(part: Part, item: Input) -> str | None:
    """Looks for a missing file in the folders within and beside the table's."""
    if part.table is None or part.folder is not None:
        return None
    folder, name = part.table.rpartition("/")[0], item.source.removeprefix(part.prefix)
    try:
        within, beside = names_in(folder)[0], names_in(posixpath.dirname(folder))[0]
    except BuildError:
        return None
    finder = Finder(folder, None)
    roots = [*within[:30], "..", *(f"../{other}" for other in beside[:30])]
    roots = [root for root in roots if root == ".." or not is_junk(root.removeprefix("../"))]
    return next((r for r in roots if not finder.find(f"{r}/{name.split('#t=')[0]}").problem), None)
