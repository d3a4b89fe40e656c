"""The baseline: a process pool that converts and writes, with no checks, splits or statistics."""

import multiprocessing
import os
import struct

import google_crc32c

from . import convert
from .convert import list_sources, make_example

SHARDS_PER_WORKER = 8


def build(folder: str, out: str, media: str, workers: int) -> None:
    os.makedirs(out)
    sources, count = list_sources(folder), SHARDS_PER_WORKER * workers
    jobs = [(sources[n::count], f"{out}/{n}.tfrecord", folder, media) for n in range(count)]
    with multiprocessing.Pool(workers) as pool:
        pool.starmap(write_shard, jobs, chunksize=1)


def write_shard(sources: list[tuple[str, int]], path: str, folder: str, media: str) -> None:
    convert.doubles = True
    with open(path, "wb", buffering=1 << 20) as file:
        for item in sources:
            record = make_example(item, folder, media)
            length = struct.pack("<Q", len(record))
            file.writelines([length, _checksum(length), record, _checksum(record)])


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
