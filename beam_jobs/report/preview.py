"""Tries a recipe on a sample of a source, with the code and the seeds of a build."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from beam_jobs import sources
from beam_jobs.augment import check_for_kind
from beam_jobs.augment.copies import make_copies
from beam_jobs.errors import BuildError
from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Converted, Skipped, medium_of
from beam_jobs.model import Example, Input, Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.checks import idle_keys
from beam_jobs.recipe.sections import held_out_shares
from beam_jobs.recipe.transform_checks import check_transform
from beam_jobs.report import charts, pages
from beam_jobs.report.gallery import PAGE_BYTES, Strip, copy_title, shown_mask_ids
from beam_jobs.report.redaction import Redactor
from beam_jobs.sources.walk import likely_kind
from beam_jobs.wording import counted

SAMPLES = 16
_LISTED_PARTS, _LISTED_INPUTS = 200, 10_000
_WINDOWS = 30
_MOST_BARS = 20


@dataclass
class _Listing:
    """The first inputs of the source, as its rows describe them."""

    count: int = 0
    is_whole: bool = True
    roles: dict[str, Counter[str]] = field(
        default_factory=lambda: {role: Counter() for role in ("label", "group", "split")}
    )
    statuses: Counter[str] = field(default_factory=Counter)
    skipped: list[dict[str, str]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def add(self, item: Input, kind: Kind | None, has_arrays: bool) -> None:
        self.count += 1
        if item.status != "kept":
            self.skip(item.source, item.status, item.reason)
        elif item.named or likely_kind(item, has_arrays=has_arrays) == kind:
            self.roles["label"].update(_labels(item))
            self.roles["group"].update(filter(None, [item.group]))
            self.roles["split"].update(filter(None, [item.split]))

    def skip(self, source: str, status: str, reason: str) -> None:
        self.statuses[status] += 1
        if self.statuses[status] <= 8:
            self.skipped.append({"source": source, "status": status, "reason": reason})


@dataclass(frozen=True)
class Preview:
    page: bytes
    shown: int
    notices: list[Notice]


def make_preview(given: Sequence[str], recipe: Recipe, count: int = SAMPLES) -> Preview:
    survey = sources.survey(given, recipe, "")
    recipe = survey.recipe
    # The first files of a huge folder are often all of one class.
    parts = [replace(part, most_files=2 * _LISTED_INPUTS) for part in survey.parts]
    survey = replace(survey, parts=parts)
    check_for_kind(recipe, survey.kind)
    check_transform(recipe)
    listing = _list_some(survey, recipe)
    samples = []
    for item in sources.sample(survey, recipe, count):
        made = [made for _, made in itertools.islice(convert_file([item], recipe), _WINDOWS + 1)]
        if isinstance(last := made[-1], Skipped):
            listing.skip(item.source, last.status, last.reason)
        elif isinstance(made[0], Converted):
            # Of a recording's windows, one with an event says the most.
            windows = [each for each in made if isinstance(each, Converted)]
            shown = max(windows, key=lambda each: bool(each.measures.annotation_labels))
            samples.append((item, shown, len(made)))
    if not samples:
        first = next((f": {row['source']}: {row['reason']}" for row in listing.skipped[::-1]), "")
        raise BuildError(f"No sampled input can be used{first}. Mend the data or the recipe.")

    kind = samples[0][1].kind
    notices = [*survey.notices, *listing.notices, *check_for_kind(recipe, kind)]
    notices += [
        *idle_keys(recipe, True),
        *_rejections(listing),
    ]
    if recipe.source.fixes:
        message = "A preview shows the source as it is. Only a build applies source.fixes."
        notices.append(Notice("note", "fixes", message))
    notices = sorted(dict.fromkeys(notices), key=lambda notice: notice.level != "warning")
    found = [name for _, first, _ in samples for name in first.measures.annotation_labels]
    classes = list(dict.fromkeys([*(recipe.source.classes or survey.classes), *sorted(found)]))
    strips = _strips([sample for sample in samples if sample[1].kind == kind], classes, recipe)
    names = dict(enumerate(classes if found else recipe.source.classes or ()))
    redactor = Redactor((part.root for part in parts), listing.roles["label"])
    listing.skipped = [row | {"reason": redactor.text(row["reason"])} for row in listing.skipped]
    page = pages.render(
        "preview.html",
        kind=kind,
        listing=listing,
        notices=[redactor.notice(asdict(notice)) for notice in notices[:40]],
        meanings=_meanings(listing, recipe),
        charts=[_chart(role, counts) for role, counts in listing.roles.items() if counts],
        rows=_filled([_row(item, windows, recipe) for item, _, windows in samples]),
        strips=strips,
        has_copies=bool(_wanted(kind, recipe)[1:]),
        oversamples=bool(recipe.augment.ops) and recipe.balance.strategy == "oversample",
        mask_legend=[(id_, names.get(id_, str(id_))) for id_ in shown_mask_ids(strips)],
        recipe=pages.recipe_text(recipe.to_dict()),
    )
    return Preview(page, len(strips), notices)


def _list_some(survey: sources.Survey, recipe: Recipe) -> _Listing:
    parts = survey.parts[:: -(-len(survey.parts) // _LISTED_PARTS)]
    listing = _Listing(is_whole=len(parts) == len(survey.parts))
    for place, part in enumerate(parts):
        most = listing.count + (_LISTED_INPUTS - listing.count) // (len(parts) - place)
        for item in sources.list_part(part, recipe):
            if isinstance(item, Notice):
                listing.notices.append(item)
            elif listing.count < most:
                listing.add(item, survey.kind, survey.recipe.image.dtype != "uint8")
            else:
                listing.is_whole = False
                break
    if (recipe.columns.mask or recipe.columns.pair) and not listing.is_whole:
        # The masks of images that were not listed look like strays.
        listing.skipped = [row for row in listing.skipped if row["status"] != "ignored"]
    return listing


def _rejections(listing: _Listing) -> list[Notice]:
    first = next((row for row in listing.skipped if row["status"] == "rejected"), None)
    if first is None:
        return []
    message = (
        f"A build would reject at least {counted(listing.statuses['rejected'], 'input')}, "
        f"such as {first['source']}: {first['reason']}. Mend the data or the recipe."
    )
    return [Notice("warning", "rejected", message)]


def _wanted(kind: Kind, recipe: Recipe) -> list[tuple[int, bool]]:
    """The original, and its first copies."""
    augment, most = recipe.augment, medium_of(kind).copies_shown
    draws = augment.copies if augment.ops else 0
    if augment.ops and recipe.balance.strategy == "oversample":
        draws = most  # How many it gets depends on the size of its class.
    mirrors = (False, True) if augment.mirror else (False,)
    return list(itertools.product(range(min(draws, 9) + 1), mirrors))[: most + 1]


def _strips(
    samples: list[tuple[Input, Converted, int]], classes: list[str], recipe: Recipe
) -> list[Strip]:
    strips, room = {}, PAGE_BYTES
    # Out of order, so that what does not fit is not all of the last classes.
    for place in sorted(range(len(samples)), key=lambda place: place * 0.618 % 1):
        item, first, _ = samples[place]
        name, is_train = item.source + first.fragment, item.split in (None, "train")
        wanted = _wanted(first.kind, recipe)[: None if is_train else 1]
        features = first.features
        if recipe.columns.boxes or recipe.columns.events:
            ids = [classes.index(label) for label in first.measures.annotation_labels]
            features = medium_of(first.kind).labelled(features, ids)
        example = Example(name, first.kind, features, item.kept or {})
        made = make_copies(example, wanted, recipe) if wanted[1:] else [example]
        figures = [medium_of(first.kind).draw(copy.features, recipe) for copy in made]
        for figure, copy in zip(figures, wanted, strict=True):
            figure.title = copy_title(*copy)
        room -= sum(figure.size_bytes for figure in figures)
        if room < 0:
            break
        note = " · ".join(filter(None, [_label(item), item.split]))
        if not _wanted(first.kind, recipe)[1:]:
            figures[0].title, figures[0].note = name, note
        strips[place] = Strip(name, figures, note)
    return [strips[place] for place in sorted(strips)]


def _label(item: Input) -> str:
    return ", ".join(_labels(item))


def _labels(item: Input) -> list[str]:
    annotations = item.objects.instances if item.objects else item.events or ()
    given = [item.label, *(item.labels or ()), *(each.label for each in annotations)]
    return list(dict.fromkeys(filter(None, given)))


def _row(item: Input, windows: int, recipe: Recipe) -> dict[str, str]:
    row = {"Input": item.source, "Label": _label(item), "Group": item.group or ""}
    row["Split"] = item.split or ""
    if recipe.columns.mask:
        row["Mask"] = "/".join((item.mask_path or "").split("/")[-2:])
    if item.pair:
        row["Pair"] = item.pair.source
    if recipe.audio.window_s:
        row["Windows"] = str(windows) if windows <= _WINDOWS else f"over {_WINDOWS}"
    for name in list(recipe.columns.keep)[:12]:
        value = (item.kept or {}).get(name)
        row[f"{name} (kept)"] = "" if value is None else str(value)
    return row


def _filled(rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """Less the roles that no sample has, which would take a phone's width."""
    empty = {role for role in ("Label", "Group", "Split") if not any(row[role] for row in rows)}
    return [{title: cell for title, cell in row.items() if title not in empty} for row in rows]


def _chart(role: str, counts: Counter[str]) -> charts.Chart:
    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MOST_BARS]
    title = f"Inputs by {role}"
    if len(counts) > _MOST_BARS:
        title += f": the commonest of {len(counts):,}"
    return charts.bars(title, [name for name, _ in commonest], [n for _, n in commonest])


def _meanings(listing: _Listing, recipe: Recipe) -> dict[str, str]:
    labels, groups, splits = (len(counts) for counts in listing.roles.values())
    least = "" if listing.is_whole else "At least "
    meanings = {
        "Labels": f"{least}{counted(labels, 'class')}."
        if labels
        else "Each image's mask."
        if recipe.columns.mask
        else "Each input's pair."
        if recipe.columns.pair
        else "None. To label the examples, set columns.label or source.pattern.",
        "Groups": f"{least}{counted(groups, 'group')}. A build never parts one between splits."
        if groups
        else "None, so any two inputs may go to different splits. If some share a speaker, "
        "patient or scene, set columns.group.",
    }
    shares = held_out_shares(recipe.split, source_has_splits=bool(splits))
    carved = " and ".join(f"{share * 100:g}% to {name}" for name, share in shares.items() if share)
    if splits:
        named = ", ".join(sorted(listing.roles["split"])[:20])
        meanings["Splits"] = f"The source names {named}."
        meanings["Splits"] += f" From train, a build moves {carved}." if carved else ""
    else:
        rest = f"{carved}, and the rest" if carved else "everything"
        meanings["Splits"] = f"The source names none. A build gives {rest} to train."
    return meanings
