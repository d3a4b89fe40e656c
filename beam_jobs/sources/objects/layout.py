"""Where annotated datasets keep their images and their annotation files."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from beam_jobs.encoding import encoding_of
from beam_jobs.media.sniff import kind_of_name
from beam_jobs.sources.files import head_of
from beam_jobs.sources.finder import Finder
from beam_jobs.sources.layouts import split_in
from beam_jobs.sources.names import composed, is_junk, is_usual_split, stem_of
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names

IMAGES = re.compile(r"(?:jpe?g|png)?[_ ]?(?:images?|imgs?)", re.IGNORECASE)
ANNOTATIONS = re.compile(r"annotations?|anno[ts]?s?|anns?|labels?|xmls?|jsons?", re.IGNORECASE)

_CONTAINER = re.compile(r"voc\w*|obj(?:_\w+_data)?|data(?:set)?|export|trainval\d*", re.IGNORECASE)
_MAX_FOLDERS = 40
_MAX_DEPTH = 3
_FILES_TRIED = 8
_MAX_DROPPED_FOLDERS = 12


def is_image_name(name: str) -> bool:
    return kind_of_name(name) == "image"


def _is_role(folder: str) -> bool:
    """Whether its name says only what kind of files it holds."""
    return bool(IMAGES.fullmatch(folder) or ANNOTATIONS.fullmatch(folder))


def is_structure(folder: str) -> bool:
    """Whether its name is one that such datasets use, and so hardly a class's."""
    return bool(_is_role(folder) or _CONTAINER.fullmatch(folder) or split_in(folder))


def near_folders(whole: Part, top: Names) -> Iterator[tuple[str, list[str]]]:
    """The top folder and those within that may hold annotations, each with its files.

    Class folders are not entered, so for an ordinary source this lists next to nothing.
    """
    pending = [] if whole.file else [""]
    for folder in itertools.islice(pending, _MAX_FOLDERS):
        folders, files = top if not folder else ([], [])
        with contextlib.suppress(OSError):
            if folder:
                folders, files = whole.files.list_names(f"{whole.root}/{folder[:-1]}")
        yield folder, [name for name in files if not is_junk(name)]
        last, folders = folder[:-1].rpartition("/")[2], sorted(folders)
        if folder.count("/") < _MAX_DEPTH and not IMAGES.fullmatch(last):
            entered = [name for name in folders if is_structure(name)]
            if not entered and ANNOTATIONS.fullmatch(last):
                entered = [name for name in folders if not is_junk(name)][:2]
            pending += [f"{folder}{name}/" for name in entered]


def has_annotation(
    whole: Part, top: Names, ending: str, fits: Callable[[str], object], *, needs_image: bool = True
) -> bool:
    """Whether a file with that ending, where an image's own would lie, starts as `fits` asks."""
    near = list(near_folders(whole, top))
    has_images = any(IMAGES.fullmatch(level) for folder, _ in near for level in folder.split("/"))
    for folder, files in near:
        names = sorted(name for name in files if name.lower().endswith(ending))
        if names and needs_image:
            if has_images and any(map(ANNOTATIONS.fullmatch, folder.split("/"))):
                names = [name for name in names if not is_usual_split(stem_of(name))]
            else:
                stems = {stem_of(name) for name in files if is_image_name(name)}
                names = [name for name in names if stem_of(name) in stems]
        # Most may be empty, for backgrounds.
        heads = (
            head_text(whole, f"{whole.root}/{folder}{n}") for n in names[:: len(names) // 200 + 1]
        )
        if any(map(fits, itertools.islice(filter(str.strip, heads), _FILES_TRIED))):
            return True
    return False


def head_text(part: Part, path: str) -> str:
    file = part.files.file(path, part.root)
    head = b"" if file.problem else head_of(file.path, file.member)
    return head.decode(encoding_of(head), "replace")


def pairing_key(name: str) -> str:
    """Equal for an image and its own annotation file: "images/a/1.jpg" and "labels/a/1.txt"."""
    *folders, last = composed(name).split("/")
    return "/".join([*itertools.filterfalse(_is_role, folders), last.rpartition(".")[0]])


def photo_of(name: str) -> str | None:
    """Roboflow's NAME_jpg.rf.HASH.jpg files with one NAME are copies of one photo."""
    photo, is_copy, _ = name.rpartition("/")[2].partition(".rf.")
    return photo if is_copy else None


def tail(written: str, dropped: int) -> str:
    """The path without so many of its first folders."""
    return written.replace("\\", "/").split("/", dropped)[-1]


def find_start(
    finder: Finder, starts: Sequence[str], paths: Sequence[str]
) -> tuple[str, int] | None:
    """Where written paths begin: one of `starts`, and how many of their own folders to drop.

    They are often another machine's. None if not one of them is found.
    """
    deepest = max((path.replace("\\", "/").count("/") for path in paths), default=0)
    for dropped in range(min(deepest, _MAX_DROPPED_FOLDERS) + 1):
        best, most = "", 0
        for start in starts:
            count = sum(not finder.find(within(start, p, dropped)).problem for p in paths)
            if count > most:
                best, most = start, count
            if count == len(paths):
                break
        if most:
            return best, dropped
    return None


def within(start: str, written: str, dropped: int) -> str:
    path = tail(written, dropped)
    return path if path.startswith("/") or "://" in path else start + path
