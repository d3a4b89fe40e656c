"""Whole audits, with tiny models."""

import csv
import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import tifffile
from PIL import Image, ImageOps

from beam_jobs import BuildError
from beam_jobs.audit import steps
from beam_jobs.audit.job import Audit, checksum_of
from beam_jobs.cli import main
from readers import io as storage
from tests.auditing import audit, read_findings, scene, tiny_model
from tests.building import quick_build
from tests.files import ROOT, class_folders, hashes, manifest_of, shardwright, write_clip

COLOURS = {"red": (170, 90, 90), "blue": (90, 90, 170)}
HOSTILE = "=<img src=x onerror=alert(1)>.png"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Photos with a fault of each kind, their dataset, and its findings."""
    home = tmp_path_factory.mktemp("audit")
    pictures = {
        f"{'test' if n < 4 else 'train'}/{label}/{n}.png": scene([n, *colour], colour)
        for label, colour in COLOURS.items()
        for n in range(16)
    }
    pictures |= {
        "train/red/cropped.png": pictures["test/red/0.png"].resize(
            (160, 160), box=(10, 30, 130, 150)
        ),
        "train/red/bordered.png": ImageOps.expand(pictures["train/red/5.png"], 12, (200, 60, 60)),
        "train/blue/wrong.png": scene(1, COLOURS["red"]),
        "train/blue/green.png": scene(2, (60, 200, 60)),
        f"train/blue/{HOSTILE}": Image.new("RGB", (160, 160), "grey"),
    }
    for name, picture in pictures.items():
        (home / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(home / "photos" / name)
    quick_build(home / "photos", home / "out", {"split": {"validation": 0}})
    before = hashes(home / "out")
    assert audit(home / "out", home / "findings.csv", tiny_model("image")) == 0
    assert hashes(home / "out") == before
    assert not (home / "out/.work").exists()
    return home


def test_each_planted_fault_is_a_finding(home):
    header = (home / "findings.csv").read_text().splitlines()[0]
    assert header == "source,finding,score,other,label,action"
    found = {
        (row["source"], row["finding"], row["other"] or row["label"])
        for row in read_findings(home / "findings.csv")
    }
    assert {row for row in found if row[0] != "train/blue/green.png" and row[1] != "outlier"} == {
        ("train/red/cropped.png", "near_duplicate", "test/red/0.png"),
        ("train/red/bordered.png", "near_duplicate", "train/red/5.png"),
        ("train/blue/wrong.png", "label", "red"),
        (f"train/blue/{HOSTILE}", "blank", ""),
    }
    assert read_findings(home / "findings.csv", "outlier")[0]["source"] == "train/blue/green.png"


@pytest.mark.browser
def test_the_page_shows_the_evidence_and_the_share_that_leaks(home):
    from scripts.browser import chromium

    with chromium() as browser:
        page = browser.new_page()
        page.goto((home / "findings.html").as_uri())
        assert page.inner_text("#leaks li span") == "1 of 8 examples (12.5%)"
        pair = page.locator("#near_duplicate .strip").first
        names = pair.locator("figcaption span").all_inner_texts()
        assert names == ["train/red/cropped.png", "test/red/0.png"]
        assert "Likelier: red" in page.inner_text("#label")
        assert HOSTILE in page.inner_text("#blank")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_marked_findings_mend_the_dataset(home, tmp_path, capsys):
    actions = {"cropped": "drop", "bordered": "group", "wrong": "relabel", "alert": "drop"}
    rows = read_findings(home / "findings.csv")
    for row in rows:
        if row["finding"] != "outlier":
            row["action"] = next((do for name, do in actions.items() if name in row["source"]), "")
    with (fixes := tmp_path / "fixes.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    out = shutil.copytree(home / "out", tmp_path / "out")
    recipe = {"split": {"validation": 0}, "source": {"fixes": str(fixes)}}
    data = quick_build(home / "photos", out, recipe, update=True)

    examples = data.examples("train", features=["source", "label"])
    labels = {example["source"]: data.classes[example["label"]] for example in examples}
    assert labels["train/blue/wrong.png"] == "red"
    assert len(labels) == 24 + 3 and "train/red/cropped.png" not in labels
    assert audit(out, tmp_path / "after.csv", tiny_model("image")) == 0
    assert "test: 0 of 8 examples (0.0%) with a copy in train" in capsys.readouterr().out
    assert "wrong.png" not in str(read_findings(tmp_path / "after.csv", "label"))


@pytest.mark.slow
def test_several_workers_give_the_same_findings(home, tmp_path):
    flags = "--model", tiny_model("image"), "--workers", 3
    done = shardwright("audit", home / "out", tmp_path / "findings.csv", *flags)
    assert done.returncode == 0, done.stderr
    assert "test: 1 of 8 examples (12.5%) with a copy in train" in done.stdout
    assert hashes(tmp_path) == hashes(home, "findings.*")


def test_a_lost_or_repeated_piece_is_an_error(home, tmp_path):
    checksum, model = checksum_of(manifest_of(home / "out")), str(tiny_model("image"))
    job = Audit(str(home / "out"), str(tmp_path), checksum, model, storage.Settings())
    pieces = [piece for _, task in steps.cut_tasks(b"", job) for piece in steps.embed(task, job)]
    for wrong in (pieces[1:], [*pieces, pieces[0]], []):
        with pytest.raises(BuildError, match="lost or repeated"):
            steps.gather(wrong, job)


def audited(source, recipe, kind, tmp_path, capsys):
    """What is printed, and the findings."""
    quick_build(source, tmp_path / "out", recipe)
    assert audit(tmp_path / "out", tmp_path / "found.csv", tiny_model(kind)) == 0
    return capsys.readouterr().out, read_findings(tmp_path / "found.csv")


@pytest.mark.parametrize(
    ("column", "cell", "says"),
    [
        ("note", "a", "These have no labels"),
        ("labels", '"a,b"', "These have several labels"),
        ("x1,y1,x2,y2,class", "1,1,9,9,a", "These have boxes"),
    ],
)
def test_without_one_label_each_the_copies_are_still_found(column, cell, says, tmp_path, capsys):
    for n in range(21):
        (scene(n) if n else ImageOps.mirror(scene(1))).save(tmp_path / f"{n}.jpg")
    lines = [f"path,{column}", *(f"{n}.jpg,{cell}" for n in range(21))]
    (tmp_path / "table.csv").write_text("\n".join(lines))
    columns = {
        "labels": {"labels": "labels"},
        "x1": {"boxes": ["x1", "y1", "x2", "y2"], "box_labels": "class"},
    }.get(column.split(",")[0], {})
    recipe = {"columns": columns} | ({"boxes": {"format": "xyxy"}} if "boxes" in columns else {})
    printed, found = audited(tmp_path / "table.csv", recipe, "image", tmp_path, capsys)
    assert says in printed
    assert [{r["source"], r["other"]} for r in found if r["other"]] == [{"0.jpg", "1.jpg"}]


def test_a_recordings_windows_are_no_copies_of_each_other(tmp_path, capsys):
    source = class_folders(tmp_path / "clips", {"a": 3, "b": 3}, frames=40_000)
    samples, rate_hz = soundfile.read(source / "a/00000.wav")
    soundfile.write(source / "b/softer.flac", samples / 2, rate_hz)
    recipe = {"audio": {"window_s": 1.0, "hop_s": 0.5}}
    _, found = audited(source, recipe, "audio", tmp_path, capsys)
    pairs = [
        sorted(row[n].partition("#t=")[0] for n in ("source", "other"))
        for row in found
        if row["other"]
    ]
    assert len(pairs) >= 4
    assert all(pair == ["a/00000.wav", "b/softer.flac"] for pair in pairs)


def test_augmented_and_oversampled_copies_are_not_audited(tmp_path, capsys):
    source = class_folders(tmp_path / "clips", {"a": 9, "b": 4}, frames=8000)
    write_clip(source / "b/long.wav", 0, frames=170_000)
    soundfile.write(source / "b/silent.wav", np.zeros(8000), 16_000)
    recipe = {"balance": {"strategy": "oversample"}, "shards": {"compression": "gzip"}}
    recipe["augment"] = {"copies": 1, "ops": [{"op": "gain", "db": [-6, 6]}]}
    printed, found = audited(source, recipe, "audio", tmp_path, capsys)
    assert "Audited 15 examples" in printed and "the first 10 s" in printed
    assert [(row["source"], row["finding"]) for row in found] == [("b/silent.wav", "silent")]


def test_deep_images_with_many_bands(tmp_path, capsys):
    (source := tmp_path / "tiles/a").mkdir(parents=True)
    bands = [np.tile(np.uint16(scene(n))[..., :1] * 40, 5) for n in range(3)]
    for n, pixels in enumerate([*bands, bands[0][20:140, 10:140]]):
        tifffile.imwrite(source / f"{n}.tif", pixels, photometric="minisblack", planarconfig=1)
    recipe = {"image": {"dtype": "uint16"}}
    printed, found = audited(source.parent, recipe, "image", tmp_path, capsys)
    assert "stretched to 8 bits" in printed
    assert [{row["source"], row["other"]} for row in found] == [{"a/0.tif", "a/3.tif"}]


@pytest.mark.parametrize(("kind", "suffix"), [("image", ".png"), ("audio", ".wav")])
def test_one_example(kind, suffix, tmp_path, capsys):
    source = class_folders(tmp_path / "one", {"a": 1}, suffix)
    printed, found = audited(
        source, {"split": {"test": 0, "validation": 0}}, kind, tmp_path, capsys
    )
    assert "Audited 1 example," in printed and "only among 20 or more" in printed
    assert found == []


@pytest.mark.parametrize("name", ["audio", "image", "mask"])
def test_a_dataset_of_format_1(name, tmp_path, capsys):
    model = tiny_model("audio" if name == "audio" else "image")
    assert audit(ROOT / "tests/format_1" / name, tmp_path / "found.csv", model) == 0
    assert "Audited 10 examples" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_an_exact_copy_is_a_leak_however_plain_it_is(kind, tmp_path, capsys):
    for split in ("train", "test"):
        (folder := tmp_path / "in" / split / "a").mkdir(parents=True)
        if kind == "image":
            Image.new("RGB", (40, 40), "red").save(folder / "0.png")
        else:
            write_clip(folder / "0.wav", 0, frames=400)
    recipe = {"source": {"duplicates": "keep"}}
    printed, _ = audited(tmp_path / "in", recipe, kind, tmp_path, capsys)
    assert "test: 1 of 1 example (100.0%) with a copy in train" in printed


def test_a_finding_mends_one_of_the_files_that_share_a_name(tmp_path, capsys):
    rows = []
    for n in range(22):
        label = list(COLOURS)[n % 2]
        scene(n, COLOURS[label if n else "blue"]).save(file := io.BytesIO(), "png")
        rows.append({"image": {"bytes": file.getvalue(), "path": "0.png"}, "label": label})
    pq.write_table(pa.Table.from_pylist(rows), source := tmp_path / "photos.parquet")
    recipe = {"split": {"test": 0, "validation": 0}}
    audited(source, recipe, "image", tmp_path, capsys)
    (found,) = read_findings(tmp_path / "found.csv", "label")
    (tmp_path / "f.csv").write_text(f"source,action,label\n{found['source']},relabel,blue")
    quick_build(source, tmp_path / "new", recipe | {"source": {"fixes": str(tmp_path / "f.csv")}})
    capsys.readouterr()
    assert main(["diff", str(tmp_path / "out"), str(tmp_path / "new"), "--json"]) == 0
    changes = json.loads(capsys.readouterr().out)
    assert changes["class_counts"] == {"train": {"blue": [11, 12], "red": [11, 10]}}
    assert changes["relabelled"] == ["0.png"]
