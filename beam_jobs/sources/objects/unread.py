"""Notices annotations that lie too deep to be recognised, as a folder is read for its classes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from beam_jobs.model import Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import File
from beam_jobs.sources.names import as_utf8, has_junk
from beam_jobs.sources.objects.layout import head_text
from beam_jobs.sources.objects.uses import LIKE_CLASSES, other_reading
from beam_jobs.sources.parts import Part

_STARTS = {
    "voc": (".xml", r"<annotation[\s>].*<bndbox>"),
    "labelme": (".json", r'"shapes"\s*:\s*\[.*"points"'),
    "coco": (".json", r'"(?:images|annotations)"\s*:\s*\[\s*\{[^\]]*"(?:height|bbox|image_id)"'),
    "yolo": (".txt", r"\A\s*\d+(?:[ \t]+[01]\.\d+){4}"),
}
_ENDINGS = (".xml", ".json", ".txt")
_FILES_TRIED = 3


def not_read(root: str, why: str, format_: str) -> str:
    return (
        f"{as_utf8(root)} also holds annotations of objects, which are not read, since "
        f'{why}. To read them, set source.format = "{format_}".'
    )


def watched_for_annotations(
    files: Iterable[File], part: Part, recipe: Recipe, notices: list[Notice]
) -> Iterator[File]:
    is_settled = recipe.source.format not in (None, "auto") or recipe.columns.boxes is False
    endings, tried = () if is_settled or other_reading(recipe) else _ENDINGS, Counter[str]()
    for file in files:
        if file.name.endswith(endings) and not has_junk(file.name):
            tried[ending := file.name[file.name.rindex(".") :]] += 1
            head = head_text(part, file.path) if tried[ending] <= _FILES_TRIED else ""
            for name, (own, start) in _STARTS.items():
                if own == ending and re.search(start, head, re.DOTALL):
                    notices.append(
                        Notice("warning", "format", not_read(part.root, LIKE_CLASSES, name))
                    )
                    endings = ()
        yield file
