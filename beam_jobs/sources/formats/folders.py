"""A folder, in which each file is an input and the folders above it give its split and label."""

from collections.abc import Iterator

from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.folder_layout import cut_folder, has_target_files
from beam_jobs.sources.gathering import gathered
from beam_jobs.sources.mask_names import watched_for_masks
from beam_jobs.sources.names import as_utf8, has_junk, is_junk, is_usual_split
from beam_jobs.sources.objects.unread import watched_for_annotations
from beam_jobs.sources.parts import Part
from beam_jobs.sources.roles import Role
from beam_jobs.sources.source import Source
from beam_jobs.sources.target_files import without_targets
from beam_jobs.sources.walk import METADATA_NAMES, Names, walk

_UNUSED_METADATA = (
    "a metadata table in one of its folders was not read. To be read, it needs a file_name "
    "column, and must lie in the source itself or in a split folder."
)
_STRAY = (
    "it lies outside the split folders (train, validation, test). Move it into one, leave it out "
    "with source.exclude, or describe the layout with source.pattern"
)


class Folders(Source):
    """Its rows come from the files, so it has none to find and none left over."""

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return whole.file is None

    cut = staticmethod(cut_folder)

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        # Beside a table whose label column has another name, a folder's classes still count.
        if isinstance(recipe.columns.label, str) and "label" in part.levels:
            self.reader.fallbacks["label"] = Role.of_column("label")
        self.reader.learn(["path", *part.levels], chosen=True)

    def inputs(self) -> Iterator[Input]:
        if has_target_files(self.recipe):
            return without_targets(self._files(), self)
        is_settled = self.recipe.columns.mask is False or "mask" in self.reader.roles.given
        return self._files() if is_settled else watched_for_masks(self._files(), self)

    def listing(self) -> Iterator[Input | Notice]:
        for item in self.inputs():
            # A preview stops early, and should hear of what has been met so far.
            while self.notices:
                yield self.notices.pop(0)
            yield item
        yield from self.notices
        yield from self.reader.notices(with_example=not self.part.folder)

    def choices(self) -> Iterator[Notice]:
        if self.reader.pattern and self.reader.is_unlabelled_by_default():
            message = "source.pattern has no field {label}. To use another, set columns.label."
            yield Notice("note", "columns", message)

    def _files(self) -> Iterator[Input]:
        part, reader = self.part, self.reader
        # A licence is no row for rows_fn, and no recording that lacks its table.
        takes_any_file = bool(reader.rows_fn or self.recipe.columns.events)
        # Files come folder by folder.
        folder, cells, in_junk, is_stray = None, {}, False, False
        files = walk(part, reader.exclusions, self.notices)
        for file in watched_for_annotations(files, part, self.recipe, self.notices):
            here, _, name = file.name.rpartition("/")
            if here != folder:
                folder, cells = here, part.folder_cells(file.name)
                in_junk = has_junk(here)
                is_stray = "split" in part.levels and not is_usual_split(cells.get("split", ""))
            if here and name in METADATA_NAMES and not reader.exclusions.reason(file.name):
                message = f"{as_utf8(part.root)}: {_UNUSED_METADATA}"
                self.notices.append(Notice("warning", "unused_table", message))
            is_in_doubt = in_junk or is_junk(name) or is_stray or takes_any_file
            if is_in_doubt and (reason := reader.why_ignored(file)):
                yield reader.unread(file, reason)
            elif is_stray:
                yield reader.unread(file, _STRAY, "rejected")
            else:
                items = reader.read({"path": file.name, **cells}, file=file)
                for item in gathered(items, self.recipe, self.notices) if items[1:] else items:
                    if item.status == "rejected" and (reason := reader.why_ignored(file)):
                        item.status, item.reason = "ignored", reason
                    yield item
