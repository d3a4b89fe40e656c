"""Images that look alike: rescaled or recompressed copies."""

from typing import NamedTuple

import numpy as np

from beam_jobs.plan.duplicates import Copies
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.phash import MAX_DISTANCE, NearPairs, find_near_pairs
from beam_jobs.plan.runs import components
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted

MOST_LISTED = 1000

_ALWAYS_GROUPED = 20


class NearDuplicate(NamedTuple):
    source: str
    other: str
    distance: int
    """Bits, of 64, in which their perceptual hashes differ."""
    spans_splits: bool


class NearReport(NamedTuple):
    pairs: list[NearDuplicate]
    total: int
    spanning: int


def find_near_duplicates(ledger: Ledger, repeats: Copies, recipe: Recipe) -> NearPairs:
    """Pairs of inputs. Exact copies are known already, so one stands for all."""
    if recipe.source.near_duplicates == "off":
        return NearPairs(np.empty(0, np.int32), np.empty(0, np.int32), True)
    phashes = ledger.numbers("phash")
    wanted = ledger.kept & (phashes != 0)
    wanted[repeats.copies] = False
    phashes = phashes[wanted]
    pairs = find_near_pairs(phashes)
    inputs = np.flatnonzero(wanted)
    return NearPairs(inputs[pairs.left], inputs[pairs.right], pairs.complete)


def links_to_group(ledger: Ledger, pairs: NearPairs) -> tuple[np.ndarray, np.ndarray]:
    """The pairs to keep in one split: all but those of a giant cluster.

    Resemblance chains, so a slowly changing scene can join images that have nothing in common,
    and leave nothing to split.
    """
    cluster = components(len(ledger), pairs.left, pairs.right)
    sizes = np.bincount(cluster, minlength=len(ledger))
    phashes = ledger.numbers("phash")
    chained = np.zeros(len(ledger), bool)
    chained[cluster[np.bitwise_count(phashes ^ phashes[cluster]) > 2 * MAX_DISTANCE]] = True
    share = sizes / np.count_nonzero(ledger.kept)
    giant = (sizes > _ALWAYS_GROUPED) & ((share > 0.5) | (chained & (share > 0.1)))
    if giant.any():
        largest = int((sizes * giant).argmax())
        ledger.warn(
            "near_duplicates",
            f"Near-duplicates chain {sizes[giant].sum():,} images into "
            f"{counted(int(giant.sum()), 'giant cluster')}, such as that of "
            f"{ledger.source_of(largest)}. These are not grouped, and may span splits. "
            "If they are frames of a video or a fixed camera, name it with columns.group.",
        )
    grouped = ~giant[cluster[pairs.left]]
    return pairs.left[grouped], pairs.right[grouped]


def report_near_duplicates(
    ledger: Ledger, pairs: NearPairs, split: np.ndarray, recipe: Recipe
) -> NearReport:
    """The pairs that are in the dataset: those that span splits first, then the nearest."""
    kept = ledger.kept
    stored = kept[pairs.left] & kept[pairs.right]
    left, right = pairs.left[stored], pairs.right[stored]
    if not len(left):
        return NearReport([], 0, 0)
    phashes = ledger.numbers("phash")
    distance = np.bitwise_count(phashes[left] ^ phashes[right])
    spans = split[left] != split[right]
    best = np.lexsort((distance, ~spans))[:MOST_LISTED]
    found = zip(
        ledger.pick("source", left[best]),
        ledger.pick("source", right[best]),
        distance[best].tolist(),
        spans[best].tolist(),
        strict=True,
    )
    listed = [NearDuplicate(min(a, b), max(a, b), bits, across) for a, b, bits, across in found]
    listed.sort(key=lambda pair: (not pair.spans_splits, pair.distance, pair))
    report = NearReport(listed, len(left), int(spans.sum()))

    message = (
        f"Found {'' if pairs.complete else 'at least '}{counted(report.total, 'pair')} of images "
        f"that look alike, such as {listed[0].source} and {listed[0].other}."
    )
    if not report.spanning:
        ledger.note("near_duplicates", f"{message} No pair spans two splits.")
        return report
    if recipe.source.near_duplicates == "group" or ledger.held_out[kept].any():
        remedy = "Remove one of each, or give them one split or group in the source."
    else:
        remedy = "Keep them together with --set source.near_duplicates=group."
    ledger.warn(
        "near_duplicates",
        f"{message} In {counted(report.spanning, 'pair')} the two are in different splits, which "
        f"flatters evaluation. {remedy}",
    )
    return report
