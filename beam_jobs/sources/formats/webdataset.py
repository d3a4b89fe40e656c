"""WebDataset: tars in which the files of one sample share their name up to its first dot.

A tar is one if it has .cls members, or two of these: numbered names, no folders, and .json or .txt
members. A sample's other media is left out, with a warning.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from beam_jobs.encoding import encoding_of
from beam_jobs.errors import Rejected
from beam_jobs.members import open_file
from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.archives import is_media, stem_of_archive
from beam_jobs.sources.files import Archive, File, Tree
from beam_jobs.sources.layouts import TRANSCRIPT, split_in
from beam_jobs.sources.names import as_utf8, quoted_list
from beam_jobs.sources.parts import Part
from beam_jobs.sources.source import Source
from beam_jobs.sources.tables.table import flattened
from beam_jobs.sources.walk import Names, walk

_CELLS = ("cls", "json", "txt")
_NUMBERED = re.compile(r".*[-_.]\d{3,}")
_TABLE = re.compile(r".*\.(?:csv|tsv|jsonl|xlsx)", re.IGNORECASE)
_OTHER_MEDIA = "its sample has other media"
_MAX_CELL_BYTES = 16 << 20


def _shards(part: Part) -> list[Archive]:
    archives = part.files.archives if isinstance(part.files, Tree) and not part.file else []
    shards = [archive for archive in archives if any(is_media(name) for name, _ in archive.members)]
    return sorted(shards, key=lambda archive: archive.name)


def _samples(archive: Archive, root: str) -> dict[str, dict[str, File]]:
    """By key, and then by extension."""
    samples: dict[str, dict[str, File]] = defaultdict(dict)
    for name, entry in archive.members:
        folder, slash, last = name.rpartition("/")
        key, _, extension = last.partition(".")
        name = posixpath.join(archive.name, name)
        samples[folder + slash + key][extension] = File.of(name, f"{root}/{name}", entry)
    return samples


def _common_cells(archive: Archive) -> set[str]:
    """Those that most of its samples have."""
    samples = [
        s for s in _samples(archive, "").values() if any(is_media(f.name) for f in s.values())
    ]
    return {name for name in _CELLS if 2 * sum(name in s for s in samples) > len(samples)}


def _has_several_media(archive: Archive) -> bool:
    """As "cat.1.jpg" and "cat.2.jpg" would, if they were one sample."""
    samples = _samples(archive, "").values()
    return any(sum(is_media(file.name) for file in files.values()) > 1 for files in samples)


class WebDataset(Source):
    title = "WebDataset shards"

    @staticmethod
    def recognises(whole: Part, top: Names) -> bool:
        """A tar of class folders may hold such files too, but has none of these marks."""
        if not (first := next(iter(_shards(whole)), None)) or not first.is_tar:
            return False
        cells = _common_cells(first)
        is_flat = not any("/" in name for name, _ in first.members if is_media(name))
        is_numbered = bool(_NUMBERED.fullmatch(stem_of_archive(first.name or whole.root)))
        if not cells and (_has_several_media(first) or any(map(_TABLE.fullmatch, top.files))):
            return False
        return "cls" in cells or sum([bool(cells), is_flat, is_numbered]) > 1

    @staticmethod
    def defaults(part: Part, recipe: Recipe) -> dict[str, Any]:
        return TRANSCRIPT if any("txt" in _common_cells(s) for s in _shards(part)[:1]) else {}

    def listing(self) -> Iterator[Input | Notice]:
        left_out = []
        for item in self.inputs():
            left_out += [item.source] * (item.reason == _OTHER_MEDIA)
            yield item
        if left_out:
            self.notify(
                "warning",
                f"a sample gives one file, so {len(left_out):,} are left out: "
                f"{quoted_list(left_out, 3)}. If they are masks, set columns.mask to their "
                'extension. If each is an example, set source.format = "folders".',
            )
        in_shards = {id(entry) for shard in _shards(self.part) for _, entry in shard.members}
        for file in walk(self.part, self.reader.exclusions, self.notices):
            if id(self.part.files.stat(file.path)) not in in_shards:
                yield self.reader.unread(file, self.reader.why_ignored(file) or "not in a shard")
        yield from self.notices
        yield from self.reader.notices()

    def inputs(self) -> Iterator[Input]:
        for shard in _shards(self.part):
            split = split_in(shard.name)
            for key, files in _samples(shard, self.part.root).items():
                yield from self._of_sample(key, files, split)

    def _of_sample(self, key: str, files: dict[str, File], split: str | None) -> Iterator[Input]:
        reader, used = self.reader, set[str | None]()
        media = [
            name
            for name, file in files.items()
            if is_media(file.name) and not reader.why_ignored(file)
        ]
        if media:
            # "jpg" is the sample itself, where "seg.png" or "depth.png" describes it.
            main = files[min(media, key=lambda name: (name.count("."), name.endswith("png"), name))]
            row: dict[str, Any] = {"key": key, "split": split, **{n: files[n] for n in media}}
            problem = ""
            try:
                row |= _cells(files)
            except Rejected as error:
                problem = str(error)
            for item in reader.read(row | {"path": main}, as_utf8(main.name), problem=problem):
                used.update((main.path, item.mask_path))
                yield item
        for name, file in files.items():
            if file.path not in used:
                reason = "read as its sample's columns" if media and name in _CELLS else ""
                yield reader.unread(file, reason or reader.why_ignored(file) or _OTHER_MEDIA)


def _cells(files: dict[str, File]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name in (name for name in _CELLS if name in files):
        file = files[name]
        try:
            if file.problem or file.size_bytes > _MAX_CELL_BYTES:
                raise ValueError(file.problem or "over 16 MB")
            with open_file(file.path, file.member) as opened:
                data = opened.read()
            text = data.decode(encoding_of(data[:4])).strip()
            row[name] = json.loads(text) if name == "json" else text
        except (ValueError, RecursionError) as error:
            raise Rejected(f"its .{name} cannot be read: {error}") from None
    within = flattened(row["json"]) if isinstance(row.get("json"), dict) else {}
    aliases = {"text": row["txt"]} if "txt" in row else {}
    return within | flattened(row) | aliases | ({"label": row["cls"]} if "cls" in row else {})
