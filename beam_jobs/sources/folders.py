"""Lists a folder: one input for each file."""

from collections.abc import Iterable, Iterator

from beam_jobs.media.sniff import kind_of_name
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.finder import File, Finder
from beam_jobs.sources.names import as_utf8, is_junk, is_usual_split
from beam_jobs.sources.parts import Part
from beam_jobs.sources.roles import Role, templates_of
from beam_jobs.sources.row_reader import RowReader
from beam_jobs.sources.walk import METADATA_NAMES, likely_kind, walk

NOT_MEDIA = "not audio or an image"
JUNK = "a hidden or system file"

_UNUSED_METADATA = (
    "a metadata table in one of its folders was not read. To be read, it needs a file_name "
    "column, and must lie in the source itself or in a split folder."
)
_STRAY = (
    "it lies outside the split folders (train, validation, test). Move it into one, leave it out "
    "with source.exclude, or describe the layout with source.pattern"
)


def folder_reader(part: Part, recipe: Recipe) -> RowReader:
    finder = Finder(part.root, recipe.source.kind)
    reader = RowReader(recipe, finder, prefix=part.prefix, split=part.split)
    columns = ["path", *["split"] * part.layout.has_splits, *["label"] * part.layout.has_classes]
    # Beside a table whose label column has another name, a folder's classes still count.
    if isinstance(recipe.columns.label, str) and part.layout.has_classes:
        reader.fallbacks["label"] = Role.of_column("label")
    reader.learn(columns, chosen=True)
    return reader


def list_folder(part: Part, reader: RowReader) -> Iterator[Input | Notice]:
    items = read_files(walk(part, reader.exclusions), part, reader)
    yield from _without_masks(items, reader) if reader.recipe.columns.mask else items
    yield from reader.notices(with_example=not part.folder)


def read_files(
    files: Iterable[File | Notice], part: Part, reader: RowReader
) -> Iterator[Input | Notice]:
    # Files come folder by folder.
    folder, fields, in_junk, is_stray = None, {}, False, False
    for file in files:
        if isinstance(file, Notice):
            yield file
            continue
        here, _, name = file.name.rpartition("/")
        if here != folder:
            folder, fields = here, part.layout.fields(file.name)
            in_junk = any(map(is_junk, here.split("/")))
            is_stray = part.layout.has_splits and not is_usual_split(fields.get("split", ""))
        if here and name in METADATA_NAMES and not reader.exclusions.reason(file.name):
            yield Notice("warning", "unused_table", f"{as_utf8(part.root)}: {_UNUSED_METADATA}")
        if in_junk or is_junk(name):
            yield unread_input(file, part, JUNK)
        elif (is_stray or reader.rows_fn) and (reason := why_ignored(file, reader)):
            yield unread_input(file, part, reason)
        elif is_stray:
            item = unread_input(file, part, _STRAY)
            item.status = "rejected"
            yield item
        else:
            item = reader.read({"path": file.name, **fields}, file=file)
            if item.status == "rejected" and (reason := why_ignored(file, reader)):
                item.status, item.reason = "ignored", reason
            yield item


def unread_input(file: File, part: Part, reason: str) -> Input:
    source = part.prefix + as_utf8(file.name)
    return Input(source, file.path, None, file.size_bytes, file.version, "ignored", reason)


def why_ignored(file: File, reader: RowReader) -> str:
    """A licence that fits no pattern is no fault, where a clip that fits none is."""
    if reason := reader.exclusions.reason(file.name):
        return reason
    kind, wanted = likely_kind(file.path, can_open=not file.problem), reader.recipe.source.kind
    if kind not in ("audio", "image"):
        return NOT_MEDIA
    return f'{kind}, and source.kind is "{wanted}"' if wanted and kind != wanted else ""


def _without_masks(items: Iterable[Input | Notice], reader: RowReader) -> Iterator[Input | Notice]:
    """Which files are masks is known only once every image has been seen."""
    every = list(items)
    masks = {i.mask_path for i in every if isinstance(i, Input) and i.mask_path != i.path}
    shape = templates_of(reader.recipe)["mask"].shape()
    for item in every:
        if isinstance(item, Notice):
            yield item
        elif item.path not in masks:
            name = item.source.removeprefix(reader.prefix)
            is_like_a_mask = item.status == "rejected" and shape and shape.fullmatch(name)
            if item.mask_path == item.path or (is_like_a_mask and kind_of_name(name)):
                item.status, item.reason = "ignored", "a mask that belongs to no image"
                item.mask_path = None
            yield item
