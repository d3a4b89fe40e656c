"""The build, as one Beam pipeline for every runner.

Each file is decoded once, everything is decided on small rows, and a record is moved twice: into
a pack, and from there into its shard.
"""

import apache_beam as beam

from beam_jobs.beam.steps import Analyze, Assemble, Augment, Ingest, Plan, Publish
from beam_jobs.workdir.job import Job


def write_dataset(
    batches: beam.PCollection, listed: beam.PCollection, job: Job
) -> beam.PCollection:
    """Returns a collection of one element, OUT, which appears once the dataset is published.

    Args:
        batches: Lists of `Input`, already spread over the workers.
        listed: Tallies of the inputs as they were listed, to check that none was lost.
    """
    # Decode, check and convert each batch into a pack, with a row for each example.
    ingested = batches | Ingest(job)
    # From the rows alone: duplicates, splits, balance, and each record's shard and position.
    planned = (ingested, listed) | Plan(job)
    # Decode each example that needs copies once, and make them all.
    pieces = planned | Augment(job)
    # Write each shard in its planned order.
    assembled = (planned, pieces) | Assemble(job)
    # Fit TensorFlow Transform on the training rows.
    transforms = (planned, assembled) | Analyze(job)
    # Check the counts, move the files into place, and write the manifest last.
    return (planned, assembled, transforms) | Publish(job)
