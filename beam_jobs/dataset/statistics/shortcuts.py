"""Finds properties of the source files that give the class away.

A model learns the easiest cue. If one class alone was recorded at 8 kHz, that is its missing
treble, and the held-out splits, which share the fault, will not show it.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from beam_jobs.dataset.statistics.class_balance import label_memberships
from beam_jobs.media.medium import medium_of
from beam_jobs.model import Notice
from beam_jobs.plan import Plan, columns
from beam_jobs.plan.runs import count_distinct
from beam_jobs.wording import counted

_LEAST_GAP = 0.5
_FEWEST_INPUTS = 5
_FALSE_ALARM = 0.01


def find_shortcuts(rows: pa.Table, plan: Plan) -> list[Notice]:
    members = label_memberships(plan)
    # Windows of one recording are not independent evidence.
    eligible = (plan.split_ids >= 0) & (columns.numbers(rows["window"]) == 0)
    owners, ids = members.rows[eligible[members.rows]], members.ids[eligible[members.rows]]
    labelled = np.zeros(rows.num_rows, bool)
    labelled[owners] = True
    if not len(ids):
        return []
    notices = []
    for name, values, show in _properties(rows, plan):
        found = _predicted_classes(values[labelled], values[owners], ids)
        if not found:
            continue
        id_, value, inside, outside = min(found, key=lambda f: (f[3] - f[2], f[0]))
        others = len({f[0] for f in found}) - 1
        more = f" It also marks {counted(others, 'other class')}." if others else ""
        notices.append(
            Notice(
                "warning",
                "shortcut",
                f"The source's {name} predicts the class: it is {show(value)} for {inside:.0%} of "
                f"{plan.classes[id_]!r} and {outside:.0%} of the rest.{more} A model may learn "
                "that instead of the content. Convert all sources to the poorest form among them, "
                "or collect each class in the same ways.",
            )
        )
    return notices


def _predicted_classes(
    values: np.ndarray, member_values: np.ndarray, member_ids: np.ndarray
) -> list[tuple[int, int, float, float]]:
    """(class, value, its share in the class, its share outside) where these lie far apart.

    `values` has an entry for each input, and the other two for each label of an input.
    """
    if values.min() == values.max():
        return []
    distinct, totals = count_distinct(values)
    pairs, hits = count_distinct(member_ids.astype(np.int64) << 32 | member_values)
    ids, found = pairs >> 32, pairs & 0xFFFFFFFF
    size = np.bincount(member_ids)[ids]
    rest = len(values) - size
    total = totals[np.searchsorted(distinct, found)]
    inside, outside = hits / size, (total - hits) / np.maximum(rest, 1)

    # The G-test's statistic bounds the chance of such a table, over all the tables looked at.
    cells = [
        (hits, size, total),
        (size - hits, size, len(values) - total),
        (total - hits, rest, total),
        (rest - total + hits, rest, len(values) - total),
    ]
    evidence = sum(
        seen * np.log(np.maximum(seen, 1) * len(values) / np.maximum(row * column, 1))
        for seen, row, column in cells
    )
    telling = (inside - outside >= _LEAST_GAP) & (np.minimum(size, rest) >= _FEWEST_INPUTS)
    telling &= evidence > np.log(len(pairs) / _FALSE_ALARM)
    parts = (part[telling].tolist() for part in (ids, found, inside, outside))
    return list(zip(*parts, strict=True))


def _properties(
    rows: pa.Table, plan: Plan
) -> Iterator[tuple[str, np.ndarray, Callable[[int], str]]]:
    """Each one's name, its value in every row as a number below 2**32, and that as text."""
    yield medium_of(plan.kind).source_property(lambda name: columns.numbers(rows[name]))
    yield "channel count", columns.numbers(rows["source_channels"]), str
    codes, texts = columns.encode(rows["source_format"])
    found = [*texts.to_pylist(), ""]
    formats = sorted(found)
    yield "file format", np.array(list(map(formats.index, found)))[codes], formats.__getitem__
