"""Reads a table of events: Raven's, Audacity's, RTTM, DCASE's, or any with times and a label.

An event with no label is of the class `event`. A Raven table over several files needs the columns
`Begin File` and `File Offset`.
"""

import contextlib
import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from beam_jobs.annotations import Event
from beam_jobs.errors import Rejected
from beam_jobs.model import Notice
from beam_jobs.sources import cells
from beam_jobs.sources.events.columns import (
    HEADER_WORDS,
    EventColumns,
    find_event_columns,
    seconds_per_unit,
)
from beam_jobs.sources.files import File
from beam_jobs.sources.names import as_utf8, column_key, quoted
from beam_jobs.sources.roles import Row
from beam_jobs.sources.tables import grid, open_table
from beam_jobs.sources.tables.table import Hints, Table, TableRow
from beam_jobs.sources.tables.text import read_lines

UNNAMED_CLASS = "event"

_HEAD_ROWS = 200
_RTTM = re.compile(r"(?:SPEAKER|SPKR-INFO)\s")
_RTTM_COLUMNS = ["type", "file", "channel", "start", "duration", "word", "subtype", "label"]
_RTTM_NUMBER = re.compile(r"<?NA>?|[\d.,eE+*-]+", re.IGNORECASE)
_SPACED = re.compile(r"(\S+\.[a-zA-Z]\w+ +)?-?[\d.,:]*\d +-?[\d.,:]*\d(?: |\Z)")
_LONE_FILE = re.compile(r'[^\t"]+\.(?:wav|flac|mp3|ogg)', re.IGNORECASE)
_BINARY = (".xlsx", ".xlsm", ".parquet")


@dataclass
class EventTable:
    """By the recording's name as the table writes it, which is "" where it has no such column."""

    columns: EventColumns | None = None
    """None if the file is empty."""
    events: dict[str, list[Event]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    """The first row that cannot be read."""
    notices: list[Notice] = field(default_factory=list)
    is_known_kind: bool = False


def read_events(
    file: File, hints: Hints, label: str | None, most_rows: int | None = None
) -> EventTable:
    """Raises `Rejected` or `BuildError` if the file as a whole is no table of events."""
    if not (table := open_events(file.path, hints)):
        return EventTable()
    head = list(itertools.islice(table.rows, _HEAD_ROWS))
    sound = [row for _, row, problem in head if not (problem or _is_frequencies(row))]
    # RTTM has no choice of columns.
    label = None if table.columns == _RTTM_COLUMNS else label
    found = EventTable(columns := find_event_columns(file.path, table, sound, label))
    shown = functools.cache(lambda: _marks_shown(open_events(file.path, hints), columns))
    name, selections = as_utf8(file.name), set()
    for place, row, problem in itertools.islice(itertools.chain(head, table.rows), most_rows):
        if _is_frequencies(row):
            continue
        recording = ""
        try:
            if columns.recording:
                recording = cells.as_text(row.get(columns.recording))
            own = found.events.setdefault(recording, [])
            if problem or (columns.recording and not recording):
                raise Rejected(problem or "the row names no recording")
            if not (event := _event(row, columns, shown, f"{name}, {place}")):
                continue
            if columns.selection:
                if (key := (row.get(columns.selection), recording, *event[:3])) in selections:
                    continue
                selections.add(key)
            own.append(event)
        except Rejected as error:
            found.problems.setdefault(recording, f"{name}, {place}: {error}")
    if columns.selection and len(found.events) > 1 and not columns.file_offset:
        raise Rejected(
            f"the times in {name} run on over several recordings. In Raven, add the measurement "
            '"File Offset", and save it again'
        )
    found.notices, found.is_known_kind = table.notices, is_known_kind(table.columns)
    return found


def open_events(path: str, hints: Hints) -> Table | None:
    """None if the file has no row, not even a header."""
    # With no header, a row that names only a file may be the usual one.
    hints = replace(hints, wanted=HEADER_WORDS, fewest_columns=4)
    if path.lower().endswith(_BINARY):
        return open_table(path, hints)
    with contextlib.closing(read_lines(path, hints, [])) as lines:
        texts = (text for line in lines if (text := line.strip(" \t\n,")))
        head = list(itertools.islice((t for t in texts if not t.startswith(("#", ";;"))), 20))
    if not head or head == ["[]"]:
        return None
    notices: list[Notice] = []
    numbered = enumerate(read_lines(path, hints, notices), 1)
    if any(map(_RTTM.match, head)) or path.lower().endswith((".rttm", ".rttm.gz")):
        return Table(_RTTM_COLUMNS, _rttm_rows(numbered), notices)
    if not any("\t" in text for text in head) and (
        spaced := next(filter(None, map(_SPACED.match, head[:2])), None)
    ):
        cuts = 3 if spaced[1] else 2
        rows = ((number, line.strip().split(None, cuts)) for number, line in numbered)
        return grid.read_grid(path, rows, hints, notices)
    if any("\t" in text for text in head) and any(map(_LONE_FILE.fullmatch, head)):
        # DCASE's negatives have no separator, and may outnumber the rows that show it.
        rows = ((number, line.rstrip("\n").split("\t")) for number, line in numbered)
        return grid.read_grid(path, rows, hints, notices)
    return open_table(path, hints)


def is_known_kind(header: Sequence[str]) -> bool:
    """RTTM, Raven's or DCASE's. Another table with starts and ends may as well list segments."""
    return header == _RTTM_COLUMNS or bool(
        {"eventlabel", "begintimes"} & set(map(column_key, header))
    )


def _rttm_rows(lines: Iterable[tuple[int, str]]) -> Iterator[TableRow]:
    """Only SPEAKER lines are turns. Others describe speakers, words and regions."""
    for number, line in lines:
        words = line.split()
        row = dict(zip(_RTTM_COLUMNS, words, strict=False))
        if words and words[0].upper() == "SPEAKER":
            problem = f"it has {len(words)} fields, where RTTM has 8 to 10"
            if is_whole := 8 <= len(words) <= 10:
                problem = "the speaker's name has a space, which RTTM does not allow"
            is_whole = is_whole and all(map(_RTTM_NUMBER.fullmatch, words[8:]))
            yield f"line {number}", row, "" if is_whole else problem
        elif words and not re.fullmatch(r"[A-Z][A-Z_/-]+|(?:;;|#|```).*", words[0]):
            yield f"line {number}", {}, "it is not a line of RTTM"


def _is_frequencies(row: Row) -> bool:
    """Audacity writes a label's frequencies in a row of their own."""
    return row.get("0") == "\\"


def _event(
    row: Row, columns: EventColumns, shown: Callable[[], set[str]], place: str
) -> Event | None:
    """None for a row that only names a recording, as DCASE marks a negative one."""
    second = columns.end or columns.duration or ""
    start, end = _seconds(row, columns.start, shown), _seconds(row, second, shown)
    label = cells.as_text(row.get(columns.label)) if columns.label else ""
    if start is None and end is None and cells.is_missing(label):
        return None
    if start is None or end is None:
        raise Rejected(f"the event has no {'start' if start is None else 'end'}")
    if columns.duration:
        end = round(start + end, 9)
    if columns.file_offset and (offset := _seconds(row, columns.file_offset, shown)) is not None:
        # Raven rounds the offset, so the table's own time is the better one where they agree.
        start, end = (
            (offset, round(offset + end - start, 9)) if start - offset > 0.001 else (start, end)
        )
    label = "" if label == "<NA>" else cells.as_name(cells.whole_number(label))
    return Event(sys.intern(label or UNNAMED_CLASS), start, end, place)


def _seconds(row: Row, column: str, shown: Callable[[], set[str]]) -> float | None:
    def mark(text: str) -> str:
        if len(shown()) > 1 or ("," in text and not shown()):
            raise Rejected(
                f"{quoted(text)} may have a decimal mark or a thousands separator. Write the "
                "times with decimal points only"
            )
        return min(shown(), default=".")

    seconds = cells.read_seconds(row.get(column), mark)
    return seconds and seconds * seconds_per_unit(column)


def _marks_shown(table: Table | None, columns: EventColumns) -> set[str]:
    """The decimal marks of the first times that read only one way."""
    rows = (row for _, row, _ in table.rows) if table else ()
    times = (
        row.get(c) for row in rows for c in (columns.start, columns.end or columns.duration) if c
    )
    return set(itertools.islice(filter(None, map(cells.shown_mark, times)), 100))
