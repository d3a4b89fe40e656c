"""The folders of LABEL/FILE that every contender reads: generated, or drawn from the user's."""

import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .processes import ROOT, BenchmarkError

_WAV, _JPEG = (".wav",), (".jpg", ".jpeg")
SUFFIXES = {"wavs": _WAV, "short-wavs": _WAV, "photos": _JPEG, "large-photos": _JPEG}
NOUNS = {
    "wavs": "WAVs",
    "short-wavs": "quarter-second WAVs",
    "photos": "photos",
    "large-photos": "large JPEGs",
}
# Raise this when synthetic.py changes, so that files cached before are not used.
_VERSION = 1
_CLASS_OF_NUMBER = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 0, 1, 2, 0, 0]


@dataclass(frozen=True)
class InputSet:
    kind: str
    folder: Path
    names: tuple[str, ...]
    generated: bool

    @property
    def media(self) -> str:
        return "audio" if SUFFIXES[self.kind] == _WAV else "image"

    def __len__(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return f"{len(self):,} {NOUNS[self.kind]}"


def generated_name(kind: str, number: int) -> str:
    label = _CLASS_OF_NUMBER[number % len(_CLASS_OF_NUMBER)]
    return f"class{label}/{number:07d}{SUFFIXES[kind][0]}"


def generate(kind: str, count: int, cache: Path) -> InputSet:
    """The first `count` generated files. Sets of all sizes are hard links to one pool."""
    home = cache / f"inputs-{_VERSION}"
    folder, pool, count_distinct = home / f"{kind}-{count}", home / kind, home / f"{kind}.count"
    names = tuple(generated_name(kind, number) for number in range(count))
    if not folder.exists():
        made = int(count_distinct.read_text()) if count_distinct.exists() else 0
        if made < count:
            print(f"Generating {count - made:,} {NOUNS[kind]} in {pool}", file=sys.stderr)
            command = [sys.executable, "-m", f"{__package__}.synthetic", kind, str(pool)]
            if subprocess.run([*command, str(made), str(count)], cwd=ROOT).returncode:
                raise BenchmarkError(f"{pool}: could not generate the inputs; see the error above.")
            count_distinct.write_text(str(count))
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        link_files(((pool / name, name) for name in names), partial)
        partial.rename(folder)
    return InputSet(kind, folder, names, generated=True)


def find_files(folder: Path, kind: str) -> list[Path]:
    """The user's files of one kind, in a seeded order so that any first few are a fair sample."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES[kind] and path.is_file() and path.name[0] != "."
    )
    random.Random(0).shuffle(paths)
    return paths


def borrow(kind: str, paths: list[Path], folder: Path) -> InputSet:
    """Lays the user's files out like generated ones. A file's class is its folder."""
    labels = {parent: n for n, parent in enumerate(sorted({path.parent for path in paths}))}
    names = tuple(
        f"class{labels[path.parent]}/{number:07d}{SUFFIXES[kind][0]}"
        for number, path in enumerate(paths)
    )
    link_files(zip(paths, names, strict=True), folder)
    return InputSet(kind, folder, names, generated=False)


def link_files(files: Iterable[tuple[Path, str]], folder: Path) -> None:
    for path, name in files:
        target = folder / name
        if not target.parent.exists():
            target.parent.mkdir(parents=True)
        try:
            os.link(path.resolve() if path.is_symlink() else path, target)
        except OSError:
            shutil.copy2(path, target)


def warm(folder: Path) -> None:
    """Reads every file into the page cache. Some virtual machines drop idle pages in a minute."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(os.path.join(parent, name), "rb", buffering=0) as file:
                while file.read(1 << 16):
                    pass
