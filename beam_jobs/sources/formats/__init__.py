"""The layouts that a source can have, one to a module."""

from collections.abc import Iterator
from dataclasses import replace

from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.formats.folders import Folders
from beam_jobs.sources.formats.table import TableFile
from beam_jobs.sources.parts import Part
from beam_jobs.sources.source import Source
from beam_jobs.sources.walk import Names, names_in

# The first that recognises a source reads it. The last two take any file and any folder.
FORMATS: dict[str, type[Source]] = {
    "table": TableFile,
    "folders": Folders,
}


def cut_into_parts(whole: Part, recipe: Recipe, notices: list[Notice]) -> list[Part]:
    top = Names([], []) if whole.file else names_in(whole.root)
    name = next(name for name, source in FORMATS.items() if source.recognises(whole, top))
    return FORMATS[name].cut(replace(whole, format=name), top, recipe, notices)


def open_part(part: Part, recipe: Recipe) -> Source:
    return FORMATS[part.format](part, recipe)


def list_part(part: Part, recipe: Recipe) -> Iterator[Input | Notice]:
    """Every input of the part, whatever its status, and what the user should know of them."""
    return open_part(part, recipe).listing()
