"""CSV, TSV, pipes and plain lists of paths.

The `csv` module reads the cells. Ours is to say what parts them, and which quotes are mere text,
as they are in many published tables (Common Voice, LJSpeech).
"""

import copy
import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from beam_jobs.model import Notice
from beam_jobs.sources.names import as_utf8
from beam_jobs.sources.tables import grid, spaced
from beam_jobs.sources.tables.table import Hints, Table, unreadable
from beam_jobs.sources.tables.text import MAX_LINE_CHARS, read_lines

# In order of preference: the earlier ones are less likely to occur within text.
_SEPARATORS = "\t|;,"
# No line holds a NUL, and no text the noncharacter U+FFFF.
_ESCAPE, _NO_SEPARATOR = "\0", "\uffff"
_HINT = re.compile(r'"?sep=([^"\n])"?[\s,;]*', re.IGNORECASE)
# A quote that is still open after so many lines shaped like rows is a stray one.
_STRAY_QUOTE_LINES = 1000
_HEAD_CHARS = 1 << 20
_QUOTE_SURVEY_CHARS = 64 << 20

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARS))


class _Unclosed(Exception):
    """Holds the number of the line."""


@functools.cache
def _quotes(separator: str) -> re.Pattern[str]:
    """Matches a cell that is wholly in quotes, with its text as group 1, or else a stray quote."""
    end, space = re.escape(separator), "" if separator == " " else " *+"
    return re.compile(rf'(?<![^{end}]){space}"((?:[^"]++|"")*+)"{space}(?={end}|$)|"')


def _rows(
    lines: Iterable[str], separator: str, has_quoting: Callable[[], bool] = lambda: True
) -> Iterator[tuple[int, list[str], str]]:
    """Each row's first line, its cells, and its text."""

    def escaped(text: str) -> str:
        """`csv` would drop a stray quote, or swallow the rows after it."""
        if '"' not in text or not has_quoting():
            return text.replace('"', _ESCAPE + '"')
        return _quotes(separator).sub(lambda m: _ESCAPE + '"' if m[1] is None else m[0], text)

    places, records = itertools.tee(_records(lines, separator, has_quoting))
    texts = (escaped(text) for _, text in records)
    rows = csv.reader(texts, delimiter=separator, escapechar=_ESCAPE, skipinitialspace=True)
    for (number, text), cells in zip(places, rows, strict=True):
        yield number, [cell.strip() for cell in cells], text


def _records(
    lines: Iterable[str], separator: str, has_quoting: Callable[[], bool]
) -> Iterator[tuple[int, str]]:
    """Each row's first line and its text, which a quoted cell may spread over several."""
    (numbered,) = itertools.tee(enumerate(lines, 1), 1)
    above = ""
    for number, text in numbered:
        if text.count('"') % 2 and not text.startswith("# ") and has_quoting():
            count = _lines_to_close(text, above, copy.copy(numbered), separator)
            if count < 0:
                raise _Unclosed(number)
            text += "".join(line for _, line in itertools.islice(numbered, count))
        above = text if separator in text else above
        yield number, text


def _lines_to_close(text: str, above: str, below: Iterator[tuple[int, str]], separator: str) -> int:
    """How many more lines belong to a row whose quote is open at its end. 0 if it is a stray one,
    and -1 if its cell has no end within the limit.

    A line with fewer cells than the row above is not a whole row with a stray quote, so the next
    one is not a row of its own for having as many.
    """
    quotes = _quotes(separator)
    usual_width = quotes.sub("", above).count(separator)
    width = max(text.count(separator), usual_width) if separator in text else 0
    lines, size, like_rows = [text], len(text), 0
    for count, (_, line) in enumerate(below, 1):
        is_own_row = line.count(separator) == width
        if is_own_row and width and (separator in "\t|" or _names_media(line.split(separator))):
            return 0
        like_rows += is_own_row and bool(width or grid.is_media_name(line.strip()))
        if count >= _STRAY_QUOTE_LINES and 2 * like_rows > count:
            return 0
        lines.append(line)
        if (size := size + len(line)) > MAX_LINE_CHARS:
            break
        if line.count('"') % 2:
            is_stray = any(match[1] is None for match in quotes.finditer("".join(lines)))
            return 0 if is_stray else count
    is_long = len(lines) > _STRAY_QUOTE_LINES or size > MAX_LINE_CHARS
    return -1 if is_long and (text.startswith('"') or f'{separator}"' in text) else 0


def _names_media(cells: Iterable[str]) -> bool:
    return any(grid.is_media_name(cell.strip()) for cell in cells)


def _up_to(lines: Iterable[str], chars: int) -> Iterator[str]:
    for line in lines:
        yield line
        if (chars := chars - len(line)) < 0:
            return


def _find_separator(head: list[str], hints: Hints) -> str:
    data = [line for line in head if line.strip() and not line.startswith(("# ", "```"))]
    scores = {}
    for separator in _SEPARATORS:
        rows = [cells for _, cells, _ in _rows(head, separator) if grid.filled(cells)]
        named = max((grid.known_names(c, hints) for c in rows[:30] if len(c) > 1), default=0)
        rows = [cells for cells in rows if not grid.is_comment(cells, 1)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if widths and (named or widths.total() * 2 > len(rows)):
            media = sum(len(cells) > 1 and _names_media(cells) for cells in rows)
            scores[separator] = (named, media * 2 > len(rows), max(widths.values()) / len(rows))
    if scores:
        best, last = max(scores, key=lambda mark: scores[mark]), data[-1].strip() if data else ""
        # Every name in a plain list may hold a comma: "Smith, Jo/1.wav".
        if best not in last or not hints.is_file(last):
            return best
    return " " if spaced.has_columns(data, hints) else _NO_SEPARATOR


def _uses_quoting(path: str, hints: Hints, separator: str, notices: list[Notice]) -> bool:
    """With tabs and pipes, quotes may wrap cells as in CSV, or be part of the text."""
    votes, rows, comma_outside = 0, 0, False
    wrapped: Counter[int] = Counter()
    unexplained, quotes = 0, _quotes(separator)
    with closing(read_lines(path, hints, [])) as lines:
        for number, cells, text in _rows(_up_to(lines, _QUOTE_SURVEY_CHARS), separator):
            if grid.filled(cells) < 2 or grid.is_comment(cells, 1):
                continue
            rows += 1
            outside = quotes.sub(lambda match: '"' if match[1] is None else "", text)
            votes -= sum('"' in cell for cell in outside.split(separator))
            comma_outside = comma_outside or "," in outside
            for match in (match for match in quotes.finditer(text) if match[1] is not None):
                cell = match[1].strip()
                if not cell or grid.is_media_name(cell) or set(cell) & {'"', "\n", separator}:
                    votes += 1
                else:
                    wrapped[text.count(separator, 0, match.start())] += 1
                    # Excel also wraps a cell that holds a comma.
                    unexplained = unexplained or (number if "," not in cell else 0)
            if abs(votes) > 20 or (rows > 1000 and max(wrapped.values(), default=0) >= rows - 1):
                break
    if votes:
        return votes > 0
    is_every_row = max(wrapped.values(), default=0) >= max(rows - 1, 2)
    if is_every_row or not (unexplained or comma_outside):
        return True
    message = (
        f"{as_utf8(path)}: a few cells are in quotes that nothing calls for, so the quotes were "
        "kept as part of their text."
    )
    notices.append(Notice("note", "table", message))
    return False


def read_delimited(path: str, hints: Hints) -> Table:
    notices: list[Notice] = []
    lines = read_lines(path, hints, notices)
    head = list(itertools.islice(_up_to(lines, _HEAD_CHARS), 2 * grid.HEAD_ROWS))
    if head and (hint := _HINT.fullmatch(head[0])):
        separator, head[0] = hint[1], "\n"
    else:
        separator = _find_separator(head, hints)
    every: Iterable[str] = itertools.chain(head, lines)
    if separator == " ":
        every = map(spaced.tidier(head, hints), every)

    @functools.cache
    def has_quoting() -> bool:
        return separator not in "\t|" or _uses_quoting(path, hints, separator, notices)

    def rows() -> Iterator[grid.Line]:
        try:
            for number, cells, _ in _rows(every, separator, has_quoting):
                yield number, cells
        except _Unclosed as error:
            cause = (
                f"line {error} opens a quoted cell that is not closed, or not within the limit of "
                f"{MAX_LINE_CHARS:,} characters"
            )
            raise unreadable(path, cause, "Close the quote, or shorten the cell") from None

    table = grid.read_grid(path, rows(), hints, notices)
    table.separator = separator
    return table
