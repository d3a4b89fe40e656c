"""How often each training example is used, so that the classes reach a target."""

import difflib

import numpy as np

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.plan.draws import draw
from beam_jobs.plan.labelling import Labelling
from beam_jobs.plan.ledger import TRAIN, Ledger
from beam_jobs.plan.runs import count_up, order_by
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted, listed
from readers.format.repeat_factors import class_factors, repeat_factors


def target_counts(counts: np.ndarray, shares: np.ndarray, strategy: str) -> np.ndarray:
    """The counts in proportion to `shares`, rounded, at which one class stays as it is.

    Oversampling takes the smallest such counts that drop nothing, and undersampling the largest
    that add nothing. A class with no example stays empty, and no other becomes so.
    """
    present = counts > 0
    scales = counts[present] / shares[present]
    scale = scales.max() if strategy == "oversample" else scales.min()
    # The ceiling only guards the conversion: `max_copies` binds long before it.
    targets = np.rint(np.minimum(scale * shares, 2.0**53)).astype(np.int64)
    return np.where(present, np.maximum(targets, 1), 0)


def spread_uses(labels: np.ndarray, keys: np.ndarray, targets: np.ndarray, seed: int) -> np.ndarray:
    """Each example's uses. Within a class they sum to its target and differ by at most one."""
    counts = np.bincount(labels, minlength=len(targets))
    each, lucky = np.divmod(targets, np.maximum(counts, 1))
    uses = np.empty(len(labels), np.int32)
    order = order_by(labels, draw(keys, seed, "balance"))
    uses[order] = np.repeat(each.astype(np.int32), counts)
    uses[order[count_up(counts) < np.repeat(lucky.astype(np.int32), counts)]] += 1
    return uses


def round_factors(
    factors: np.ndarray, rarest: np.ndarray, keys: np.ndarray, seed: int
) -> np.ndarray:
    """Rounds each up or down, and keeps their sum: in all, and to within one for each rarest class.

    Rounding each by its own chance, as LVIS does, evens out only over many epochs.
    """
    order = order_by(rarest + 1, draw(keys, seed, "balance"))
    # In whole 2**-20ths, so that no error of a long sum can move a factor that is whole.
    running = np.cumsum(np.rint(factors[order] * 2**20).astype(np.int64))
    uses = np.empty(len(order), np.int32)
    uses[order] = np.diff((running + 2**19) >> 20, prepend=0)
    return uses


def rebalance(
    ledger: Ledger,
    labelling: Labelling,
    rows: np.ndarray,
    rarest: np.ndarray,
    keys: np.ndarray,
    recipe: Recipe,
) -> np.ndarray:
    """The uses of each training example, given its row, class and key. With no class it has one."""
    uses = np.ones(len(rows), np.int32)
    if recipe.balance.strategy == "none":
        return uses
    labelled = rarest >= 0
    _require_labels(labelling, recipe, bool(labelled.any()))
    if labelling.task == "label":
        targets = _class_targets(ledger, labelling.classes, rarest[labelled], recipe)
        uses[labelled] = spread_uses(rarest[labelled], keys[labelled], targets, recipe.seed)
    else:
        factors = _repeat_factors(ledger, labelling, rows, recipe)
        uses = round_factors(factors, rarest, keys, recipe.seed)
    if (added := int(uses.sum()) - len(uses)) > 0 and not recipe.augment.ops:
        ledger.note(
            "oversampled",
            f"Oversampling adds {counted(added, 'exact repeat')} to {TRAIN}. With augment.ops each "
            "would differ from its original.",
        )
    return uses


def thin_negatives(
    ledger: Ledger, is_negative: np.ndarray, keys: np.ndarray, recipe: Recipe
) -> np.ndarray:
    """Which training examples to leave out. A higher limit keeps all that a lower one does."""
    negatives, limit = np.flatnonzero(is_negative), recipe.events.max_negatives or 0
    positives = len(is_negative) - len(negatives)
    if not positives:
        raise BuildError(
            f"events.max_negatives would leave nothing in {TRAIN}, where no example has an event. "
            "Check columns.events and events.min_overlap, or remove the key."
        )
    most = int(round(limit * positives, 6))
    dropped = negatives[order_by(draw(keys[negatives], recipe.seed, "negatives"))[most:]]
    if len(dropped):
        ledger.note(
            "max_negatives",
            f"events.max_negatives = {limit:g} leaves out {len(dropped):,} of the "
            f"{counted(len(negatives), 'example')} in {TRAIN} that have no event. {most:,} stay, "
            f"beside {positives:,} with events.",
        )
    return dropped


def _class_targets(
    ledger: Ledger, classes: list[str], labels: np.ndarray, recipe: Recipe
) -> np.ndarray:
    counts = np.bincount(labels, minlength=len(classes))
    shares = _target_shares(ledger, counts, classes, recipe)
    targets = target_counts(counts, shares, recipe.balance.strategy)
    return _capped(ledger, classes, counts, targets, recipe.balance.max_copies)


def _repeat_factors(
    ledger: Ledger, labelling: Labelling, rows: np.ndarray, recipe: Recipe
) -> np.ndarray:
    place = np.full(ledger.rows.num_rows, -1, np.int32)
    place[rows] = np.arange(len(rows))
    members, ids = labelling.of_rows(ledger)
    owners = place[members]
    owners, ids = owners[owners >= 0], ids[owners >= 0]
    classes, balance = labelling.classes, recipe.balance
    counts = np.bincount(ids, minlength=len(classes))
    target: str | float | np.ndarray = (
        _target_shares(ledger, counts, classes, recipe)
        if isinstance(balance.target, dict)
        else balance.target
    )
    targets = np.rint(np.minimum(class_factors(counts, target) * counts, 2.0**53)).astype(np.int64)
    _capped(ledger, classes, counts, targets, balance.max_copies)
    return np.minimum(repeat_factors(owners, ids, len(rows), target), balance.max_copies)


def _capped(
    ledger: Ledger, classes: list[str], counts: np.ndarray, targets: np.ndarray, max_copies: int
) -> np.ndarray:
    """The targets that `max_copies` allows. Warns if they are lower."""
    most = counts * min(max_copies, 2**31 - 1)
    if len(capped := np.flatnonzero(targets > most)):
        short = [f"{classes[i]!r} ({most[i]:,} of {targets[i]:,})" for i in capped[:5]]
        needed = int(np.ceil(targets[capped] / counts[capped]).max())
        ledger.warn(
            "max_copies",
            f"balance.max_copies = {max_copies} keeps "
            f"{counted(len(capped), 'class')} short of the target: "
            f"{listed(short, len(capped))}. Raise it to {needed}, or make up the rest with class "
            "weights.",
        )
    return np.minimum(targets, most)


def _require_labels(labelling: Labelling, recipe: Recipe, any_in_train: bool) -> None:
    annotations = labelling.annotations
    if labelling.task == "mask" and not annotations:
        raise UsageError(
            "balance.strategy cannot rebalance masks: repeating an example for one class repeats "
            "its other classes too. Remove it, and train with class weights: "
            'weights="median_frequency" in the reader, or class_weights("median_frequency").'
        )
    if recipe.balance.strategy == "undersample" and labelling.task not in ("label", "none"):
        raise UsageError(
            'balance.strategy = "undersample" cannot rebalance '
            f"{annotations.plural if annotations else 'multi-label data'}: leaving out an example "
            'for one class loses its other classes too. Use "oversample"'
            + (", or events.max_negatives to thin out examples" * bool(recipe.columns.events))
            + "."
        )
    if not any_in_train:
        keys = f"columns.{annotations.plural}" if annotations else "columns.label or source.pattern"
        raise UsageError(
            f"balance.strategy needs labels, and the {TRAIN} split has none. Remove it, or say "
            f"where the labels are with {keys}."
        )


def _target_shares(
    ledger: Ledger, counts: np.ndarray, classes: list[str], recipe: Recipe
) -> np.ndarray:
    """In proportion only: they need not sum to 1."""
    target = recipe.balance.target
    if isinstance(target, str):
        return np.ones(len(counts))
    if not isinstance(target, dict):
        return np.maximum((np.maximum(counts, 1) / counts.max()) ** float(target), 1e-200)

    if unknown := sorted(set(target).difference(classes)):
        nearest = difflib.get_close_matches(unknown[0], classes, 1)
        raise UsageError(
            f"balance.target names {unknown[0]!r}, which is not a class. "
            + (f"Did you mean {nearest[0]!r}?" if nearest else f"There are {listed(classes)}.")
        )
    shares = np.array([target.get(name, 0) for name in classes], float)
    if unset := [repr(classes[i]) for i in np.flatnonzero((counts > 0) & (shares <= 0))]:
        raise UsageError(
            f"balance.target gives no share to {listed(unset)}. Give every class a share above 0, "
            "or leave a class's inputs out with source.exclude."
        )
    if absent := [repr(classes[i]) for i in np.flatnonzero((counts == 0) & (shares > 0))]:
        ledger.warn(
            "missing_class",
            f"balance.target gives a share to {listed(absent)}, of which {TRAIN} has no example. "
            "The other classes keep their proportions. Add inputs of each, or take it out of "
            "balance.target.",
        )
    return shares
