"""Tiny ImageNet: train/CLASS/images/, and val/images/ with its labels in a list."""

import functools
from typing import Any

from beam_jobs.errors import Rejected
from beam_jobs.sources.files import File
from beam_jobs.sources.layouts import Described
from beam_jobs.sources.parts import Part
from beam_jobs.sources.walk import Names

_ANNOTATIONS = "val/val_annotations.txt"


class TinyImageNet(Described):
    title = "Tiny ImageNet"
    columns = ("label", "split")

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        has_splits = {"train", "val"} <= set(top.folders)
        return has_splits and bool(whole.files.stat(f"{whole.root}/{_ANNOTATIONS}"))

    @functools.cached_property
    def _labels(self) -> dict[str, str]:
        rows = (line.split() for _, line in self.lines(_ANNOTATIONS))
        return {cells[0]: cells[1] for cells in rows if cells[1:]}

    def cells(self, file: File) -> dict[str, Any]:
        levels = file.name.split("/")
        split, name = levels[0], levels[-1]
        if split == "train" and len(levels) > 2:
            return {"split": split, "label": levels[1]}
        if split == "val" and name in self._labels:
            return {"split": split, "label": self._labels[name]}
        if split == "test":
            return {"split": split, "label": None}
        raise Rejected(f"it is neither in a class's folder in train/, nor in {_ANNOTATIONS}")
