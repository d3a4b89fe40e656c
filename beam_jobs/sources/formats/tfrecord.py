"""TFRecords: Model Garden's keys, a TFDS folder, a dataset of ours, or any keys by `[columns]`."""

import re
from collections.abc import Iterator
from typing import Any

from beam_jobs.errors import UsageError
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.layouts import cut_by_shard, first_files, split_in
from beam_jobs.sources.names import as_utf8, column_key, columns_sentence, split_name
from beam_jobs.sources.parts import Part
from beam_jobs.sources.record_keys import Keys, keys_of
from beam_jobs.sources.source import Source
from beam_jobs.sources.tfrecords import form_of, read_tfrecord
from beam_jobs.sources.walk import Names

_NAME = re.compile(
    r"(?!.*\.(?:npy|json|idx|index)\Z).*(?:\.(?:tfrec|record)[^/]*|-\d{5}-of-\d{5}(?:\.gz)?)"
)
_TFDS_NAME = re.compile(r".*-(\w+)\.tfrecord-\d{5}-of-\d{5}")


class TFRecords(Source):
    title = "TFRecords"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        if whole.file:
            return bool(form_of(whole.files.file(whole.file, "")))
        return any(form_of(file) for file in first_files(whole) if _NAME.fullmatch(file.name))

    @staticmethod
    def cut(whole: Part, top: Names, recipe: Recipe, notices: list[Notice]) -> list[Part]:
        return cut_by_shard(whole, recipe, lambda name: bool(_NAME.fullmatch(name)), _split)

    @staticmethod
    def defaults(part: Part, recipe: Recipe) -> dict[str, Any]:
        return keys_of(TFRecords(part, recipe)).defaults()

    def inputs(self) -> Iterator[Input]:
        keys: Keys = keys_of(self)
        self.classes, reader = keys.classes, self.reader
        wanted = set(map(column_key, self.hints.wanted))
        file = self.part.files.file(self.path, self.part.root)
        for record in read_tfrecord(file, self.part.scratch):
            row = keys.row(record, record.cells(lambda key: column_key(key) in wanted))
            origin = f"{as_utf8(file.name)}, record {record.number}"
            if isinstance(row, str):
                yield Input(self.part.prefix + origin, status="ignored", reason=row)
            elif "path" not in row and not (record.number or reader.rows_fn):
                raise UsageError(
                    f"{as_utf8(self.path)}: its records hold no one audio or image file. "
                    f"{columns_sentence(list(record.values), False)} Set columns.path to the key. "
                    "Bare samples also need audio.sample_rate_hz set to their rate."
                )
            else:
                yield from reader.read(row, origin)
        self.notices += keys.notices


def _split(name: str) -> str | None:
    named = _TFDS_NAME.fullmatch(name)
    return split_name(named[1]) if named else split_in(name)
