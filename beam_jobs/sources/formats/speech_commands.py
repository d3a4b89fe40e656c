"""Speech Commands: WORD/SPEAKER_nohash_N.wav, and lists of the held-out clips.

The background noise is ignored.
"""

import functools
from collections.abc import Iterator
from typing import Any

from beam_jobs.errors import Rejected
from beam_jobs.model import Input
from beam_jobs.sources.files import File
from beam_jobs.sources.layouts import Described
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names

_LISTS = {"validation_list.txt": "validation", "testing_list.txt": "test"}


class SpeechCommands(Described):
    title = "Speech Commands"
    columns = ("label", "group", "speaker", "split")
    _is_any_listed = False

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

    def inputs(self) -> Iterator[Input]:
        yield from super().inputs()
        if self._splits and not self._is_any_listed and self.recipe.columns.split is None:
            self.notify(
                "warning",
                "its lists name none of its clips, so nothing is held out. They must give "
                "WORD/NAME.wav. To split it afresh, set columns.split = false.",
            )

    def cells(self, file: File) -> dict[str, Any] | str:
        # Kaggle's copy has the words within "audio".
        path = file.name.removeprefix("audio/") if file.name.count("/") > 1 else file.name
        word, _, name = path.partition("/")
        if word == "_background_noise_":
            return "background noise, which is no class"
        if not name or "/" in name:
            raise Rejected("it does not lie directly in the folder of a word")
        speaker = name.partition("_nohash_")[0]
        self._is_any_listed |= path in self._splits
        split = self._splits.get(path, "train") if self._splits else None
        return {"label": word, "group": speaker, "speaker": speaker, "split": split}
