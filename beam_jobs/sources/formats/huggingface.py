"""Hugging Face's Parquet repositories: data/SPLIT-00000-of-00008.parquet, with embedded files."""

import re
from typing import Any

from beam_jobs.model import Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.formats.table import TableFile
from beam_jobs.sources.layouts import cut_by_shard, first_files, split_in
from beam_jobs.sources.names import split_name
from beam_jobs.sources.parts import Part
from beam_jobs.sources.tables.table import Hints, Table
from beam_jobs.sources.walk import Names

_SHARD = re.compile(r"(?:.*/)?(\w+)-\d{5}-of-\d{5}[^/]*")
_NO_SPLITS = ("data", "part", "shard")
_TEXTS = ("text", "sentence", "transcription", "transcript", "caption")


def _is_shard(name: str) -> bool:
    return name.lower().endswith(".parquet") and not name.endswith("metadata.parquet")


def _table(part: Part, path: str, hints: Hints) -> Table:
    from beam_jobs.sources.tables.parquet import read_parquet

    return read_parquet(path, hints, part.files.file(path, part.root))


class HuggingFace(TableFile):
    title = "a Hugging Face repository"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        first = next((file for file in first_files(whole) if _is_shard(file.name)), None)
        columns = _table(whole, first.path, Hints(files=whole.files)).columns if first else []
        return any(name.endswith(".bytes") for name in columns)

    @staticmethod
    def cut(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> list[Part]:
        return cut_by_shard(whole, recipe, _is_shard, _split)

    @staticmethod
    def defaults(part: Part, recipe: Recipe) -> dict[str, Any]:
        table = _table(part, part.file or "", Hints(files=part.files))
        texts = [name for name in _TEXTS if name in table.columns]
        return {"columns.keep": {texts[0]: "string"}} if texts else {}

    def open(self) -> Table:
        return _table(self.part, self.path, self.hints)


def _split(name: str) -> str | None:
    shard, of_folder = _SHARD.fullmatch(name), split_in(name.rpartition("/")[0])
    if not shard or shard[1] in _NO_SPLITS or (of_folder and not split_in(shard[1])):
        return split_in(name)
    return split_name(shard[1])
