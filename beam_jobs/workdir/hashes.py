"""Hashes of listed inputs, by which work is recognised as done and nothing goes missing."""

from collections.abc import Iterable
from dataclasses import dataclass

import xxhash

from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.workdir.job import digest
from readers.validation import plain

# Raise this when a file would be stored or measured differently, so that no old result is reused.
_CONVERSION_VERSION = 2


@dataclass
class Totals:
    """How many inputs there are, and a hash of them all that does not depend on their order."""

    count: int = 0
    digest: int = 0
    notices: tuple[Notice, ...] = ()

    def add(self, item: Input, item_hash: int) -> None:
        roles = (
            item_hash,
            item.source,
            item.split,
            item.label,
            item.labels,
            item.group,
            item.kept,
        )
        self.count += 1
        self.digest = (self.digest + xxhash.xxh3_128_intdigest(ascii(roles).encode())) % 2**128


def total(totals: Iterable[Totals]) -> Totals:
    totals = list(totals)
    return Totals(
        sum(totals.count for totals in totals),
        sum(totals.digest for totals in totals) % 2**128,
        tuple(sorted({notice for totals in totals for notice in totals.notices})),
    )


def conversion_seed(recipe: Recipe) -> int:
    """Stands for the part of the recipe that decides how a file is stored."""
    table = recipe.to_dict()
    mask_classes = recipe.source.classes if recipe.columns.mask else None
    parts = [table["audio"], table["image"], table["mask"], mask_classes, recipe.source.kind]
    if recipe.columns.boxes:
        parts.append(plain(recipe.boxes))
    if recipe.columns.events:
        parts.append(recipe.events.min_overlap)
    if recipe.shards.keys != "shardwright":
        parts.append(recipe.shards.keys)
    return int(digest([_CONVERSION_VERSION, parts])[:16], 16)


def hash_input(item: Input, seed: int) -> int:
    """A 64-bit hash of all that decoding this input depends on."""
    if item.status != "kept":
        facts: tuple[object, ...] = (item.source, item.status)
    else:
        file = (item.path, item.size_bytes, item.version)
        content = file if item.data is None else xxhash.xxh3_128_intdigest(item.data)
        facts = (content, item.start_s, item.end_s, item.mask_path, item.mask_version)
        if item.is_annotated or item.pair:
            facts += (item.objects, item.events, item.pair and hash_input(item.pair, 0))
    return xxhash.xxh3_64_intdigest(ascii(facts).encode(), seed)
