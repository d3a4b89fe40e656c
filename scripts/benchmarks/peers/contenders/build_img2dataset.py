"""img2dataset over file:// URLs, with one process a core and WebDataset output as it advises."""

import csv
import math
import os
from pathlib import Path

import img2dataset

from .convert import QUALITY, SHORT_SIDE_PX, list_sources

# It starts a worker afresh after five shards, and gives each shard to one worker.
SHARDS_PER_WORKER = 4


def build(folder: str, out: str, media: str, workers: int) -> None:
    os.makedirs(out)
    sources, urls = list_sources(folder), os.path.join(out, "urls.csv")
    with open(urls, "w", newline="") as file:
        rows = [(Path(folder, source).as_uri(), source, label) for source, label in sources]
        csv.writer(file).writerows([("url", "source", "label"), *rows])
    img2dataset.download(
        urls,
        input_format="csv",
        save_additional_columns=["source", "label"],
        output_folder=out,
        output_format="webdataset",
        number_sample_per_shard=math.ceil(len(sources) / (SHARDS_PER_WORKER * workers)),
        processes_count=workers,
        # Its threads only fetch. On a local disk more of them would just contend for the GIL.
        thread_count=8,
        image_size=SHORT_SIDE_PX,
        resize_mode="keep_ratio",
        encode_quality=QUALITY,
        extract_exif=False,
        compute_hash=None,
        enable_wandb=False,
    )
