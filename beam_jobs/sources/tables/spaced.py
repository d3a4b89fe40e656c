"""Lists such as "a.jpg 0", in which spaces part the columns and may also occur in a name."""

import re
from collections import Counter
from collections.abc import Callable

from beam_jobs.sources.tables import grid
from beam_jobs.sources.tables.table import Hints

_WORD = re.compile(r"\S+")
_TRIED_LINES = 20


def has_columns(lines: list[str], hints: Hints) -> bool:
    """Tells such a list, as Caffe and its heirs write it, from one of names that hold spaces."""
    lines = _data_lines(lines, hints)
    rows = [line.split() for line in lines]
    if not rows or min(map(len, rows)) < 2:
        return False
    if all(grid.is_media_name(row[0]) for row in rows):
        return True
    if any(map(hints.is_file, lines[:_TRIED_LINES])):
        return False
    if all(any(map(grid.is_media_name, row[:-1])) for row in rows):
        return True
    # "bark.wav" may exist by chance beside a missing "dog bark.wav", but not in most rows.
    tried = rows[:_TRIED_LINES]
    naming = sum(any(map(hints.is_file, row[:20])) for row in tried)
    wants_several = any(name.isdigit() and name != "0" for name in hints.wanted)
    return (wants_several and len(set(map(len, rows))) == 1) or naming * 2 > len(tried)


def _data_lines(lines: list[str], hints: Hints) -> list[str]:
    """Without comments, and without the count and the header that may stand above the data."""
    lines = [line for line in map(str.strip, lines) if line and not grid.is_comment([line], 2)]
    for start, line in enumerate(lines[:3]):
        if any(map(grid.is_media_name, line.split())):
            return lines[start:]
    return lines[1:] if len(lines) > 1 and grid.known_names(lines[0].split(), hints) else lines


def tidier(head: list[str], hints: Hints) -> Callable[[str], str]:
    """Gives a line one space between its cells, and quotes around a path that holds any."""
    places = Counter(_place(line, hints) for line in _data_lines(head, hints)[:_TRIED_LINES])
    before, after = next((place for place, _ in places.most_common() if place), (0, -1))

    def tidy(line: str) -> str:
        words = line.split()
        if after >= 0 and len(words) > before + 1 + after and '"' not in line:
            spans, end = list(_WORD.finditer(line)), len(words) - after
            path = line[spans[before].start() : spans[end - 1].end()]
            is_whole = grid.is_media_name(path) and not grid.is_media_name(words[before])
            if is_whole or hints.is_file(path):
                words[before:end] = [f'"{path}"']
        return " ".join(words)

    return tidy


def _place(line: str, hints: Hints) -> tuple[int, int] | None:
    """How many words stand before the path, and how many after it."""
    words = list(_WORD.finditer(line))
    ends = [at for at, word in enumerate(words[:30]) if grid.is_media_name(word[0])]
    for end in ends[:1] or range(min(len(words), 3)):
        for start in range(end + 1):
            if hints.is_file(line[words[start].start() : words[end].end()]):
                return start, len(words) - end - 1
    return None
