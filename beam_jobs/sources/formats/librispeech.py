"""LibriSpeech: SUBSET/SPEAKER/CHAPTER/, with the clips and their SPEAKER-CHAPTER.trans.txt."""

import re
from typing import Any

from beam_jobs.errors import Rejected
from beam_jobs.recipe import Recipe
from beam_jobs.sources.files import File
from beam_jobs.sources.layouts import TRANSCRIPT, Described, group_by_speaker, split_in
from beam_jobs.sources.names import stem_of
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names, names_in

_LEVEL = re.compile(r"\d+|(?:train|dev|test)-.+|LibriSpeech")


class LibriSpeech(Described):
    title = "LibriSpeech"
    columns = ("speaker", "text", "split")

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        path = whole.root
        for _ in range(5):
            if not (folder := next(filter(_LEVEL.fullmatch, top.folders), None)):
                break
            top = names_in(path := f"{path}/{folder}", whole.files)
        return any(name.endswith(".trans.txt") for name in top.files)

    @staticmethod
    def defaults(part: Part, recipe: Recipe) -> dict[str, Any]:
        return TRANSCRIPT

    def __init__(self, part: Part, recipe: Recipe) -> None:
        super().__init__(part, recipe)
        group_by_speaker(self)
        self._list, self._texts = "", dict[str, str]()

    def cells(self, file: File) -> dict[str, Any]:
        folder, stem = file.name[: file.name.rfind("/") + 1], stem_of(file.name)
        if (name := f"{folder}{stem.rpartition('-')[0]}.trans.txt") != self._list:
            lines = self.lines(name) if self.has(name) else ()
            pairs = (line.partition(" ") for _, line in lines)
            self._list, self._texts = name, {key: text.strip() for key, _, text in pairs}
        if stem not in self._texts:
            raise Rejected(f"it has no line in {name}")
        speaker = stem.partition("-")[0]
        return {"speaker": speaker, "text": self._texts[stem], "split": split_in(folder)}
