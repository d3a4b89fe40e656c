"""Sorting by small keys, and work on runs of equal values."""

import numpy as np

_SIEVE_BITS = 20


def order_by(major: np.ndarray, minor: np.ndarray | None = None) -> np.ndarray:
    """The stable order by `major`, then by `minor`. Both are integers in [0, 2**32).

    Sorting keys with their position packed in is several times faster than `argsort` or `lexsort`.
    """
    if minor is not None:
        order = order_by(minor)
        return order[order_by(major[order])]
    packed = major.astype(np.uint64)
    packed <<= np.uint64(32)
    packed |= np.arange(len(major), dtype=np.uint32)
    packed.sort()
    return packed.astype(np.int32)


def opens_run(*columns: np.ndarray) -> np.ndarray:
    """True for each item that differs from the one before it in some column."""
    opens = np.zeros(len(columns[0]), bool)
    opens[:1] = True
    for column in columns:
        opens[1:] |= column[1:] != column[:-1]
    return opens


def find_runs(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of equal items starts, and how long it is."""
    starts = np.flatnonzero(opens_run(*columns))
    return starts, np.diff(starts, append=len(columns[0]))


def count_distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, ascending, and their counts. Faster than `np.unique` on integers."""
    values = np.sort(values)
    starts, sizes = find_runs(values)
    return values[starts], sizes


def count_up(sizes: np.ndarray) -> np.ndarray:
    """0 to size - 1 for each size, end to end: [2, 3] gives [0, 1, 0, 1, 2]."""
    places = np.arange(sizes.sum(), dtype=np.int32)
    places -= np.repeat((np.cumsum(sizes) - sizes).astype(np.int32), sizes)
    return places


def spans(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """start to start + size - 1 for each pair, end to end."""
    return np.repeat(starts, sizes) + count_up(sizes)


def repeated(keys: np.ndarray) -> np.ndarray:
    """The positions, ascending, of the hashes that occur more than once."""
    ordered = np.sort(keys)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    return positions_of(keys, twice)


def positions_of(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The positions, ascending, of the hashes that are among the ascending `wanted`."""
    if not len(wanted):
        return np.empty(0, np.int64)
    # A sieve on the low bits leaves few keys to be searched for.
    low_bits = np.uint32((1 << _SIEVE_BITS) - 1)
    sieve = np.zeros(1 << _SIEVE_BITS, bool)
    sieve[wanted.astype(np.uint32) & low_bits] = True
    suspects = np.flatnonzero(sieve[keys.astype(np.uint32) & low_bits])
    place = np.searchsorted(wanted, keys[suspects]).clip(max=len(wanted) - 1)
    return suspects[wanted[place] == keys[suspects]]


def components(count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each of `count` items, the lowest item that links from `left` to `right` join it to."""
    root = np.arange(count, dtype=np.int32)
    linked = count_distinct(np.concatenate([left, right]))[0]
    while len(left):
        np.minimum.at(root, np.maximum(left, right), np.minimum(left, right).astype(np.int32))
        while (root[linked] != (above := root[root[linked]])).any():
            root[linked] = above
        left, right = root[left], root[right]
        apart = left != right
        left, right = left[apart], right[apart]
    return root
