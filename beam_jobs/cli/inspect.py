"""Describes the dataset in OUT: its splits, classes, statistics, features and warnings."""

import argparse
import json

from beam_jobs.cli import summary
from readers import open_dataset


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the dataset's folder")
    parser.add_argument("--json", action="store_true", help="print the whole manifest")


def run(options: argparse.Namespace) -> int:
    manifest = open_dataset(options.out).manifest
    print(
        json.dumps(manifest, indent=1) if options.json else summary.in_full(manifest, options.out)
    )
    return 0
