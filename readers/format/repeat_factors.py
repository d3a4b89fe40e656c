"""How often to use an example that has several classes, for the builder and the reader.

This is repeat factor sampling, from LVIS (Gupta et al., 2019): a class in a share f of the examples
has the factor max(1, sqrt(t / f)), and an example takes the largest among its classes. LVIS's fixed
t of 0.001 does nothing to a set of under 1,000 examples, so t is the classes' mean share,
which on LVIS is of the same order.
"""

import numpy as np


def class_factors(counts: np.ndarray, target: str | float | np.ndarray) -> np.ndarray:
    """Each class's factor, given how many examples have it. 0 without examples or without a share.

    "uniform" is LVIS's rule: classes that occur together cannot be made equally common, and trying
    multiplies the whole set. For a power of the counts, or each class's share, the factors would
    bring classes that never occur together to those shares, and the least of them is 1.
    """
    sizes, present = np.maximum(counts, 1).astype(float), counts > 0
    if isinstance(target, str):
        return present * np.maximum(np.sqrt(counts.sum() / max(present.sum(), 1) / sizes), 1)
    wanted = present * (
        target / sizes if isinstance(target, np.ndarray) else sizes ** (target - 1.0)
    )
    return wanted / wanted[wanted > 0].min(initial=np.inf)


def repeat_factors(
    owners: np.ndarray, ids: np.ndarray, examples: int, target: str | float | np.ndarray
) -> np.ndarray:
    """Each example's factor, where example `owners[i]` has class `ids[i]`. With no class it is 1.

    A pair may be given many times, as for each box, and counts once.
    """
    pairs = np.sort(owners.astype(np.int64) << 32 | ids)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    owners, ids = pairs >> 32, pairs & 0xFFFFFFFF
    counts = np.bincount(ids, minlength=len(target) if isinstance(target, np.ndarray) else 0)
    factors = np.ones(examples)
    factors[owners] = 0
    np.maximum.at(factors, owners, class_factors(counts, target)[ids])
    return factors
