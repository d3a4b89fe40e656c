"""Speech Commands: WORD/SPEAKER_nohash_N.wav, and lists of the held-out clips."""

import functools
from typing import Any

from beam_jobs.errors import Rejected
from beam_jobs.sources.files import File
from beam_jobs.sources.layouts import Described
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names

_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}


class SpeechCommands(Described):
    title = "Speech Commands"
    columns = ("label", "group", "speaker", "split")

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return bool(top.folders) and _LISTS.keys() <= set(top.files)

    @functools.cached_property
    def _splits(self) -> dict[str, str]:
        lists = {name: split for name, split in _LISTS.items() if self.has(name)}
        return {
            line.replace("\\", "/").removeprefix("./"): split
            for name, split in lists.items()
            for _, line in self.lines(name)
        }

    def cells(self, file: File) -> dict[str, Any] | str:
        word, _, name = file.name.partition("/")
        if word == "_background_noise_":
            return "background noise, which is no class"
        if not name:
            raise Rejected("it lies outside the folders of the words")
        speaker = name.partition("_nohash_")[0]
        split = self._splits.get(file.name, "train") if self._splits else None
        return {"label": word, "group": speaker, "speaker": speaker, "split": split}
