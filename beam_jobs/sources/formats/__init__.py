"""The layouts that a source can have, one to a module."""

from collections.abc import Iterator
from dataclasses import replace

from beam_jobs.errors import UsageError
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.formats.coco import Coco
from beam_jobs.sources.formats.events import Events, lists_events
from beam_jobs.sources.formats.folders import Folders
from beam_jobs.sources.formats.huggingface import HuggingFace
from beam_jobs.sources.formats.kaldi import Kaldi
from beam_jobs.sources.formats.labelme import Labelme
from beam_jobs.sources.formats.lhotse import Lhotse
from beam_jobs.sources.formats.librispeech import LibriSpeech
from beam_jobs.sources.formats.nemo import Nemo
from beam_jobs.sources.formats.roboflow import Roboflow
from beam_jobs.sources.formats.speech_commands import SpeechCommands
from beam_jobs.sources.formats.table import TableFile
from beam_jobs.sources.formats.tfrecord import TFRecords
from beam_jobs.sources.formats.tiny_imagenet import TinyImageNet
from beam_jobs.sources.formats.voc import Voc
from beam_jobs.sources.formats.webdataset import WebDataset
from beam_jobs.sources.formats.yolo import Yolo
from beam_jobs.sources.names import as_utf8, quoted
from beam_jobs.sources.objects.annotated import Annotated
from beam_jobs.sources.objects.unread import not_read
from beam_jobs.sources.objects.uses import other_layout, other_reading
from beam_jobs.sources.parts import Part
from beam_jobs.sources.source import Source
from beam_jobs.sources.walk import Names, names_in
from readers.validation import suggest

FORMATS: dict[str, type[Source]] = {
    "speech_commands": SpeechCommands,
    "librispeech": LibriSpeech,
    "kaldi": Kaldi,
    "nemo": Nemo,
    "lhotse": Lhotse,
    "roboflow": Roboflow,
    "tiny_imagenet": TinyImageNet,
    "huggingface": HuggingFace,
    "webdataset": WebDataset,
    "tfrecord": TFRecords,
    "coco": Coco,
    "voc": Voc,
    "yolo": Yolo,
    "labelme": Labelme,
    "events": Events,
    # These take any file and any folder that no other format recognises.
    "table": TableFile,
    "folders": Folders,
}
_PLAIN = ("table", "folders")


def _find_format(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> str:
    asked, path = recipe.source.format or "auto", as_utf8(whole.file or whole.root)
    plain = "table" if whole.file else "folders"
    if asked not in ("auto", *FORMATS):
        raise UsageError(
            f"Recipe key source.format: there is no format {quoted(asked)}."
            f"{suggest(asked, FORMATS)} There are {', '.join(FORMATS)}."
        )
    if asked != "auto":
        return plain if asked in _PLAIN else asked
    found = _recognised(whole, top, of_objects=False) or _of_objects(whole, top, recipe, notices)
    if not found and whole.file and lists_events(whole, recipe):
        found = ["events"]
    if len(found) > 1:
        keys = " or ".join(f'"{name}"' for name in found)
        raise UsageError(f"{path} fits more than one format. Set source.format to {keys}.")
    if found:
        message = (
            f'{path} is read as {FORMATS[found[0]].title or found[0]} (format "{found[0]}"). '
            "The key source.format overrides that."
        )
        notices.append(Notice("note", "format", message))
    return found[0] if found else plain


def _recognised(whole: Part, top: Names, *, of_objects: bool) -> list[str]:
    return [
        name
        for name, format_ in FORMATS.items()
        if name not in _PLAIN
        and issubclass(format_, Annotated) == of_objects
        and format_.recognises(whole, top)
    ]


def _of_objects(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> list[str]:
    """Annotations often lie in a folder that is meant to be read for something else."""
    found = _recognised(whole, top, of_objects=True)
    if not found or whole.file:
        return found
    key = other_reading(recipe)
    if not (why := f"the recipe sets {key}" if key else other_layout(whole, top, recipe)):
        return found
    message = not_read(whole.root, why, found[0])
    notices.append(Notice("note" if key else "warning", "format", message))
    return []


def cut_into_parts(whole: Part, recipe: Recipe, notices: list[Notice]) -> list[Part]:
    top = Names([], []) if whole.file else names_in(whole.root, whole.files)
    name = _find_format(whole, top, recipe, notices)
    return FORMATS[name].cut(replace(whole, format=name), top, recipe, notices)


def open_part(part: Part, recipe: Recipe) -> Source:
    return FORMATS[part.format](part, recipe)


def list_part(part: Part, recipe: Recipe) -> Iterator[Input | Notice]:
    """Every input of the part, whatever its status, and what the user should know of them."""
    for name, reason in part.ignored:
        yield Input(part.prefix + as_utf8(name), status="ignored", reason=reason)
    for name, reason in part.rejected:
        yield Input(part.prefix + as_utf8(name), status="rejected", reason=reason)
    if part.format:
        yield from open_part(part, recipe).listing()
