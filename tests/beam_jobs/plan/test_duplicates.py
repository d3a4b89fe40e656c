import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.plan.phash import find_near_pairs
from beam_jobs.plan.reduced import needing_full_hash
from tests.beam_jobs.plan.made_rows import (
    TRAIN_ONLY,
    by_source,
    classes_of,
    clip,
    photo,
    plan,
    table,
    told,
    windows,
)


def fates(rows, **recipe):
    inputs = plan(rows, split=TRAIN_ONLY, **recipe).inputs.to_pylist()
    assert all(one["other"] in one["reason"] for one in inputs if one["status"] != "kept")
    return {one["source"]: (one["status"], one["other"]) for one in inputs}


KEPT = ("kept", None)


def test_the_first_copy_by_source_is_kept_unless_it_is_unlabelled():
    rows = [clip(name, label, content=1) for name, label in [("c", "x"), ("b", "x"), ("a", None)]]
    assert fates(rows) == {"a": ("duplicate", "b"), "b": KEPT, "c": ("duplicate", "b")}


@pytest.mark.parametrize(
    ("one", "two"),
    [
        ({"label": "x"}, {"label": "y"}),
        ({"labels": ["x", "y"]}, {"labels": ["x"]}),
        ({"mask_ids": [0], "mask_hash": 1}, {"mask_ids": [0], "mask_hash": 2}),
    ],
)
def test_a_conflict_keeps_no_copy_and_names_a_dissenter(one, two):
    rows = [photo(name, content=1, **own) for name, own in [("a", one), ("b", one), ("c", two)]]
    assert fates([*rows, photo("d", **one)]) == {
        "a": ("conflict", "c"),
        "b": ("conflict", "c"),
        "c": ("conflict", "a"),
        "d": KEPT,
    }


def test_the_order_of_several_labels_is_no_conflict():
    rows = [clip("a", labels=["x", "y"], content=1), clip("b", labels=["y", "x"], content=1)]
    assert fates(rows)["b"] == ("duplicate", "a")


def test_held_out_splits_lose_nothing_and_train_loses_its_leaks():
    given = [("a", "x", "train"), ("b", "y", "test"), ("c", "x", "test"), ("d", "y", "validation")]
    rows = [clip(name, label, split=split, content=1) for name, label, split in given]
    rows.append(clip("e", "x", split="train"))
    assert fates(rows) == {"a": ("leak", "b"), "b": KEPT, "c": KEPT, "d": KEPT, "e": KEPT}
    notices = plan(rows).notices
    assert "another held-out split, such as d and b" in told(notices, "leak")
    assert "c and b" in told(notices, "conflict")


def test_kept_copies_share_a_split():
    rows = [clip(f"{i}-{n}", "ab"[n], content=i + 1) for i in range(50) for n in range(2)]
    result = plan(rows, source={"duplicates": "keep"})
    assert result.counts["kept"] == 100
    assert np.bincount(result.split_ids).tolist() == [80, 10, 10]
    assert (result.split_ids[::2] == result.split_ids[1::2]).all()
    assert "All stay" in told(result.notices, "conflict")


def test_recordings_are_compared_whole_and_silence_equals_nothing():
    rows = (
        windows("a", [1, 0, 2], "x") + windows("b", [1, 0, 2], "x") + windows("c", [2, 0, 1], "y")
    )
    rows += windows("d", [0, 0], "x") + windows("e", [0, 0], "y")
    assert fates(rows) == {"a": KEPT, "b": ("duplicate", "a"), "c": KEPT, "d": KEPT, "e": KEPT}


def test_dropping_a_row_with_other_kept_columns_is_a_warning():
    rows = [clip("a.wav", kept=b"one"), clip("a.wav", kept=b"two"), *classes_of(x=3)]
    notices = plan(rows, columns={"keep": {"text": "string"}}).notices
    assert "source.duplicates=keep" in told(notices, "duplicate")


@pytest.mark.parametrize(("exact", "copies"), [("full", 2), ("other", 1), (0, 1)])
def test_only_a_reduced_jpeg_with_a_likely_duplicate_is_decoded_again(exact, copies):
    rows = [
        photo("a.png", content="full", phash=0xFF),
        photo("b.jpg", content="small", phash=0xFE, reduced=True),
        photo("c.jpg", content="small", phash=0xFE, reduced=True),
        photo("unlike.jpg", phash=0xFF00, reduced=True),
        photo("larger.jpg", phash=0xFF, reduced=True, source_width_px=200),
    ]
    ((partial, path),) = needing_full_hash(table(rows)).items()
    assert path in (b"b.jpg", b"c.jpg")
    full = clip("", content=exact)
    hashes = {partial: (full["content_high"], full["content_low"])} if exact else {}
    assert plan(rows, full_hashes=hashes, split=TRAIN_ONLY).counts["duplicate"] == copies


def pairs_of(found):
    return sorted(map(sorted, zip(found.left.tolist(), found.right.tolist(), strict=True)))


@given(st.lists(st.tuples(st.integers(0, 2), st.sets(st.integers(0, 63), max_size=4)), max_size=30))
def test_near_pairs_are_those_of_a_full_comparison(changes):
    bases = [0, 2**64 - 1, 0x123456789ABCDEF0]
    phashes = [bases[base] ^ sum(1 << bit for bit in bits) for base, bits in changes]
    found = find_near_pairs(np.array(phashes, np.uint64))
    near = [
        [i, j]
        for i, a in enumerate(phashes)
        for j, b in enumerate(phashes)
        if i < j and (a ^ b).bit_count() <= 4
    ]
    assert pairs_of(found) == near if found.complete else all(p in near for p in pairs_of(found))
    assert found.complete == all(phashes.count(look) <= 8 for look in phashes)


@pytest.mark.parametrize("count", [70_000, 250_000])
def test_planted_pairs_are_found_among_many(count):
    rng = np.random.default_rng(0)
    phashes = rng.integers(0, 2**64, count, np.uint64)
    for i in range(2000):
        flips = sum(1 << int(bit) for bit in rng.choice(64, 4 + i % 2, replace=False))
        phashes[2000 + i] = phashes[i] ^ np.uint64(flips)
    assert pairs_of(find_near_pairs(phashes)) == [[i, 2000 + i] for i in range(0, 2000, 2)]


def lookalikes(count):
    phashes = np.random.default_rng(0).integers(2, 2**64, count, np.uint64).tolist()
    return [photo(f"{i}-{n}", "x", phash=h ^ n) for i, h in enumerate(phashes) for n in (0, 1)]


def test_near_duplicates_are_reported_with_spanning_pairs_first():
    result = plan(lookalikes(50))
    split = by_source(result, "split")
    spans = [pair.spans_splits for pair in result.near_duplicates]
    assert spans == [split[a] != split[b] for a, b, *_ in result.near_duplicates]
    assert spans == sorted(spans, reverse=True)
    assert (result.near_duplicate_total, result.near_duplicates_spanning) == (50, sum(spans))
    assert "near_duplicates=group" in told(result.notices, "near_duplicates")
    assert plan(lookalikes(50), source={"near_duplicates": "off"}).near_duplicates == []


def test_grouping_keeps_near_duplicates_together_but_not_a_giant_chain():
    chain = [photo(f"frame{i}", "x", phash=2 ** (i + 1) - 1) for i in range(60)]
    result = plan(lookalikes(50) + chain, source={"near_duplicates": "group"})
    assert (result.split_ids[0:100:2] == result.split_ids[1:100:2]).all()
    assert len(set(result.split_ids[100:])) == 3
    assert np.bincount(result.split_ids).tolist() == [128, 16, 16]
    assert "chain 60 images" in told(result.notices, "near_duplicates")


def test_a_fixed_camera_does_not_cost_all_pairs():
    flips = np.uint64(1) << np.random.default_rng(0).integers(0, 24, (3, 20_000), np.uint64)
    found = find_near_pairs(np.bitwise_xor.reduce(flips))
    assert not found.complete
    assert len(set(found.left) | set(found.right)) == 20_000
