"""The audit, as one Beam pipeline for every runner. Only names and counts travel in it."""

import apache_beam as beam
from apache_beam.pvalue import AsList

from beam_jobs.audit.job import Audit
from beam_jobs.audit.steps import cut_tasks, embed, judge
from beam_jobs.beam.steps import Spread, Step


def audit_dataset(pipeline: beam.Pipeline, audit: Audit) -> beam.PCollection:
    """Gives one element, the work folder, once that holds the findings."""
    once = pipeline | beam.Impulse()
    tasks = once | beam.ParDo(Step(cut_tasks, audit)).with_output_types(tuple[int, object])
    # Decode, measure and embed each original.
    pieces = tasks | Spread() | beam.ParDo(Step(embed, audit))
    # Check the counts, search the neighbours, and write the findings and their page.
    return once | beam.ParDo(Step(judge, audit), AsList(pieces))
