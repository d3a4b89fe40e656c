"""The build, as one Beam pipeline for every runner.

Each file is decoded once, everything is decided on small rows, and a record is moved twice: into
a pack, and from there into its shard.
"""

import apache_beam as beam

from beam_jobs.beam.steps import Analyze, Assemble, Augment, Ingest, Plan, Publish
from beam_jobs.workdir.job import Job


def write_dataset(listings: beam.PCollection, job: Job) -> beam.PCollection:
    """Takes the inputs' `Listing`s. Gives one element, OUT, once it holds their dataset."""
    # Decode, check and convert each batch into a pack, with a row for each example.
    ingested = listings | Ingest(job)
    # From the rows alone: duplicates, splits, balance, and each record's shard and position.
    planned = ingested | Plan(job)
    # Decode each example that needs copies once, and make them all.
    pieces = planned | Augment(job)
    # Write each shard in its planned order.
    assembled = (planned, pieces) | Assemble(job)
    # Fit TensorFlow Transform on the training rows.
    transforms = (planned, assembled) | Analyze(job)
    # Check the counts, move the files into place, and write the manifest last.
    return (planned, assembled, transforms) | Publish(job)
