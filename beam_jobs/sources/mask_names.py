"""Notices masks that lie beside their images, and would be built as photos."""

import itertools
import re
from collections.abc import Iterable, Iterator

from beam_jobs.errors import UsageError
from beam_jobs.media.sniff import kind_of_name
from beam_jobs.model import Input
from beam_jobs.sources.names import as_utf8, quoted, stem_of
from beam_jobs.sources.source import Source

_WORD = r"(?:masks?|seg|segmentation|gt|labels?|anno|annotation)"
_MASK = re.compile(rf"(?:{_WORD}[_-](.+)|(.+?)[_. -]?{_WORD})\.\w+", re.IGNORECASE)
_HINT = re.compile("mask|seg|gt|label|anno", re.IGNORECASE)


def watched_for_masks(items: Iterable[Input], source: Source) -> Iterator[Input]:
    """Takes a folder's inputs, which come folder by folder."""
    count, pairs, first = 0, 0, ("", "")
    for _, folder in itertools.groupby(items, lambda item: item.path.rpartition("/")[0]):
        names = []
        for item in folder:
            if item.status == "kept":
                names.append(item.path.rpartition("/")[2])
            yield item
        found = list(_pairs(names))
        count, pairs = count + len(names), pairs + len(found)
        first = found[0] if found and not first[0] else first
    if not pairs:
        return
    template = "{folder}/" + first[1].replace(first[0], "{stem}", 1)
    message = (
        f"{quoted(first[1])} looks like the mask of the image beside it. To pair them, set "
        f"columns.mask = {quoted(template)}. To leave masks out, set source.exclude = "
        f"[{quoted(first[1].replace(first[0], '*', 1))}]. If they are photos, set "
        "columns.mask = false."
    )
    if 4 * pairs >= count:
        raise UsageError(f"{as_utf8(source.path)}: {message}")
    source.notify("warning", message)


def _pairs(names: list[str]) -> Iterator[tuple[str, str]]:
    """An image's stem, and the name of its mask."""
    matches = [m for name in filter(_HINT.search, names) if (m := _MASK.fullmatch(name))]
    stems = {stem_of(name) for name in names if matches and kind_of_name(name) == "image"}
    for match in matches:
        if (stem := match[1] or match[2]) in stems and kind_of_name(match[0]) == "image":
            yield stem, match[0]
