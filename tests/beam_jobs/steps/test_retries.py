"""On a cluster a step may run at the same time as its own retry, or long after it."""

import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from beam_jobs.dataset.folder import check_out
from beam_jobs.steps.ingest import begin_ingest, finish_ingest
from beam_jobs.steps.plan import plan_build
from beam_jobs.steps.publish import publish
from readers import io
from readers import io as storage
from readers.verify import verify
from tests.building import assemble_all, ingest_all, plan_all, quick_build, start_job
from tests.files import class_folders, hashes, shard_hashes

RECIPE = {"shards": {"count": 2}, "augment": {"copies": 1, "ops": [{"op": "gain"}]}}


@pytest.fixture
def clips(tmp_path):
    clips = class_folders(tmp_path / "clips", {"a": 8, "b": 8})
    quick_build(clips, tmp_path / "alone", RECIPE)
    return clips


def twice(function, *arguments):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda _: function(*arguments), range(2)))


def test_duplicates_of_every_step_give_the_same_shards(clips, tmp_path):
    job, listing = start_job(clips, tmp_path / "out", RECIPE)
    assert twice(begin_ingest, [listing], job) == [listing, listing]
    planned, other = twice(plan_build, finish_ingest(listing, ingest_all(job, listing), job), job)
    assert begin_ingest([listing], job)
    publish(planned, twice(assemble_all, other, job)[1], [], job)
    assert shard_hashes(tmp_path / "out") == shard_hashes(tmp_path / "alone")


@pytest.mark.parametrize("replaces", [False, True])
def test_duplicates_of_publish_leave_a_whole_dataset_however_they_interleave(
    clips, tmp_path, monkeypatch, replaces
):
    out, ready = tmp_path / "out", tmp_path / "ready"
    if replaces:
        quick_build(clips, out, {"shards": {"count": 3}})
    job, listing = start_job(clips, out, RECIPE)
    planned = plan_all(job, listing)
    assembled = assemble_all(planned, job)
    shutil.copytree(out, ready)
    rng, backend = random.Random(0), io._backend

    def dawdling(path):
        time.sleep(rng.random() ** 12 * 0.02)
        return backend(path)

    monkeypatch.setattr(io, "_backend", dawdling)
    for _ in range(15):
        shutil.rmtree(out)
        shutil.copytree(ready, out)
        assert twice(publish, planned, assembled, [], job) == [job.out] * 2
        assert hashes(out).keys() == hashes(tmp_path / "alone").keys()
        assert shard_hashes(out) == shard_hashes(tmp_path / "alone")
    assert verify(job.out) == []


def test_what_a_late_duplicate_leaves_does_not_block_the_next_build(clips, tmp_path):
    out = tmp_path / "alone"
    storage.write_bytes(f"{out}/.work/packs/late.pack", b"late")
    check_out(str(out))
    quick_build(clips, out, RECIPE, update=True)
    assert not (out / ".work").exists()
