"""A view's class counts, and the weights and priors that follow from them."""

from typing import Any

import numpy as np

from ..arrays.tables import PIXELS, Columns, class_column
from ..format.statistics import of_counts, of_masks, of_one_label, of_several_labels
from ..metadata import Metadata, Parts


def distinct(owners: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair once, in order, and how often it came."""
    pairs, counts = np.unique(owners.astype(np.int64) << 32 | ids, return_counts=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, counts


def count_classes(data: Metadata, parts: Parts) -> dict[str, Any]:
    """As a split's entry in a manifest. The `source_` figures are of the originals."""
    columns, classes = Columns(data, parts), len(data.classes)
    is_original = columns.originals()

    def counted(owners: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        of_originals = ids[is_original[owners]]
        return np.bincount(ids, minlength=classes), np.bincount(of_originals, minlength=classes)

    types = {entry["type"] for entry in data.features.values()}
    figures: dict[str, Any] = {"examples": columns.size, "source_examples": int(is_original.sum())}
    for listed in types & {"box_labels", "event_labels"}:
        now, before = counted(*columns.lists(listed))
        figures |= {"annotation_counts": now.tolist(), "source_annotation_counts": before.tolist()}

    name = "mask" if "mask" in types else class_column(data.manifest)
    owners, ids = columns.lists(name) if name else np.empty((2, 0), np.int64)
    counts = counted(*(distinct(owners, ids)[:2] if name == "box_labels" else (owners, ids)))
    figures |= of_counts(*counts)
    if name == "mask":
        return figures | of_masks(owners, ids, columns.lists(PIXELS)[1], classes)
    if name == "box_labels":
        return figures | of_one_label(np.array(figures["annotation_counts"], np.int64))
    if name == "labels":
        return figures | of_several_labels(counts[0], columns.size)
    return figures | {"unlabelled": columns.size - len(ids), **of_one_label(counts[0])}
