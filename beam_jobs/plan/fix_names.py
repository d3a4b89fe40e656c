"""The inputs, windows and classes that a person means by what they wrote in a fix."""

import difflib
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from beam_jobs.errors import UsageError
from beam_jobs.plan import columns
from beam_jobs.plan.ledger import Ledger
from beam_jobs.wording import listed

_TIMES = re.compile(r"(.*)#t=\s*(\d+\.?\d*)\s*(?:,\s*(\d+\.?\d*))?", re.DOTALL)
_FILE = re.compile(r"(.*?)(#file=[0-9a-f]{12})?", re.DOTALL)
_NUMBER = re.compile(r"([+-]?\d{1,18})(?:[.,]0*)?")
_MOST_COMPARED = 10_000


class Named(NamedTuple):
    """What one name stands for. A table may list a file twice, and segments may share a window."""

    inputs: list[int]
    windows: list[int]
    """Rows, each of an input that has others."""


def file_suffix(file_hash: int) -> str:
    """Follows a name that several files share, as those inside a Parquet table may."""
    return f"#file={file_hash >> 16:012x}"


def refuse_shared_names(ledger: Ledger, named: dict[str, Named], places: dict[str, str]) -> None:
    """A fix that was meant for one file must not hit its namesakes. `places` are by name."""
    owners = ledger.owners()
    for name, (inputs, windows) in named.items():
        if len(inputs) + len(windows) < 2:
            continue
        inputs = [*inputs, *owners[windows].tolist()]
        files: dict[str, dict[int, str | None]] = defaultdict(dict)
        picked = (ledger.pick(column, inputs) for column in ("source", "file_hash", "label"))
        for source, file_hash, label in zip(*picked, strict=True):
            if file_hash:
                files[source][file_hash] = label
        if shared := next((labels for labels in files.values() if len(labels) > 1), None):
            choices = [
                name + file_suffix(file_hash) + (f" (labelled {label})" if label else "")
                for file_hash, label in sorted(shared.items())
            ]
            raise UsageError(
                f"{places[name]}: {len(shared):,} different files are called {name}. Name the one "
                f"that you mean, as an audit does: {listed(choices)}."
            )


def find_named(ledger: Ledger, names: Collection[str]) -> dict[str, Named]:
    """For those of `names` that match: as a source or a record has it, else as a file's name.

    A file stands for all its segments.
    """
    found = _match(ledger, names)
    garbled = {name: meant for name in names if name not in found and (meant := _ungarbled(name))}
    if garbled:
        again = _match(ledger, garbled.values())
        found |= {name: again[meant] for name, meant in garbled.items() if meant in again}
    return found


def _ungarbled(text: str) -> str:
    """Excel opens a UTF-8 file as Windows-1252, and may save "é" as "Ã©". Empty if it is not so."""
    try:
        data = b"".join(c.encode("latin-1" if c <= "\xff" else "cp1252") for c in text)
        return "" if text.isascii() else data.decode()
    except UnicodeError:
        return ""


def _match(ledger: Ledger, names: Collection[str]) -> dict[str, Named]:
    parts = {name: match.groups("") for name in names if (match := _FILE.fullmatch(name))}
    plain = {name: _plain(bare) for name, (bare, _) in parts.items()}
    files = [_file_of(name) for name in plain.values()]
    rows = _rows_of_files(ledger, files)
    owners = ledger.owners()[rows].tolist()
    wanted = ("source", "fragment", "path", "file_hash")
    picked = (columns.pick(ledger.rows[name], rows) for name in wanted)
    # By name and suffix.
    exact: dict[tuple[str, str], list[int]] = defaultdict(list)
    loose: dict[tuple[str, str], Named] = defaultdict(lambda: Named([], []))
    for row, owner, source, fragment, path, file_hash in zip(
        rows.tolist(), owners, *picked, strict=True
    ):
        name = _plain(source)
        for suffix in ("", file_suffix(file_hash or 0)):
            if row == ledger.first_row[owner]:
                exact[source, suffix].append(owner)
                whole_path = _plain((path or b"").decode(errors="backslashreplace"))
                for key in {name, _file_of(name), whole_path}:
                    loose[key, suffix].inputs.append(owner)
            if fragment:
                window = loose[_plain(_file_of(name) + fragment), suffix]
                if ledger.examples[owner] > 1:
                    window.windows.append(row)
                else:
                    window.inputs.append(owner)
    found = {}
    for name, (bare, suffix) in parts.items():
        # A segment may be the very stretch that is a window of a longer one.
        inputs, windows = loose[plain[name], suffix]
        if inputs or windows:
            found[name] = Named(exact[bare, suffix] or inputs, windows)
    return found


def _rows_of_files(ledger: Ledger, files: list[str]) -> np.ndarray:
    """The rows whose source ends as one of the files does: few, and found without a loop."""
    # Decomposed, since Arrow does not compose.
    ends = pc.utf8_normalize(ledger.rows["source"], "NFD")
    ends = pc.replace_substring_regex(ends, r"(?s)^.*[/\\]|#t=[\d.,]*$", "")
    wanted = columns.texts([posixpath.basename(file) for file in files])
    return np.flatnonzero(columns.numbers(pc.is_in(pc.utf8_trim_whitespace(ends), wanted)))


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFD", name).replace("\\", "/")
    times = ""
    if match := _TIMES.fullmatch(name):
        name = match[1]
        times = "#t=" + ",".join(str(float(time)) for time in match.groups()[1:] if time)
    return posixpath.normpath("/".join(part.strip() for part in name.split("/"))) + times


def _file_of(name: str) -> str:
    return match[1] if (match := _TIMES.fullmatch(name)) else name


class ClassNames:
    """Reads a label as a class that exists. A new one is more likely a slip than a wish."""

    def __init__(self, classes: Iterable[str]) -> None:
        self._classes = set(classes)
        self._alike = defaultdict(list)
        for name in sorted(self._classes):
            self._alike[_folded(name)].append(name)

    def read(self, label: str, place: str) -> list[str]:
        """Each class in a cell. Several are parted as in a table's column of labels."""
        if name := self._find(label):
            return [name]
        mark = next((mark for mark in "|;," if mark in label), "|")
        parts = [part.strip() for part in label.split(mark) if part.strip()] or [label]
        return sorted({self._find(part) or self._refuse(part, place) for part in parts})

    def _find(self, label: str) -> str | None:
        if label in self._classes:
            return label
        alike = self._alike.get(_folded(label), [])
        if not alike and (meant := _ungarbled(label)):
            return self._find(meant)
        return alike[0] if len(alike) == 1 else None

    def _refuse(self, label: str, place: str) -> str:
        close = difflib.get_close_matches(label, sorted(self._classes)[:_MOST_COMPARED], 1)
        raise UsageError(
            f"{place}: there is no class {label!r}"
            f"{f' (did you mean {close[0]!r}?)' if close else ''}. Mend the label, or for a new "
            "class, list all the classes in source.classes."
        )


def _folded(label: str) -> str:
    """A spreadsheet capitalises words, and turns "07" into 7."""
    label = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    return str(int(match[1])) if (match := _NUMBER.fullmatch(label)) else label
