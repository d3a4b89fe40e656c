"""Several rows that name one file, each with a label of its own."""

from dataclasses import replace

import numpy as np

from beam_jobs.errors import BuildError
from beam_jobs.model import Status
from beam_jobs.plan import columns
from beam_jobs.plan.admission import REJECTIONS_ALWAYS_ALLOWED
from beam_jobs.plan.draws import derive, fold
from beam_jobs.plan.duplicates import class_signatures
from beam_jobs.plan.labelling import Labelling, distinct_pairs
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.runs import find_runs, repeated
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted


def merge_rows(ledger: Ledger, labelling: Labelling, recipe: Recipe) -> Labelling:
    """With several labels to a file, the first row gets them all. With one, that is a mistake."""
    keeps_rows = recipe.source.duplicates == "keep"
    has_plain_labels = labelling.task in ("label", "labels") and not labelling.annotations
    if not has_plain_labels or (keeps_rows and recipe.columns.keep):
        return labelling
    inputs, first = _rows_that_differ(ledger, labelling)
    later = inputs != first
    if not later.any():
        return labelling
    found = f"{counted(int((~later).sum()), 'file')}, such as {ledger.source_of(inputs[0])}"
    if labelling.task == "label":
        message = (
            f"Rows give different labels to {found}. If a file may have several, name the column "
            "in columns.labels, and its rows are merged. To store each row, set "
            'source.duplicates = "keep".'
        )
        is_usual = len(inputs) > max(REJECTIONS_ALWAYS_ALLOWED, ledger.kept.sum() / 4)
        if is_usual and not keeps_rows:
            raise BuildError(message)
        if not keeps_rows:
            ledger.warn("conflict", message)
        return labelling
    ledger.note("merged", f"The labels of several rows were merged for {found}.")
    ledger.status[inputs[later]] = Status.duplicate
    for input_, source in zip(
        inputs[later].tolist(), ledger.pick("source", inputs[later]), strict=True
    ):
        ledger.reasons[input_] = "merged: another row of this file has its labels too"
        ledger.others[input_] = source
    heir = np.arange(len(ledger), dtype=np.int32)
    heir[inputs] = first
    owners, ids = distinct_pairs(heir[labelling.owners], labelling.ids)
    return replace(labelling, owners=owners, ids=ids)


def _rows_that_differ(ledger: Ledger, labelling: Labelling) -> tuple[np.ndarray, np.ndarray]:
    """The inputs that differ in nothing but their labels, and the first of each."""
    names = columns.hash_texts(ledger.rows["source"])[ledger.first_row]
    keys = derive(fold(names, fold(*ledger.contents())), ledger.named_split + 1)
    keys += ledger.joint_hash("mask_hash")
    inputs = np.flatnonzero(ledger.kept)
    inputs = inputs[repeated(keys[inputs])]
    if not len(inputs):
        return inputs, inputs
    inputs = inputs[np.lexsort((inputs, keys[inputs]))]
    starts, sizes = find_runs(keys[inputs])
    labels = class_signatures(ledger, labelling, inputs)
    # An unlabelled row contradicts none.
    highest = np.maximum.reduceat(labels, starts)
    lowest = np.minimum.reduceat(np.where(labels == 0, np.repeat(highest, sizes), labels), starts)
    differs = np.repeat(lowest != highest, sizes)
    return inputs[differs], np.repeat(inputs[starts], sizes)[differs]
