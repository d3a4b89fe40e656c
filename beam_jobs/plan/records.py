"""Turns the examples of each split into numbered records in shards."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from beam_jobs.errors import UsageError
from beam_jobs.model import Status
from beam_jobs.plan import columns
from beam_jobs.plan.balance import rebalance, thin_negatives
from beam_jobs.plan.draws import derive, mix
from beam_jobs.plan.labelling import Labelling
from beam_jobs.plan.ledger import TRAIN, Ledger
from beam_jobs.plan.runs import count_up, repeated
from beam_jobs.plan.sharding import assign_shards
from beam_jobs.plan.splits import Splits
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted, listed

MAX_RECORDS = 500_000_000
MAX_SHARDS = 99_999
SMALL_TRAIN_SHARDS = 8

# The frame, the names of the features, and `id`, `copy` and `label`.
_RECORD_OVERHEAD_BYTES = 80
_THINNED = "it has no event, and events.max_negatives leaves it out of train"


class Shard(NamedTuple):
    split: str
    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]
    examples: int


@dataclass(frozen=True)
class Records:
    """One entry for each record, in order of shard and then of position."""

    row: np.ndarray
    id: np.ndarray
    """Unique and not negative. It depends on the source and `copy`, and not on the seed."""
    copy: np.ndarray
    """`draw`, or with `augment.mirror`, 2 * `draw` + `mirrored`."""
    draw: np.ndarray
    """0 for the untouched original, and k for the k-th augmented copy."""
    mirrored: np.ndarray
    shard: np.ndarray
    position: np.ndarray

    def __len__(self) -> int:
        return len(self.row)


@dataclass(frozen=True)
class _Examples:
    """Those of one split."""

    rows: np.ndarray
    keys: np.ndarray
    classes: np.ndarray
    records: np.ndarray


def plan_records(
    ledger: Ledger, labelling: Labelling, splits: Splits, recipe: Recipe, dropped: list[int]
) -> tuple[list[Shard], Records]:
    """Rebalances and multiplies train, and shards every split. Marks what is undersampled.

    The `dropped` rows are windows that get no record, although others of their input do.
    """
    _require_train(splits, recipe)
    rarest = labelling.rarest(ledger)
    examples = {
        name: _examples_of(
            ledger, labelling, splits.ids == id_, dropped, rarest, name == TRAIN, recipe
        )
        for id_, name in enumerate(splits.names)
    }
    del rarest
    sizes = _record_bytes(ledger)
    totals = {
        name: (int(part.records.sum()), int(sizes[part.rows].astype(np.int64) @ part.records))
        for name, part in examples.items()
    }
    counts = _count_shards(ledger, totals, recipe)

    shards: list[Shard] = []
    parts: dict[str, list[np.ndarray]] = {field.name: [] for field in fields(Records)}
    for name in splits.names:
        part = examples.pop(name)
        example, number, filled = assign_shards(
            part.keys, part.classes, sizes[part.rows], part.records, counts[name], recipe.seed
        )
        mirrors = int(name == TRAIN and recipe.augment.mirror)
        number += int(name == TRAIN and not recipe.augment.keep_original) << mirrors
        parts["row"].append(part.rows[example])
        parts["id"].append((derive(part.keys[example], number) >> np.uint64(1)).view(np.int64))
        parts["copy"].append(number)
        parts["draw"].append(number >> mirrors)
        parts["mirrored"].append((number & mirrors).astype(bool))
        parts["shard"].append(
            np.repeat(np.arange(len(filled), dtype=np.int32) + len(shards), filled)
        )
        parts["position"].append(count_up(filled))
        shards += [Shard(name, i, len(filled), size) for i, size in enumerate(filled.tolist())]
        del part, example, number
    records = Records(**{name: np.concatenate(parts.pop(name)) for name in list(parts)})
    make_unique(records.id)
    return shards, records


def make_unique(ids: np.ndarray) -> None:
    """Rehashes all but the first of equal ids. One dataset of 50 million in 7,000 has a pair."""
    while len(clashing := repeated(ids)):
        later = np.delete(clashing, np.unique(ids[clashing], return_index=True)[1])
        ids[later] = (mix(ids[later] ^ (later + 1)) >> np.uint64(1)).view(np.int64)


def _require_train(splits: Splits, recipe: Recipe) -> None:
    augment = recipe.augment
    changed = {
        "[balance]": recipe.balance.strategy != "none",
        "[augment]": augment.copies > 0 or augment.mirror,
        "events.max_negatives": recipe.columns.events and recipe.events.max_negatives is not None,
    }
    for section, is_set in changed.items():
        if is_set and TRAIN not in splits.names:
            raise UsageError(
                f"{section} applies to the {TRAIN} split only, and the source has none, only "
                f"{listed(splits.names)}. Remove it and use the reader's `balance` or `augment`, "
                f"or name the training folds {TRAIN} with source.rows_fn."
            )


def _examples_of(
    ledger: Ledger,
    labelling: Labelling,
    chosen: np.ndarray,
    dropped: list[int],
    rarest: np.ndarray,
    is_train: bool,
    recipe: Recipe,
) -> _Examples:
    inputs = np.flatnonzero(chosen).astype(np.int32)
    windows = ledger.examples[inputs]
    rows = ledger.rows_of(inputs)
    keys = derive(np.repeat(ledger.keys[inputs], windows), count_up(windows))
    if dropped and len(rows):
        stays = ~np.isin(rows, dropped)
        windows = np.add.reduceat(stays, np.cumsum(windows) - windows, dtype=np.int32)
        rows, keys = rows[stays], keys[stays]
    classes = rarest[rows]
    if not is_train:
        return _Examples(rows, keys, classes, np.ones(len(rows), np.int32))

    uses = rebalance(ledger, labelling, rows, classes, keys, recipe)
    thins = recipe.columns.events and recipe.events.max_negatives is not None
    if thins:
        uses[thin_negatives(ledger, classes < 0, keys, recipe)] = 0
    augment = recipe.augment
    each = (augment.copies + augment.keep_original) * (2 if augment.mirror else 1)
    if (total := int(uses.sum()) * each) > MAX_RECORDS:
        raise UsageError(
            f"[balance] and [augment] ask for {total:,} training records, and the limit is "
            f"{MAX_RECORDS:,}. Lower augment.copies or balance.max_copies."
        )
    if not uses.all():
        unused = np.add.reduceat(uses, np.cumsum(windows) - windows) == 0
        ledger.status[inputs[unused]] = Status.undersampled
        if thins:
            ledger.reasons |= dict.fromkeys(inputs[unused].tolist(), _THINNED)
        rows, keys, classes, uses = (values[uses > 0] for values in (rows, keys, classes, uses))
    return _Examples(rows, keys, classes, uses * np.int32(each))


def _record_bytes(ledger: Ledger) -> np.ndarray:
    sizes = columns.numbers(ledger.rows["length"])
    sizes += _RECORD_OVERHEAD_BYTES
    for name in ("source", "fragment", "kept"):
        sizes += columns.lengths(ledger.rows[name])
    return sizes.clip(max=2**31 - 1).astype(np.int32)


def _count_shards(
    ledger: Ledger, totals: dict[str, tuple[int, int]], recipe: Recipe
) -> dict[str, int]:
    """The shards of each split, given its records and bytes. None is empty."""
    asked = recipe.shards.count
    if asked is None:
        limit = max(recipe.shards.size_mb * 1e6, 1)
        counts = {name: math.ceil(size / limit) for name, (_, size) in totals.items()}
        if TRAIN in counts:
            counts[TRAIN] = max(counts[TRAIN], SMALL_TRAIN_SHARDS)
    else:
        main = TRAIN if TRAIN in totals else max(totals, key=lambda name: totals[name][0])
        most = totals[main][0]
        if asked > most:
            ledger.warn(
                "shard_count",
                f"shards.count is {asked:,}, but {main} has only {counted(most, 'record')}. No "
                f"shard is left empty, so it gets {counted(most, 'shard')}. Lower shards.count.",
            )
        counts = {name: round(asked * records / most) for name, (records, _) in totals.items()}
    counts = {name: min(max(count, 1), totals[name][0]) for name, count in counts.items()}
    if max(counts.values()) > MAX_SHARDS:
        raise UsageError(
            f"[shards] asks for {max(counts.values()):,} shards in one split, and the limit is "
            f"{MAX_SHARDS:,}. Raise shards.size_mb, or lower shards.count."
        )
    return counts
