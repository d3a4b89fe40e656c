import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.plan.sharding import assign_shards
from tests.beam_jobs.plan.made_rows import TRAIN_ONLY, classes_of, clip, plan, told


def assigned(count, shards, classes, spread, most_copies, seed):
    """Checks the promises about counts, and returns each shard's bytes over their mean."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, classes, count).astype(np.int32)
    sizes = rng.lognormal(9, spread, count).astype(np.int32) + 1
    records = rng.integers(1, most_copies + 1, count).astype(np.int32)
    keys = rng.integers(0, 2**64, count, np.uint64)
    example, number, filled = assign_shards(keys, labels, sizes, records, shards, seed)
    assert sorted(zip(example.tolist(), number.tolist(), strict=True)) == [
        (i, n) for i, total in enumerate(records.tolist()) for n in range(total)
    ]
    shard = np.repeat(np.arange(shards), filled)
    assert np.ptp(filled) <= 1
    for subject in (labels[example] + 1, example):
        counts = np.zeros((subject.max() + 1, shards), int)
        np.add.at(counts, (subject, shard), 1)
        assert np.ptp(counts, axis=1).max() <= 1
    loads = np.bincount(shard, sizes[example], shards)
    return loads / loads.mean()


@given(
    st.integers(1, 500),
    st.integers(1, 12),
    st.sampled_from([0, 3, 400]),
    st.sampled_from([0, 0.5, 2]),
    st.sampled_from([1, 3, 20]),
    st.integers(0, 99),
)
def test_counts_stay_within_one(count, shards, classes, spread, most_copies, seed):
    assert len(assigned(count, shards, classes, spread, most_copies, seed)) == shards


@pytest.mark.parametrize("classes", [0, 10, 300, 10_000])
@pytest.mark.parametrize(("spread", "most_copies"), [(0.5, 1), (1.3, 1), (1.0, 4)])
@pytest.mark.parametrize("shards", [2, 32])
def test_bytes_are_within_five_percent_with_200_records(classes, spread, most_copies, shards):
    count = 200 * shards * 2 // (most_copies + 1) + 20
    assert abs(assigned(count, shards, classes, spread, most_copies, 0) - 1).max() < 0.05


def test_copies_meet_in_a_batch_no_more_often_than_in_a_uniform_shuffle():
    records = plan(classes_of(a=200, b=40), split=TRAIN_ONLY, augment={"copies": 9}).records
    side_by_side = records.row[np.lexsort((records.shard, records.position))]
    uniform = (32 * 31 / 2) * 9 / 2399
    for stream in (side_by_side, records.row):
        batches = stream.reshape(-1, 32)
        pairs = ((batches[:, :, None] == batches[:, None, :]).sum() - batches.size) / 2
        assert pairs / len(batches) < 0.5 * uniform


def test_order_within_a_shard_follows_neither_class_nor_size_nor_copy():
    rows = [clip(f"{i}", str(i // 1000), length=100 + i) for i in range(2000)]
    records = plan(rows, split=TRAIN_ONLY, augment={"copies": 1}, shards={"count": 1}).records
    for values in (records.row, records.copy):
        assert abs(np.corrcoef(values, records.position)[0, 1]) < 0.06


@pytest.mark.parametrize(
    ("count", "recipe", "expected"),
    [
        (600, {"split": TRAIN_ONLY, "shards": {"count": 6}}, [100] * 6),
        (200, {"shards": {"count": 16}}, [10] * 20),
        (100, {}, [10] * 10),
        (5, {}, [1] * 5),
        (200, {"shards": {"size_mb": 0.011}}, [10] * 20),
    ],
)
def test_shard_counts_follow_the_recipe(count, recipe, expected):
    assert [shard.examples for shard in plan(classes_of(a=count), **recipe).shards] == expected


def test_more_shards_than_records_leaves_none_empty():
    result = plan(classes_of(a=10), shards={"count": 50})
    assert [shard.examples for shard in result.shards] == [1] * 10
    assert "only 8 records" in told(result.notices, "shard_count")
