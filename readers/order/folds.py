"""Divides groups of examples among folds, so that each fold has its share of every class."""

import numpy as np

from .permutation import derive_key, scramble

_PLACED_SINGLY = 4096
"""The largest groups are placed one by one. The rest are many and small, and are dealt in turn."""
_MOVES = 4096


def _place(
    count: int, starts: np.ndarray, stops: np.ndarray, classes: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Puts each group where the sum of the folds' squared shares of each class grows least.

    Group `g` has `shares[starts[g]:stops[g]]` of those `classes`.
    """
    held, folds = np.zeros((classes.max() + 1, count)), np.full(len(starts), -1)
    for _ in range(max(1, min(8, _MOVES // len(starts)))):
        for group, span in enumerate(map(slice, starts.tolist(), stops.tolist())):
            own, amounts = classes[span], shares[span]
            if folds[group] >= 0:
                held[own, folds[group]] -= amounts
            folds[group] = (held[own] * amounts[:, None]).sum(axis=0).round(15).argmin()
            held[own, folds[group]] += amounts
    return folds


def assign_folds(
    keys: np.ndarray, groups: np.ndarray, owners: np.ndarray, ids: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Each group's fold.

    Args:
        keys: For each group, a number that names it whatever the order.
        groups: Each example's group.
        owners, ids: Example `owners[i]` has class `ids[i]`.
    """
    sizes, totals = np.bincount(groups, minlength=len(keys)), np.bincount(ids)
    holders = groups[owners]
    # A group's stratum is its rarest class. The last is for those that have none.
    ranks = np.argsort(np.argsort(totals, kind="stable"), kind="stable")
    strata = np.full(len(keys), len(totals))
    np.minimum.at(strata, holders, ranks[ids])
    luck = (scramble(derive_key("fold", seed), keys) >> np.uint64(36)).astype(np.int64)
    smallness = 2**15 - 1 - np.minimum(sizes, 2**15 - 1)
    strata = np.minimum(strata, 2**20 - 1)

    folds = np.full(len(keys), -1)
    if (sizes > 1).any() or len(ids) > np.count_nonzero(strata < len(totals)):
        priority = smallness << 48 | strata << 28 | luck
        cut = min(_PLACED_SINGLY, len(keys)) - 1
        first = np.flatnonzero(priority <= np.partition(priority, cut)[cut])
        first = first[np.lexsort((priority[first], -sizes[first]))]
        turns = np.full(len(keys), -1)
        turns[first] = np.arange(len(first))
        # All examples count as one more class, so that the folds are of like size too.
        entries = np.concatenate([turns[holders] << 32 | ids, turns[groups] << 32 | len(totals)])
        entries, amounts = np.unique(entries[entries >= 0], return_counts=True)
        classes, edges = (
            entries & 0xFFFFFFFF,
            (entries >> 32).searchsorted(np.arange(len(first) + 1)),
        )
        shares = amounts / np.append(totals, len(groups))[classes]
        folds[first] = _place(count, edges[:-1], edges[1:], classes, shares)
    rest = np.flatnonzero(folds < 0)
    order = np.argsort((strata << 43 | smallness << 28 | luck)[rest], kind="stable")
    folds[rest[order]] = np.arange(len(rest)) % count
    return folds
