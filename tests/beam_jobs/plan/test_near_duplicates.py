"""Edited copies and flawed pictures, from their pixels to the plan."""

import csv
import io
import json
from dataclasses import asdict

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFilter, ImageOps

from beam_jobs import Recipe
from beam_jobs.dataset import originals
from beam_jobs.dataset.statistics import describe
from beam_jobs.media.image.appearance import measure_appearance
from beam_jobs.media.image.flaws import find_flaws
from beam_jobs.model import Measures
from beam_jobs.plan import Previous, columns
from beam_jobs.plan.image_copies import find_image_copies
from beam_jobs.recipe import as_asked
from scripts.experiments.planted_copies import FLAWS, check
from tests.beam_jobs.plan.made_rows import TRAIN_ONLY, by_source, photo, plan, table, told
from tests.building import quick_build

DROP = {"near_duplicates": "drop"}
_MEASURED = ("phash", "fingerprint", "brightness", "highlight", "contrast", "sharpness")


def scene(seed, height=192, width=256):
    """Detail at every scale, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = (rng.normal(0, 1, (n, n, 3)) / n**0.4 for n in (3, 6, 12, 24, 48, 96))
    pixels = sum(cv2.resize(layer, (width, height)) for layer in layers)
    return Image.fromarray((120 + 65 * pixels / pixels.std()).clip(0, 255).astype(np.uint8))


def recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file)


def row(source, image, label="x", **fields):
    measure_appearance(np.asarray(image), measures := Measures())
    sizes = {"source_height_px": image.height, "source_width_px": image.width}
    return photo(source, label, **{n: asdict(measures)[n] for n in _MEASURED}, **sizes, **fields)


def pairs(rows):
    found = find_image_copies(table(rows), np.arange(len(rows)))
    return sorted(zip(found.left.tolist(), found.right.tolist(), strict=True))


EDITS = {way.name: lambda image, way=way: image.transpose(way) for way in Image.Transpose} | {
    "framed": lambda image: ImageOps.expand(image, 30, "white"),
    "barred": lambda image: ImageOps.expand(image, (0, 32), "black"),
    "all": lambda image: ImageOps.expand(image.rotate(90, expand=True), 9, "red").reduce(2),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_is_paired_with_its_original_alone(edit):
    scenes = [scene(seed) for seed in range(8)]
    images = [image for one in scenes for image in (one, recompressed(EDITS[edit](one)))]
    rows = [row(f"{at}", image) for at, image in enumerate(images)]
    assert pairs(rows) == [(at, at + 1) for at in range(0, 16, 2)]


def test_a_small_copy_is_found_although_it_is_cropped_before_it_is_enlarged(tmp_path):
    scene(0).save(tmp_path / "large.png")
    scene(0).reduce(2).save(tmp_path / "small.png")
    found = check(tmp_path, ["large.png", "small.png"], Recipe(image={"size_px": [128, 128]}))
    assert found["pairs"] == [("large.png", "small.png")]


def test_a_shared_border_makes_no_copies():
    dark = (scene(seed, 64, 64).point(lambda level: level // 4) for seed in range(30))
    rows = [row(f"{at}", ImageOps.expand(image, 40, "white")) for at, image in enumerate(dark)]
    assert pairs(rows) == []


@pytest.mark.parametrize("size", [(1, 1), (1, 300), (300, 2), (3, 3), (17, 17), (200, 3000)])
def test_any_size_can_be_measured(size):
    pixels = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
    pixels[0] = 0
    measure_appearance(pixels, measures := Measures())
    assert len(measures.fingerprint) in (0, 64, 128) and np.isfinite(measures.sharpness)


def test_different_labels_are_told_and_neither_copy_is_dropped():
    rows = [row("a", scene(0), "cat"), row("b", ImageOps.mirror(scene(0)), "dog")]
    rows += [row(f"other{seed}", scene(seed), "cat") for seed in range(1, 9)]
    result = plan(rows, source=DROP)
    assert result.near_duplicates == [("a", "b", 0, False, True)]
    assert "a and b" in told(result.notices, "near_duplicate_labels")
    assert result.counts["kept"] == 10


def test_drop_keeps_the_largest_copy_that_has_no_added_border():
    rows = [
        row("a-small", scene(0).reduce(2)),
        row("b-framed", EDITS["framed"](scene(0))),
        row("c-recompressed", recompressed(ImageOps.mirror(scene(0))), source_bytes=10),
        row("d-original", scene(0), source_bytes=20),
    ]
    for order in (rows, rows[::-1]):
        result = plan(order, source=DROP, split=TRAIN_ONLY)
        assert list(by_source(result, "status").values()) == [*["duplicate"] * 3, "kept"]
        assert by_source(result, "reason")["a-small"] == "near-duplicate of d-original"


def test_drop_prefers_a_sharp_copy_to_a_blurred_enlargement():
    rows = [row(f"{seed}", scene(seed)) for seed in range(9)]
    rows.append(row("large", scene(0).filter(ImageFilter.GaussianBlur(4)).resize((320, 240))))
    result = plan(rows, source=DROP, split=TRAIN_ONLY)
    assert by_source(result, "reason")["large"] == "near-duplicate of 0"


def test_drop_never_takes_from_a_held_out_split():
    small = scene(0).reduce(2)
    rows = [
        row("best", scene(0), "dog", split="train"),
        row("t1", small, split="test"),
        row("t2", ImageOps.flip(small), split="test"),
        row("v", ImageOps.mirror(small), split="validation"),
        row("other", scene(1), split="train"),
    ]
    result = plan(rows, source=DROP)
    assert {s: to for s, to in by_source(result, "status").items() if to != "kept"} == {
        "best": "leak"
    }
    assert by_source(result, "reason")["best"].endswith("which is in test: the labels differ")
    assert result.near_duplicates_spanning == 2


@pytest.mark.parametrize(("split", "status"), [("test", "leak"), ("train", "duplicate")])
def test_an_update_keeps_the_earlier_copy_over_a_better_one(split, status):
    old = [row("old", scene(0).reduce(2), split=split), row("other", scene(1), split="train")]
    placed = table(old).select(["source", "content_high", "content_low", "file_hash", "group"])
    for name, values in [("split", [split, "train"]), ("named_split", [None] * 2)]:
        placed = placed.append_column(name, columns.texts(values))
    previous = Previous(["x"], placed.append_column("status", columns.texts(["kept"] * 2)))
    rows = [*(each | {"split": None} for each in old), row("new", scene(0))]
    rows += [row(f"more{seed}", scene(seed)) for seed in (2, 3)]
    result = plan(rows, previous, source=DROP)
    assert [by_source(result, "status")[name] for name in ("new", "old")] == [status, "kept"]


def test_drop_thins_a_slowly_changing_scene_and_does_not_chain_it_into_one():
    wide = scene(0, 96, 700)
    rows = [row(f"{at:02}", wide.crop((at, 0, at + 512, 96))) for at in range(60)]
    near = set(pairs(rows))
    assert all((at, at + 1) in near for at in range(59))
    result = plan(rows, source=DROP, split=TRAIN_ONLY)
    status, other = by_source(result, "status"), by_source(result, "other")
    assert 4 <= result.counts["kept"] <= 30
    for source in (source for source in status if status[source] != "kept"):
        assert status[other[source]] == "kept"
        assert tuple(sorted((int(source), int(other[source])))) in near


def flagged(images):
    rows = table([row(f"{at}", image) for at, image in enumerate(images)])
    scores = find_flaws(lambda name: columns.numbers(rows[name]))
    return {int(at): name for name, of in scores.items() for at in np.flatnonzero(of)}


@pytest.mark.parametrize("flaw", FLAWS)
def test_a_flaw_is_judged_against_the_rest(flaw):
    scenes = [scene(seed) for seed in range(12)]
    flawed = [FLAWS[flaw](image, np.random.default_rng(0)) for image in scenes]
    assert flagged([*flawed[:2], *scenes[2:]]) == {0: flaw, 1: flaw}
    assert flagged(flawed) == {}


def test_rows_without_the_measures_are_not_flagged_and_the_user_is_told():
    rows = [photo(f"old{at}", "x", count=1) for at in range(3)]
    rows += [row(f"{seed}", scene(seed)) for seed in range(9)]
    described = describe(table(rows), plan(rows), Recipe())
    assert [described["statistics"][name] for name in FLAWS] == [0] * 4
    assert "3 of 12 images" in told(described["notices"], "unchecked")


def test_audio_is_searched_only_if_the_key_was_written():
    unasked, asked = Recipe(), Recipe(source={"near_duplicates": "report"})
    assert unasked.to_dict() == asked.to_dict()
    assert [r._seeks_near_duplicates("audio") for r in (unasked, asked)] == [False, True]
    for statistics, expected in [({}, False), ({"near_duplicates": {"total": 0}}, True)]:
        again = Recipe.from_dict(as_asked({"recipe": asked.to_dict(), "statistics": statistics}))
        assert again._seeks_near_duplicates("audio") == expected
        assert again._seeks_near_duplicates("image")


def test_a_build_shows_flaws_and_an_update_from_a_format_1_catalog_drops_copies(
    tmp_path, monkeypatch
):
    source, out = tmp_path / "photos", tmp_path / "out"
    (source / "x").mkdir(parents=True)
    for seed in range(6):
        scene(seed).save(source / f"x/{seed}.png")
    scene(0).rotate(90, expand=True).save(source / "x/turned.jpg")
    scene(7).point(lambda level: level // 6).save(source / "x/night.jpg")
    quick_build(source, out, {"split": TRAIN_ONLY})
    statistics = json.loads((out / "manifest.json").read_text())["statistics"]
    assert (statistics["dark"], statistics["near_duplicates"]["total"]) == (1, 1)
    assert "x/night.jpg" in (out / "report.html").read_text().partition('id="flaws-dark"')[2]

    def without_new_measures(folder, read=originals.read_catalog):
        catalog = read(folder)
        for name in _MEASURED[1:]:
            nulls = pa.nulls(len(catalog), catalog[name].type)
            catalog = catalog.set_column(catalog.column_names.index(name), name, nulls)
        return catalog

    monkeypatch.setattr(originals, "read_catalog", without_new_measures)
    quick_build(source, out, {"split": TRAIN_ONLY, "seed": 1}, update=True)
    assert pq.read_table(out / "catalog.parquet")["fingerprint"].null_count == 8
    quick_build(source, out, {"split": TRAIN_ONLY, "source": DROP}, update=True)
    with open(out / "skipped.csv", encoding="utf-8-sig") as file:
        assert list(csv.reader(file))[1:] == [
            ["x/turned.jpg", "duplicate", "near-duplicate of x/0.png"]
        ]
