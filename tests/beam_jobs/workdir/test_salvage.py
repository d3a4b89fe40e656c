"""Resuming and updating: what is decoded again, and what the result is."""

import os
import shutil

import pyarrow.parquet as pq
import pytest

from beam_jobs import BuildError, Recipe
from beam_jobs.launch.preflight import prepare
from beam_jobs.steps import assemble, augment
from beam_jobs.workdir.job import Job
from readers.verify import verify
from tests.building import assemble_all, ingest_all, plan_all, quick_build, start_job
from tests.files import (
    class_folders,
    hashes,
    manifest_of,
    settings,
    shardwright,
    tensorflow_records,
    write_clip,
)

AUGMENTED = {"augment": {"copies": 1, "ops": [{"op": "noise"}]}}


@pytest.fixture
def clips(tmp_path):
    return class_folders(tmp_path / "clips", {"cat": 60, "dog": 40})


def splits_of(out):
    rows = pq.read_table(out / "inputs.parquet").to_pylist()
    return {row["source"]: row["split"] for row in rows if row["status"] == "kept"}


def media_of(out, compression=""):
    return {
        (record["source"][0], record["copy"][0]): record.get("audio") or record["image"]
        for path in out.glob("*.tfrecord")
        for record in tensorflow_records(path, compression)
    }


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_a_bit, os.remove, lambda path: os.truncate(path, 100)])
@pytest.mark.parametrize("folder", ["packs", "rows"])
def test_damaged_work_is_redone_and_the_rest_is_not(clips, tmp_path, decoded, damage, folder):
    quick_build(clips, tmp_path / "reference")
    ingest_all(*start_job(clips, tmp_path / "out"))
    damage(min((tmp_path / "out" / ".work" / folder).iterdir()))
    decoded.clear()
    quick_build(clips, tmp_path / "out")
    assert 4 <= len(decoded) <= 5
    assert hashes(tmp_path / "out") == hashes(tmp_path / "reference")


def test_work_is_matched_by_file_and_by_the_recipe_that_affects_it(clips, tmp_path, decoded):
    ingest_all(*start_job(clips, tmp_path / "out"))
    write_clip(clips / "cat" / "00003.wav", 1)
    decoded.clear()
    ingest_all(*start_job(clips, tmp_path / "out", {"seed": 9, "split": {"test": 0.3}}))
    assert decoded == ["cat/00003.wav"]
    ingest_all(*start_job(clips, tmp_path / "out", {"audio": {"sample_rate_hz": 8000}}))
    assert len(decoded) == 101


def test_finished_copies_and_shards_are_kept_unless_damaged(clips, tmp_path, monkeypatch):
    quick_build(clips, tmp_path / "reference", AUGMENTED)
    job, listing = start_job(clips, tmp_path / "out", AUGMENTED)
    assemble_all(plan_all(job, listing), job)
    flip_a_bit(min((tmp_path / "out" / ".work" / "shards").glob("*.tfrecord")))
    written, write = [], assemble._write
    monkeypatch.setattr(assemble, "_write", lambda *args: written.append(args) or write(*args))
    monkeypatch.setattr(augment, "_make", None)
    quick_build(clips, tmp_path / "out", AUGMENTED)
    assert len(written) == 1
    assert hashes(tmp_path / "out") == hashes(tmp_path / "reference")


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_an_update_decodes_only_what_is_new(clips, tmp_path, decoded, compression):
    out, recipe = tmp_path / "out", AUGMENTED | {"shards": {"compression": compression}}
    quick_build(clips, out, recipe)
    before, parent = splits_of(out), manifest_of(out)["fingerprint"]
    class_folders(clips, {"ant": 10})
    write_clip(clips / "cat" / "00003.wav", 1)
    (clips / "dog" / "00000.wav").unlink()
    decoded.clear()
    data = quick_build(clips, out, recipe, update=True)

    assert sorted(decoded) == [f"ant/{n:05d}.wav" for n in range(10)] + ["cat/00003.wav"]
    assert data.classes == ["cat", "dog", "ant"]
    after, manifest = splits_of(out), manifest_of(out)
    del before["dog/00000.wav"]
    assert {source: after[source] for source in after if source[:3] != "ant"} == before
    assert manifest["changes"] == {"added": 10, "changed": 1, "removed": 1}
    assert manifest["parent"] == parent != manifest["fingerprint"]
    assert [s["source_class_counts"][2] for s in manifest["splits"].values()] == [8, 1, 1]
    sizes = [shard["examples"] for shard in manifest["splits"]["train"]["shards"]]
    assert max(sizes) - min(sizes) <= 1
    assert verify(str(out)) == []
    media = media_of(out, {"none": "", "gzip": "GZIP"}[compression])
    for source in after:
        assert media[source.encode(), 0] == [(clips / source).read_bytes()[44:]]


def test_a_source_keeps_its_split_when_renamed_or_brought_back(clips, tmp_path):
    out = tmp_path / "out"
    quick_build(clips, out)
    before = splits_of(out)
    shutil.move(clips / "dog", tmp_path / "away")
    quick_build(clips, out, {"seed": 1}, update=True)
    shutil.move(tmp_path / "away", clips / "dog")
    for path in list(clips.glob("*/*.wav")):
        path.rename(path.with_name(f"new-{path.name}"))
    data = quick_build(clips, out, {"seed": 2}, update=True)
    assert {name.replace("new-", ""): split for name, split in splits_of(out).items()} == before
    assert data.classes == ["cat", "dog"]
    assert data.manifest["changes"] == {"added": 40, "changed": 0, "removed": 0, "renamed": 60}


def test_a_group_keeps_its_split_for_new_members(tmp_path):
    recipe, out = {"source": {"pattern": "{label}/{group}_{_}.wav"}}, tmp_path / "out"
    for number in range(100):
        write_clip(tmp_path / "clips" / f"{number % 2}" / f"g{number // 5}_{number}.wav", number)
    quick_build(tmp_path / "clips", out, recipe)
    homes = {name[2:].split("_")[0]: split for name, split in splits_of(out).items()}
    shutil.rmtree(tmp_path / "clips")
    for number in range(100):
        write_clip(tmp_path / "clips" / "0" / f"g{number % 20}_x{number}.wav", 1000 + number)
    quick_build(tmp_path / "clips", out, recipe, update=True)
    assert {(name[2:].split("_")[0], split) for name, split in splits_of(out).items()} == set(
        homes.items()
    )


@pytest.mark.parametrize(
    ("suffix", "recipe"),
    [
        (".wav", {"audio": {"window_s": 0.01, "log_mel": {"bins": 8, "frame_ms": 8, "hop_ms": 2}}}),
        (".jpg", {"image": {"short_side_px": 32}, "augment": {"mirror": True}}),
    ],
)
def test_an_update_repairs_a_damaged_shard_from_the_source(tmp_path, decoded, suffix, recipe):
    files, out = class_folders(tmp_path / "files", {"a": 30, "b": 30}, suffix), tmp_path / "out"
    quick_build(files, out, recipe)
    expected, normalization = media_of(out), manifest_of(out)["normalization"]
    shard = min(out.glob("train-*"))
    originals = [r["source"][0] for r in tensorflow_records(shard) if r["copy"] == [0]]
    flip_a_bit(shard)
    decoded.clear()
    quick_build(files, out, recipe, update=True)
    assert set(decoded) == {source.decode().partition("#")[0] for source in originals}
    assert media_of(out) == expected
    assert manifest_of(out)["normalization"] == normalization


def test_an_update_will_not_guess_the_splits(clips, tmp_path):
    quick_build(clips, tmp_path / "out")
    (tmp_path / "out" / "catalog.parquet").write_bytes(b"")
    with pytest.raises(BuildError, match=r"catalog\.parquet.*--overwrite"):
        quick_build(clips, tmp_path / "out", update=True)


def test_the_command_updates_by_the_old_recipe_and_says_what_changed(clips, tmp_path):
    out = tmp_path / "out"
    shardwright("build", clips, out, "--no-transform", *settings(audio__sample_rate_hz=8000))
    class_folders(clips, {"cat": 2}, first=500)
    assert shardwright("build", clips, out, "--no-transform").returncode == 2
    done = shardwright("build", clips, out, "--no-transform", "--update", "--set", "seed=3")
    assert done.returncode == 0, done.stderr
    assert "2 added, 0 changed, 0 removed" in done.stdout
    assert "Decoded 2 inputs" in done.stdout
    assert manifest_of(out)["features"]["audio"]["sample_rate_hz"] == 8000
    assert "up to date" in shardwright("build", clips, out, "--no-transform", "--update").stdout
    flip_a_bit(min(out.glob("train-*")))
    assert shardwright("build", clips, out, "--no-transform", "--update").returncode == 0
    assert verify(str(out)) == []


def test_a_repeated_row_keeps_all_its_windows(clips, tmp_path):
    rows = ["path,label,split", "cat/00000.wav,a,train", *["cat/00001.wav,a,test"] * 2]
    (clips / "table.csv").write_text("\n".join(rows))
    recipe = {"audio": {"window_s": 0.01}}
    for update in (False, True):
        data = quick_build(clips / "table.csv", tmp_path / "out", recipe, update=update)
        assert data.num_examples("test") == 10


def test_the_local_runner_resumes_what_a_cluster_left(clips, tmp_path):
    ingest_all(*start_job(clips, tmp_path / "out"))
    write_clip(clips / "cat" / "00003.wav", 1)
    assert (
        "Decoded 1 input" in shardwright("build", clips, tmp_path / "out", "--no-transform").stdout
    )


def test_an_edited_preprocessing_fn_makes_another_dataset(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    job = Job(Recipe(transform={"preprocessing_fn": "edited:function"}), "out", "work")
    versions = set()
    for text in ("a = 1", "a = 2", "a = 1"):
        (tmp_path / "edited.py").write_text(text)
        versions.add(prepare(job, "audio", (), True).made_from(0))
    assert len(versions) == 2
