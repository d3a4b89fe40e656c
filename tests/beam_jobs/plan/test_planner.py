"""What every plan promises, whatever the rows."""

import subprocess
import sys
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_jobs.dataset.statistics import describe
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.plan.records import make_unique
from beam_jobs.recipe import Recipe
from tests.beam_jobs.plan.made_rows import (
    TRAIN_ONLY,
    by_source,
    classes_of,
    clip,
    photo,
    plan,
    skipped,
    table,
    told,
    windows,
)


@st.composite
def inputs(draw):
    """Lists of rows. Names repeat, and so does content."""
    groups = st.none() if draw(st.booleans()) else st.none() | st.integers(0, 9).map(str)
    found = []
    for i in range(draw(st.integers(1, 60))):
        name = f"{draw(st.sampled_from([i, i, i, 0]))}.wav"
        label = draw(st.sampled_from(["a", "a", "a", "b", "b", "c", None]))
        content = draw(st.sampled_from([f"own {i}"] * 8 + ["x", "y", 0]))
        parts = [(content, n) if content else 0 for n in range(draw(st.sampled_from([1, 1, 1, 3])))]
        rows = windows(name, parts, label, group=draw(groups), length=draw(st.integers(1, 10**6)))
        found.append([skipped(name, "ignored")] if draw(st.integers(0, 19)) == 19 else rows)
    return found


recipes = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 3),
        "source": st.sampled_from([{}, {"duplicates": "keep"}]),
        "split": st.sampled_from([{}, TRAIN_ONLY, {"validation": 0.3, "test": 0}]),
        "balance": st.sampled_from([{}, {"strategy": "oversample"}, {"strategy": "undersample"}]),
        "augment": st.sampled_from([{}, {"copies": 2}, {"copies": 3, "keep_original": False}]),
        "shards": st.sampled_from([{}, {"size_mb": 1}])
        | st.fixed_dictionaries({"count": st.integers(1, 12)}),
    }
)


def outcome(found, recipe):
    rows = [row for one in found for row in one]
    try:
        return rows, plan(rows, **recipe)
    except BuildError as error:
        assert any(cause in str(error) for cause in ("cannot fill", "No usable", "needs labels"))
        return rows, None


def written(rows, result):
    records = result.records
    columns = (records.row, records.id, records.copy, records.shard, records.position)
    return [(rows[row], *rest) for row, *rest in zip(*(c.tolist() for c in columns), strict=True)]


@settings(max_examples=120)
@given(inputs(), recipes)
def test_a_plan_is_complete_even_and_free_of_leaks(found, recipe):
    rows, result = outcome(found, recipe)
    if result is None:
        return
    counts = dict(result.counts)
    assert counts.pop("found") == sum(counts.values()) == len(found) == result.inputs.num_rows
    assert Counter(result.inputs["status"].to_pylist()) == Counter(counts)
    sources = result.inputs["source"].to_pylist()
    assert sources == sorted(sources) == [rows[row]["source"] for row in result.input_rows]

    records = written(rows, result)
    assert len({id_ for _, id_, *_ in records}) == len(records)
    assert [(shard, position) for *_, shard, position in records] == [
        (number, position)
        for number, shard in enumerate(result.shards)
        for position in range(shard.examples)
    ]
    assert min(shard.examples for shard in result.shards) > 0
    assert set(result.records.row) == set(np.flatnonzero(result.split_ids >= 0))

    splits_of, spread = defaultdict(set), defaultdict(Counter)
    for row, _, copy, shard, _ in records:
        split = result.shards[shard].split
        assert split == "train" or copy == 0
        for key in ("group", "content_high"):
            if row[key]:
                splits_of[key, row[key]].add(split)
        for subject in ("all", row["label"], id(row)):
            spread[split, subject][shard] += 1
    assert all(len(splits) == 1 for splits in splits_of.values())
    for (split, _), by_shard in spread.items():
        each = [by_shard[n] for n, shard in enumerate(result.shards) if shard.split == split]
        assert max(each) - min(each) <= 1
    assert {label for _, label in spread if isinstance(label, str)} == {
        label for split, label in spread if split == "train" and isinstance(label, str)
    }


@given(inputs(), recipes, st.randoms(use_true_random=True))
def test_the_order_of_the_inputs_changes_nothing(found, recipe, random):
    rows, first = outcome(found, recipe)
    other_rows, second = outcome(random.sample(found, len(found)), recipe)
    assert (first is None) == (second is None)
    if first is not None:
        assert written(rows, first) == written(other_rows, second)
        assert first.inputs.equals(second.inputs)
        assert first.notices == second.notices
        assert describe(table(rows), first, Recipe(**recipe)) == describe(
            table(other_rows), second, Recipe(**recipe)
        )


def test_the_seed_changes_splits_but_not_ids():
    rows = classes_of(a=100)
    one, two = plan(rows), plan(rows, seed=1)
    assert by_source(one, "split") != by_source(two, "split")
    ids = [dict(zip(p.records.row, p.records.id, strict=True)) for p in (one, two)]
    assert ids[0] == ids[1]


def test_equal_ids_are_parted_and_others_left_alone():
    ids = np.array([5, 7, 5, 0, 0, 5, 9])
    make_unique(ids)
    assert len(set(ids)) == 7
    assert ids.min() >= 0
    assert ids[[0, 1, 3, 6]].tolist() == [5, 7, 0, 9]


def test_mixed_kinds_name_one_of_each():
    with pytest.raises(UsageError, match=r"a\.wav.*b\.jpg.*source\.kind"):
        plan([clip("a.wav"), photo("b.jpg")])


def test_nothing_usable_gives_the_reasons():
    with pytest.raises(BuildError, match=r"0\.wav: the file is empty \(and 2 more"):
        plan([skipped(f"{i}.wav") for i in range(3)])
    with pytest.raises(BuildError, match="no inputs"):
        plan([])


@pytest.mark.parametrize(
    ("good", "bad", "limit", "fails"),
    [
        (5, 10, 0.05, False),
        (200, 11, 0.05, True),
        (209, 11, 0.05, False),
        (200, 1, 0, True),
        (3, 50, 1, False),
    ],
)
def test_too_many_rejections_fail_the_build(good, bad, limit, fails):
    rows = classes_of(a=good) + [skipped(f"{i}.wav") for i in range(bad)]
    rows += [skipped(f"{i}.txt", "ignored") for i in range(100)]
    if fails:
        with pytest.raises(BuildError, match="max_rejected_fraction"):
            plan(rows, source={"max_rejected_fraction": limit})
    else:
        result = plan(rows, source={"max_rejected_fraction": limit})
        assert f"{bad} of {good + bad} inputs" in told(result.notices, "rejected")


def test_planning_imports_no_heavy_library(tmp_path):
    rows = table([photo(f"{i}", "ab"[i % 2], group=str(i // 4), phash=i) for i in range(40)] * 2)
    with pa.ipc.new_file(tmp_path / "rows", rows.schema) as writer:
        writer.write(rows)
    code = """
import sys, pyarrow as pa
from beam_jobs.dataset.statistics import describe
from beam_jobs.plan import plan_dataset
from beam_jobs.recipe import Recipe
rows = pa.ipc.open_file(sys.argv[1]).read_all()
plan = plan_dataset(rows, Recipe())
describe(rows, plan, Recipe()), plan.inputs
print({"scipy", "sklearn", "apache_beam"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "rows"], text=True)
    assert printed.strip() == "set()"
