"""CSV, TSV, pipes and plain lists of paths.

The `csv` module does not serve here. Given a stray quote it drops the quote or swallows the rows
after it, and many published tables (Common Voice, LJSpeech) use quotes as ordinary text.
"""

import functools
import itertools
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from beam_jobs.model import Notice
from beam_jobs.sources.names import as_utf8
from beam_jobs.sources.tables import grid
from beam_jobs.sources.tables.table import Hints, Table
from beam_jobs.sources.tables.text import read_lines

# In order of preference: the earlier ones are less likely to occur within text.
_SEPARATORS = "\t|;,"
_HINT = re.compile(r'"?sep=(.)"?[\s,;]*', re.IGNORECASE)
_MAX_CELL_LINES = 1000
_MAX_LONG_CELLS = 10
_HEAD_CHARS = 1 << 20
_QUOTE_SURVEY_CHARS = 64 << 20


@functools.cache
def _quoted_cell(separator: str) -> re.Pattern[str]:
    space = "" if separator == " " else " *+"
    end = re.escape(separator)
    return re.compile(rf'{space}"((?:[^"]++|"")*+)(?:"{space}(?={end}|\n?\Z)|(\Z))')


def _cut(text: str, separator: str, *, may_go_on: bool) -> list[tuple[str, bool]] | None:
    """Each cell, and whether it was in quotes. None if a quote is open at the end of `text`."""
    cells, at, match = [], 0, _quoted_cell(separator).match
    while at <= len(text):
        found = match(text, at)
        if found and found[2] is None:
            cells.append((found[1].replace('""', '"').strip(), True))
            at = found.end() + 1
            if text[at - 1 : at] != separator:
                break
        elif found and may_go_on:
            return None
        else:
            end = text.find(separator, at)
            end = len(text) if end < 0 else end
            cells.append((text[at:end].strip(), False))
            at = end + 1
    return cells


def _rows(
    lines: Iterable[str], separator: str, has_quoting: Callable[[], bool] = lambda: True
) -> Iterator[tuple[int, list[str], list[bool]]]:
    """Each row's line, its cells, and which of them were in quotes (empty if none)."""
    source = iter(lines)
    ahead: deque[str] = deque()
    number = width = 0
    while (line := ahead.popleft() if ahead else next(source, None)) is not None:
        number += 1
        if '"' not in line or not has_quoting():
            cells = line.split(separator)
            width = len(cells) - 1 or width
            yield number, [cell.strip() for cell in cells], []
            continue
        cut = _cut(line, separator, may_go_on=not line.startswith("# "))
        extra = 0
        if cut is None:
            cut, extra = _join_lines(line, separator, width, ahead, source)
        width = len(cut) - 1 or width
        yield number, [cell for cell, _ in cut], [was_quoted for _, was_quoted in cut]
        number += extra


def _join_lines(
    line: str, separator: str, usual_width: int, ahead: deque[str], source: Iterator[str]
) -> tuple[list[tuple[str, bool]], int]:
    """Reads a row whose quote is open at the line's end. Returns it, and the extra lines used.

    `usual_width` is the number of separators in the row before. A line with fewer is not a whole
    row with a stray quote, so the next one is not a row of its own for having as many.
    """
    text, attempts = line, 0
    width = max(line.count(separator), usual_width) if separator in line else 0
    for count in range(1, _MAX_CELL_LINES):
        if len(ahead) < count:
            if (more := next(source, None)) is None:
                break
            ahead.append(more)
        more = ahead[count - 1]
        is_own_row = width and more.count(separator) == width
        if is_own_row and (separator in "\t|" or _names_media(more.split(separator))):
            break
        text += more
        if len(text) > _HEAD_CHARS or attempts > _MAX_LONG_CELLS:
            break
        if '"' not in more.replace('""', ""):
            continue
        attempts += 1
        if (cut := _cut(text, separator, may_go_on=True)) is None:
            continue
        if any('"' in cell and not was_quoted for cell, was_quoted in cut):
            break
        for _ in range(count):
            ahead.popleft()
        return cut, count
    return _cut(line, separator, may_go_on=False) or [], 0


def _names_media(cells: Iterable[str]) -> bool:
    return any(grid.is_media_name(cell.strip()) for cell in cells)


def _up_to(lines: Iterable[str], chars: int) -> Iterator[str]:
    for line in lines:
        yield line
        if (chars := chars - len(line)) < 0:
            return


def _find_separator(head: list[str], hints: Hints) -> str:
    """A newline stands for none: the table has one column."""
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
    return " " if _has_spaced_columns(data, hints) else "\n"


def _has_spaced_columns(lines: list[str], hints: Hints) -> bool:
    """Tells "a.jpg 0", as Caffe and its heirs list their images, from a name that holds spaces."""
    lines = [line.strip() for line in lines if not grid.is_comment([line.strip()], 2)]
    rows = [line.split() for line in lines]
    if len(rows) > 1 and not _names_media(rows[0]) and grid.known_names(rows[0], hints):
        rows = rows[1:]
    if not rows or min(map(len, rows)) < 2:
        return False
    if all(grid.is_media_name(row[0]) for row in rows):
        return True
    if len(set(map(len, rows))) > 1 or any(map(hints.is_file, lines[:20])):
        return False
    # "bark.wav" may exist by chance beside a missing "dog bark.wav", but not in most rows.
    naming = sum(any(map(hints.is_file, row[:20])) for row in rows[:20])
    wants_several = any(name.isdigit() and name != "0" for name in hints.wanted)
    return wants_several or naming * 2 > len(rows[:20])


def _uses_quoting(path: str, separator: str, notices: list[Notice]) -> bool:
    """With tabs and pipes, quotes may wrap cells as in CSV, or be part of the text."""
    votes, rows, comma_outside = 0, 0, False
    wrapped: Counter[int] = Counter()
    unexplained = 0
    with closing(read_lines(path, [])) as lines:
        for number, cells, quoted in _rows(_up_to(lines, _QUOTE_SURVEY_CHARS), separator):
            if grid.filled(cells) < 2 or grid.is_comment(cells, 1):
                continue
            rows += 1
            if not quoted:
                comma_outside = comma_outside or "," in "".join(cells)
                continue
            for position, (cell, was_quoted) in enumerate(zip(cells, quoted, strict=True)):
                if not was_quoted:
                    votes -= '"' in cell
                    comma_outside = comma_outside or "," in cell
                elif not cell or grid.is_media_name(cell) or set(cell) & {'"', "\n", separator}:
                    votes += 1
                else:
                    wrapped[position] += 1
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
    lines = read_lines(path, notices)
    head = list(itertools.islice(_up_to(lines, _HEAD_CHARS), 2 * grid.HEAD_ROWS))
    if head and (hint := _HINT.fullmatch(head[0])):
        separator, head[0] = hint[1], "\n"
    else:
        separator = _find_separator(head, hints)
    every: Iterable[str] = itertools.chain(head, lines)
    if separator == " ":
        every = (" ".join(line.split()) for line in every)
    elif separator == "\n":
        every = (line.rstrip("\n") for line in every)

    @functools.cache
    def has_quoting() -> bool:
        return separator not in "\t|" or _uses_quoting(path, separator, notices)

    rows = ((number, cells) for number, cells, _ in _rows(every, separator, has_quoting))
    table = grid.read_grid(path, rows, hints, notices)
    table.separator = separator
    return table
