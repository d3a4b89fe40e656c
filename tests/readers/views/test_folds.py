import functools
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readers import OptionError, open_dataset
from readers.order import folds
from readers.order.folds import assign_folds
from tests import servers
from tests.readers import samples
from tests.readers.samples import joined, label_of


def column(view, split, name="n"):
    return joined(view.batches(split, 500, features=name, shuffle=False), name).tolist()


def build(extra, recipe, count=24):
    def rows(folder):
        return [row | extra(row["n"]) for row in samples._clip_rows(folder, count, 1600)]

    columns = {"keep": {"n": "int"}} | recipe.get("columns", {})
    return samples.build_rows("folds", rows, recipe | {"columns": columns})


@functools.cache
def speakers():
    """Eight speakers of three clips, oversampled and augmented."""
    recipe = {
        "columns": {"group": "speaker", "keep": {"n": "int", "room": "string"}},
        "balance": {"strategy": "oversample"},
        "augment": {"copies": 1, "ops": [{"op": "gain", "db": [-20, -10]}]},
        "split": samples.ALL_TRAIN,
    }
    return build(lambda n: {"speaker": f"s{n // 3}", "room": f"r{n % 4}"}, recipe)


def test_folds_divide_train_by_class_and_leave_the_other_splits():
    data, scored = samples.clips(), []
    for index in range(5):
        train, held = data.fold(5, index)
        assert (train.splits, held.splits) == (["train", "test"], ["validation"])
        assert (held.class_counts(), train.class_counts()) == ([5, 2, 1], [20, 8, 4])
        assert sorted(column(train, "train") + column(held, "validation")) == list(range(40))
        assert column(train, "test") == column(data, "test")
        scored += column(held, "train")
    assert sorted(scored) == list(range(40))
    assert column(data.fold(5, 4, seed=1)[1], "validation") != column(held, "validation")


def test_groups_stay_whole_and_only_originals_are_scored_or_fitted():
    data, scored = speakers(), []
    stored = Counter(column(data, "train"))
    for index in range(4):
        train, held = data.fold(4, index)
        numbers = column(held, "validation")
        assert set(Counter(n // 3 for n in numbers).values()) == {3}
        assert set(column(held, "validation", "copy")) == {0}
        assert Counter(column(train, "train")) == {n: stored[n] for n in stored.keys() - numbers}
        scored += numbers
    assert sorted(scored) == list(range(24))
    raw = np.concatenate([samples.samples_of(n, 1600) for n in stored.keys() - numbers]) / 32768
    for part in (train, held, held.where(label="cat")):
        fitted = part.manifest["normalization"]["audio"]
        assert fitted["mean"] + fitted["std"] == pytest.approx([raw.mean(), raw.std()])


def test_without_arrow_the_groups_come_from_a_kept_column(monkeypatch, tmp_path):
    data, plain = open_dataset(speakers().root), open_dataset(samples.clips().root)
    monkeypatch.setenv("SHARDWRIGHT_COLUMNS", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(OptionError, match="pip install pyarrow"):
        data.fold(4, 0)
    assert len(set(column(data.fold(4, 0, group="room")[1], "validation", "room"))) == 1
    assert plain.fold(4, 0)[1].num_examples() == 10


def test_windows_and_inputs_with_one_pair_stay_together():
    recipe = {
        "columns": {"pair": "clean"},
        "audio": {"window_s": 0.05},
        "split": samples.ALL_TRAIN,
    }
    data = build(lambda n: {"clean": f"{n // 2 * 2}.wav"}, recipe, count=12)
    for index in range(3):
        numbers = column(data.fold(3, index)[1], "validation")
        assert list(Counter(n // 2 for n in numbers).values()) == [4, 4]


def test_numbered_splits_are_the_folds():
    data = build(lambda n: {"split": f"fold{n % 12 + 1}" if n < 22 else "test"}, {})
    train, held = data.fold(12, 1)
    assert sorted(column(held, "validation")) == [1, 13]
    assert sorted(column(train, "train")) == [n for n in range(22) if n % 12 != 1]
    assert train.splits == ["train", "test"]
    assert column(data.where(label="cat").fold(12, 1)[1], "validation") == [1]
    with pytest.raises(OptionError, match=r"call fold\(12, index\)"):
        data.fold(5, 0)
    assert data.fold(2, 0, group=False)[1].num_examples() == 11


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((1, 0), {}, "2 or more"),
        ((4, 4), {}, "from 0 to 3"),
        ((9, 0), {}, "there are 8"),
        ((2, 0), {"group": "rom"}, "Did you mean 'room'"),
    ],
)
def test_a_mistake_is_explained(arguments, options, message):
    with pytest.raises(OptionError, match=message):
        speakers().fold(*arguments, **options)


@given(st.lists(st.integers(0, 5), min_size=7, max_size=80), st.integers(2, 7))
def test_single_examples_are_even_to_within_one(labels, count):
    labels, each = np.array(labels), np.arange(len(labels))
    found = assign_folds(each * 7919, each, each, labels, count, 0)
    for chosen in [found, *(found[labels == label] for label in set(labels))]:
        assert np.ptp(np.bincount(chosen, minlength=count)) <= 1


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3)), min_size=7, max_size=60))
def test_no_fold_is_empty_where_there_are_as_many_groups(rows):
    groups, labels = np.array(rows).T
    keys, groups = np.unique(groups, return_inverse=True)
    found = assign_folds(keys, groups, np.arange(len(rows)), labels, len(keys), 0)
    assert sorted(found) == list(range(len(keys)))


@pytest.mark.parametrize("placed_singly", [4096, 100])
def test_skewed_groups_give_each_fold_its_share_of_each_class(placed_singly, monkeypatch):
    monkeypatch.setattr(folds, "_PLACED_SINGLY", placed_singly)
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(400), rng.geometric(0.1, 400))
    labels = np.array([label_of(n) for n in groups + rng.integers(0, 2, len(groups))])
    found = assign_folds(np.arange(400), groups, np.arange(len(groups)), labels, 5, 0)[groups]
    for label in range(3):
        shares = np.bincount(found[labels == label]) / np.count_nonzero(labels == label)
        assert shares == pytest.approx([0.2] * 5, abs=0.03)


def test_a_dataset_in_a_store_has_the_same_folds(url):
    local = speakers()
    stored = open_dataset(servers.upload(local.root, url))
    for near, far in zip(local.fold(4, 1), stored.fold(4, 1), strict=True):
        assert column(far, "train", "id") == column(near, "train", "id")
        assert far.manifest["normalization"] == near.manifest["normalization"]
