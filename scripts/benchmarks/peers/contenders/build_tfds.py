"""A TFDS builder, in one process or on Beam. Media is handed over already encoded."""

import functools
import os
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from .convert import SAMPLE_RATE_HZ, convert, list_sources

# Otherwise some releases look for the dataset in a public bucket first.
tfds.core.utils.gcs_utils._is_gcs_disabled = True


class Files(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, *, folder: str, media: str, on_beam: bool, **options: Any) -> None:
        self.folder, self.media, self.on_beam = folder, media, on_beam
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        # tfds.features.Audio stores a list of integers, which is far slower than bytes.
        clip = tfds.features.Tensor(shape=(SAMPLE_RATE_HZ,), dtype=np.int16, encoding="bytes")
        photo = tfds.features.Image(encoding_format="jpeg")
        features = {
            self.media: clip if self.media == "audio" else photo,
            "label": tfds.features.ClassLabel(names=sorted(os.listdir(self.folder))),
            "source": tfds.features.Text(),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Any:
        make = functools.partial(keyed_example, folder=self.folder, media=self.media)
        if not self.on_beam:
            return map(make, list_sources(self.folder))
        import apache_beam as beam

        return beam.Create(list_sources(self.folder)) | beam.Map(make)


def keyed_example(item: tuple[str, int], folder: str, media: str) -> tuple[str, dict[str, Any]]:
    source, label = item
    data = convert(folder, source, media)
    value = np.frombuffer(data, "<i2") if media == "audio" else data
    return source, {media: value, "label": label, "source": source}


def build(folder: str, out: str, media: str, workers: int) -> None:
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    builder = Files(folder=folder, media=media, on_beam=False, data_dir=out)
    builder.download_and_prepare(download_config=config)


def build_on_beam(folder: str, out: str, media: str, workers: int) -> None:
    from .build_beam import local_runner

    runner, options = local_runner(workers)
    config = tfds.download.DownloadConfig(
        try_download_gcs=False, beam_runner=runner, beam_options=options
    )
    builder = Files(folder=folder, media=media, on_beam=True, data_dir=out)
    builder.download_and_prepare(download_config=config)
