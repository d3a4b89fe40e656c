"""A plain Beam pipeline on the local runner, with one process for each worker."""

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from .convert import list_sources, make_example


def local_runner(workers: int) -> tuple[FnApiRunner, PipelineOptions]:
    """FnApiRunner by name: DirectRunner would download Prism and ignore the worker count."""
    options = PipelineOptions(
        [], direct_num_workers=workers, direct_running_mode="multi_processing"
    )
    return FnApiRunner(), options


def build(folder: str, out: str, media: str, workers: int, reshuffle: bool = True) -> None:
    with beam.Pipeline(*local_runner(workers)) as pipeline:
        examples = (
            pipeline | beam.Create(list_sources(folder)) | beam.Map(make_example, folder, media)
        )
        if reshuffle:
            examples |= beam.Reshuffle()
        # Beam's docs advise against fixing the number of shards: it costs another shuffle.
        examples | beam.io.WriteToTFRecord(f"{out}/train", file_name_suffix=".tfrecord")


def build_without_reshuffle(folder: str, out: str, media: str, workers: int) -> None:
    """No record passes through the driver. Each worker writes one file, however large."""
    build(folder, out, media, workers, reshuffle=False)
