"""A runner that loses or repeats an element, at any step, gets nothing published."""

import os
import tracemalloc

import apache_beam as beam
import pytest

from beam_jobs import BuildError
from beam_jobs.beam import steps
from beam_jobs.steps.assemble import assemble
from beam_jobs.steps.augment import augment
from beam_jobs.steps.ingest import finish_ingest
from beam_jobs.steps.plan import plan_build
from beam_jobs.steps.publish import publish
from tests.building import assemble_all, ingest_all, plan_all, quick_build, start_job
from tests.files import class_folders, hashes, write_clip

RECIPE = {"augment": {"copies": 1, "ops": [{"op": "gain"}]}, "shards": {"count": 1}}
faults = pytest.mark.parametrize(
    "fault",
    [
        lambda items: items[1:],
        lambda items: [*items, items[0]],
        lambda items: [items[1], *items[1:]],
    ],
    ids=["lost", "repeated", "one for another"],
)


@pytest.fixture
def started(tmp_path):
    clips = class_folders(tmp_path / "clips", {"no": 12, "yes": 12})
    return start_job(clips, tmp_path / "out", RECIPE)


@faults
def test_ingest_checks_the_batches(started, fault):
    job, listing = started
    with pytest.raises(BuildError, match="24 inputs were listed"):
        finish_ingest(listing, fault(ingest_all(job, listing)), job)


def test_plan_checks_the_rows(started):
    job, listing = started
    ingested = finish_ingest(listing, ingest_all(job, listing), job)
    lost = ingested.rows_files.pop()
    with pytest.raises(BuildError, match="24 inputs were listed, but 23"):
        plan_build(ingested, job)
    ingested.rows_files.append(lost)
    os.truncate(job.path(lost), 100)
    with pytest.raises(BuildError, match=f"{lost} was damaged"):
        plan_build(ingested, job)


@faults
def test_assemble_checks_the_copies(started, fault):
    job, planned = started[0], plan_all(*started)
    made = [some for name in planned.copy_tasks for _, some in augment(name, "audio", job)]
    with pytest.raises(BuildError, match="lost or repeated"):
        assemble(planned.shards[0], fault([piece for some in made for piece in some]), job)


@faults
def test_publish_checks_the_shards(started, fault, tmp_path):
    job, planned = started[0], plan_all(*started)
    with pytest.raises(BuildError, match="nothing is published"):
        publish(planned, fault(assemble_all(planned, job)), [], job)
    assert not hashes(tmp_path / "out")


def test_a_lost_plan_is_not_taken_for_a_dataset_that_is_up_to_date(started, tmp_path, monkeypatch):
    quick_build(tmp_path / "clips", tmp_path / "out")
    monkeypatch.setattr(steps.Plan, "expand", lambda _, ingested: ingested | beam.Filter(callable))
    with pytest.raises(BuildError, match="one plan, but 0"):
        quick_build(tmp_path / "clips", tmp_path / "out")


def test_each_step_may_run_twice(started, tmp_path):
    job, listing = started
    packed = ingest_all(job, listing)
    plan_build(finish_ingest(listing, packed, job), job)
    planned = plan_build(finish_ingest(listing, packed[::-1], job), job)
    assemble_all(planned, job)
    assembled = assemble_all(planned, job)
    publish(planned, assembled, [], job)
    publish(planned, assembled, [], job)
    quick_build(tmp_path / "clips", tmp_path / "once", RECIPE)
    assert hashes(tmp_path / "out") == hashes(tmp_path / "once")


def test_the_segments_of_one_long_recording_take_under_two_kilobytes_each(tmp_path):
    count = 20_000
    write_clip(tmp_path / "a.wav", 0, frames=count * 8)
    rows = [f"a.wav,{n % 3},{n / 2000:.4f},{(n + 1) / 2000:.4f}" for n in range(count)]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,a,b", *rows]))
    columns = {"start_s": "a", "end_s": "b"}
    job, listing = start_job(tmp_path / "t.csv", tmp_path / "out", {"columns": columns})
    tracemalloc.start()
    try:
        (packed,) = ingest_all(job, listing)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert packed.totals.count == count and peak_bytes < 1500 * count
