"""Notices annotations in a folder that is read for its classes: too deep, or in another format."""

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

_NUMBER = r"[ \t]+-?\d+(?:\.\d+)?"
_BOX_WORDS = r"b(?:ounding_?)?box(?:es)?|box2d|polygons?|rectanglelabels|shape_attributes"
# The first that fits names the file. CreateML would pass for COCO, and all for the last two.
_STARTS = [
    ("voc", ".xml", r"<annotation[\s>].*<bndbox>"),
    ("labelme", ".json", r'"shapes"\s*:\s*\[.*"points"'),
    ("CreateML JSON", ".json", r'\A\W*\[.*"coordinates"\s*:\s*\{[^}]*"width"'),
    ("coco", ".json", r'"(?:images|annotations)"\s*:\s*\[\s*\{[^\]]*"(?:height|bbox|image_id)"'),
    ("coco", ".json", r'"annotations"\s*:\s*\[.*"iscrowd"'),
    ("yolo", ".txt", r"\A\s*\d+(?:[ \t]+[01]\.\d+){4}"),
    ("CVAT XML", ".xml", r"<annotations>\s*<(?:version|meta)>"),
    ("KITTI text", ".txt", rf"\A\s*[A-Za-z][\w-]*(?:{_NUMBER}){{14,15}}[ \t]*(?:[\r\n]|\Z)"),
    ("XML", ".xml", rf"(?i)<(?:box|{_BOX_WORDS})[\s>]"),
    ("JSON", ".json", rf'(?i)"(?:{_BOX_WORDS})"\s*:\s*[\[{{]'),
]
_READ = ("coco", "voc", "yolo", "labelme")
_ENDINGS = (".xml", ".json", ".txt")
_TRIED_IN_A_FOLDER, _TRIED_IN_ALL = 3, 30


def not_read(root: str, why: str, format_: str) -> str:
    return (
        f"{as_utf8(root)} also holds annotations of objects, which are not read, since "
        f'{why}. To read them, set source.format = "{format_}".'
    )


def _in_another_format(root: str, name: str) -> str:
    return (
        f"{as_utf8(root)} also holds what look like annotations of objects, as {name}, which are "
        "not read. To read them, convert them to COCO, VOC, YOLO or labelme. If you do not want "
        "them, set columns.boxes = false."
    )


def _format_of(head: str, ending: str) -> str | None:
    fitting = (
        n for n, own, start in _STARTS if own == ending and re.search(start, head, re.DOTALL)
    )
    return next(fitting, None)


def watched_for_annotations(
    files: Iterable[File], part: Part, recipe: Recipe, notices: list[Notice]
) -> Iterator[File]:
    is_settled = recipe.source.format not in (None, "auto") or recipe.columns.boxes is False
    endings = () if is_settled or other_reading(recipe) else _ENDINGS
    tried = Counter[str | tuple[str, str]]()
    for file in files:
        if file.name.endswith(endings) and not has_junk(file.name):
            folder, ending = file.name.rpartition("/")[0], file.name[file.name.rindex(".") :]
            if tried[ending] < _TRIED_IN_ALL and tried[folder, ending] < _TRIED_IN_A_FOLDER:
                tried.update([ending, (folder, ending)])
                if name := _format_of(head_text(part, file.path), ending):
                    message = (
                        not_read(part.root, LIKE_CLASSES, name)
                        if name in _READ
                        else _in_another_format(part.root, name)
                    )
                    notices.append(Notice("warning", "format", message))
                    endings = ()
        yield file
