"""The permutation and the balanced sampler."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from readers.order.balance import BalancedSampler
from readers.order.permutation import derive_key, permute


def test_the_permutation_is_a_bijection_around_powers_of_two_and_squares():
    sizes = {2**power + step for power in range(1, 18) for step in (-1, 0, 1)} | set(range(1, 50))
    for size in sizes:
        found = permute(np.arange(size), size, derive_key(size))
        np.testing.assert_array_equal(np.sort(found), np.arange(size))


@pytest.mark.parametrize("size", [3, 10, 31])
def test_every_pair_of_values_is_as_likely_to_come_first(size):
    keys = np.array([derive_key(size, n) for n in range(20_000)])
    first, second = (permute(np.full(len(keys), place), size, keys) for place in (0, 1))
    counts = np.bincount(first * size + second, minlength=size**2).reshape(size, size)
    assert chisquare(counts[~np.eye(size, dtype=bool)]).pvalue > 1e-4


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 1000)), min_size=1, max_size=12),
    st.integers(1, 100),
    st.sampled_from([0, 10**6, 2**32 - 20]),
)
def test_each_batch_is_the_target_rounded_and_the_run_stays_near_it(classes, batch_size, start):
    counts, wanted = np.array(classes).T
    labels, shares = np.repeat(np.arange(-1, len(counts)), [2, *counts]), wanted / wanted.sum()
    sampler = BalancedSampler(labels, shares, batch_size, seed=3, shuffle=True)
    batches = [sampler.batch(step) for step in range(start, start + 40)]
    found = np.array([np.bincount(labels[batch], minlength=len(counts)) for batch in batches])
    assert (found.sum(axis=1) == batch_size).all()
    assert (abs(found - shares * batch_size) < 1).all()
    assert (abs(found.sum(axis=0) - 40 * shares * batch_size) < 5).all()


@given(st.integers(2, 9), st.integers(1, 20), st.integers(1, 4), st.integers(0, 99))
def test_each_hosts_slice_of_a_uniform_batch_is_balanced(classes, batch_size, hosts, step):
    labels, shares = np.arange(30) % classes, np.full(classes, 1 / classes)
    batch = BalancedSampler(labels, shares, batch_size * hosts, 0, True).batch(step)
    for part in labels[batch].reshape(hosts, batch_size):
        assert np.ptp(np.bincount(part, minlength=classes)) <= 1
