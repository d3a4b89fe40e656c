"""Which columns of a table of events are the times, the label and the recording."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from beam_jobs.errors import Rejected, UsageError
from beam_jobs.sources.cells import as_text, is_missing, shown_mark
from beam_jobs.sources.names import as_utf8, column_key, columns_sentence, quoted, quoted_list
from beam_jobs.sources.roles import USUAL_NAMES, Row, find_column
from beam_jobs.sources.tables.grid import is_media_name
from beam_jobs.sources.tables.table import Table

HEADER_WORDS = (
    *("Selection", "Begin Time (s)", "End Time (s)", "onset", "offset", "event_label"),
    *("start", "end", "start_s", "end_s", "start_time", "end_time", "duration"),
)


def _time_name(words: str) -> re.Pattern[str]:
    unit = "(?:in)?(?:s|secs?|seconds|(?P<ms>ms|msec|milliseconds))"
    return re.compile(rf"(?:event|segment|label|time|t)?(?:{words})(?:time)?(?:{unit})?")


_START = _time_name("start|begin|beg|onset|from|tmin")
_END = _time_name("end|stop|offset|finish|to|tmax")
_DURATION = _time_name("duration|dur|length|delta")
_OFFSET = _time_name("offset")
# These mean other things too, so any other name goes first.
_VAGUE = _time_name("offset|from|to")
_FILES = (
    *("begin_file", "begin_path", *USUAL_NAMES["path"], "recording", "recording_id", "file_id"),
    *("recording_name", "audio_id", "audio_name", "sound_files", "clip", "clip_id", "uri"),
)
_PLAIN_LABELS = ("event_label", "label", "labels", "class", "class_name")
_LABEL = re.compile(r".*(?:label|class|category|species|annotation|speaker|event|tag|type)(?:id)?")
_NO_LABEL = re.compile(
    r"selection|view|channel|id|index|split|(?:note|comment|remark)s?|.*(?:file|path|hz)"
)


@dataclass(frozen=True)
class EventColumns:
    start: str
    end: str | None
    duration: str | None
    label: str | None
    recording: str | None
    file_offset: str | None = None
    """Raven's times run on over a sequence of files, and this is the start within the row's own."""
    selection: str | None = None
    """Raven repeats a selection for each view."""


@functools.lru_cache(maxsize=256)
def seconds_per_unit(column: str) -> float:
    matches = (name.fullmatch(column_key(column)) for name in (_START, _END, _DURATION))
    return 0.001 if any(match and match["ms"] for match in matches) else 1.0


def find_event_columns(
    path: str, table: Table, head: Sequence[Row], label: str | None
) -> EventColumns:
    """Raises `Rejected` if it is no table of events. `label` is `events.label`."""
    columns = table.columns
    recording = next(filter(None, (_called(name, columns) for name in _FILES)), None)
    recording = recording or next((c for c in columns if _holds_files(c, head)), None)
    if table.has_header:
        start, end, duration = (_matching(name, columns) for name in (_START, _END, _DURATION))
        if duration and not start:
            start, end = _matching(_OFFSET, columns), None
    else:
        if not recording and not any(_is_time(row.get(columns[0])) for row in head):
            recording = columns[0]
        start, end, *_ = [*_unnamed_times([c for c in columns if c != recording], head), None, None]
        duration = None
    if not (start and (end or duration)):
        raise Rejected(
            f"{as_utf8(path)} has no start and end of events. "
            f"{columns_sentence(columns, not table.has_header)} "
            'Name them "start", and "end" or "duration", in seconds'
        )
    others = [c for c in columns if c not in (start, end, duration, recording)]
    is_raven = _called("begin_time_s", columns)
    return EventColumns(
        start,
        end,
        None if end else duration,
        _asked_label(path, table, label) if label else _only_label(path, others, head, table),
        recording,
        is_raven and _called("file_offset_s", columns),
        is_raven and _called("selection", columns),
    )


def time_columns(columns: Iterable[str]) -> list[str]:
    """A start and an end, or nothing."""
    found = [_matching(name, sorted(columns)) or "" for name in (_START, _END)]
    return found if all(found) else []


def _called(name: str, columns: Iterable[str]) -> str | None:
    return next((c for c in columns if column_key(c) == column_key(name)), None)


def _matching(name: re.Pattern[str], columns: Iterable[str]) -> str | None:
    found = [column for column in columns if name.fullmatch(column_key(column))]
    return min(found, key=lambda column: bool(_VAGUE.fullmatch(column_key(column))), default=None)


def _unnamed_times(columns: list[str], head: Sequence[Row]) -> list[str]:
    """Where the times begin in a table with no header: after any words, or the rows' numbers."""
    while columns[2:] and not any(_is_time(row.get(columns[0])) for row in head):
        columns = columns[1:]
    try:
        numbers = [[float(row[column]) for column in columns[:3]] for row in head]
        first = numbers[0][0]
        is_numbered = all(
            row[0] == first + at and row[1] <= row[2] for at, row in enumerate(numbers)
        )
    except (LookupError, TypeError, ValueError):
        return columns
    is_each_second = all(row[1] == row[0] + 1 for row in numbers)
    is_numbered = is_numbered and first in (0, 1) and len(head) > 1 and len(columns) > 3
    return columns[is_numbered and not is_each_second :]


def _holds_files(column: str, head: Sequence[Row]) -> bool:
    return 2 * sum(is_media_name(row.get(column)) for row in head) > len(head)


def _is_time(cell: object) -> bool:
    return not isinstance(cell, str) or bool(re.match(r"[+-]?[\d.,:]+(?:[eE][+-]?\d+)?\Z", cell))


def _asked_label(path: str, table: Table, label: str) -> str:
    if column := find_column(label, table.columns):
        return column
    raise UsageError(
        f"Recipe key events.label names the column {quoted(label)}, which {as_utf8(path)} does "
        f"not have. {columns_sentence(table.columns, not table.has_header)}"
    )


def _only_label(path: str, columns: list[str], head: Sequence[Row], table: Table) -> str | None:
    """Measurements are not candidates, and nor is Raven's "Annotation" where it is left empty."""
    if plain := next(filter(None, (_called(name, columns) for name in _PLAIN_LABELS)), None):
        return plain
    columns = [column for column in columns if not _NO_LABEL.fullmatch(column_key(column))]
    named = [column for column in columns if _LABEL.fullmatch(column_key(column))]
    values = {c: [row[c] for row in head if not is_missing(row.get(c))] for c in columns}
    filled = [column for column in columns if values[column]]
    found = [c for c in filled if c in named or any(map(_is_word, values[c]))]
    if len(found) > 1:
        raise UsageError(
            f"{as_utf8(path)}: the events' label could be in any of {quoted_list(found)}. "
            f"Choose one, as in events.label = {quoted(next(iter(named), found[0]))}."
        )
    return next(iter(found or named or ([] if table.has_header else filled or columns)), None)


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and not (_is_time(as_text(cell)) or shown_mark(cell))
