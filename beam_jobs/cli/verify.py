"""Checks the manifest in OUT, and every record and file against it."""

import argparse
import itertools

from beam_jobs.errors import BuildError
from beam_jobs.launch.progress import Progress
from beam_jobs.wording import printable
from readers import open_dataset
from readers.format.checksums import has_checksums

_TO_REBUILD = (
    "To rebuild it, run its build command again with --update, which keeps the splits, "
    "or with --overwrite, which splits afresh."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the dataset's folder")


def run(options: argparse.Namespace) -> int:
    from readers.verify import verify

    manifest = open_dataset(options.out).manifest
    splits = manifest["splits"].values()
    shards = sum(len(split["shards"]) for split in splits)
    progress, done = Progress(), itertools.count(1)
    progress.begin("Verifying", shards, "shards")
    try:
        problems = verify(options.out, lambda _: progress.update(next(done)))
    finally:
        progress.close()
    if problems:
        listed = "\n  ".join([f"{options.out} is damaged.", *map(printable, problems)])
        raise BuildError(f"{listed}\n{_TO_REBUILD}")
    records = sum(split["examples"] for split in splits)
    print(f"{printable(options.out)} is whole: {records:,} records in {shards:,} shards.")
    if not has_checksums(manifest):
        print(
            "Its manifest has checksums of the shards and indexes only, so the manifest and the "
            "other files were checked for consistency, not byte for byte."
        )
    return 0
