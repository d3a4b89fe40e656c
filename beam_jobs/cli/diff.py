"""Says what changed from the dataset OLD to the dataset NEW: inputs, labels, splits, content,
class counts and recipe."""

import argparse
import json
from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.cli.table import table
from beam_jobs.dataset import changes
from beam_jobs.dataset.changes import Version
from beam_jobs.plan.fixes import DROPPED
from beam_jobs.wording import listed, printable
from readers import io as storage
from readers import open_dataset

_SOURCES_SHOWN = 10
_CLASSES_SHOWN = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="the earlier dataset's folder")
    parser.add_argument("new", metavar="NEW", help="the later dataset's folder")
    parser.add_argument("--json", action="store_true", help="print every source, as JSON")


def run(options: argparse.Namespace) -> int:
    old, new = (
        changes.read_version(storage.absolute(out), open_dataset(out).manifest)
        for out in (options.old, options.new)
    )
    sources = changes.list_changes(old, new)
    counts = changes.class_changes(old.manifest, new.manifest)
    recipe = changes.recipe_changes(old.manifest, new.manifest)
    if options.json:
        lists = {change: names.to_pylist() for change, names in sources.items()}
        print(json.dumps(lists | {"class_counts": counts, "recipe": recipe}, indent=1))
        return 0
    paragraphs = [
        _headline(options, old, new, sources),
        *(_sources(change, names, old, new) for change, names in sources.items()),
        _counts(counts, old, new),
        _class_ids(old, new),
        _recipe(recipe),
    ]
    print("\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines))
    return 0


def _headline(
    options: argparse.Namespace, old: Version, new: Version, sources: dict[str, pa.Array]
) -> list[str]:
    told = [f"{len(names):,} {change}" for change, names in sources.items() if len(names)]
    if not told:
        is_same = old.manifest["fingerprint"] == new.manifest["fingerprint"]
        told = [
            "the same inputs, labels and splits",
            f"in {'the same' if is_same else 'other'} shards",
        ]
    return [f"From {options.old} to {options.new}: {', '.join(told)}."]


def _sources(change: str, names: pa.Array, old: Version, new: Version) -> list[str]:
    if not len(names):
        return []
    shown = names[:_SOURCES_SHOWN]
    before, after = (_facts(version, shown) for version in (old, new))
    lines = [f"{change.capitalize()}:"]
    for name in shown.to_pylist():
        was, now = before.get(name, {}), after.get(name, {})
        if change in ("added", "removed"):
            stored, other = (now, was) if change == "added" else (was, now)
            reason = (
                other.get("reason")
                and f"; {'was' if change == 'added' else 'now'} {other['reason']}"
            )
            detail = f"{stored['split']}{reason or ''}"
        elif change == "changed":
            detail = now["split"]
        else:
            fact = "split" if change == "moved" else "labels"
            is_within = was[fact] == now[fact]
            detail = "in some of its parts" if is_within else f"{was[fact]} -> {now[fact]}"
        lines.append(f"  {name}  ({detail})")
    if more := len(names) - len(shown):
        lines.append(f"  and {more:,} more, which --json lists")
    return lines


def _facts(version: Version, sources: pa.Array) -> dict[str, dict[str, Any]]:
    inputs = version.inputs.filter(pc.is_in(version.inputs["source"], sources))
    labels = defaultdict(set)
    for row in version.labels.filter(pc.is_in(version.labels["key"], inputs["key"])).to_pylist():
        labels[row["key"]].add(row["name"])
    # Of several inputs with one name, one that is kept speaks for all.
    rows = sorted(inputs.to_pylist(), key=lambda row: row["status"] == "kept")
    for row in rows:
        row["labels"] = listed(sorted(labels[row["key"]])) or "no label"
        if row["reason"] and not row["reason"].startswith(DROPPED):
            row["reason"] = f"skipped: {row['reason']}"
    return {row["source"]: row for row in rows}


def _counts(counts: dict[str, dict[str, list[int]]], old: Version, new: Version) -> list[str]:
    splits = list(dict.fromkeys([*new.manifest["splits"], *old.manifest["splits"]]))
    sizes = [{n: s["examples"] for n, s in v.manifest["splits"].items()} for v in (old, new)]
    totals = [[size.get(split, 0) for size in sizes] for split in splits]
    if not counts and all(before == after for before, after in totals):
        return []
    names = sorted({name for of_split in counts.values() for name in of_split})
    rows = [["", *splits]]
    for name in names[:_CLASSES_SHOWN]:
        rows.append([name, *(_change(*counts.get(s, {}).get(name, (0, 0))) for s in splits)])
    if len(names) > _CLASSES_SHOWN:
        rows.append([f"({len(names) - _CLASSES_SHOWN:,} more)", *[""] * len(splits)])
    rows.append(["examples", *(_change(*total) for total in totals)])
    return ["Counts that differ:", *table(rows)]


def _change(before: int, after: int) -> str:
    return "" if before == after else f"{before:,} -> {after:,}"


def _class_ids(old: Version, new: Version) -> list[str]:
    before, after = ({n: i for i, n in enumerate(v.manifest["classes"])} for v in (old, new))
    cases = {
        "New classes": [name for name in after if name not in before],
        "Classes that are gone": [name for name in before if name not in after],
        "Classes with another id": [
            f"{name} ({before[name]} -> {id_})"
            for name, id_ in after.items()
            if before.get(name, id_) != id_
        ],
    }
    return [f"{case}: {listed(names)}." for case, names in cases.items() if names]


def _recipe(keys: dict[str, list[Any]]) -> list[str]:
    def shown(value: Any) -> str:
        text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
        return text if len(text) <= 80 else f"{text[:77]}..."

    lines = [f"  {key}: {shown(before)} -> {shown(after)}" for key, (before, after) in keys.items()]
    return ["Recipe:", *lines] if lines else []
