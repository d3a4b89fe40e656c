"""The files of a folder, and what they seem to be."""

import contextlib
import os
import posixpath
import random
from collections.abc import Iterator
from typing import NamedTuple

from beam_jobs.errors import BuildError
from beam_jobs.media.sniff import sniff_kind
from beam_jobs.model import Input, Notice
from beam_jobs.sources.files import File, Files, Tree, head_of, kind_by_name
from beam_jobs.sources.names import as_utf8, has_junk, is_junk
from beam_jobs.sources.parts import Part
from beam_jobs.sources.patterns import Exclusions
from readers import io as storage

METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
TABLE_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")

_TEXT_ENDINGS = (*TABLE_ENDINGS, ".txt", ".md", ".xml", ".py", ".toml", ".yaml", ".html")
_FIRST_FOLDERS = 40
_SUBFOLDERS = 8


class Names(NamedTuple):
    """What lies directly in a folder."""

    folders: list[str]
    files: list[str]


def kind_of_file(file: File | Input) -> str | None:
    """By the file's first bytes."""
    return sniff_kind(head_of(file.path, file.member))


def is_text_name(path: str) -> bool:
    return path.lower().endswith(_TEXT_ENDINGS)


def likely_kind(
    file: File | Input, *, can_open: bool = True, has_arrays: bool = False
) -> str | None:
    """By extension where that tells, since opening every file would be slow."""
    if kind := kind_by_name(file.path, has_arrays):
        return kind
    return kind_of_file(file) if can_open and not is_text_name(file.path) else None


def names_in(path: str, files: Files) -> Names:
    try:
        return Names(*files.list_names(path.rstrip("/") or "/"))
    except OSError as error:
        raise BuildError(
            f"{as_utf8(path)}: cannot list this folder ({error.strerror or error}). "
            "Make it readable, or leave it out with source.exclude."
        ) from None


def first_folders(whole: Part, exclusions: Exclusions) -> Iterator[tuple[str, Names]]:
    """Enough of a source to see its layout, from the top down: "", "train/", "train/clean/"."""
    pending = [""]
    for count, folder in enumerate(pending):
        if count == _FIRST_FOLDERS:
            return
        # A folder that cannot be listed is for the walk to report.
        with contextlib.suppress(BuildError):
            names = names_in(f"{whole.root}/{folder}", whole.files)
            yield folder, names
            inner = [f"{folder}{name}/" for name in names.folders if not is_junk(name)]
            inner = [n for n in inner if f"{whole.root}/{n}" != f"{whole.out}/"]
            pending += [name for name in inner if not exclusions.reason(name)][:_SUBFOLDERS]


def walk(part: Part, exclusions: Exclusions, notices: list[Notice]) -> Iterator[File]:
    """Every file of the part, with links followed and no folder entered twice."""
    start = part.folder or ""
    root = part.root.rstrip("/") + "/"
    if isinstance(part.files, Tree):
        yield from _walk_tree(part.files, root, start, part.deep)
        return
    if storage.is_remote(root):
        path = (root + start).rstrip("/")
        for entry in storage.list_tree(path) if part.deep else storage.list_folder(path):
            name = start + entry.name
            if not entry.is_folder and not (root + name).startswith(part.out + "/"):
                yield File(name, root + name, entry.size_bytes, entry.version, entry.problem)
        return
    entered = _folders_above((root + start).rstrip("/"))
    out = _identity(part.out) if part.out else None
    # Links wait their turn, so that a folder is listed under its own name and not a shortcut's.
    pending = [start]
    links: list[str] = []
    while pending or links:
        folder = (pending or links).pop()
        identity = _identity(root + folder)
        if folder and identity == out:
            continue
        if folder and identity in entered:
            message = (
                f"{as_utf8(root + folder)} is a link to a folder that is listed already, or "
                "that lies above the source. It was not followed."
            )
            notices.append(Notice("note", "link", message))
            continue
        entered.add(identity)
        try:
            folders, files = names_in(root + folder, part.files)
        except BuildError:
            if folder and (exclusions.reason(folder) or has_junk(folder)):
                continue
            raise
        if part.most_files:
            files = random.Random(0).sample(files, min(len(files), part.most_files))
        for name in files:
            name = folder + name
            if found := storage.stat(path := root + name):
                yield File(name, path, found.size_bytes, found.version, found.problem)
        for name in reversed(folders) if part.deep else ():
            (links if os.path.islink(root + folder + name) else pending).append(f"{folder}{name}/")


def _walk_tree(tree: Tree, root: str, folder: str, deep: bool) -> Iterator[File]:
    entries = tree.list_folder((root + folder).rstrip("/"))
    for entry in entries:
        if not entry.is_folder:
            yield File.of(name := folder + entry.name, root + name, entry)
    for entry in entries:
        if entry.is_folder and deep:
            yield from _walk_tree(tree, root, f"{folder}{entry.name}/", deep)


def _identity(path: str) -> str:
    entry = None if storage.is_remote(path) else storage.stat(path)
    return entry.version if entry else path


def _folders_above(path: str) -> set[str]:
    identities = set()
    for above in (path, os.path.realpath(path)):
        while above != (above := posixpath.dirname(above)):
            identities.add(_identity(above))
    return identities
