"""What the names of several sources say of their splits: "train-0.tar" beside "test-0.tar"."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from beam_jobs.model import Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.layouts import split_in
from beam_jobs.sources.names import as_utf8
from beam_jobs.sources.parts import Part
from beam_jobs.sources.sampling import Sample

_SPLIT_BY_NAME = ("huggingface", "webdataset", "tfrecord", "nemo", "lhotse", "coco")
_PARQUET_SHARD = re.compile(r".*-\d{5}-of-\d{5}[^/]*\.parquet")


def named_splits(wholes: list[Part], recipe: Recipe) -> list[str | None]:
    """One for each, and all None unless the names speak of more than one split."""
    paths = [whole.file or whole.root for whole in wholes]
    start = posixpath.commonprefix(paths).rfind("/") + 1
    splits = [w.split or split_in(path[start:]) for w, path in zip(wholes, paths, strict=True)]
    are_telling = recipe.columns.split is None and len(set(filter(None, splits))) > 1
    return splits if are_telling else [None] * len(wholes)


def with_split(part: Part, split: str | None) -> Part:
    """A shard or manifest gets the split that it would get within its folder."""
    takes_it = part.format in _SPLIT_BY_NAME or _PARQUET_SHARD.fullmatch(part.file or "")
    return replace(part, split=part.split or split) if takes_it else part


def pooled(seen: Sample, splits: list[str | None]) -> Iterator[Notice]:
    """For a source that is named for a split, and whose inputs have none."""
    has_split = any(item.split for items in seen.usable.values() for item in items)
    if not has_split and any(splits):
        message = (
            f"{as_utf8(seen.path)} is named like a split, but it is pooled with the other sources "
            "and split afresh. To keep them apart, give each as SPLIT=PATH, and to have them "
            "pooled, set columns.split = false."
        )
        yield Notice("warning", "layout", message)
