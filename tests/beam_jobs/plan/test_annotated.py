"""Boxes, events, pairs and deep images, from made rows to the figures that are shown."""

import random
from collections import Counter

import numpy as np
import pytest

from beam_jobs.dataset.statistics import describe, recount
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.plan import Previous, plan_dataset
from beam_jobs.recipe import Recipe
from scripts.benchmarks.planning import against_random, coco_boxes, long_tail
from tests.beam_jobs.plan.made_rows import (
    BOXES,
    EVENTS,
    TRAIN_ONLY,
    boxed,
    by_source,
    clip,
    photo,
    plan,
    recording,
    table,
    told,
)

PAIRS = {"columns": {"pair": "clean/{stem}.wav"}}
OVERSAMPLE = {"strategy": "oversample"}


def described(rows, **keys):
    rows, recipe = table(rows), Recipe(**keys)
    return describe(rows, plan_dataset(rows, recipe), recipe)


def uses(result, rows):
    return Counter(rows[row]["source"] + rows[row]["fragment"] for row in result.records.row)


def test_declared_classes_stay_and_a_background_is_no_cause_for_warning():
    rows = [boxed("1", "bab", label="JPEGImages"), boxed("2", "")]
    result = plan_dataset(table(rows), Recipe(split=TRAIN_ONLY, **BOXES), declared=["z", "b"])
    assert (result.task, result.classes) == ("boxes", ["z", "b", "a"])
    assert result.annotation_ids.to_pylist() == [[1, 2, 1], []]
    assert result.labels_ids.to_pylist() == [[1, 2], []]
    assert result.label_ids.tolist() == [-1, -1]
    assert not told(result.notices, "unlabelled")


@pytest.mark.parametrize("share", [None, 0, 0.2])
def test_a_source_with_only_train_is_told_how_to_get_validation(share):
    rows = [clip(f"{n}.wav", label="a", split="train") for n in range(10)]
    result = plan(rows, split={} if share is None else {"validation": share})
    assert ("split.validation=0.1" in told(result.notices, "no_validation")) == (share is None)


def test_a_dataset_of_backgrounds_is_planned_and_described_with_a_warning():
    rows = [boxed(str(i), "") for i in range(10)]
    assert "No box is left" in told(plan(rows, **BOXES).notices, "unlabelled")
    assert described(rows, **BOXES)["splits"]["train"]["backgrounds"] == 8


@pytest.mark.parametrize(("split", "level"), [("train", "warning"), ("test", "note")])
def test_an_input_that_nobody_annotated_is_told_of(split, level):
    result = plan([boxed("1", "a", split="train"), photo("2", split=split)], **BOXES)
    [notice] = [notice for notice in result.notices if notice.topic == "unlabelled"]
    assert (notice.level, "such as 2" in notice.message) == (level, True)


def test_an_unlisted_class_in_any_window_rejects_the_recording():
    rows = [*recording("1", ["a", ""]), *recording("2", ["a", "x"])]
    result = plan(rows, source={"classes": ["a"]}, split=TRAIN_ONLY, **EVENTS)
    assert by_source(result, "reason")["2"] == "its event of class 'x' is not in source.classes"


def test_boxes_beside_a_mask_take_its_ids():
    rows = [boxed("1", "bb", mask_ids=[0, 2], mask_pixels=[9, 1])]
    keys = {"source": {"classes": ["background", "a", "b"]}, "split": TRAIN_ONLY, **BOXES}
    result = plan(rows, **keys)
    assert (result.task, result.annotation_ids.to_pylist()) == ("mask", [[2, 2]])
    train = described(rows, **keys)["splits"]["train"]
    assert (train["pixel_counts"], train["annotation_counts"]) == ([9, 0, 1], [0, 0, 2])
    with pytest.raises(UsageError, match=r"source\.classes"):
        plan(rows, **BOXES)


def test_each_window_has_its_own_labels_and_the_input_has_all():
    rows = [*recording("1", ["", "ba", "c"]), *recording("2", ["", ""])]
    result = plan(rows, split=TRAIN_ONLY, **EVENTS)
    assert result.task == "labels"
    assert result.labels_ids.to_pylist() == [[], [0, 1], [2], [], []]
    assert by_source(result, "labels") == {"1": ["a", "b", "c"], "2": []}


def test_equal_content_is_a_conflict_if_its_boxes_or_later_events_differ():
    rows = [
        *(boxed(name, "a", content="x") for name in "12"),
        *(boxed(name, "a", content="y", mask_hash=int(name)) for name in "34"),
    ]
    result = plan(rows, split=TRAIN_ONLY, **BOXES)
    assert list(by_source(result, "status").values()) == ["kept", "duplicate", *["conflict"] * 2]
    assert by_source(result, "reason")["3"] == "same content as 4, which has other boxes"

    # Two rows of one file, which plain labels would merge.
    rows = [*recording("1", ["a", "b"]), *recording("1", ["a", "c"]), *recording("2", ["a"])]
    assert plan(rows, split=TRAIN_ONLY, **EVENTS).counts["conflict"] == 2


def test_rare_classes_come_nearer_their_share_than_at_random():
    ours, at_random = against_random(1000, *long_tail(1000, 7000, 100, 0), seeds=2)
    assert ours[0] < 0.75 * at_random[0]
    assert ours[1] == 0 < at_random[1]
    assert ours[2] == pytest.approx(20, abs=1.5)


def test_so_do_the_rare_classes_of_coco(shared_data):
    boxes = coco_boxes(shared_data / "coco/annotations/instances_train2017.json")
    ours, at_random = against_random(*boxes, seeds=3)
    assert ours[0] < 0.8 * at_random[0]
    assert ours[1] < at_random[1] / 3


@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_a_few_late_windows_reaches_every_split_with_groups_whole(seed):
    rows = [
        row
        for i in range(80)
        for row in recording(str(i), ["a", "", "r" * (i in (0, 2, 4))], group=str(i // 2))
    ]
    result = plan(rows, seed=seed, **EVENTS)
    splits = result.split_ids.reshape(40, 6)
    assert (splits == splits[:, :1]).all()
    assert sorted(splits[:3, 0]) == [0, 1, 2]
    assert np.bincount(splits[:, 0]).tolist() == [32, 4, 4]


@pytest.mark.parametrize("kind", ["boxes", "labels", "events"])
def test_oversampling_rounds_repeat_factors_to_an_exact_total_in_any_order(kind):
    sets = ["aa"] * 90 + ["ab"] * 20 + ["abc"] * 5 + [""] * 5
    inputs = {
        "boxes": [[boxed(str(i), names)] for i, names in enumerate(sets)],
        "labels": [[clip(str(i), labels=list(names))] for i, names in enumerate(sets)],
        "events": [recording(str(i), sets[i * 6 :][:6]) for i in range(20)],
    }[kind]
    keys = {"boxes": BOXES, "events": EVENTS}.get(kind, {})
    keys = keys | {"split": TRAIN_ONLY, "balance": OVERSAMPLE}
    rows = [row for rows in inputs for row in rows]
    result = plan(rows, **keys)

    mean = (115 + 25 + 5) / 3
    factors = np.array([1] * 90 + [(mean / 25) ** 0.5] * 20 + [(mean / 5) ** 0.5] * 5 + [1] * 5)
    found = np.bincount(result.records.row)
    assert found.sum() == round(factors.sum())
    assert (abs(found - factors) < 1).all()
    rare = result.records.shard[np.isin(result.records.row, range(110, 115))]
    assert np.ptp(np.bincount(rare, minlength=len(result.shards))) <= 1

    random.Random(0).shuffle(inputs)
    shuffled = [row for rows in inputs for row in rows]
    assert uses(plan(shuffled, **keys), shuffled) == uses(result, rows)


def test_max_copies_caps_a_repeat_factor_and_says_so():
    rows = [boxed(str(i), "ab" if i < 2 else "a") for i in range(40)]
    balance = OVERSAMPLE | {"target": 0, "max_copies": 5}
    result = plan(rows, split=TRAIN_ONLY, balance=balance, **BOXES)
    assert np.bincount(result.records.row).tolist() == [5, 5] + [1] * 38
    assert "Raise it to 20" in told(result.notices, "max_copies")


def test_undersampling_examples_with_several_classes_is_refused():
    with pytest.raises(UsageError, match=r'cannot rebalance boxes.*"oversample"'):
        plan([boxed("1", "a")], split=TRAIN_ONLY, balance={"strategy": "undersample"}, **BOXES)


def test_negatives_are_thinned_in_train_only_and_accounted_for():
    rows = [
        *recording("song", ["a"] * 4 + [""] * 30, split="train"),
        *(row for i in range(10) for row in recording(f"wind {i}", [""], split="train")),
        *recording("held", ["a"] + [""] * 9, split="test"),
    ]
    result, laxer = (plan(rows, events={"max_negatives": n}, **EVENTS) for n in (1.5, 3))
    assert np.bincount(result.split_ids + 1).tolist() == [34, 10, 10]
    assert (result.split_ids[:4] == 0).all()
    assert set(result.records.row) < set(laxer.records.row)
    assert "leaves out 34 of the 40" in told(result.notices, "max_negatives")
    gone = {row["source"] for row in rows} - {rows[row]["source"] for row in result.records.row}
    assert result.counts["undersampled"] == len(gone) > 0
    assert all("max_negatives" in by_source(result, "reason")[source] for source in gone)
    with pytest.raises(BuildError, match="nothing in train"):
        plan(rows[34:], events={"max_negatives": 1}, **EVENTS)


def test_inputs_with_one_pair_share_a_split_even_once_the_first_has_gone():
    rows = [clip(f"{i}.wav", pair_hash=1 + i // 3) for i in range(60)]
    result = plan(rows, **PAIRS)
    splits = result.split_ids.reshape(20, 3)
    assert (splits == splits[:, :1]).all()
    assert np.bincount(splits[:, 0]).tolist() == [16, 2, 2]
    assert not result.notices

    placed = table(rows).append_column("named_split", table(rows)["split"]).drop_columns("split")
    placed = placed.append_column("split", [[result.split_names[i] for i in result.split_ids]])
    later = [clip(f"new {i}.wav", pair_hash=1 + i) for i in range(20)]
    updated = plan(later, Previous([], placed), seed=9, **PAIRS)
    assert updated.split_ids.tolist() == splits[:, 0].tolist()


def test_a_pair_that_the_sources_own_splits_share_is_warned_of():
    rows = [clip("a", split="train", pair_hash=7), clip("b", split="test", pair_hash=7)]
    assert "1 pair, such as that of a and b" in told(plan(rows, **PAIRS).notices, "shared_group")


def test_an_odd_channel_count_or_scale_is_rejected():
    rows = [photo(str(i), sums=[1] * n, squares=[1] * n) for i, n in enumerate([13, 4, 13])]
    keys = {"image": {"dtype": "uint16"}, "split": TRAIN_ONLY}
    assert "4 channels, and the others have 13" in by_source(plan(rows, **keys), "reason")["1"]
    assert len(described(rows, **keys)["normalization"]["image"]["mean"]) == 13

    rows = [photo(str(i), pair_scale=scale) for i, scale in enumerate([2, 4, 4])]
    result = plan(rows, split=TRAIN_ONLY, **PAIRS)
    assert "2 times its own, and the others' 4" in by_source(result, "reason")["0"]


@pytest.mark.parametrize(("mean", "std"), [(1e6, 10), (1e30, 1e29), (1e-20, 1e-22)])
def test_normalization_is_of_the_finite_values_at_any_scale(mean, std):
    values = np.random.default_rng(0).normal(mean, std, (300, 64)).astype("f4").astype(float)
    values[0], values[1, :48] = np.nan, np.nan
    rows = []
    for number, picture in enumerate(values):
        finite = picture[np.isfinite(picture)]
        weight = 64 / max(len(finite), 1)
        sums = {"sums": [finite.sum() * weight], "squares": [(finite**2).sum() * weight]}
        rows.append(photo(str(number), count=64, non_finite=64 - len(finite), **sums))
    found = described(rows, image={"dtype": "float32"}, split=TRAIN_ONLY)
    assert found["normalization"]["image"] == {
        "mean": [pytest.approx(np.nanmean(values), rel=1e-8, abs=0)],
        "std": [pytest.approx(np.nanstd(values), rel=1e-5, abs=0)],
    }
    assert found["statistics"]["non_finite"] == 112
    assert "112 NaN or infinite values in 2 of 300" in told(found["notices"], "non_finite")


def test_statistics_count_images_and_boxes_before_and_after():
    rows = [*(boxed(str(i), "aaa") for i in range(8)), boxed("b", "abb"), boxed("none", "")]
    found = described(rows, split=TRAIN_ONLY, balance=OVERSAMPLE | {"target": 0.5}, **BOXES)
    train, histograms = found["splits"]["train"], found["statistics"]["histograms"]
    assert (train["source_class_counts"], train["class_counts"]) == ([9, 1], [11, 3])
    assert (train["source_annotation_counts"], train["annotation_counts"]) == ([25, 2], [27, 6])
    assert train["backgrounds"] == 1
    assert histograms["boxes_per_image"] == {"edges": [0, 1, 2, 3, 4], "counts": [1, 0, 0, 9]}
    assert histograms["box_size_px"] == {"edges": [16, 23], "counts": [27]}
    assert histograms["box_aspect_ratio"] == {"edges": [4, 5.7], "counts": [27]}

    recount(train, [10, 2], [20, 5])
    assert train["imbalance_ratio"] == 5
    assert train["class_weights"]["balanced"] == pytest.approx([25 / 40, 25 / 10])


def test_durations_count_each_window_in_full_and_give_the_overlap():
    rows = recording("1", ["ab", "a", ""])
    rows = [row | {"fragment": f"#t={i / 4},{i / 4 + 1}"} for i, row in enumerate(rows)]
    found = described([*rows, *recording("2", ["b"])], split=TRAIN_ONLY, **EVENTS)
    train = found["splits"]["train"]
    assert (train["source_duration_s"], train["source_event_durations_s"]) == (4, [0.5, 0.5])
    assert found["statistics"]["overlap_s"] == 1.5
