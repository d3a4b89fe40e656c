"""A source in pieces that can be listed apart, on any worker."""

from dataclasses import dataclass

from beam_jobs.sources.files import DISK, Files
from beam_jobs.sources.scratch import Scratch


@dataclass(frozen=True)
class Part:
    """A folder, a file such as a table, or a folder together with the file that describes it."""

    root: str
    """Where the inputs' names start."""
    prefix: str = ""
    """Goes before each name, to keep several sources apart."""
    split: str | None = None
    """That of the whole source, which overrules a row's."""
    format: str = ""
    """The key in `FORMATS` of the `Source` that reads this part."""
    file: str | None = None
    folder: str | None = None
    """Relative to the root: "" or "train/cat/"."""
    deep: bool = True
    """Whether the folders within `folder` belong to this part."""
    levels: tuple[str, ...] = ()
    """What the first folders of a relative path mean: "split", "label", or both."""
    doubled: tuple[str, ...] = ()
    """Top folders that hold only a folder of their own name, as unpacking leaves them."""
    out: str = ""
    files: Files = DISK
    scratch: Scratch = Scratch()  # noqa: RUF009
    is_glob: bool = False
    has_arrays: bool = False
    """NumPy files are images."""
    ignored: tuple[tuple[str, str], ...] = ()
    rejected: tuple[tuple[str, str], ...] = ()
    """All that a part with no format has: names, each with its reason."""
    most_files: int | None = None
    """For a preview: a local folder gives at most so many of its files, in a random order."""

    def folder_cells(self, name: str) -> dict[str, str]:
        folders = name.split("/")[:-1]
        if folders and folders[0] in self.doubled:
            del folders[1:2]
        return dict(zip(self.levels, folders, strict=False))
