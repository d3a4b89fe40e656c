"""Lays out files, and lists them as a build would. Listing reads no more than a file's start."""

import os
from dataclasses import dataclass

from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from beam_jobs.sources import list_part, survey

HEADS = {"wav": b"RIFF\0\0\0\0WAVE", "flac": b"fLaC\0", "jpg": b"\xff\xd8\xff\xe0"}
HEADS["png"] = b"\x89PNG\r\n\x1a\n"


def lay_out(folder, *names):
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(HEADS.get(name.rpartition(".")[2].lower(), b"Some text."))
    return folder


@dataclass
class Listed:
    kind: str
    inputs: list
    notices: list

    def kept(self, *fields):
        """From each kept input's source to its one field, or to a tuple of several."""
        values = {
            item.source: tuple(getattr(item, name) for name in fields)
            for item in self.inputs
            if item.status == "kept"
        }
        return {source: v[0] if len(v) == 1 else v for source, v in values.items()}

    def reasons(self, status):
        return {item.source: item.reason for item in self.inputs if item.status == status}

    def said(self, level=None):
        return "\n".join(n.message for n in self.notices if level in (None, n.level))


def listed(*sources, out="", **sections):
    recipe = Recipe.from_dict(sections)
    found = survey([os.fspath(source) for source in sources], recipe, os.fspath(out))
    items = [item for part in found.parts for item in list_part(part, found.recipe)]
    inputs = [item for item in items if isinstance(item, Input)]
    notices = [item for item in items if not isinstance(item, Input)]
    return Listed(found.kind, inputs, found.notices + notices)


def listed_table(folder, content, name="t.csv", **sections):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return listed(folder / name, **sections)
