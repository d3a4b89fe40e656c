"""Which records share a request."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from readers.arrays.remote import _MAX_GAP_BYTES, plan_requests


def plan(spans, request_bytes=1 << 20):
    """Of (shard, start, stop)."""
    return plan_requests(*np.array(spans, np.int64).T, request_bytes).tolist()


def test_neighbours_share_a_request_but_not_across_shards():
    assert plan([(0, 0, 10), (0, 10, 30), (1, 30, 40)]) == [0, 2]
    assert plan([(0, 5, 10)]) == [0]


def test_a_record_that_is_wanted_twice_is_fetched_once():
    assert plan([(0, 0, 10), (0, 0, 10), (0, 10, 20)]) == [0]


def test_the_smallest_gaps_are_read_through_first():
    assert plan([(0, 0, 10), (0, 35, 45), (0, 65, 75)]) == [0, 1]


def test_a_long_run_is_cut_into_requests():
    assert plan([(0, at, at + 10) for at in range(0, 100, 10)], 40) == [0, 4, 8]


@st.composite
def wanted_spans(draw):
    """Some records of three shards in stored order, with repeats, as `balance` gives them."""
    sizes = draw(st.lists(st.integers(16, 400_000), min_size=1, max_size=30))
    stops = np.cumsum(sizes).tolist()
    spans = [(n, b - size, b) for n in range(3) for size, b in zip(sizes, stops, strict=True)]
    return sorted(draw(st.lists(st.sampled_from(spans), min_size=1, max_size=60)))


@given(wanted_spans(), st.integers(0, 2 << 20))
def test_requests_cover_every_span_and_are_bounded(spans, request_bytes):
    firsts = plan(spans, request_bytes)
    assert firsts[0] == 0 and firsts == sorted(set(firsts))
    fetched = 0
    for run in np.split(np.array(spans), firsts[1:]):
        shards, starts, stops = run.T
        assert len(set(shards)) == 1
        assert (starts[1:] - stops[:-1] <= _MAX_GAP_BYTES).all()
        assert starts[-1] - starts[0] < max(1, request_bytes)
        fetched += stops[-1] - starts[0]
    assert fetched <= 2 * sum(stop - start for _, start, stop in spans)
