"""The weights and priors that follow from class counts, for the manifest and for joined splits."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

BETA = 0.999
"""Of the effective number of samples: a class's examples count for at most 1 / (1 - BETA)."""


def of_counts(counts: np.ndarray, source_counts: np.ndarray) -> dict[str, Any]:
    """How the classes are spread, as stored and in the source."""
    return {
        **_spread(counts),
        **{f"source_{key}": value for key, value in _spread(source_counts).items()},
        "effective_samples": _effective_samples(counts).tolist(),
    }


def of_one_label(counts: np.ndarray) -> dict[str, Any]:
    sizes = {
        "balanced": counts,
        "sqrt": np.sqrt(counts),
        "effective_number": _effective_samples(counts),
    }
    weights = {scheme: _inverse(size, counts) for scheme, size in sizes.items()}
    return {"class_weights": weights if len(counts) else {}, "log_priors": _log_priors(counts)}


def of_pixels(counts: np.ndarray) -> dict[str, Any]:
    """Without median_frequency, which takes each mask's own counts."""
    return {
        "pixel_counts": counts.tolist(),
        "class_weights": {
            "balanced": _inverse(counts, counts),
            "sqrt": _inverse(np.sqrt(counts), counts),
        },
        "log_priors": _log_priors(counts),
    }


def of_masks(
    owners: np.ndarray, ids: np.ndarray, pixels: np.ndarray, classes: int
) -> dict[str, Any]:
    """A class's frequency is its share of the pixels of those masks in which it occurs."""
    counts = np.bincount(ids, pixels, classes).astype(np.int64)
    around = np.bincount(ids, np.bincount(owners, pixels)[owners], classes)
    frequency = _ratio(counts, around)
    median = np.median(frequency[counts > 0]) if counts.any() else 0.0
    figures = of_pixels(counts)
    weights = {"median_frequency": _ratio(median, frequency).tolist(), **figures["class_weights"]}
    return figures | {"class_weights": weights}


def of_several_labels(counts: np.ndarray, records: int) -> dict[str, Any]:
    """Each class is its own yes or no, so its prior is the log-odds that a sigmoid expects."""
    # A label that every record has still needs a weight on its positives.
    negatives = np.maximum(records - counts, 1)
    return {
        "class_weights": {"positive": _ratio(negatives, counts).tolist()},
        "log_priors": np.log(np.maximum(counts, 0.5) / np.maximum(records - counts, 0.5)).tolist(),
    }


def joint_statistics(splits: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The manifest's figures for one split, and the same worked out afresh for several."""
    if len(splits) == 1:
        return copy.deepcopy({key: value for key, value in splits[0].items() if key != "shards"})

    def total(key: str) -> np.ndarray:
        return np.sum([np.array(split.get(key) or [], np.int64) for split in splits], axis=0)

    examples, counts = sum(split["examples"] for split in splits), total("class_counts")
    joint = {"examples": examples, **of_counts(counts, total("source_class_counts"))}
    for key in splits[0].keys() & {"annotation_counts", "source_annotation_counts"}:
        joint[key] = total(key).tolist()
    if "pixel_counts" in splits[0]:
        return joint | of_pixels(total("pixel_counts"))
    if "positive" in (splits[0].get("class_weights") or {}):
        return joint | of_several_labels(counts, examples)
    # With boxes, a weight is that of a box.
    return joint | of_one_label(np.array(joint.get("annotation_counts", counts), np.int64))


def _ratio(above: Any, below: Any) -> np.ndarray:
    """0 where `below` is."""
    return np.where(below > 0, above / np.where(below > 0, below, 1), 0.0)


def _spread(counts: np.ndarray) -> dict[str, Any]:
    shares = _ratio(counts, counts.sum())
    present = counts > 0
    labelled = present.any()
    entropy = float((shares[present] * np.log2(1 / shares[present])).sum())
    return {
        "class_counts": counts.tolist(),
        "class_shares": shares.tolist(),
        "imbalance_ratio": float(counts.max() / counts[present].min()) if labelled else None,
        "entropy_bits": entropy if labelled else None,
    }


def _effective_samples(counts: np.ndarray) -> np.ndarray:
    return (1 - BETA**counts) / (1 - BETA)


def _inverse(sizes: np.ndarray, counts: np.ndarray) -> list[float]:
    """Weights of 1 / size, scaled so that their mean over `counts` is 1. An absent class gets 0."""
    scale = _ratio(counts.sum(), _ratio(counts, sizes).sum())
    return _ratio(scale, sizes).tolist()


def _log_priors(counts: np.ndarray) -> list[float]:
    """An absent class counts as half an example, since neither JSON nor a bias can hold -inf."""
    return np.log(np.maximum(counts, 0.5) / max(counts.sum(), len(counts), 1)).tolist()
