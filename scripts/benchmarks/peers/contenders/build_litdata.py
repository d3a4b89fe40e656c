"""Untimed: writes the chunks that LitData reads."""

import functools
from typing import Any

import litdata

from .convert import convert, list_sources


def build(folder: str, out: str, media: str, workers: int) -> None:
    make = functools.partial(make_sample, folder=folder, media=media)
    litdata.optimize(
        make, list_sources(folder), output_dir=out, chunk_bytes="64MB", num_workers=workers
    )


def make_sample(item: tuple[str, int], folder: str, media: str) -> tuple[Any, int]:
    source, label = item
    data = convert(folder, source, media)
    return data if media == "audio" else litdata.Jpeg(bytes=data), label
