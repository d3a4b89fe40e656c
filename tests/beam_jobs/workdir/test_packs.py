"""A pack refers to samples that a file holds verbatim, and nothing but those is ever stored."""

import os

import pytest

from beam_jobs import BuildError
from beam_jobs.workdir import packs
from tests.building import assemble_all, plan_all, quick_build, start_job
from tests.files import class_folders, hashes, tensorflow_records, write_clip

FRAMES = 4000


@pytest.fixture
def clips(tmp_path):
    return class_folders(tmp_path / "clips", {"cat": 12, "dog": 8}, frames=FRAMES)


def packed_bytes(source, out, recipe=None):
    plan_all(*start_job(source, out, recipe))
    return sum(path.stat().st_size for path in out.glob(".work/packs/*"))


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"augment": {"copies": 1, "ops": [{"op": "noise"}]}},
        {"audio": {"duration_s": 0.2}},
        {"audio": {"duration_s": 0.3}},
        {"audio": {"log_mel": {}}},
    ],
)
def test_a_reference_gives_the_dataset_that_a_copy_gives(clips, tmp_path, monkeypatch, recipe):
    quick_build(clips, tmp_path / "referred", recipe)
    monkeypatch.setattr(packs, "_share_a_disk", lambda work, folder: False)
    quick_build(clips, tmp_path / "copied", recipe)
    assert hashes(tmp_path / "referred") == hashes(tmp_path / "copied")


def test_samples_are_copied_only_from_another_disk_or_a_long_path(clips, tmp_path, monkeypatch):
    samples_bytes = 20 * 2 * FRAMES
    assert packed_bytes(clips, tmp_path / "near") < samples_bytes / 10
    deep = class_folders(tmp_path / ("x" * 250), {"cat": 12, "dog": 8}, frames=FRAMES)
    assert packed_bytes(deep, tmp_path / "long") > samples_bytes
    assert not packs._share_a_disk(os.fspath(tmp_path), "/dev")
    assert not packs._share_a_disk(os.fspath(tmp_path), "s3://bucket/clips")


@pytest.mark.parametrize("change", ["removed", "rewritten", "rewritten with its time kept"])
def test_a_file_that_changes_during_a_build_stops_it_once(clips, tmp_path, change):
    job, listing = start_job(clips, out := tmp_path / "out")
    planned, path = plan_all(job, listing), min(clips.glob("cat/*"))
    before = path.stat()
    path.unlink() if change == "removed" else write_clip(path, 999, FRAMES)
    if change.endswith("kept"):
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(BuildError, match=f"{path} changed or became unreadable while"):
        assemble_all(planned, job)

    quick_build(clips, out)
    records = [record for shard in out.glob("*.tfrecord") for record in tensorflow_records(shard)]
    assert {record["source"][0].decode(): record["audio"][0] for record in records} == {
        str(path.relative_to(clips)): path.read_bytes()[44:] for path in clips.glob("*/*")
    }
