"""Checks every record's checksum, and the counts and index, against the manifest in OUT."""

import argparse
import itertools

from beam_jobs.errors import BuildError
from beam_jobs.progress import Progress
from beam_jobs.terminal import printable
from readers import open_dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the dataset's folder")


def run(options: argparse.Namespace) -> int:
    from readers.verify import verify

    splits = open_dataset(options.out).manifest["splits"].values()
    shards = sum(len(split["shards"]) for split in splits)
    progress, done = Progress(), itertools.count(1)
    progress.begin("Verifying", shards, "shards")
    try:
        problems = verify(options.out, lambda _: progress.update(next(done)))
    finally:
        progress.close()
    if problems:
        raise BuildError("\n  ".join([f"{options.out} is damaged.", *map(printable, problems)]))
    records = sum(split["examples"] for split in splits)
    print(f"{printable(options.out)} is whole: {records:,} records in {shards:,} shards.")
    return 0
