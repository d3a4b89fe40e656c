"""Inputs that look or sound alike: edited copies of each other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from beam_jobs.model import Kind
from beam_jobs.plan.audio_copies import find_audio_copies
from beam_jobs.plan.duplicates import Copies, class_signatures
from beam_jobs.plan.image_copies import find_image_copies
from beam_jobs.plan.labelling import Labelling
from beam_jobs.plan.ledger import Ledger
from beam_jobs.plan.matches import Matches
from beam_jobs.plan.phash import MAX_DISTANCE
from beam_jobs.plan.runs import components
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted

FINDERS: dict[str, Callable[[pa.Table, np.ndarray], Matches]] = {
    "audio": find_audio_copies,
    "image": find_image_copies,
}
"""Each takes rows of `Measures`, and the input of each, or -1 to leave it out."""
MOST_LISTED = 1000

_ALWAYS_GROUPED = 20
_WORDS = {"image": ("images", "look"), "audio": ("recordings", "sound")}


class NearDuplicate(NamedTuple):
    source: str
    other: str
    distance: int
    """Bits, of 64, in which their fingerprints differ."""
    spans_splits: bool
    labels_differ: bool = False


class NearReport(NamedTuple):
    pairs: list[NearDuplicate]
    total: int
    spanning: int
    disputed: int
    """Pairs whose labels differ."""


def find_near_duplicates(ledger: Ledger, repeats: Copies, kind: Kind, recipe: Recipe) -> Matches:
    """Exact copies are known already, so one stands for all."""
    if not recipe._seeks_near_duplicates(kind) or kind not in FINDERS:
        return Matches.none()
    inputs = np.where(ledger.kept, np.arange(len(ledger), dtype=np.int32), -1)
    inputs[repeats.copies] = -1
    return FINDERS[kind](ledger.rows, ledger.to_rows(inputs))


def comparable_labels(ledger: Ledger, labelling: Labelling, pairs: Matches) -> np.ndarray:
    """For each input of the pairs, a number that stands for its classes. 0 for none.

    Masks and boxes move with the picture, so those of two copies are not compared.
    """
    labels = np.zeros(len(ledger), np.uint64)
    if len(pairs.left) and labelling.task != "mask":
        inputs = np.append(pairs.left, pairs.right)
        labels[inputs] = class_signatures(ledger, labelling, inputs)
    return labels


def links_to_group(ledger: Ledger, pairs: Matches, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
    """The pairs to keep in one split: all but those of a giant cluster.

    Resemblance chains, so a slowly changing scene can join images that have nothing in common,
    and leave nothing to split.
    """
    kept = ledger.kept
    pairs = pairs.where(kept[pairs.left] & kept[pairs.right])
    cluster = components(len(ledger), pairs.left, pairs.right)
    sizes = np.bincount(cluster, minlength=len(ledger))
    chained = np.zeros(len(ledger), bool)
    chained[cluster[_has_drifted(ledger, pairs, cluster)]] = True
    share = sizes / np.count_nonzero(kept)
    giant = (sizes > _ALWAYS_GROUPED) & ((share > 0.5) | (chained & (share > 0.1)))
    if giant.any():
        largest = int((sizes * giant).argmax())
        ledger.warn(
            "near_duplicates",
            f"Near-duplicates chain {sizes[giant].sum():,} {_WORDS[kind][0]} into "
            f"{counted(int(giant.sum()), 'giant cluster')}, such as that of "
            f"{ledger.source_of(largest)}. These are not grouped, and may span splits. "
            "If they are parts of one recording or scene, name it with columns.group.",
        )
    grouped = ~giant[cluster[pairs.left]]
    return pairs.left[grouped], pairs.right[grouped]


def _has_drifted(ledger: Ledger, pairs: Matches, cluster: np.ndarray) -> np.ndarray:
    """Whether each input is unlike its cluster's first: neither paired with it, nor nearly so."""
    phashes = ledger.numbers("phash")
    drifted = (np.bitwise_count(phashes ^ phashes[cluster]) > 2 * MAX_DISTANCE) | (phashes == 0)
    for one, two in [(pairs.left, pairs.right), (pairs.right, pairs.left)]:
        drifted[one[two == cluster[one]]] = False
    return drifted & (cluster != np.arange(len(ledger)))


def report_near_duplicates(
    ledger: Ledger,
    pairs: Matches,
    labels: np.ndarray,
    split: np.ndarray,
    kind: Kind,
    recipe: Recipe,
) -> NearReport:
    """The pairs that are in the dataset: first those that span splits, then the disputed."""
    kept = ledger.kept
    pairs = pairs.where(kept[pairs.left] & kept[pairs.right])
    if not len(pairs.left):
        return NearReport([], 0, 0, 0)
    left, right = np.minimum(pairs.left, pairs.right), np.maximum(pairs.left, pairs.right)
    spans = split[left] != split[right]
    differ = (labels[left] != labels[right]) & (labels[left] != 0) & (labels[right] != 0)
    order = np.lexsort((right, left, pairs.distance, ~differ, ~spans))

    def named(places: np.ndarray) -> list[NearDuplicate]:
        ones, twos = (ledger.pick("source", side[places]) for side in (left, right))
        facts = (values[places].tolist() for values in (pairs.distance, spans, differ))
        found = zip(ones, twos, *facts, strict=True)
        return [NearDuplicate(min(a, b), max(a, b), *rest) for a, b, *rest in found]

    listed = named(order[:MOST_LISTED])
    listed.sort(key=lambda p: (not p.spans_splits, not p.labels_differ, p.distance, p))
    report = NearReport(listed, len(left), int(spans.sum()), int(differ.sum()))

    nouns, verb = _WORDS[kind]
    message = (
        f"Found {'' if pairs.complete else 'at least '}{counted(report.total, 'pair')} of {nouns} "
        f"that {verb} alike, such as {listed[0].source} and {listed[0].other}."
    )
    if not report.spanning:
        ledger.note("near_duplicates", f"{message} No pair spans two splits.")
    else:
        ledger.warn(
            "near_duplicates",
            f"{message} In {counted(report.spanning, 'pair')} the two are in different splits, "
            f"which flatters evaluation. {_remedy(ledger, recipe)}",
        )
    if report.disputed:
        (pair,) = named(order[differ[order]][:1])
        ledger.warn(
            "near_duplicate_labels",
            f"In {counted(report.disputed, 'pair')} of near-duplicates the labels differ, as with "
            f"{pair.source} and {pair.other}. Both are kept. If they are one, mend its label.",
        )
    return report


def _remedy(ledger: Ledger, recipe: Recipe) -> str:
    mode = recipe.source.near_duplicates
    if mode != "drop" and ledger.held_out[ledger.kept].any():
        return (
            "Leave the copies out of train with --set source.near_duplicates=drop, or give each "
            "pair one split in the source."
        )
    if mode == "report":
        return "Keep them together with --set source.near_duplicates=group."
    return 'Mend each pair with a "drop" or "group" in source.fixes.'
