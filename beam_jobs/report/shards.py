"""The report's view of the shards: their sizes, and the classes in each."""

import itertools
from typing import Any

from beam_jobs.media.palette import MUTED, colour
from beam_jobs.report import charts
from beam_jobs.report.charts import Box, Chart
from beam_jobs.report.pages import size
from readers.format.manifest import Manifest

_MOST_SIZES = 100


def shard_charts(manifest: Manifest, mix: dict[str, Any] | None) -> list[Chart]:
    shards = [(name, shard) for name, s in manifest["splits"].items() for shard in s["shards"]]
    return [_sizes(shards), *([_mix(shards, mix, manifest["classes"])] if mix else [])]


def _sizes(shards: list[tuple[str, Any]]) -> Chart:
    shown = shards[:: -(-len(shards) // _MOST_SIZES)]
    fills = {name: colour(n) for n, name in enumerate(dict.fromkeys(name for name, _ in shown))}
    boxes = [
        Box(
            *(place + 0.08, place + 0.92, 0, shard["bytes"], fills[name]),
            f"{shard['file']}: {size(shard['bytes'])}, {shard['examples']:,} examples",
        )
        for place, (name, shard) in enumerate(shown)
    ]
    title = f"Size of {_which(shown, shards)}"
    chart = charts.columns(title, boxes, len(shown), _split_labels(shown), format_=size)
    chart.legend = [(fill, name) for name, fill in fills.items()][:12]
    return chart


def _mix(shards: list[tuple[str, Any]], mix: dict[str, Any], classes: list[str]) -> Chart:
    shown = [shards[number] for number in mix["shards"]]
    # Where the colours suffice a class keeps its own, which its masks have too.
    legend = [
        (colour(id_ if len(classes) <= 12 else place), classes[id_])
        for place, id_ in enumerate(mix["classes"])
    ]
    if any(counts[-1] for counts in mix["counts"]):
        legend.append((MUTED, "all others"))
    boxes = []
    for place, ((_, shard), counts) in enumerate(zip(shown, mix["counts"], strict=True)):
        total, bottom = sum(counts), 0
        for (fill, name), count in zip(legend, counts, strict=False):
            if count:
                span = 100 * bottom / total, 100 * (bottom + count) / total
                tip = f"{shard['file']}: {name[:40]}, {count / total:.1%}"
                boxes.append(Box(place + 0.08, place + 0.92, *span, fill, tip))
            bottom += count
    title = f"Class mix of {_which(shown, shards)}"
    chart = charts.columns(title, boxes, len(shown), _split_labels(shown), None, "{:g}%".format)
    chart.legend = legend
    return chart


def _which(shown: list[Any], shards: list[Any]) -> str:
    return "each shard" if len(shown) == len(shards) else f"{len(shown)} of {len(shards):,} shards"


def _split_labels(shown: list[tuple[str, Any]]) -> dict[float, str]:
    """Each split's name under its shards, cut to the room that they give it."""
    labels, start = {}, 0
    for name, group in itertools.groupby(name for name, _ in shown):
        count = len(list(group))
        room = int(50 * count / len(shown))
        short = name if len(name) <= room else name[: min(room, 3)] if room >= 3 else ""
        labels[start + count / 2] = short
        start += count
    return labels
