"""The report's class counts and weights, for two classes or for tens of thousands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from beam_jobs.media.palette import ACCENT, MUTED
from beam_jobs.report import charts
from beam_jobs.report.annotations import Words, duration, ranked_classes, totals, words_for
from beam_jobs.report.pages import clip
from beam_jobs.wording import printable
from readers.format.manifest import Manifest, main_split

MOST_SPLITS = 12
_MOST_BARS, _MOST_ROWS, _ENDS = 30, 60, 12
_MOST_CHARTS = 6
_SEARCH_BYTES = 1_800_000


@dataclass
class _Column:
    group: str
    title: str
    values: list[Any]
    format_: Callable[[Any], str] = "{:,}".format


def describe_classes(manifest: Manifest, searchable: bool) -> dict[str, Any] | None:
    names = manifest["classes"]
    if not names:
        return None
    splits = dict(list(manifest["splits"].items())[:MOST_SPLITS])
    main = manifest["splits"][main_split(manifest)]
    words = words_for(manifest)
    columns = _columns(splits, main_split(manifest), main, words)
    if seconds := totals(manifest, "source_event_durations_s"):
        columns.append(_Column("Duration", "in all", list(map(duration, seconds)), str))
    counts = totals(manifest, "source_class_counts")
    ranked = ranked_classes(manifest, 2 * _ENDS)
    is_whole = len(names) <= _MOST_ROWS
    shown = list(range(len(names))) if is_whole else [*ranked[:_ENDS], None, *ranked[-_ENDS:]]
    groups = [column.group for column in columns]
    return {
        "charts": _charts(names, splits, ranked, counts, words),
        "groups": [(group, groups.count(group)) for group in dict.fromkeys(groups)],
        "titles": [column.title for column in columns],
        "rows": [
            None if id_ is None else (id_, names[id_], [c.format_(c.values[id_]) for c in columns])
            for id_ in shown
        ],
        "hidden": 0 if is_whole else len(names) - 2 * _ENDS,
        "search": _search_data(names, columns) if searchable and not is_whole else None,
    }


def _columns(
    splits: dict[str, Any], main_name: str, main: Mapping[str, Any], words: Words | None
) -> list[_Column]:
    examples = words.examples.capitalize() if words else "Examples"
    groups = {"class_counts": "Masks that hold it" if "pixel_counts" in main else examples}
    if words:
        groups["annotation_counts"] = words.several.capitalize()
    columns = []
    for key, group in groups.items():
        for name, split in splits.items():
            before, after = split[f"source_{key}"], split[key]
            if before != after:
                columns += [_Column(group, f"{name}, before", before)]
            columns += [_Column(group, f"{name}, after" if before != after else name, after)]
    if "pixel_counts" in main:
        columns.append(_Column("Pixels", main_name, main["pixel_counts"]))
    for scheme, weights in main.get("class_weights", {}).items():
        columns.append(_Column(f"Weights for {main_name}", scheme, weights, "{:,.3f}".format))
    return columns


def _charts(
    names: list[str],
    splits: dict[str, Any],
    ranked: list[int],
    sizes: list[int],
    words: Words | None,
) -> list[charts.Chart]:
    made = []
    for name, split in list(splits.items())[:_MOST_CHARTS]:
        made += _before_and_after(
            names, f"{name}, {words.examples}" if words else name, split, "class_counts"
        )
        if words and name == next(iter(splits)):
            made += _before_and_after(names, f"{name}, {words.several}", split, "annotation_counts")
        if "pixel_counts" in split and len(names) <= _MOST_BARS and name == "train":
            made.append(charts.bars(f"{name}, in pixels", names, split["pixel_counts"]))
    if len(names) > _MOST_BARS:
        for title, ids in [("Commonest", ranked[:_ENDS]), ("Rarest", ranked[-_ENDS:])]:
            counts = [sizes[id_] for id_ in ids]
            made.append(charts.bars(f"{title} in the source", [names[i] for i in ids], counts))
    return made


def _before_and_after(
    names: list[str], name: str, split: Mapping[str, Any], key: str
) -> list[charts.Chart]:
    before, after = split[f"source_{key}"], split[key]
    curves = {name: (ACCENT, after)}
    if before != after:
        curves = {f"{name}, before": (MUTED, before), f"{name}, after": (ACCENT, after)}
    if len(names) > _MOST_BARS:
        return [charts.ranked(f"{name}, on a log scale", curves)]
    return [charts.bars(title, names, counts, fill) for title, (fill, counts) in curves.items()]


def _search_data(names: list[str], columns: list[_Column]) -> str | None:
    """Every class, for the page's search. Weights are in thousandths, which is shorter."""
    values = [
        [round(value * 1000) for value in c.values] if c.group.startswith("Weights") else c.values
        for c in columns
    ]
    data = {
        "names": [printable(clip(name)) for name in names],
        "columns": values,
        "weights": [column.group.startswith("Weights") for column in columns],
    }
    text = htmlsafe_json_dumps(data, separators=(",", ":"), ensure_ascii=False)
    return text if len(text.encode()) <= _SEARCH_BYTES else None
