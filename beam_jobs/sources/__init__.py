"""Folders, tables and iterables, read as inputs. No media is decoded here."""

from beam_jobs.sources.cross_checks import unused_exclusions
from beam_jobs.sources.formats import list_part
from beam_jobs.sources.iterables import row_to_inputs, rows_to_inputs
from beam_jobs.sources.parts import Part
from beam_jobs.sources.surveying import Survey, sample, split_and_path, survey

__all__ = [
    "Part",
    "Survey",
    "list_part",
    "row_to_inputs",
    "rows_to_inputs",
    "sample",
    "split_and_path",
    "survey",
    "unused_exclusions",
]
