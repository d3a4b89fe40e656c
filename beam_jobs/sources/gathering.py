"""Makes one input of all the rows that name one file, wherever they stand."""

import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.names import quoted


def gathered(items: Iterable[Input], recipe: Recipe, notices: list[Notice]) -> Iterator[Input]:
    """Rows wait in a file, so that memory holds eight bytes for each."""
    if not (recipe.columns.boxes or recipe.columns.events):
        yield from items
        return
    has_row_per_box = isinstance(recipe.columns.boxes, tuple)
    starts: dict[str, array] = {}
    with tempfile.SpooledTemporaryFile(8 << 20) as held:
        for item in items:
            if not (has_row_per_box or item.path):
                yield item
                continue
            own = starts.setdefault(item.source, array("q"))
            own.append(held.tell())
            # Every row of a recording has all its events.
            is_repeat = len(own) > 1 and item.events
            pickle.dump(replace(item, events=()) if is_repeat else item, held)
        for own in starts.values():
            rows = []
            for start in own:
                held.seek(start)
                rows.append(pickle.load(held))
            yield _merged(rows, notices)


def _merged(rows: Sequence[Input], notices: list[Notice]) -> Input:
    """One bad row rejects the image: without that box, its object would train as background."""
    if faulty := next((row for row in rows if row.status == "rejected"), None):
        return faulty
    first, *others = [row for row in rows if row.status == "kept"] or rows[:1]
    for row in others:
        for name in ("split", "group"):
            if (value := getattr(row, name)) and getattr(first, name) not in (None, value):
                first.status, first.data = "rejected", None
                first.reason = (
                    f"its rows differ in their {name}: {quoted(getattr(first, name))} and "
                    f"{quoted(value)}" + (f" ({row.origin})" if row.origin else "")
                )
                return first
            setattr(first, name, getattr(first, name) or value)
        for name, value in (row.kept or {}).items():
            if first.kept and first.kept.get(name) is None:
                first.kept[name] = value
            elif first.kept and value not in (None, first.kept[name]):
                notices += [notice for notice in [_varies(name)] if notice not in notices]
    if first.objects and others:
        every = (row.objects.instances for row in (first, *others) if row.objects)
        first.objects = first.objects._replace(instances=tuple(i for own in every for i in own))
    return first


def _varies(name: str) -> Notice:
    message = (
        f"The kept column {quoted(name)} differs among the rows of one file, and only the first "
        "value is stored. If it describes a box or an event, remove it from columns.keep."
    )
    return Notice("warning", "columns", message)
