"""Random numbers and permutations that are looked up by position, and so have no state to save."""

import hashlib

import numpy as np

_ROUNDS = 8
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_27, _30, _31, _40 = map(np.uint64, (27, 30, 31, 40))


def derive_key(*parts: int | str) -> int:
    """62 bits that depend on every part, the same in every process."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 2


def scramble(keys: np.ndarray | int, values: np.ndarray) -> np.ndarray:
    """Output number `values` of the SplitMix64 generators seeded with `keys`."""
    mixed = values.astype(np.uint64, copy=False) * _ODD + np.asarray(keys, np.uint64)
    mixed = (mixed ^ (mixed >> _30)) * _FIRST
    mixed = (mixed ^ (mixed >> _27)) * _SECOND
    return mixed ^ (mixed >> _31)


def uniform_draws(key: int, positions: np.ndarray, count: int) -> np.ndarray:
    """float32 [positions, count] in [0, 1)."""
    bits = scramble(key, positions[:, None] * count + np.arange(count)) >> _40
    return bits.astype(np.float32) / np.float32(1 << 24)


def permute(positions: np.ndarray, sizes: np.ndarray | int, keys: np.ndarray | int) -> np.ndarray:
    """Where `positions` go in the permutations of range(size) that the keys select.

    A Feistel network permutes the smallest square that holds the range. The few values that land
    outside the range go through it again until they are inside, which keeps it a bijection.
    """
    values = positions.astype(np.uint64)
    sizes = np.broadcast_to(np.asarray(sizes, np.uint64), values.shape)
    keys = np.broadcast_to(np.asarray(keys, np.uint64), values.shape)
    sides = np.sqrt(sizes).astype(np.uint64) + np.uint64(1)
    round_keys = scramble(keys, np.arange(1, _ROUNDS + 1)[:, None])
    pending = np.arange(len(values))
    while len(pending):
        side = sides[pending]
        left, right = np.divmod(values[pending], side)
        for round_key in round_keys[:, pending]:
            left, right = right, (left + scramble(round_key, right) % side) % side
        values[pending] = left * side + right
        pending = pending[values[pending] >= sizes[pending]]
    return values.astype(np.int64)
