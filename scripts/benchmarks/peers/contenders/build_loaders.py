"""Untimed: writes the tars and ArrayRecord files that WebDataset and Grain read."""

import multiprocessing
import os

import webdataset
from array_record.python.array_record_module import ArrayRecordWriter

from .convert import convert, list_sources

SHARDS_PER_WORKER = 8


def build(folder: str, out: str, media: str, workers: int) -> None:
    os.makedirs(out)
    sources = list_sources(folder)
    count = min(SHARDS_PER_WORKER * workers, len(sources))
    jobs = [(sources[n::count], f"{out}/{n}", folder, media) for n in range(count)]
    with multiprocessing.Pool(workers) as pool:
        pool.starmap(write_shard, jobs, chunksize=1)


def write_shard(sources: list[tuple[str, int]], stem: str, folder: str, media: str) -> None:
    # Grain asks for groups of one record, for random access.
    records = ArrayRecordWriter(f"{stem}.array_record", "group_size:1,uncompressed")
    # A whole-number time spares each file an extended header, which is slow to read.
    with webdataset.TarWriter(f"{stem}.tar", encoder=False, mtime=0) as tar:
        for number, (source, label) in enumerate(sources):
            data = convert(folder, source, media)
            tar.write({"__key__": f"{number:07d}", "data": data, "cls": b"%d" % label})
            records.write(label.to_bytes(4, "little") + data)
    records.close()
