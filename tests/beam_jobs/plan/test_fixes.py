"""What each fix does to a plan."""

import pyarrow as pa
import pytest

from beam_jobs import Recipe, UsageError
from beam_jobs.dataset.catalog import make_catalog
from beam_jobs.plan import Fix, Previous, plan_dataset
from tests.beam_jobs.plan.made_rows import (
    BOXES,
    TRAIN_ONLY,
    boxed,
    by_source,
    classes_of,
    clip,
    photo,
    record_counts,
    skipped,
    table,
    told,
    windows,
)

PETS = classes_of(cat=30, dog=30)


def mended(rows, *fixes, after=None, **recipe):
    fixes = [Fix(f"f.csv, line {line}", *fix) for line, fix in enumerate(fixes, 2)]
    previous = None
    if after:
        catalog = make_catalog(after.rows, after, None)
        previous = Previous(after.classes, catalog.filter(pa.compute.field("split").is_valid()))
    return plan_dataset(table(rows), Recipe(**recipe), fixes=fixes, previous=previous)


def group(source, other):
    return source, "group", "", other


def members(result, split):
    return [source for source, own in by_source(result, "split").items() if own == split]


@pytest.mark.parametrize(
    "name",
    ["cat/é 1.wav", "cat\\é 1.wav", ".\\cat\\e\u0301 1.wav", "cat // é 1.wav", "/data/cat/é 1.wav"],
)
def test_a_dropped_input_has_its_reason_however_it_is_typed(name):
    odd = clip("cat/é 1.wav", "cat", path="/data/cat/é 1.wav".encode())
    result = mended([*PETS, odd, clip("dog/é 1.wav", "dog")], (name, "drop"))
    assert by_source(result, "reason")["cat/é 1.wav"] == "dropped by source.fixes (f.csv, line 2)"
    assert len(result.records) == 61


def test_a_fix_that_matches_nothing_is_a_warning_with_its_line():
    result = mended(PETS, ("cat/0.wav", "drop"), ("0.wav", "drop"), group("cat/1.wav", "cow.wav"))
    message = told(result.notices, "unmatched_fix")
    assert "2 fixes: '0.wav' (f.csv, line 3), 'cow.wav' (f.csv, line 4)" in message
    assert result.counts["kept"] == 59


def test_dropped_inputs_do_not_count_as_rejected():
    rows = [*PETS, skipped("bad.wav")]
    result = mended(rows, ("bad.wav", "drop"), source={"max_rejected_fraction": 0})
    assert (result.counts["rejected"], result.counts["ignored"]) == (0, 1)


@pytest.mark.parametrize("fix", [("b.wav", "relabel", "cat"), ("b.wav", "drop")])
def test_a_fix_settles_a_conflict(fix):
    rows = [*PETS, clip("a.wav", "cat", content="x"), clip("b.wav", "dog", content="x")]
    assert mended(rows).counts["conflict"] == 2
    result = mended(rows, fix, split=TRAIN_ONLY)
    assert record_counts(result, "train") == {"cat": 31, "dog": 30}
    assert not [notice for notice in result.notices if notice.level == "warning"]


def test_an_exact_copy_follows_a_relabel_and_is_named_after_a_drop():
    rows = [*PETS, clip("a.wav", "cat", content="x"), clip("b.wav", "cat", content="x")]
    result = mended(rows, ("a.wav", "relabel", "dog"), split=TRAIN_ONLY)
    assert record_counts(result, "train") == {"cat": 30, "dog": 31}
    assert "b.wav of a.wav" in told(mended(rows, ("a.wav", "drop")).notices, "fixes")


def test_no_exact_copy_takes_the_place_of_a_dropped_finding():
    rows = [*PETS, *(clip(f"{name}.wav", "cat", content="x") for name in "abc")]
    result = mended(rows, ("a.wav", "drop", "", "", "silent"))
    assert result.counts["kept"] == 60
    assert by_source(result, "reason")["c.wav"].endswith("line 2): same content as a.wav")
    result = mended(rows, ("b.wav", "drop", "", "a.wav", "near_duplicate"))
    assert (result.counts["kept"], by_source(result, "status")["a.wav"]) == (61, "kept")


@pytest.mark.parametrize(("name", "garbled"), [("rosés", "rosÃ©s"), ("だ", "ã\x81\xa0")])
def test_utf8_that_a_spreadsheet_read_as_windows_1252_still_matches(name, garbled):
    rows = [*PETS, clip(f"{name}/0.wav", f"{name}s"), clip(f"{name}/1.wav", f"{name}s")]
    result = mended(rows, (f"{garbled}/0.wav", "drop"), ("cat/0.wav", "relabel", f"{garbled}s"))
    assert by_source(result, "status")[f"{name}/0.wav"] == "ignored"
    assert by_source(result, "label")["cat/0.wav"] == f"{name}s"


@pytest.mark.parametrize(("typed", "meant"), [("Dog", "dog"), ("7", "07"), ("7.0", "07")])
def test_a_label_survives_a_spreadsheet(typed, meant):
    result = mended([*PETS, clip("x.wav", "07")], ("cat/0.wav", "relabel", typed))
    assert by_source(result, "label")["cat/0.wav"] == meant


def test_a_new_class_must_be_listed():
    with pytest.raises(UsageError, match=r"line 2: there is no class 'dgo' \(did you mean 'dog'"):
        mended(PETS, ("cat/0.wav", "relabel", "dgo"))
    source = {"classes": ["cat", "dog", "owl"]}
    result = mended(PETS, ("cat/0.wav", "relabel", "owl"), source=source, split=TRAIN_ONLY)
    assert record_counts(result, "train") == {"cat": 29, "dog": 30, "owl": 1}


def test_two_labels_contradict_each_other_and_a_drop_overrules_one():
    relabel = ("cat/0.wav", "relabel", "dog")
    assert by_source(mended(PETS, relabel, relabel), "label")["cat/0.wav"] == "dog"
    with pytest.raises(UsageError, match=r"line 3: .* 'cat' here, and 'dog' in f.csv, line 2"):
        mended(PETS, relabel, ("./cat/0.wav", "relabel", "cat"))
    result = mended(PETS, relabel, ("cat/0.wav", "drop"))
    assert result.counts["kept"] == 59
    assert "(f.csv, line 3 and f.csv, line 2)" in told(result.notices, "fixes")


def test_several_labels_are_replaced_as_a_whole():
    rows = [clip(f"{n}.wav", labels=names) for n, names in enumerate([["a", "b"], ["c"], ["a"]])]
    result = mended(rows, ("0.wav", "relabel", "c"), ("1.wav", "relabel", "b; a"), split=TRAIN_ONLY)
    assert result.labels_ids.to_pylist() == [[2], [0, 1], [0]]
    with pytest.raises(UsageError, match="is 2 classes"):
        mended(PETS, ("cat/0.wav", "relabel", "cat|dog"))


@pytest.mark.parametrize(
    ("rows", "recipe", "noun"),
    [
        ([boxed(f"{n}.jpg", ["a"]) for n in range(4)], BOXES, "box"),
        ([photo(f"{n}.jpg", mask_ids=[0, 1], mask_pixels=[5, 5]) for n in range(4)], {}, "mask"),
    ],
)
def test_boxes_and_masks_can_be_dropped_but_not_relabelled(rows, recipe, noun):
    assert mended(rows, ("0.jpg", "drop"), **recipe).counts["kept"] == 3
    with pytest.raises(UsageError, match=f"line 2: .* each {noun} has its own classes"):
        mended(rows, ("0.jpg", "relabel", "a"), **recipe)


def test_a_window_is_fixed_alone_and_the_others_keep_their_ids():
    rows = [*windows("long.wav", "abcd", "cat"), *PETS]
    fixes = [("long.wav#t=1.0,2.00", "drop"), ("long.wav#t=0,1", "relabel", "dog")]
    before, result = mended(rows, split=TRAIN_ONLY), mended(rows, *fixes, split=TRAIN_ONLY)
    assert record_counts(result, "train") == {"cat": 32, "dog": 31}
    assert result.label_ids[[0, 2, 3]].tolist() == [1, 0, 0]
    ids = dict(zip(before.records.row.tolist(), before.records.id.tolist(), strict=True))
    del ids[1]
    assert dict(zip(result.records.row.tolist(), result.records.id.tolist(), strict=True)) == ids
    every = mended(rows, *((f"long.wav#t={n},{n + 1}", "drop") for n in range(4)))
    assert by_source(every, "status")["long.wav"] == "ignored"


@pytest.mark.parametrize(("name", "left"), [("a.wav#t=0,1.50", 61), ("a.wav", 60)])
def test_a_file_stands_for_all_its_segments(name, left):
    rows = [clip(f"a.wav#t={s},{s + 1.5}", "cat", start_s=s, end_s=s + 1.5) for s in (0, 2)]
    assert mended([*rows, *PETS], (name, "drop")).counts["kept"] == left


@pytest.mark.parametrize("seed", range(5))
def test_a_group_fix_joins_groups_also_through_a_duplicate(seed):
    rows = [clip(f"{n}.wav", "cat", group=f"g{n // 3}", content=n) for n in range(1, 90)]
    rows.append(clip("copy.wav", "cat", content=60))
    result = mended(rows, group("3.wav", "30.wav"), group("31.wav", "copy.wav"), seed=seed)
    tied = [f"{first + n}.wav" for first in (3, 30, 60) for n in range(3)]
    for column in ("split", "group"):
        assert len({by_source(result, column)[source] for source in tied}) == 1


def test_an_update_moves_only_what_is_grouped_and_never_out_of_train():
    rows = [clip(f"{n}.wav", "cat", group=f"g{n // 2}") for n in range(100)]
    old = mended(rows)
    train, validation, test = (members(old, split) for split in old.split_names)
    fixes = [group(test[0], train[0]), group(test[-1], validation[0])]
    new = mended(rows, *fixes, after=old)
    groups, expected = by_source(old, "group"), by_source(old, "split")
    for moved, split in [(test[0], "train"), (test[-1], "validation")]:
        expected |= {source: split for source in test if groups[source] == groups[moved]}
    assert by_source(new, "split") == expected
    assert "2 from test to train, 2 from test to validation" in told(new.notices, "moved_by_fix")
    assert not told(new.notices, "shared_group")
    assert by_source(mended(rows, after=new), "split") == expected


def test_a_group_fix_overrules_the_splits_of_the_source():
    rows = [clip(f"{n}.wav", "cat", split="test" if n < 4 else "train") for n in range(20)]
    rows[0]["group"] = rows[1]["group"] = "ann"
    first = mended(rows, group("0.wav", "9.wav"))
    again = mended(rows, group("0.wav", "9.wav"), after=first)
    assert members(first, "test") == members(again, "test") == ["2.wav", "3.wav"]
    assert not told(again.notices, "leak")
    assert "had in train" in told(mended(rows, after=again).notices, "leak")


def test_a_segment_and_a_window_of_the_same_stretch_are_both_fixed():
    rows = [*windows("a.wav", "abc", "cat"), clip("a.wav#t=0,1", "cat", start_s=0, end_s=1), *PETS]
    assert len(mended(rows, ("a.wav#t=0,1", "drop")).records) == 62


def test_a_name_that_files_share_needs_the_suffix_of_one():
    rows = [clip("0.wav", c, content=c, file_hash=n << 16) for n, c in enumerate(["cat", "dog"], 1)]
    with pytest.raises(UsageError, match=r"line 2: 2 different .*=000000000002 \(labelled dog"):
        mended([*rows, *PETS], ("0.wav", "drop"))
    result = mended([*rows, *PETS], ("0.wav#file=000000000002", "drop"), split=TRAIN_ONLY)
    assert record_counts(result, "train") == {"cat": 31, "dog": 30}
