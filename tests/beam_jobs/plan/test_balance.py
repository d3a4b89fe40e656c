from collections import Counter

import numpy as np
import pytest

from beam_jobs.errors import UsageError
from beam_jobs.plan import plan_dataset
from beam_jobs.recipe import Recipe
from tests.beam_jobs.plan.made_rows import (
    TRAIN_ONLY,
    classes_of,
    clip,
    photo,
    plan,
    record_counts,
    table,
    told,
    windows,
)

LISTED = {"a": 0.4, "b": 0.3, "c": 0.2, "d": 0.1}


@pytest.fixture(scope="module")
def long_tail():
    return table(classes_of(a=10_000, b=1000, c=100, d=10))


@pytest.mark.parametrize(
    ("strategy", "target", "expected"),
    [
        ("oversample", "uniform", [10_000] * 4),
        ("oversample", 0.5, [10_000, 3162, 1000, 316]),
        ("oversample", LISTED, [10_000, 7500, 5000, 2500]),
        ("oversample", 1.0, [10_000, 1000, 100, 10]),
        ("undersample", "uniform", [10] * 4),
        ("undersample", 0.5, [316, 100, 32, 10]),
        ("undersample", LISTED, [40, 30, 20, 10]),
    ],
)
def test_targets_are_reached_exactly_and_evenly(long_tail, strategy, target, expected):
    balance = {"strategy": strategy, "target": target, "max_copies": 1000}
    result = plan_dataset(long_tail, Recipe(split=TRAIN_ONLY, balance=balance))
    assert record_counts(result, "train") == dict(zip("abcd", expected, strict=True))
    uses = np.bincount(result.records.row, minlength=long_tail.num_rows)
    assert all(np.ptp(uses[result.label_ids == id_]) <= 1 for id_ in range(4))
    assert result.counts["undersampled"] == np.count_nonzero(uses == 0)
    assert not told(result.notices, "max_copies")


def test_max_copies_binds_with_a_warning(long_tail):
    result = plan_dataset(long_tail, Recipe(split=TRAIN_ONLY, balance={"strategy": "oversample"}))
    assert record_counts(result, "train") == {"a": 10_000, "b": 10_000, "c": 10_000, "d": 1000}
    assert "'d' (1,000 of 10,000). Raise it to 1000" in told(result.notices, "max_copies")


@pytest.mark.parametrize("strategy", ["oversample", "undersample"])
def test_held_out_and_unlabelled_examples_are_untouched(strategy):
    rows = classes_of(a=100, b=20) + [clip(f"{i}") for i in range(10)]
    plain, balanced = plan(rows), plan(rows, balance={"strategy": strategy})
    assert (plain.split_ids == balanced.source_split_ids).all()
    for split in ("validation", "test"):
        assert record_counts(balanced, split) == {"a": 10, "b": 2, None: 1}
    each = 80 if strategy == "oversample" else 16
    assert record_counts(balanced, "train") == {"a": each, "b": each, None: 8}


def test_a_recording_is_undersampled_only_if_it_loses_every_window():
    rows = windows("long", range(1, 11), "a") + classes_of(b=3)
    result = plan(rows, split=TRAIN_ONLY, balance={"strategy": "undersample"})
    assert record_counts(result, "train") == {"a": 3, "b": 3}
    assert result.counts["kept"] == 4


@pytest.mark.parametrize(
    ("row", "target", "message"),
    [
        (photo("1", mask_ids=[0]), "uniform", "masks.*median_frequency"),
        (clip("1"), "uniform", "needs labels"),
        (clip("1", "cat"), {"cta": 1}, "Did you mean 'cat'"),
    ],
)
def test_what_cannot_be_rebalanced_is_refused(row, target, message):
    with pytest.raises(UsageError, match=message):
        plan([row], split=TRAIN_ONLY, balance={"strategy": "oversample", "target": target})


def test_a_listed_target_must_name_every_class():
    with pytest.raises(UsageError, match="no share to 'b'"):
        plan(classes_of(a=5, b=5), balance={"strategy": "undersample", "target": {"a": 1}})


@pytest.mark.parametrize(
    ("augment", "expected"),
    [
        ({"copies": 2}, [(0, 0, False), (1, 1, False), (2, 2, False)]),
        ({"copies": 2, "keep_original": False}, [(1, 1, False), (2, 2, False)]),
        ({"mirror": True}, [(0, 0, False), (1, 0, True)]),
        ({"copies": 1, "keep_original": False, "mirror": True}, [(2, 1, False), (3, 1, True)]),
    ],
)
def test_copies_are_numbered_in_train_only(augment, expected):
    result = plan([photo(f"{i}") for i in range(10)], augment=augment)
    records = result.records
    for row, split in enumerate(result.split_ids):
        own = records.row == row
        found = zip(records.copy[own], records.draw[own], records.mirrored[own], strict=True)
        assert sorted(found) == (expected if split == 0 else [(0, 0, False)])


def test_oversampled_and_augmented_classes_stay_equal_with_one_original_each():
    recipe = {"balance": {"strategy": "oversample"}, "augment": {"copies": 2}}
    result = plan(classes_of(a=10, b=3), split=TRAIN_ONLY, **recipe)
    assert record_counts(result, "train") == {"a": 30, "b": 30}
    assert Counter(result.records.row[result.records.draw == 0]) == Counter(range(13))
