"""Accounts for the files that are other inputs' targets: masks, pairs and tables of events."""

import re
from collections.abc import Iterable, Iterator

from beam_jobs.media.sniff import kind_of_name
from beam_jobs.model import Input
from beam_jobs.sources.names import has_junk, quoted_list
from beam_jobs.sources.roles import templates_of
from beam_jobs.sources.source import Source

_ORPHANS = {
    "mask": "a mask that belongs to no image",
    "pair": "a pair that belongs to no input",
    "events": "a table of events that belongs to no recording",
}
_OTHER_TEXT = re.compile(r"(?:.*/)?(?:readme|licen[cs]e|notes?|classes|labels)[^/]*", re.IGNORECASE)


def without_targets(items: Iterable[Input], source: Source) -> Iterator[Input]:
    """Takes all of a folder's files, since only then is it known which of them are targets."""
    every, tables = list(items), source.reader.fields.events.used
    used = tables | {p for item in every for p in _targets(item).values() if p != item.path}
    templates = templates_of(source.recipe)
    shapes = {role: templates[role].shape() for role in _ORPHANS if role in templates}
    ending = templates["events"].ending() if "events" in templates else ""
    table_folders = {path.rpartition("/")[0] for path in tables}
    if "pair" in templates and templates["pair"].pieces == [("", "path", 0)]:
        del shapes["pair"]  # Each file is meant to be its own.
    orphans: dict[str, list[str]] = {"pair": [], "events": []}
    for item in (item for item in every if item.path not in used):
        name = item.source.removeprefix(source.part.prefix)
        for role, shape in shapes.items():
            fits = bool(shape and shape.fullmatch(name))
            if role == "events" and ending and name.endswith(ending):
                fits = fits or item.path.rpartition("/")[0] in table_folders
            if _is_orphan(item, name, role, fits):
                item.status, item.reason = "ignored", _ORPHANS[role]
                item.mask_path = item.pair = None
                orphans.get(role, []).append(name)
        yield item
    for role, names in orphans.items():
        if names:
            source.notify(
                "warning",
                f"no input goes with {len(names):,} of the files that fit columns.{role}, which "
                f"are left out: {quoted_list(names, 3)}. Check that the names match.",
            )


def _targets(item: Input) -> dict[str, str | None]:
    return {"mask": item.mask_path, "pair": item.pair.path if item.pair else None}


def _is_orphan(item: Input, name: str, role: str, fits_template: bool) -> bool:
    if role == "events":
        is_other = (
            item.reason.startswith("excluded") or has_junk(name) or _OTHER_TEXT.fullmatch(name)
        )
        return fits_template and not is_other
    is_own = _targets(item)[role] == item.path
    return is_own or (item.status == "rejected" and fits_template and bool(kind_of_name(name)))
