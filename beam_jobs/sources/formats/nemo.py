"""NeMo's manifests: JSON Lines with audio_filepath, and offset where a row is a segment."""

from collections.abc import Iterator
from typing import Any

from beam_jobs.sources.files import head_of
from beam_jobs.sources.layouts import Speech, split_in
from beam_jobs.sources.parts import Part
from beam_jobs.sources.tables import open_table
from beam_jobs.sources.tables.table import TableRow
from beam_jobs.sources.walk import Names, names_in


def _manifests(whole: Part, top: Names) -> list[str]:
    named = [name for name in top.files if "manifest" in name.lower() or split_in(name)]
    paths = [whole.file] if whole.file else [f"{whole.root}/{name}" for name in named[:50]]
    files = [whole.files.file(p, "") for p in paths if p.lower().endswith((".json", ".jsonl"))]
    return [
        f.path for f in files if not f.problem and b'"audio_filepath"' in head_of(f.path, f.member)
    ]


class Nemo(Speech):
    title = "NeMo's manifests"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return bool(_manifests(whole, top))

    def utterances(self) -> Iterator[TableRow]:
        part = self.part
        for path in [part.file] if part.file else _manifests(part, names_in(part.root, part.files)):
            name = path.rpartition("/")[2]
            for place, row, problem in open_table(path, self.hints).rows:
                cells = {"path": row.get("audio_filepath"), "speaker": row.get("speaker_id")}
                # Alone, `duration` only describes the file.
                if (offset := row.get("offset")) is not None:
                    cells["start_s"], cells["end_s"] = offset, _end(offset, row.get("duration"))
                if row.get("label") == "infer":
                    row["label"] = None
                if not part.file:
                    cells["split"] = split_in(name)
                yield f"{name}, {place}", cells | row, problem


def _end(offset: Any, length: Any) -> Any:
    """What is no number is passed on, to be judged as any table's cell is."""
    try:
        return round(float(offset) + float(length), 9) if float(length) > 0 else None
    except (TypeError, ValueError):
        return length
