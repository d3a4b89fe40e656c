"""The findings for a person: a page that shows each beside its evidence, and a few lines."""

import hashlib
import itertools
from collections import defaultdict
from dataclasses import dataclass, field, replace

from beam_jobs.audit.findings import Finding, Findings
from beam_jobs.audit.job import Audited
from beam_jobs.media.figure import Figure
from beam_jobs.media.medium import medium_of
from beam_jobs.plan import columns
from beam_jobs.report.gallery import Strip
from beam_jobs.report.pages import render
from beam_jobs.wording import counted

TITLE = "Audit findings"

_PAGE_BYTES = 12_000_000
_MOST_SHOWN = 200
# By finding: what one is called, and how to read and mend it.
_WORDS = {
    "near_duplicate": (
        "pair of near-duplicates",
        "pairs of near-duplicates",
        'Pairs that span splits come first. The action "drop" removes the first of a pair, which '
        'is the one in train, or else the poorer. "group" keeps both in one split, so it moves '
        "a held-out example to train if its copy is there.",
    ),
    "label": (
        "likely wrong label",
        "likely wrong labels",
        'Each is followed by its nearest examples of the likelier class. The action "relabel" '
        "gives it that class. These are a model's suggestions, so check each one.",
    ),
    "outlier": (
        "outlier",
        "outliers",
        "Each is followed by its nearest examples. It may not belong here, or may just be rare.",
    ),
}


@dataclass
class _Section:
    kind: str
    count: int
    name: str
    hint: str
    strips: list[Strip] = field(default_factory=list)


def summary(found: Findings, devices: str) -> str:
    lines = [f"Audited {counted(len(found.rows), 'example')}, on {devices}."]
    lines += [f"  {s.count:>7,} {s.name}" for s in _sections(found)]
    lines += [
        f"{leak.split}: {leak.copied:,} of {counted(leak.examples, 'example')} "
        f"({leak.copied / leak.examples:.1%}) with a copy in train."
        for leak in found.leaks
    ]
    return "\n".join(lines + [f"Note: {note}" for note in found.notes])


def table_stamp(table: bytes) -> str:
    """The page carries it, so that a later audit can tell whether the CSV file was edited."""
    return f"table-{hashlib.sha256(table).hexdigest()}"


def findings_page(found: Findings, table: bytes, dataset: Audited) -> bytes:
    """Every kind's worst, then every kind's second, for as long as the page has room."""
    sections, splits = _sections(found), columns.encode(found.rows["split"])[0]
    queues = []
    for section in sections:
        findings = found.by_kind[section.kind]
        if section.kind == "near_duplicate":
            findings = sorted(findings, key=lambda f: splits[f.row] == splits[f.evidence[0]])
        queues.append([(section, finding) for finding in findings[:_MOST_SHOWN]])
    chosen = [item for turn in itertools.zip_longest(*queues) for item in turn if item]
    figures = _draw({row for _, f in chosen for row in (f.row, *f.evidence)}, found, dataset)
    room = _PAGE_BYTES
    for section, finding in chosen:
        strip = _strip(section.kind, finding, figures, found)
        if (room := room - sum(figure.size_bytes for figure in strip.figures)) < 0:
            break
        section.strips.append(strip)
    stamp, is_mended = table_stamp(table), bool(dataset.recipe.source.fixes)
    return render(
        "findings.html", title=TITLE, found=found, sections=sections, stamp=stamp, mended=is_mended
    )


def _sections(found: Findings) -> list[_Section]:
    sections = []
    for kind, findings in found.by_kind.items():
        flawed = f"{kind} {found.noun}"
        one, several, hint = _WORDS.get(kind, (flawed, f"{flawed}s", "The worst come first."))
        sections.append(_Section(kind, len(findings), one if len(findings) == 1 else several, hint))
    return sections


def _strip(kind: str, finding: Finding, figures: dict[int, Figure], found: Findings) -> Strip:
    shown, title = [figures[row] for row in (finding.row, *finding.evidence)], ""
    if kind == "near_duplicate":
        splits, classes = (
            columns.pick(found.rows[name], [finding.row, *finding.evidence])
            for name in ("split", "class")
        )
        title = f"In {splits[0]}" if splits[0] == splits[1] else " and ".join(splits).capitalize()
        title += ", with different labels" * (classes[0] != classes[1] and min(classes) >= 0)
    elif kind == "label":
        title = f"Likelier: {finding.label}"
    return Strip(title, shown, f"score {finding.score:.2f}")


def _draw(rows: set[int], found: Findings, dataset: Audited) -> dict[int, Figure]:
    medium, classes = medium_of(dataset.manifest["kind"]), dataset.manifest["classes"]
    by_shard = defaultdict(list)
    table = found.rows.select(["shard", "position", "name", "class", "split"])
    for row in sorted(rows):
        (place,) = table.slice(row, 1).to_pylist()
        by_shard[place["shard"]].append(place | {"row": row})
    figures = {}
    for shard, places in by_shard.items():
        records = dataset.read(shard, [place["position"] for place in places])
        for place, features in zip(places, records, strict=True):
            label = [classes[place["class"]]] if place["class"] >= 0 else []
            note = " · ".join([*label, place["split"]])
            figure = medium.draw(features, dataset.recipe)
            figures[place["row"]] = replace(figure, title=place["name"], note=note)
    return figures
