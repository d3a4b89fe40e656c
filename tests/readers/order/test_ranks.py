"""Any number of ranks share an epoch, and take it over from any other number."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers import OptionError
from readers.options import Options
from readers.order.durations import DurationSchedule
from readers.order.ranks import BatchShares, RecordShares
from readers.order.schedule import Schedule

EPOCH = 3


def schedule_of(count, batch_size, **options):
    class Request:
        members, manifest = None, {"classes": ["a", "b"]}

    Request.options = Options(shuffle=True, **options)
    index = np.zeros(count, [("label", int), ("length", int)])
    index["label"], index["length"] = np.arange(count) % 5 == 0, np.arange(count) * 7 % 11
    return Schedule(Request, batch_size, index)


def take(ranks, steps):
    """Each valid record, with its draw, step by step and rank by rank."""
    assert len({shares.steps for shares in ranks}) == 1
    seen = []
    for picks in (shares.picks(EPOCH, step) for step in range(steps) for shares in ranks):
        assert len(picks.numbers)
        draws = picks.draws("crop", 0, 1)[: picks.valid, 0]
        seen += zip(picks.numbers[: picks.valid].tolist(), draws.tolist(), strict=True)
    return seen


layouts = st.tuples(st.integers(2, 5), st.integers(1, 4))
orders = st.sampled_from([{}, {"balance": "uniform"}, {"buckets": True}])


@given(st.integers(20, 70), layouts, st.sampled_from(["drop", "pad"]), orders)
def test_an_unbroken_epoch_is_that_of_the_hosts_of_batches(count, layout, remainder, order):
    (size, hosts), options = layout, order | {"remainder": remainder}
    whole = schedule_of(count, size * hosts, **options)
    for host in range(hosts):
        own = schedule_of(count, size, host=(host, hosts), **options)
        shares = RecordShares(whole, size, (host, hosts), remainder, 0)
        assert shares.steps == own.steps_per_epoch
        for step in range(shares.steps):
            expected = own.picks(EPOCH * shares.steps + step)
            np.testing.assert_equal(vars(shares.picks(EPOCH, step)), vars(expected))


@given(
    st.integers(20, 70),
    st.lists(st.tuples(layouts, st.integers(0, 4)), min_size=1, max_size=3),
    layouts,
    st.sampled_from(["keep", "drop", "pad"]),
    orders,
)
def test_records_and_draws_do_not_depend_on_who_takes_over(count, runs, last, remainder, order):
    stride = int(np.prod(runs[0][0]))
    schedule = schedule_of(count, stride, remainder=remainder, **order)
    alone = RecordShares(schedule, stride, (0, 1), remainder, 0)
    expected, seen, taken = take([alone], alone.steps), [], 0
    if not order.get("balance") and remainder != "drop":
        assert sorted(number for number, _ in expected) == list(range(count))
    for (size, hosts), steps in [*runs, (last, count)]:
        ranks = [RecordShares(schedule, size, (n, hosts), remainder, taken) for n in range(hosts)]
        seen += take(ranks, min(steps, ranks[0].steps))
        taken = ranks[0].taken(steps)
    assert seen == expected[: len(seen)]
    assert len(expected) - len(seen) < (20 if remainder == "drop" else 1)


def test_the_last_two_steps_share_their_records_where_a_rank_would_get_none():
    ranks = [RecordShares(schedule_of(25, 12), 4, (n, 3), "keep", 0) for n in range(3)]
    sizes = [[len(shares.picks(0, step).numbers) for shares in ranks] for step in range(3)]
    assert sizes == [[4, 4, 4], [3, 2, 2], [2, 2, 2]]
    resumed = RecordShares(schedule_of(25, 12), 4, (1, 3), "keep", ranks[1].taken(2))
    np.testing.assert_equal(vars(resumed.picks(0, 0)), vars(ranks[1].picks(0, 2)))
    with pytest.raises(OptionError, match="25 examples cannot give 3 ranks equal steps"):
        RecordShares(schedule_of(25, 3), 1, (0, 3), "keep", 0)


@given(st.integers(30, 80), st.integers(1, 4), st.integers(0, 5), st.integers(1, 4))
def test_batches_by_duration_are_taken_over_with_every_clip_once(count, hosts, steps, later):
    lengths = np.random.default_rng(count).integers(50, 100, count)
    options = Options(shuffle=True, batch_seconds=6, host=(0, hosts), remainder="pad")
    schedule = DurationSchedule(options, lengths, 100)
    first = [BatchShares(schedule, (n, hosts), "pad", 0) for n in range(hosts)]
    then = [BatchShares(schedule, (n, later), "pad", first[0].taken(steps)) for n in range(later)]
    seen = take(first, min(steps, first[0].steps)) + take(then, then[0].steps)
    assert Counter(seen) == Counter(take(first, first[0].steps))
    assert sorted(number for number, _ in seen) == list(range(count))
