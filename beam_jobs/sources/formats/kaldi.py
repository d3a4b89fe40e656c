"""Kaldi's data folders: wav.scp, and any of segments, utt2spk and text."""

from collections.abc import Iterator

from beam_jobs.errors import BuildError, Rejected
from beam_jobs.sources.commands import file_of_command
from beam_jobs.sources.layouts import Speech, split_in
from beam_jobs.sources.names import as_utf8
from beam_jobs.sources.parts import Part
from beam_jobs.sources.tables.table import TableRow
from beam_jobs.sources.walk import Names, names_in


def _data_folders(whole: Part, top: Names) -> list[str]:
    """The source itself, or else its folders that are named for splits."""
    if "wav.scp" in top.files:
        return [""]
    start = ""
    if "data" in top.folders and not any(map(split_in, top.folders)):
        start, top = "data/", names_in(f"{whole.root}/data", whole.files)
    folders = [f"{start}{name}/" for name in top.folders[:50] if split_in(name)]
    return [folder for folder in folders if whole.files.stat(f"{whole.root}/{folder}wav.scp")]


class Kaldi(Speech):
    title = "Kaldi's data folder"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        return (whole.file or "").endswith("/wav.scp") or bool(_data_folders(whole, top))

    def utterances(self) -> Iterator[TableRow]:
        if self.part.file:
            yield from self._of_folder(self.part.file.removesuffix("wav.scp"), None)
            return
        for folder in _data_folders(self.part, names_in(self.part.root, self.part.files)):
            yield from self._of_folder(folder, split_in(folder))

    def _of_folder(self, folder: str, split: str | None) -> Iterator[TableRow]:
        recordings, speakers, texts, segments = (
            self._keyed(folder + name) for name in ("wav.scp", "utt2spk", "text", "segments")
        )
        for key, segment in (segments or dict(zip(recordings, recordings, strict=True))).items():
            recording, *times = segment.split() or [""]
            row, problem = (
                {"text": texts.get(key), "speaker": speakers.get(key), "split": split},
                "",
            )
            try:
                if (path := recordings.get(recording)) is None:
                    raise Rejected(f"its recording {recording} is not in wav.scp")
                row["path"] = file_of_command(path) if path.endswith("|") else path
                if segments and len(times) != 2:
                    raise Rejected("its line in segments is not: utterance, recording, start, end")
                if times:
                    row["start_s"], row["end_s"] = (
                        times[0],
                        None if times[1] in ("-1", "-1.0") else times[1],
                    )
            except Rejected as error:
                problem = str(error)
            yield f"{'' if self.part.file else folder}{key}", row | {"utterance": key}, problem

    def _keyed(self, name: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for number, line in self.lines(name) if self.has(name) else ():
            key, *rest = line.split(None, 1)
            if found.setdefault(key, "".join(rest)) != "".join(rest):
                raise BuildError(
                    f"{as_utf8(name)}, line {number}: {key} is listed twice. Keep one."
                )
        return found
