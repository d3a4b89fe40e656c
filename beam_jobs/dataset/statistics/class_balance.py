"""Each split's class counts, and the weights and priors that follow from them."""

from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_jobs.dataset.statistics.annotations import count_annotations
from beam_jobs.plan import Plan, columns
from beam_jobs.recipe import Recipe
from readers.format.statistics import of_counts, of_masks, of_one_label, of_several_labels


@dataclass(frozen=True)
class Memberships:
    """Row `rows[i]` has class `ids[i]`, and if it is a mask, `pixels[i]` pixels of it."""

    rows: np.ndarray
    ids: np.ndarray
    pixels: np.ndarray | None = None


def label_memberships(plan: Plan) -> Memberships:
    if plan.labels_ids is None:
        rows = np.flatnonzero(plan.label_ids >= 0).astype(np.int32)
        return Memberships(rows, plan.label_ids[rows])
    return Memberships(columns.owners(plan.labels_ids), columns.numbers(plan.labels_ids.flatten()))


def describe_splits(rows: pa.Table, plan: Plan, recipe: Recipe) -> dict[str, dict[str, Any]]:
    members = (
        _mask_memberships(rows, plan, recipe) if plan.task == "mask" else label_memberships(plan)
    )
    uses = np.bincount(plan.records.row, minlength=rows.num_rows).astype(np.int32)
    member_split = plan.source_split_ids[members.rows]
    sources = np.bincount(plan.source_split_ids + 1)[1:].tolist()
    classes = len(plan.classes)
    splits = {}
    for id_, name in enumerate(plan.split_names):
        ours = member_split == id_
        owners, ids = members.rows[ours], members.ids[ours]
        before = np.bincount(ids, minlength=classes)
        after = np.bincount(ids, uses[owners], classes).astype(np.int64)
        records = sum(shard.examples for shard in plan.shards if shard.split == name)
        splits[name] = {
            "examples": records,
            "source_examples": sources[id_],
            "share": records / len(plan.records),
            "source_share": sources[id_] / sum(sources),
            **of_counts(after, before),
        }
        if plan.annotation_ids is not None:
            splits[name] |= count_annotations(rows, plan, plan.source_split_ids == id_, uses)
        if members.pixels is not None:
            splits[name] |= of_masks(owners, ids, members.pixels[ours] * uses[owners], classes)
        elif plan.task == "boxes":
            splits[name] |= of_one_label(np.array(splits[name]["annotation_counts"], np.int64))
        elif plan.task == "labels":
            splits[name] |= of_several_labels(after, records)
        else:
            splits[name] |= {"unlabelled": records - int(after.sum()), **of_one_label(after)}
    return splits


def recount(
    split: MutableMapping[str, Any],
    class_counts: Sequence[int] | np.ndarray | None,
    annotation_counts: Sequence[int] | np.ndarray,
) -> None:
    """Puts the written counts in place of the planned: augmentation loses boxes and events."""
    annotations = np.array(annotation_counts, np.int64)
    split["annotation_counts"] = annotations.tolist()
    if "pixel_counts" in split or class_counts is None:
        return
    counts = np.array(class_counts, np.int64)
    split.update(of_counts(counts, np.array(split["source_class_counts"], np.int64)))
    if "positive" in split["class_weights"]:
        split.update(of_several_labels(counts, split["examples"]))
    else:
        split.update(of_one_label(annotations))


def _mask_memberships(rows: pa.Table, plan: Plan, recipe: Recipe) -> Memberships:
    owners = columns.owners(rows["mask_ids"])
    ids = columns.numbers(pc.list_flatten(rows["mask_ids"]))
    pixels = columns.numbers(pc.list_flatten(rows["mask_pixels"]))
    counted = plan.source_split_ids[owners] >= 0
    if recipe.mask.ignore_index is not None:
        counted &= ids != recipe.mask.ignore_index
    return Memberships(owners[counted], ids[counted], pixels[counted])
