"""The classes of boxes and events, which belong to an example and not to its whole input."""

from typing import Literal

import numpy as np
import pyarrow.compute as pc

from beam_jobs.plan import columns
from beam_jobs.plan.labelling import Annotations, distinct_pairs
from beam_jobs.plan.ledger import Ledger
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted


def annotation_noun(recipe: Recipe) -> Literal["box", "event"] | None:
    return "box" if recipe.columns.boxes else "event" if recipe.columns.events else None


def read_annotations(ledger: Ledger, recipe: Recipe, classes: list[str]) -> Annotations:
    """Rejects the inputs that have one of another class."""
    noun = annotation_noun(recipe)
    assert noun
    lists = ledger.rows["annotation_labels"]
    codes, texts = columns.encode(pc.list_flatten(lists))
    names = texts.to_pylist()
    id_of = {name: id_ for id_, name in enumerate(classes)}
    ids = np.array([id_of.get(name, -1) for name in names], np.int32)[codes]
    rows = columns.owners(lists)
    owners = ledger.owners()[rows]

    unlisted = ledger.kept[owners] & (ids < 0)
    strays = zip(*distinct_pairs(owners[unlisted], codes[unlisted]), strict=True)
    for owner, name in sorted((int(owner), names[code]) for owner, code in strays):
        ledger.reject(owner, f"its {noun} of class {name!r} is not in source.classes")
    usable = ledger.kept[owners]
    return Annotations(noun, rows[usable], ids[usable])


def review_annotations(ledger: Ledger, annotations: Annotations) -> None:
    """An annotated input with nothing in it is a background, which is normal."""
    noun, plural = annotations.noun, annotations.plural
    if not len(annotations.ids):
        ledger.warn(
            "unlabelled",
            f"No {noun} is left in any input. Check columns.{plural}, and corrections.csv if there "
            "is one.",
        )
    lone = np.count_nonzero(np.bincount(annotations.ids) == 1)
    if lone >= 8 and lone > len(annotations.ids) / 2:
        key = "columns.box_labels" if noun == "box" else "events.label"
        ledger.warn(
            "rare_classes",
            f"{lone:,} classes have a single {noun}. If the labels are numbers or remarks, name "
            f"another column in {key}.",
        )
    annotated = ledger.kept & ledger.has("labels")
    bare = ledger.kept & ~annotated
    usual = ledger.held_out_without(np.flatnonzero(annotated))
    for inputs, tell, remedy in [
        (bare & usual, ledger.note, "Do not evaluate on them."),
        (bare & ~usual, ledger.warn, "Annotate them, or leave them out with source.exclude."),
    ]:
        if inputs.any():
            tell(
                "unlabelled",
                f"No annotation is given for {counted(int(inputs.sum()), 'input')}, such as "
                f"{ledger.source_of(inputs.argmax())}. Such records have no {plural}, as if there "
                f"were nothing to find. {remedy}",
            )
