"""Lhotse's manifests: recordings with supervisions, or cuts that hold both."""

import re
from collections.abc import Iterator
from typing import Any

from beam_jobs.errors import Rejected
from beam_jobs.sources.commands import file_of_command
from beam_jobs.sources.layouts import Speech, split_in
from beam_jobs.sources.parts import Part
from beam_jobs.sources.tables import open_table
from beam_jobs.sources.tables.json_tables import json_rows
from beam_jobs.sources.tables.table import TableRow
from beam_jobs.sources.walk import Names, names_in

_NAME = re.compile(r"(?:.*[-_./])?(supervisions|cuts)(?:[-_.][^/]*)?\.jsonl?(?:\.gz)?")


def _manifests(whole: Part, top: Names) -> list[str]:
    """Cuts repeat what supervisions say, so they count only alone."""
    paths = [whole.file] if whole.file else [f"{whole.root}/{name}" for name in top.files]
    kinds = {
        path: match[1] for path in paths if (match := _NAME.fullmatch(path.rpartition("/")[2]))
    }
    paired = [p for p in kinds if kinds[p] == "supervisions" and whole.files.stat(_recordings(p))]
    return paired or [path for path in kinds if kinds[path] == "cuts" and ".jsonl" in path]


def _recordings(supervisions: str) -> str:
    return "recordings".join(supervisions.rsplit("supervisions", 1))


class Lhotse(Speech):
    title = "Lhotse's manifests"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return bool(_manifests(whole, top))

    def utterances(self) -> Iterator[TableRow]:
        part = self.part
        for path in _manifests(
            part, Names([], []) if part.file else names_in(part.root, part.files)
        ):
            name, recordings = path.rpartition("/")[2], {}
            if "supervisions" in name:
                rows = self._objects(_recordings(path))
                recordings = {row.get("id"): row for _, row, _ in rows}
            split = None if part.file else split_in(name)
            for place, row, problem in self._objects(path):
                is_cut = "supervisions" not in name
                recording = (
                    row.get("recording") if is_cut else recordings.get(row.get("recording_id"))
                )
                offset = row.get("start", 0) if is_cut else 0
                for said in (row.get("supervisions") or [row | {"start": 0}]) if is_cut else [row]:
                    cells, fault = _cells(said, recording, offset)
                    yield (
                        str(said.get("id") or f"{name}, {place}"),
                        cells | {"split": split},
                        problem or fault,
                    )

    def _objects(self, path: str) -> Iterator[TableRow]:
        if ".jsonl" not in path.rpartition("/")[2]:
            return open_table(path, self.hints).rows
        return json_rows(self.lines(path))


def _cells(said: dict[str, Any], recording: Any, offset: float) -> tuple[dict[str, Any], str]:
    try:
        start = round(offset + said["start"], 9)
        times = {"start_s": start, "end_s": round(start + said["duration"], 9)}
        return said | times | {"path": _path(recording, said.get("channel", 0))}, ""
    except Rejected as error:
        return {}, str(error)
    except (KeyError, TypeError, AttributeError) as error:
        return {}, f"it is not as Lhotse writes it ({type(error).__name__}: {error})"


def _path(recording: Any, channel: Any) -> str:
    if recording is None:
        raise Rejected("its recording is not listed, or it is a mix of several")
    if recording.get("transforms"):
        raise Rejected("its recording has transforms, which are not applied. Save it as a file")
    channels = sorted(channel) if isinstance(channel, list) else [channel]
    source = next((s for s in recording["sources"] if sorted(s["channels"]) == channels), None)
    if source is None:
        raise Rejected(f"no file holds its channels {channels} alone. Save each channel as a file")
    return file_of_command(source["source"]) if source["type"] == "command" else source["source"]
