"""Which classes there are, in what order, and which of them each input has."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.model import Status
from beam_jobs.plan import columns
from beam_jobs.plan.annotated import annotation_noun, read_annotations, review_annotations
from beam_jobs.plan.labelling import Labelling, Task, distinct_pairs
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.runs import count_distinct, spans
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted, listed

MAX_CLASSES = 1_000_000


def natural_key(name: str) -> tuple:
    """Orders numbers by value, so that "2" comes before "10", and text by code point."""
    if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", name):
        return ("", float(name)), name
    parts = re.split(r"([0-9]{1,18})", name)
    return tuple(int(part) if i % 2 else part for i, part in enumerate(parts)), name


def find_classes(
    ledger: Ledger, recipe: Recipe, earlier: Sequence[str], declared: Sequence[str] = ()
) -> Labelling:
    """Numbers the classes, and rejects inputs whose class `source.classes` does not list."""
    fixed = recipe.source.classes
    if fixed is not None and list(fixed[: len(earlier)]) != list(earlier):
        raise UsageError(
            f"source.classes must begin with the dataset's classes ({listed(earlier)}), because "
            "--update keeps label ids. Add new classes at the end, or build with --overwrite."
        )
    if len(pc.list_flatten(ledger.rows["mask_ids"])):
        return _of_masks(ledger, recipe, earlier)
    if annotation_noun(recipe):
        return _of_annotations(ledger, recipe, [*earlier, *declared])

    task, owners, codes, names = _read_labels(ledger)
    if "-1" in names and "-1" not in [*earlier, *declared, *(fixed or ())]:
        owners, codes = _without_minus_one(ledger, owners, codes, names, fixed is not None)
    usable = ledger.kept[owners]
    found = [names[code] for code in np.flatnonzero(np.bincount(codes[usable]))]
    if not found:
        if fixed:
            ledger.warn(
                "unlabelled",
                "source.classes is set, but no input has a label. Say where "
                "labels are with columns.label or source.pattern.",
            )
        return Labelling("none", [], owners[:0], codes[:0])
    classes = _in_order(found, [*earlier, *declared], fixed)
    id_of = {name: id_ for id_, name in enumerate(classes)}
    ids = np.array([id_of.get(name, -1) for name in names], np.int32)[codes]

    lost = codes[(ids < 0) & (ledger.status[owners] == Status.rejected)]
    if fixed is None and len(lost):
        gone = sorted(names[code] for code in count_distinct(lost)[0])
        ledger.warn(
            "missing_class",
            f"No class is made of {listed(list(map(repr, gone)))}: every "
            "input with that label is rejected. Mend them: skipped.csv says what is wrong.",
        )
    unlisted = usable & (ids < 0)
    strays = zip(owners[unlisted].tolist(), codes[unlisted].tolist(), strict=True)
    for owner, name in sorted((owner, names[code]) for owner, code in strays):
        ledger.reject(owner, f"its label {name!r} is not in source.classes")
    usable = ledger.kept[owners]
    owners, ids = owners[usable], ids[usable]
    if task == "labels":
        _refuse_vectors(ledger, owners, found, len(classes), fixed is not None)
        owners, ids = distinct_pairs(owners, ids)
    labelling = Labelling(task, classes, owners, ids)
    _review_spellings(ledger, sorted({*found, *classes}))
    _review_labels(ledger, labelling)
    return labelling


def _in_order(found: list[str], known: Sequence[str], fixed: Sequence[str] | None) -> list[str]:
    if fixed is None and len(found) > MAX_CLASSES:
        raise BuildError(
            f"The labels make {len(found):,} classes, and the limit is {MAX_CLASSES:,}. If they "
            "are names or measurements, store them with columns.keep and set columns.label=false."
        )
    new = sorted(set(found).difference(known), key=natural_key)
    return list(fixed or [*dict.fromkeys(known), *new])


def _of_annotations(ledger: Ledger, recipe: Recipe, known: Sequence[str]) -> Labelling:
    """The boxes or events alone give the classes, whatever label their file has."""
    found = _annotation_names(ledger)
    classes = _in_order(found, known, recipe.source.classes)
    annotations = read_annotations(ledger, recipe, classes)
    rows, ids = annotations.distinct
    task: Task = "boxes" if annotations.noun == "box" else "labels"
    _review_spellings(ledger, sorted({*found, *classes}))
    review_annotations(ledger, annotations)
    return Labelling(task, classes, *distinct_pairs(ledger.owners()[rows], ids), annotations)


def _annotation_names(ledger: Ledger) -> list[str]:
    usable = ledger.rows["annotation_labels"].filter(ledger.to_rows(ledger.kept))
    return pc.unique(pc.list_flatten(usable)).to_pylist()


def _without_minus_one(
    ledger: Ledger, owners: np.ndarray, codes: np.ndarray, names: list[str], is_fixed: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Many tools write -1 for no label. It is a class beside 1 alone, or on a scale."""
    is_minus = codes == names.index("-1")
    others = {names[code] for code in count_distinct(codes[~is_minus])[0]}
    splits = ledger.named_split[owners]
    is_apart = not np.isin(splits[is_minus], splits[~is_minus]).any()
    if not (is_fixed or is_apart):
        if others == {"1"} or any(re.fullmatch(r"-[\d.]+", name) for name in others):
            return owners, codes
        if others <= {"0", "1"}:
            ledger.warn(
                "minus_one",
                "The label -1 is taken as a class, and so has the id 0. If it means unlabelled, "
                f"set source.classes = {sorted(others)}. If it is a class, list it there too.",
            )
            return owners, codes
    ledger.note(
        "minus_one",
        'The label -1 is taken as unlabelled. If it is a class, list "-1" in source.classes.',
    )
    return owners[~is_minus], codes[~is_minus]


def _refuse_vectors(
    ledger: Ledger, owners: np.ndarray, found: list[str], count: int, is_fixed: bool
) -> None:
    """Vectors that came from code, where no one row shows what they are."""
    if {name.lower() for name in found} not in ({"0", "1"}, {"false", "true"}):
        return
    sizes = np.bincount(owners)
    sizes = sizes[sizes > 0]
    if np.mean(sizes == 2) > 0.75 and not (is_fixed and count == 2):
        raise BuildError(
            f"Nearly every input has both the labels {found[0]} and {found[1]}, as "
            f"{ledger.source_of(owners[0])} does. If they are multi-hot vectors, name each "
            "position in source.classes, by words. If not, list just those two there."
        )


def _read_labels(ledger: Ledger) -> tuple[Task, np.ndarray, np.ndarray, list[str]]:
    """The task, and for each label given, its input and its position among the texts."""
    codes, texts = ledger.encode("label")
    names = texts.to_pylist()
    owners = np.flatnonzero(codes >= 0).astype(np.int32)
    if columns.is_empty(ledger.rows["labels"]):
        return "label", owners, codes[owners], names
    # Among rows with several labels, a row with only `label` has a list of one.
    sizes, list_owners, places = _list_items(ledger, "labels")
    item_codes, texts = columns.encode(pc.list_flatten(ledger.rows["labels"]))
    owners = owners[sizes[owners] == 0]
    code_of = {name: code for code, name in enumerate(names)}
    merged = [code_of.setdefault(name, len(code_of)) for name in texts.to_pylist()]
    list_codes = np.array(merged, np.int32)[item_codes[places]]
    return (
        "labels",
        np.concatenate([owners, list_owners]),
        np.concatenate([codes[owners], list_codes]),
        list(code_of),
    )


def _list_items(ledger: Ledger, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The length of each input's list, and for each item its input and place in the column."""
    of_rows = columns.lengths(ledger.rows[column])
    sizes = of_rows[ledger.first_row]
    starts = (np.cumsum(of_rows) - of_rows)[ledger.first_row]
    return sizes, np.repeat(np.arange(len(ledger), dtype=np.int32), sizes), spans(starts, sizes)


def _of_masks(ledger: Ledger, recipe: Recipe, earlier: Sequence[str]) -> Labelling:
    """A mask's values are its class ids, so names only label them."""
    _, owners, places = _list_items(ledger, "mask_ids")
    ids = columns.numbers(pc.list_flatten(ledger.rows["mask_ids"]))[places]
    ignored = recipe.mask.ignore_index
    counts = ledger.kept[owners] & (ids != (-1 if ignored is None else ignored))
    owners, ids = owners[counts], ids[counts]
    if recipe.source.classes is None:
        mapped = [id_ for id_ in (recipe.mask.values or {}).values() if id_ != ignored]
        highest = max([int(ids.max(initial=0)), *mapped])
        classes = [*earlier, *map(str, range(len(earlier), highest + 1))]
    else:
        classes = list(recipe.source.classes)
        unnamed = ids >= len(classes)
        for owner, id_ in zip(owners[unnamed].tolist(), ids[unnamed].tolist(), strict=True):
            ledger.reject(
                owner,
                f"its mask holds the value {id_}, but source.classes names only 0 to "
                f"{len(classes) - 1}: name it, or set mask.values or mask.ignore_index",
            )
    annotations = None
    if annotation_noun(recipe):
        unnamed_boxes = sorted(set(_annotation_names(ledger)).difference(classes))
        if unnamed_boxes and recipe.source.classes is None:
            raise UsageError(
                f"Masks and boxes share their class ids, and nothing says which value of a mask is "
                f"{unnamed_boxes[0]!r}. Name the values, from 0, in source.classes."
            )
        annotations = read_annotations(ledger, recipe, classes)
    usable = ledger.kept[owners]
    return Labelling("mask", classes, *distinct_pairs(owners[usable], ids[usable]), annotations)


def _review_spellings(ledger: Ledger, names: list[str]) -> None:
    spellings = defaultdict(list)
    for name in names:
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().split())
        plain = plain.rstrip(".,;:") or plain
        spellings[plain].append(repr(name))
    if alike := [" / ".join(group) for group in spellings.values() if len(group) > 1]:
        ledger.warn(
            "similar_labels",
            "These labels differ only in case, spaces, final punctuation or Unicode form, and "
            f"count as different: {listed(alike)}. If they mean the same, mend them in the source "
            "or with source.rows_fn.",
        )


def _review_labels(ledger: Ledger, labelling: Labelling) -> None:
    """Warns of labels that are probably not what the user meant."""
    lone = np.count_nonzero(np.bincount(labelling.ids) == 1)
    if lone >= 8 and lone > len(labelling.ids) / 2:
        ledger.warn(
            "rare_classes",
            f"{lone:,} of {len(labelling.classes):,} classes have a single input. If the labels "
            "are names or measurements, store them with columns.keep and set columns.label=false.",
        )

    bare = ledger.kept
    bare[labelling.owners] = False
    if not bare.any():
        return
    usual = ledger.held_out_without(labelling.owners)
    if labelling.task == "labels" and (none := bare & ~usual & ledger.has("labels")).any():
        ledger.note(
            "no_labels",
            f"An empty list of labels means none of the classes, for "
            f"{counted(int(none.sum()), 'input')} such as {ledger.source_of(none.argmax())}.",
        )
        bare &= ~none
    stored_as = "label -1" if labelling.task == "label" else "an empty list of labels"
    for inputs, tell in [(bare & usual, ledger.note), (bare & ~usual, ledger.warn)]:
        if inputs.any():
            tell(
                "unlabelled",
                f"No label is given for {counted(int(inputs.sum()), 'input')}, such as "
                f"{ledger.source_of(inputs.argmax())}. Such records have "
                f"{stored_as}: leave them out of a supervised loss.",
            )
