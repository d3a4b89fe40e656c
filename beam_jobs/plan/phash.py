"""Finds the pairs of 64-bit perceptual hashes that differ in few bits, without trying all pairs.

Cut the hashes into `MAX_DISTANCE + k` blocks: two near ones agree wholly on at least k of them. So
for each choice of k blocks, the hashes are sorted with those blocks first, and each is compared
only with the neighbours that share them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from beam_jobs.plan.runs import count_distinct, count_up, find_runs, positions_of, spans

MAX_DISTANCE = 4

_CACHED_AT_ONCE = 1 << 15
# Frames of a fixed camera all resemble each other. These bound the work and the pairs in a crowd.
_CROWD = 8
_MOST_NEIGHBOURS = 2048
_MOST_PAIRS_IN_A_PART = 2 * _CACHED_AT_ONCE


@dataclass(frozen=True)
class NearPairs:
    left: np.ndarray
    right: np.ndarray
    complete: bool
    """False where a crowd had too many pairs, and only some of each member's are given."""


def find_near_pairs(phashes: np.ndarray) -> NearPairs:
    """The pairs of positions whose hashes differ in at most `MAX_DISTANCE` bits, each once."""
    values, sizes = count_distinct(phashes)
    lower, higher, complete = _near_values(values)
    shared = np.flatnonzero(sizes > 1)
    if not len(lower) and not len(shared):
        return NearPairs(lower, higher, complete)
    involved = count_distinct(np.concatenate([lower, higher, shared]))[0]
    lower, higher, shared = (np.searchsorted(involved, part) for part in (lower, higher, shared))
    values, sizes = values[involved], sizes[involved]
    members = positions_of(phashes, values)
    members = members[np.argsort(phashes[members], kind="stable")]
    starts = np.cumsum(sizes) - sizes

    # The first few holders of a hash pair with each other and with those of near hashes.
    lower, higher = np.append(lower, shared), np.append(higher, shared)
    across = np.minimum(sizes[higher], _CROWD)
    counts = np.minimum(sizes[lower], _CROWD) * across
    row, column = np.divmod(count_up(counts), np.repeat(across, counts))
    left = np.repeat(starts[lower], counts) + row
    right = np.repeat(starts[higher], counts) + column
    once = left < right
    # Any further holders pair with the first.
    crowds = shared[sizes[shared] > _CROWD]
    further = sizes[crowds] - _CROWD
    left = np.append(left[once], np.repeat(starts[crowds], further))
    right = np.append(right[once], spans(starts[crowds] + _CROWD, further))
    return NearPairs(members[left], members[right], complete and not len(crowds))


def _near_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The near pairs among distinct, ascending values."""
    # More blocks mean more sorts, and fewer neighbours in each.
    agreeing = 1 if len(values) < 200_000 else 2 if len(values) < 30_000_000 else 3
    bounds = np.linspace(0, 64, MAX_DISTANCE + agreeing + 1).astype(int).tolist()
    blocks = [(low, high - low) for low, high in pairwise(bounds)]
    pairs = np.empty(0, np.int64)
    complete = True
    table = np.empty_like(values)
    for leading in combinations(blocks, agreeing):
        moves = _moves([*(block for block in blocks if block not in leading), *leading])
        for start in range(0, len(values), _CACHED_AT_ONCE):
            part = slice(start, start + _CACHED_AT_ONCE)
            table[part] = _rearrange(values[part], moves)
        table.sort()
        free_bits = 64 - sum(width for _, width in leading)
        back = [(to, width, low) for low, width, to in moves]
        found = [pairs]
        for left, right, whole in _scan(table, free_bits):
            a, b = (np.searchsorted(values, _rearrange(table[i], back)) for i in (left, right))
            found.append(np.minimum(a, b) << 32 | np.maximum(a, b))
            complete &= whole
        pairs = np.sort(np.concatenate(found))
        pairs = pairs[find_runs(pairs)[0]]
    return pairs >> 32, pairs & 0xFFFFFFFF, complete


def _moves(blocks: Sequence[tuple[int, int]]) -> list[tuple[int, int, int]]:
    """(lowest bit, width, new lowest bit) that lay the blocks out from the low end up."""
    moves: list[tuple[int, int, int]] = []
    to = 0
    for low, width in blocks:
        if moves and moves[-1][0] + moves[-1][1] == low:
            moves[-1] = (moves[-1][0], moves[-1][1] + width, moves[-1][2])
        else:
            moves.append((low, width, to))
        to += width
    return moves


def _rearrange(values: np.ndarray, moves: Sequence[tuple[int, int, int]]) -> np.ndarray:
    result = np.zeros_like(values)
    for low, width, to in moves:
        block = values & np.uint64((1 << width) - 1 << low)
        result |= block << np.uint64(to - low) if to >= low else block >> np.uint64(low - to)
    return result


def _scan(table: np.ndarray, free_bits: int) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Compares each sorted value with the following ones that share its leading bits."""
    limit = np.uint64(1 << free_bits)
    for start in range(0, len(table) - 1, _CACHED_AT_ONCE):
        lefts, rights = [], []
        found = 0
        active = None
        for step in range(1, _MOST_NEIGHBOURS + 1):
            # Whole slices are quickest until most values have run out of neighbours.
            if active is None:
                ahead = table[start + step : start + step + _CACHED_AT_ONCE]
                difference = ahead ^ table[start : start + len(ahead)]
                near = start + np.flatnonzero(np.bitwise_count(difference) <= MAX_DISTANCE)
                shares = difference < limit
                if np.count_nonzero(shares) * 8 <= len(shares):
                    active = start + np.flatnonzero(shares)
            else:
                active = active[active < len(table) - step]
                difference = table[active] ^ table[active + step]
                near = active[np.bitwise_count(difference) <= MAX_DISTANCE]
                active = active[difference < limit]
            lefts.append(near)
            rights.append(near + step)
            found += len(near)
            whole = active is not None and not len(active)
            if whole or found > _MOST_PAIRS_IN_A_PART:
                break
        yield np.concatenate(lefts), np.concatenate(rights), whole
