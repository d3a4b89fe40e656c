"""Roboflow's exports for classification: SPLIT/_classes.csv, or SPLIT/CLASS/."""

from collections.abc import Iterator

from beam_jobs.errors import Rejected
from beam_jobs.sources import multi_hot
from beam_jobs.sources.names import is_usual_split
from beam_jobs.sources.parts import Part
from beam_jobs.sources.source import Source
from beam_jobs.sources.tables import open_table
from beam_jobs.sources.tables.table import TableRow
from beam_jobs.sources.walk import Names, names_in, walk

_TABLE = "_classes.csv"


def _table_folders(whole: Part, top: Names) -> list[str]:
    folders = [
        "",
        *(f"{name}/" for name in top.folders if is_usual_split(name) or name == "export"),
    ]
    return [
        f
        for f in folders
        if (whole.files.stat(f"{whole.root}/{f}{_TABLE}") if f else _TABLE in top.files)
    ]


class Roboflow(Source):
    title = "a Roboflow export"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        if _table_folders(whole, top):
            return True
        if "README.roboflow.txt" not in top.files or "train" not in top.folders:
            return False
        train = names_in(f"{whole.root}/train", whole.files)
        return not train.files and "labels" not in train.folders

    def origin(self, place: str) -> str:
        return place

    def rows(self) -> Iterator[TableRow]:
        folders = _table_folders(self.part, names_in(self.part.root, self.part.files))
        rows = [row for folder in folders for row in self._of_table(folder)] or self._of_folders()
        is_single = all(len(row["labels"]) == 1 for _, row, problem in rows if not problem)
        for place, row, problem in rows:
            top, name = row["path"].partition("/")[0], row["path"].rpartition("/")[2]
            # NAME_jpg.rf.HASH.jpg files with one NAME are copies of one photo.
            row |= {
                "split": top if is_usual_split(top) else None,
                "group": name.partition(".rf.")[0],
            }
            if is_single:
                row["label"] = next(iter(row.pop("labels")), None)
            yield place, row, problem

    def _of_table(self, folder: str) -> Iterator[TableRow]:
        table = open_table(f"{self.part.root}/{folder}{_TABLE}", self.hints)
        # Roboflow adds that column for the images that have no class.
        classes = [name for name in table.columns[1:] if name != "Unlabeled"]
        self.classes = list(dict.fromkeys([*self.classes, *classes]))
        for place, row, problem in table.rows:
            cells = {"path": folder + str(row.get(table.columns[0])), "labels": ()}
            try:
                cells["labels"] = multi_hot.set_columns(row, classes)
            except Rejected as error:
                problem = str(error)
            yield f"{folder}{_TABLE}, {place}", cells, problem

    def _of_folders(self) -> list[TableRow]:
        files = walk(self.part, self.reader.exclusions, [])
        names = [f.name for f in files if f.name.count("/") > 1 and not self.reader.why_ignored(f)]
        return [("", {"path": name, "labels": name.split("/")[1:2]}, "") for name in names]
