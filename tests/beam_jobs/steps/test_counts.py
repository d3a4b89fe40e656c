"""A runner that loses or repeats an element, at any step, gets nothing published."""

import pytest

from beam_jobs import BuildError
from beam_jobs.steps.assemble import assemble
from beam_jobs.steps.augment import augment
from beam_jobs.steps.plan import plan_build
from beam_jobs.steps.publish import publish
from tests.building import assemble_all, ingest_all, quick_build, start_job
from tests.files import class_folders, hashes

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
    job, listing = start_job(clips, tmp_path / "out", RECIPE)
    return job, [listing.tally], ingest_all(job, listing)


@faults
def test_plan_checks_the_batches(started, fault):
    job, listed, ingested = started
    with pytest.raises(BuildError, match="24 inputs were listed"):
        plan_build(fault(ingested), listed, job)


@faults
def test_assemble_checks_the_copies(started, fault):
    job, listed, ingested = started
    planned = plan_build(ingested, listed, job)
    made = [some for name in planned.copy_orders for _, some in augment(name, "audio", job)]
    with pytest.raises(BuildError, match="lost or repeated"):
        assemble(planned.shards[0], fault([piece for some in made for piece in some]), job)


@faults
def test_publish_checks_the_shards(started, fault, tmp_path):
    job, listed, ingested = started
    planned = plan_build(ingested, listed, job)
    with pytest.raises(BuildError, match="nothing is published"):
        publish(planned, fault(assemble_all(planned, job)), [], job)
    assert not hashes(tmp_path / "out")


def test_each_step_may_run_twice(started, tmp_path):
    job, listed, ingested = started
    plan_build(ingested, listed, job)
    planned = plan_build(ingested[::-1], listed, job)
    assemble_all(planned, job)
    assembled = assemble_all(planned, job)
    publish(planned, assembled, [], job)
    publish(planned, assembled, [], job)
    quick_build(tmp_path / "clips", tmp_path / "once", RECIPE)
    assert hashes(tmp_path / "out") == hashes(tmp_path / "once")
