import itertools
import json
import os
import shutil

import pytest

from beam_jobs import BuildError, UsageError
from beam_jobs.dataset.folder import check_out, finish_journal
from beam_jobs.dataset.freshness import first_damaged
from readers.verify import verify
from tests.building import quick_build
from tests.files import ROOT, class_folders, hashes, manifest_of, shard_hashes, shardwright


class Crash(BaseException):
    pass


@pytest.fixture
def old(tmp_path):
    clips = class_folders(tmp_path / "clips", {"a": 6, "b": 6})
    quick_build(clips, tmp_path / "old", {"shards": {"count": 2}})
    return clips, tmp_path / "old"


def test_a_crash_at_any_rename_or_removal_leaves_a_whole_dataset_or_a_journal(
    old, tmp_path, monkeypatch
):
    clips, before = old
    recipe, out = {"shards": {"count": 1}, "seed": 1}, tmp_path / "out"
    quick_build(clips, tmp_path / "new", recipe)
    whole = {"old": hashes(before), "new": hashes(tmp_path / "new")}
    journal, states = out / ".work" / "journal.json", []
    for limit in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(before, out)
        calls = itertools.count()

        def fragile(function, calls=calls, limit=limit):
            def call(*args, **kwargs):
                # Only changes to OUT itself count, and the clearing of the work folder as one.
                counts = ".work" not in str(args[-1]) or args[-1] == str(journal)
                if counts and "dir_fd" not in kwargs and next(calls) >= limit:
                    raise Crash
                return function(*args, **kwargs)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", fragile(os.replace))
            patch.setattr(os, "unlink", fragile(os.unlink))
            try:
                quick_build(clips, out, recipe)
                break
            except BuildError as error:
                assert "Crash" in str(error)
        if (out / "manifest.json").exists():
            states.append(next(name for name, files in whole.items() if files == hashes(out)))
        else:
            states.append("journal")
            check_out(str(out))
            assert finish_journal(str(out), str(out / ".work"))
            assert hashes(out) == whole["new"]
    assert [state for state, _ in itertools.groupby(states)] == ["old", "journal", "new"]


def test_every_file_is_on_disk_before_the_manifest_names_it(old, tmp_path, monkeypatch):
    synced, fsync, replace = set(), os.fsync, os.replace
    out = tmp_path / "out"

    def publishing(source, target):
        if target == str(out / "manifest.json"):
            files = [source, out, out / "index", *(out / name for name in hashes(out))]
            synced.add(all(os.stat(path).st_ino in synced for path in files) and "in time")
        replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda fd: synced.add(os.fstat(fd).st_ino) or fsync(fd))
    monkeypatch.setattr(os, "replace", publishing)
    quick_build(old[0], out)
    assert "in time" in synced


def test_a_users_file_is_never_replaced(old):
    clips, out = old
    mine = out / "train-00000-of-00001.tfrecord"
    mine.write_text("mine")
    before = hashes(out)
    with pytest.raises(UsageError, match=mine.name):
        quick_build(clips, out, {"shards": {"count": 1}})
    assert hashes(out) == before


def test_an_edited_manifest_cannot_reach_outside_out(old):
    clips, out = old
    manifest = manifest_of(out)
    manifest["files"] += ["../clips/a/00000.wav", str(clips / "a" / "00001.wav")]
    (out / "manifest.json").write_text(json.dumps(manifest))
    quick_build(clips, out, {"seed": 4})
    assert len(list(clips.glob("*/*"))) == 12


def test_somebody_elses_work_folder_is_left_alone(tmp_path):
    (tmp_path / ".work").mkdir()
    (tmp_path / ".work" / "draft.txt").write_text("mine")
    with pytest.raises(UsageError, match=r"holds \.work"):
        check_out(str(tmp_path))


def cut(name):
    return lambda out: os.truncate(out / name, 100)


def edit(**values):
    return lambda out: (out / "manifest.json").write_text(json.dumps(manifest_of(out) | values))


@pytest.mark.parametrize(
    ("damage", "name", "flag"),
    [
        (cut("catalog.parquet"), "catalog.parquet", "--overwrite"),
        (edit(classes=["b", "a"]), "manifest.json", "--overwrite"),
        (cut("inputs.parquet"), "inputs.parquet", "--update"),
        (edit(files=None), "manifest.json", "--update"),
    ],
)
def test_a_build_names_damage_and_a_flag_that_mends_it(old, damage, name, flag):
    clips, out = old
    command = ["build", clips, out, "--no-transform", "--workers", 1, "--set", "shards.count=2"]
    before = shard_hashes(out)
    damage(out)
    refused = shardwright(*command)
    assert refused.returncode and f"{name}: " in refused.stderr
    assert f"with {flag}" in refused.stderr or f"Add {flag}" in refused.stderr
    done = shardwright(*command, flag)
    assert done.returncode == 0, done.stderr
    assert verify(str(out)) == []
    assert shard_hashes(out) == before


def test_an_update_takes_neither_edited_classes_nor_another_builds_catalog(old, tmp_path):
    clips, out = old
    quick_build(clips, tmp_path / "other", {"seed": 1})
    shutil.copy(tmp_path / "other" / "catalog.parquet", out)
    with pytest.raises(BuildError, match=r"catalog\.parquet.*--overwrite"):
        quick_build(clips, out, update=True)
    edit(classes=["b", "a"])(tmp_path / "other")
    with pytest.raises(BuildError, match=r"manifest\.json.*--overwrite"):
        quick_build(clips, tmp_path / "other", update=True)


def test_a_build_notices_a_cut_catalog_without_checksums_too(tmp_path):
    out = shutil.copytree(ROOT / "tests" / "format_1" / "audio", tmp_path / "out")
    assert first_damaged(str(out), manifest_of(out), read=False) is None
    cut("catalog.parquet")(out)
    with pytest.raises(BuildError, match=r"catalog\.parquet.*--overwrite"):
        first_damaged(str(out), manifest_of(out), read=False)
