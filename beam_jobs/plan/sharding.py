"""Assigns one split's records to its shards, and orders them within each."""

import numpy as np

from beam_jobs.plan.draws import derive, draw
from beam_jobs.plan.runs import count_up, opens_run, order_by

_TOLERANCE = 0.02
"""A shard this near to the mean size in bytes is left alone."""
_FEWEST_RECORDS_TO_LEVEL = 16
_PARTNERS_TRIED = 12
_TIMED_AT_ONCE = 1 << 16


def assign_shards(
    keys: np.ndarray,
    classes: np.ndarray,
    sizes: np.ndarray,
    records: np.ndarray,
    shards: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places the records of examples that each have a key, a class (or -1), bytes and a count.

    Between any two shards the number of records differs by at most one: in all, of each class, and
    of each example.

    Returns:
        Each record's example and its number among that example's records, in order of shard and
        then of position, and the number of records in each shard.
    """
    # In steps of 1%, so that chance orders examples of much the same size.
    size_steps = (np.log2(np.maximum(sizes, 1), dtype=np.float32) * 64).astype(np.uint32)
    by_size = size_steps << np.uint32(20) | draw(keys, seed, "deal") >> np.uint32(12)
    order = order_by(classes + 1, by_size)
    del size_steps, by_size
    example = np.repeat(order, records[order])
    number = count_up(records[order])
    del order
    shard = np.arange(len(example), dtype=np.int32) % np.int32(shards)
    if shards > 1 and len(example) >= shards * _FEWEST_RECORDS_TO_LEVEL:
        _level_bytes(shard, shards, example, classes, sizes)
    moments = np.empty(len(example), np.uint32)
    for start in range(0, len(example), _TIMED_AT_ONCE):
        part = slice(start, start + _TIMED_AT_ONCE)
        moments[part] = _moments(keys[example[part]], number[part], records[example[part]], seed)
    order = order_by(shard, moments)
    del moments
    return example[order], number[order], np.bincount(shard, minlength=shards)


def _moments(keys: np.ndarray, number: np.ndarray, records: np.ndarray, seed: int) -> np.ndarray:
    """How far through its shard each record lies, from 0 to 2**32.

    An example's n records each fall at random in a different n-th. A reader goes through several
    shards side by side, so they meet in a batch less often than in a uniform shuffle.
    """
    moments = draw(derive(keys, number), seed, "position")
    if records.max(initial=1) > 1:
        parts = records.astype(np.uint64)
        part = (draw(keys, seed, "first part") + number.astype(np.uint64)) % parts
        moments = ((part << np.uint64(32) | moments) // parts).astype(np.uint32)
    return moments


def _level_bytes(
    shard: np.ndarray, shards: int, example: np.ndarray, classes: np.ndarray, sizes: np.ndarray
) -> None:
    """Swaps records between heavy and light shards, changing `shard`, which starts as a cycle."""
    loads = np.bincount(shard, sizes[example], shards)
    mean = loads.mean()
    members: dict[int, np.ndarray] = {}
    stuck = np.zeros(shards, bool)
    for _ in range(2000 + 20 * shards):
        misses = np.where(stuck, 0, abs(loads - mean))
        worst = int(misses.argmax())
        if misses[worst] <= _TOLERANCE * mean:
            return
        opposite = loads if loads[worst] > mean else -loads
        candidates = opposite.copy()
        for _ in range(min(_PARTNERS_TRIED, shards - 1)):
            partner = int(candidates.argmin())
            candidates[partner] = np.inf
            heavy, light = (worst, partner) if loads[worst] > loads[partner] else (partner, worst)
            ours, theirs = (
                members.setdefault(s, np.arange(s, len(shard), shards)) for s in (heavy, light)
            )
            gap = loads[heavy] - loads[light]
            if swap := _best_swap(example[ours], example[theirs], classes, sizes, gap):
                give, take, moved = swap
                ours[give], theirs[take] = theirs[take], ours[give]
                shard[ours[give]], shard[theirs[take]] = heavy, light
                ours.sort()
                theirs.sort()
                loads[heavy] -= moved
                loads[light] += moved
                break
        else:
            stuck[worst] = True


def _best_swap(
    heavy: np.ndarray, light: np.ndarray, classes: np.ndarray, sizes: np.ndarray, gap: float
) -> tuple[int, int, int] | None:
    """The places in two shards' examples whose swap best halves the gap, and the bytes it moves.

    The counts stay within one if each record leaves a shard that has more of its example, and if
    the two are of one class or each leaves a shard that has more of its class.
    """
    gives, takes = _surplus(heavy, light)
    spare_heavy, spare_light = _surplus(classes[heavy], classes[light])
    (give, give_keys), (take, take_keys) = (
        _offers(np.flatnonzero(movable), spare, classes[examples], sizes[examples])
        for examples, movable, spare in [(heavy, gives, spare_heavy), (light, takes, spare_light)]
    )
    if not len(give) or not len(take):
        return None
    order = np.argsort(take_keys, kind="stable")
    take, take_keys = take[order], take_keys[order]
    above = np.searchsorted(take_keys, give_keys - np.minimum(int(gap / 2), sizes[heavy[give]]))
    nearest = np.stack([above - 1, above]).clip(0, len(take) - 1)
    moved = give_keys - take_keys[nearest]
    helps = (give_keys >> 40 == take_keys[nearest] >> 40) & (moved > 0) & (moved < gap)
    if not helps.any():
        return None
    side, best = np.unravel_index(
        np.where(helps, abs(moved - gap / 2), np.inf).argmin(), helps.shape
    )
    return int(give[best]), int(take[nearest[side, best]]), int(moved[side, best])


def _offers(
    places: np.ndarray, spare: np.ndarray, classes: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Places, with keys of (whom it may swap with, bytes). A spare record is offered twice."""
    extra = places[spare[places]]
    within_class = (classes[places] + 2).astype(np.int64) << 40 | sizes[places]
    return np.append(places, extra), np.append(within_class, sizes[extra])


def _surplus(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each item of two arrays, whether its array holds more of that value than the other."""
    both = np.append(ours, theirs)
    order = order_by(both + 1)
    run = np.empty(len(both), np.int64)
    run[order] = np.cumsum(opens_run(both[order]))
    side = np.repeat([1, -1], [len(ours), len(theirs)])
    more = np.bincount(run, side)[run] * side > 0
    return more[: len(ours)], more[len(ours) :]
