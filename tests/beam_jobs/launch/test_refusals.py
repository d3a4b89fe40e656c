"""Builds that cannot succeed are refused early, and those that can are not."""

import os
import resource
import shutil

import pytest

from beam_jobs import BuildError, Recipe, UsageError, build
from readers.io import local
from tests.building import IN_PROCESS, quick_build
from tests.files import class_folders, manifest_of, settings, shardwright


@pytest.fixture
def clips(tmp_path):
    return class_folders(tmp_path / "in", {"a": 10, "b": 10})


@pytest.mark.parametrize("key", ["duration_s", "window_s"])
def test_a_length_in_samples_is_refused(clips, tmp_path, key):
    with pytest.raises(UsageError, match=f"audio.{key} = 16000 makes each record 512.0 MB"):
        quick_build(clips, tmp_path / "out", {"audio": {key: 16000}})


@pytest.mark.parametrize(
    ("recipe", "key"),
    [
        ({"audio": {"window_s": 1, "hop_s": 0.001}}, "audio.hop_s"),
        ({"audio": {"duration_s": 4000}}, "audio.duration_s"),
        ({"augment": {"copies": 10_000, "ops": [{"op": "gain"}]}}, "augment.copies"),
    ],
)
def test_what_cannot_fit_is_refused_before_it_is_written(tmp_path, monkeypatch, recipe, key):
    clips = class_folders(tmp_path / "in", {"a": 20}, frames=160_000)
    usage = shutil.disk_usage(tmp_path)._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(BuildError, match=f"too little disk space.* With {key}"):
        quick_build(clips, tmp_path / "out", recipe)
    assert not list(tmp_path.glob("out/.work/packs/*"))
    quick_build(clips, tmp_path / "out", {"audio": {"window_s": 1}, "augment": {"copies": 1}})


@pytest.mark.slow
def test_the_command_refuses_within_two_gigabytes(tmp_path):
    clips = class_folders(tmp_path / "in", {"a": 400}, frames=960_000)
    flags = settings(audio__window_s=30, audio__hop_s=0.001, augment__copies=10_000)
    done = shardwright(
        *("build", clips, tmp_path / "out", "--no-transform", *flags),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
    )
    assert done.returncode == 1 and "records or more" in done.stderr


def test_an_out_whose_name_is_not_utf_8_is_refused(clips, tmp_path):
    with pytest.raises(UsageError, match="not UTF-8"):
        quick_build(clips, tmp_path / os.fsdecode(b"caf\xe9") / "out")


def test_the_smallest_shard_size_gives_a_shard_for_each_record(clips, tmp_path):
    quick_build(clips, tmp_path / "out", {"shards": {"size_mb": 5e-324}})
    assert len(list(tmp_path.glob("out/*.tfrecord"))) == 20


@pytest.mark.parametrize("kept_bytes", [0, 500])
def test_overwrite_replaces_a_dataset_whose_manifest_is_cut(clips, tmp_path, kept_bytes):
    out = tmp_path / "out"
    quick_build(clips, out)
    (out / "notes.txt").write_text("Mine.")
    os.truncate(out / "manifest.json", kept_bytes)
    with pytest.raises(UsageError, match="add --overwrite"):
        quick_build(clips, out, update=True)
    quick_build(clips, out, {"shards": {"count": 1}})
    found = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert found == {*manifest_of(out)["files"], "manifest.json", "notes.txt"}


@pytest.mark.parametrize("update", [False, True])
def test_a_file_that_was_unreadable_for_a_moment_is_tried_again(
    clips, tmp_path, monkeypatch, update
):
    def read_bytes(path, usual=local.read_bytes):
        if path.endswith("a/00003.wav"):
            raise OSError(5, "Input/output error")
        return usual(path)

    def run():
        build(
            clips, out, Recipe(), transform=False, update=update, beam_flags=IN_PROCESS, quiet=True
        )
        return manifest_of(out)

    out = tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(local, "read_bytes", read_bytes)
        first = run()
        assert first["inputs"]["rejected"] == 1 and run() == first
    again = run()
    assert (again["inputs"]["kept"], again["parent"]) == (20, first["fingerprint"])


def test_an_update_counts_what_changed_in_the_source_and_not_in_the_recipe(clips, tmp_path):
    def changed(age, tags="x", **sections):
        rows = [f"a/{n:05}.wav,{tags if n == 1 else 'y'},{age if n == 0 else 1}" for n in range(10)]
        (clips / "t.csv").write_text("\n".join(["path,labels,age", *rows]))
        recipe = {"columns": {"keep": {"age": "int"}}} | sections
        quick_build(clips / "t.csv", tmp_path / "out", recipe, update=True)
        return manifest_of(tmp_path / "out").get("changes", {}).get("changed")

    assert [changed(30), changed(31), changed(31, "x;y")] == [None, 1, 1]
    assert changed(31, "x;y", audio={"sample_rate_hz": 8000}) == 0
