"""Gives every kept input its split: the source's own, an earlier version's, or one made here."""

from dataclasses import dataclass

import numpy as np

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.model import Status
from beam_jobs.plan.classes import natural_key
from beam_jobs.plan.groups import Links
from beam_jobs.plan.history import Previous, pin_inputs, warn_if_trained_on
from beam_jobs.plan.labelling import Labelling
from beam_jobs.plan.ledger import TRAIN, Ledger
from beam_jobs.plan.runs import find_runs, order_by
from beam_jobs.plan.stratify import Groups, split_groups
from beam_jobs.plan.ties import gather_tied, tied_sets
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.sections import held_out_shares
from beam_jobs.wording import counted, listed

MAX_SPLITS = 1000

_USUAL_ORDER = {TRAIN: 0, "validation": 1, "test": 2}
_NOTABLE_MISS = 0.05


@dataclass(frozen=True)
class Splits:
    names: list[str]
    """Of the splits that have an input: train, validation, test, then others in natural order."""
    ids: np.ndarray
    """Each input's position in `names`. -1 if it is not kept."""


def assign_splits(
    ledger: Ledger,
    labelling: Labelling,
    root: np.ndarray,
    recipe: Recipe,
    previous: Previous | None,
    ties: Links,
) -> Splits:
    """`root` is equal for inputs that must share a split. Only `ties` move any that has one."""
    kept = ledger.kept
    used = np.bincount(ledger.named_split[kept] + 1, minlength=len(ledger.named_splits) + 1)
    given = [name for name, count in zip(ledger.named_splits, used[1:], strict=True) if count]
    _review_given(ledger, given, int(used[0]), previous is not None)
    shares = _requested_shares(recipe, source_has_splits=bool(given))
    # A split that the recipe no longer asks for keeps its inputs.
    inherited = previous.split_names() if previous else []
    ours = _in_order([*shares, *inherited])
    names = _in_order([*given, *ours])

    position = [names.index(name) if name in names else -1 for name in ledger.named_splits]
    ids = np.array([*position, 0], np.int16)[ledger.named_split]
    ids[~kept] = -1
    pool = np.flatnonzero(ids == 0).astype(np.int32)
    if len(shares) > 1 and not len(pool):
        raise UsageError(
            f"split.{list(shares)[1]} is carved from {TRAIN}, and the source has no such split, "
            f"only {listed(_in_order(given))}. Remove the key, or split afresh with "
            "--set columns.split=false."
        )
    tied = tied_sets(root, ties)
    if previous is None:
        made, trained_on = np.full(len(pool), -1, np.int16), pool[:0]
    else:
        made, trained_on = pin_inputs(ledger, previous, ours, shares, pool, root, tied >= 0)
    if len(shares) > 1:
        _require_groups(ledger, root, pool, list(shares))
        requested = np.array([ours.index(name) for name in shares], np.int16)
        _carve(ledger, labelling, root, pool, made, requested, shares, recipe.seed)
    else:
        made[made < 0] = 0
    if len(shares) > 1 or made.any():
        ids[pool] = np.array([names.index(name) for name in ours], np.int16)[made]
        reached = np.bincount(made, ledger.examples[pool], len(ours))
        _review_shares(ledger, dict(zip(ours, reached / reached.sum(), strict=True)), shares, given)
    gather_tied(ledger, tied, ids, names)
    warn_if_trained_on(ledger, trained_on[ids[trained_on] != 0])

    filled = np.bincount(ids[kept], minlength=len(names)) > 0
    splits = Splits(
        [name for name, has in zip(names, filled, strict=True) if has],
        np.append(np.cumsum(filled) - 1, -1).astype(np.int16)[ids],
    )
    if names == given == [TRAIN] and recipe.split.validation is None:
        ledger.note(
            "no_validation",
            f"The source names only {TRAIN}, so there is no validation split. To hold one out, "
            "add --set split.validation=0.1.",
        )
    _warn_of_lost_splits(ledger, splits)
    _warn_of_missing_classes(ledger, labelling, splits, recipe)
    return splits


def _in_order(names: list[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (_USUAL_ORDER.get(name, 3), natural_key(name)))


def _requested_shares(recipe: Recipe, source_has_splits: bool) -> dict[str, float]:
    shares = held_out_shares(recipe.split, source_has_splits)
    rest = 1 - sum(shares.values())
    if rest < 1e-9:
        raise UsageError(
            f"split.validation ({shares['validation']:g}) and split.test ({shares['test']:g}) "
            f"leave nothing for {TRAIN}. Lower them so that their sum is below 1."
        )
    return {TRAIN: rest} | {name: share for name, share in shares.items() if share > 0}


def _review_given(ledger: Ledger, given: list[str], unnamed: int, updating: bool) -> None:
    if len(given) > MAX_SPLITS:
        raise BuildError(
            f"The source names {len(given):,} splits ({listed(_in_order(given))}), and the limit "
            f"is {MAX_SPLITS:,}. Point columns.split at another column, or set it to false."
        )
    if given and unnamed:
        first = int((ledger.kept & (ledger.named_split < 0)).argmax())
        ledger.warn(
            "unnamed_split",
            f"The source names splits, but none for {counted(unnamed, 'input')}, such as "
            f"{ledger.source_of(first)}. These count as {TRAIN}"
            f"{', unless an earlier version held them out' if updating else ''}. Name a split "
            "for each in the source, or with source.rows_fn.",
        )


def _require_groups(ledger: Ledger, root: np.ndarray, pool: np.ndarray, names: list[str]) -> None:
    groups = int(np.count_nonzero(root[pool] == pool))
    if groups >= len(names):
        return
    found = counted(len(pool), "usable input")
    remedy = "Add more inputs"
    if groups < len(pool):
        found = f"{counted(groups, 'group')} (of {found})"
        remedy = "A group is never divided. Choose a finer columns.group"
        if ledger.numbers("pair_hash").any():
            remedy = "Inputs with one pair, or of one group, are never parted. Add others"
    drop = " ".join(f"--set split.{name}=0" for name in names[groups:])
    raise BuildError(
        f"{found} cannot fill {len(names)} splits ({', '.join(names)}). {remedy}, or make fewer "
        f"splits with {drop}."
    )


def _carve(
    ledger: Ledger,
    labelling: Labelling,
    root: np.ndarray,
    pool: np.ndarray,
    made: np.ndarray,
    requested: np.ndarray,
    shares: dict[str, float],
    seed: int,
) -> None:
    """Fills in `made`, the split of each input of the pool, where it is -1."""
    unlabelled = len(labelling.classes)
    owners, classes, counts = labelling.count_examples(ledger)

    placed = np.zeros((unlabelled + 2, len(requested)), np.int64)
    for column, split in enumerate(requested):
        if len(pinned := pool[made == split]):
            is_pinned = np.zeros(len(ledger), bool)
            is_pinned[pinned] = True
            placed[:-1, column] = np.bincount(classes, counts * is_pinned[owners], unlabelled + 1)
            placed[-1, column] = ledger.examples[pinned].sum()

    free = pool[made < 0]
    if not len(free):
        return
    leaders = free[root[free] == free]
    group = np.full(len(ledger), -1, np.int32)
    group[leaders] = np.arange(len(leaders), dtype=np.int32)
    group[free] = joined = group[root[free]]
    sizes = np.zeros(len(leaders), np.int32)
    np.add.at(sizes, joined, ledger.examples[free])
    table = _tabulate(group[owners], classes, counts)
    del counts, free, group
    groups = Groups(ledger.keys[leaders], sizes, *table)
    del leaders
    split = split_groups(groups, np.array(list(shares.values())), placed, seed)
    made[made < 0] = requested[split[joined]]


def _tabulate(
    group: np.ndarray, classes: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `widths`, `classes` and `counts` of `Groups`. Entries of group -1 are left out."""
    if not (wanted := group >= 0).all():
        group, classes, counts = group[wanted], classes[wanted], counts[wanted]
    if (group[1:] > group[:-1]).all():
        return np.ones(len(group), np.int32), classes, counts
    order = order_by(group, classes)
    group, classes, counts = group[order], classes[order], counts[order]
    starts = find_runs(group, classes)[0]
    counts = np.add.reduceat(counts, starts, dtype=np.int32)
    return np.bincount(group[starts]).astype(np.int32), classes[starts], counts


def _review_shares(
    ledger: Ledger, reached: dict[str, float], shares: dict[str, float], given: list[str]
) -> None:
    if joined := [name for name in shares if name != TRAIN and name in given]:
        ledger.note(
            "split_shares",
            f"The source has its own {' and '.join(joined)}. As [split] asks, more inputs are "
            f"carved from {TRAIN} and added.",
        )
    if empty := [name for name in shares if not reached[name] and name not in given]:
        ledger.warn(
            "empty_split",
            f"There is no {' or '.join(empty)} split: every input or group is needed to keep its "
            f"classes in {TRAIN}, or stays where an earlier version put it. Add more inputs, or "
            "choose a finer columns.group.",
        )
    elif any(abs(reached[name] - shares.get(name, 0)) > _NOTABLE_MISS for name in reached):
        outcome = ", ".join(f"{n} {reached[n]:.1%} (asked {shares.get(n, 0):.1%})" for n in reached)
        ledger.note(
            "split_shares",
            f"The shares reached are {outcome}. Whole groups, small classes and an earlier "
            "version's splits come before exact shares.",
        )


def _warn_of_lost_splits(ledger: Ledger, splits: Splits) -> None:
    if not ledger.named_splits:
        return
    tried = ledger.named_split[ledger.status != Status.ignored]
    named = np.flatnonzero(np.bincount(tried[tried >= 0]))
    if lost := {ledger.named_splits[code] for code in named}.difference(splits.names):
        ledger.warn(
            "empty_split",
            f"There is no {listed(_in_order(list(lost)))} split: every input that the source "
            "puts there is skipped. Mend them (skipped.csv says what is wrong), or add others.",
        )


def _warn_of_missing_classes(
    ledger: Ledger, labelling: Labelling, splits: Splits, recipe: Recipe
) -> None:
    present = np.zeros((len(splits.names) + 1, len(labelling.classes)), bool)
    present[splits.ids[labelling.owners], labelling.ids] = True
    present = present[:-1]
    expected = np.ones(len(labelling.classes), bool)
    ignored = recipe.mask.ignore_index
    if labelling.task == "mask" and ignored is not None and ignored < len(expected):
        expected[ignored] = False

    def named(where: np.ndarray) -> str:
        ids = np.flatnonzero(where)
        names = [repr(labelling.classes[id_]) for id_ in ids[:5]]
        return f"{counted(len(ids), 'class')}: {listed(names, len(ids))}"

    anywhere = present.any(axis=0)
    if (expected & ~anywhere).any():
        ledger.warn(
            "missing_class",
            f"No example is kept of {named(expected & ~anywhere)}. Label ids do not change. Add "
            "inputs of each, or mend those in skipped.csv.",
        )
    for name, has in zip(splits.names, present, strict=True):
        if has.any() and (anywhere & ~has).any():
            harm = "learn" if name == TRAIN else "be evaluated on"
            ledger.warn(
                "missing_class",
                f"The {name} split lacks {named(anywhere & ~has)}. A model cannot {harm} a class "
                "that is absent. Add inputs of each, from more groups if they have groups.",
            )
