"""Samples the sources, which finds most mistakes before any work is spent."""

import itertools
import os
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from beam_jobs.errors import UsageError
from beam_jobs.model import Input, Kind, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import search_folders
from beam_jobs.sources.cross_checks import check_missing_columns, common_kind
from beam_jobs.sources.finder import join
from beam_jobs.sources.formats import cut_into_parts, list_part
from beam_jobs.sources.names import SPLIT_RULE, as_utf8, quoted, split_name
from beam_jobs.sources.parts import Part
from beam_jobs.sources.roles import check_columns
from beam_jobs.sources.sampling import take_sample
from beam_jobs.sources.walk import likely_kind
from readers import io as storage

_SAMPLED_INPUTS = 20_000


@dataclass(frozen=True)
class Survey:
    kind: Kind | None
    """By the recipe, or else by a sample of the files. None if the sample does not tell."""
    parts: list[Part]
    notices: list[Notice]
    classes: tuple[str, ...] = ()
    """Those that the sources declare, in their order."""


def survey(sources: Sequence[str], recipe: Recipe, out: str) -> Survey:
    """Each source is "PATH" or "SPLIT=PATH". Nothing under `out` is ever listed.

    Raises:
        UsageError: A source is missing or an archive, holds both kinds, or lacks a column.
        BuildError: A source has nothing to build from, or is a table that cannot be read.
    """
    check_columns(recipe)
    if not sources:
        raise UsageError("No source was given. Name a folder or a table.")
    named = [split_and_path(source) for source in sources]
    out = storage.absolute(out) if out else ""
    notices: list[Notice] = []
    parts, samples = [], []
    for (split, path), prefix in zip(named, _prefixes(named), strict=True):
        if _is_folder(path):
            whole = Part(path, prefix, split, folder="", out=out)
        else:
            whole = Part(_root_of(path, recipe), prefix, split, file=path)
        own = cut_into_parts(whole, recipe, notices)
        parts += own
        samples.append(take_sample(path, own, recipe, notices))
    _check_keys_apply(parts, recipe)
    notices += check_missing_columns(samples, recipe)
    classes = dict.fromkeys(c for seen in samples for part in seen.sources for c in part.classes)
    kind = recipe.source.kind or common_kind(samples)
    return Survey(kind, parts, list(dict.fromkeys(notices)), tuple(classes))


def sample(survey: Survey, recipe: Recipe, count: int) -> list[Input]:
    """Up to `count` usable inputs, spread over the classes among the first of each part."""
    rng = random.Random(recipe.seed)
    parts = rng.sample(survey.parts, len(survey.parts))
    each = max(_SAMPLED_INPUTS // min(len(parts), 4 * count + 1), count)
    by_class: dict[object, list[Input]] = {}
    fruitful = 0
    for part in parts:
        items = (item for item in list_part(part, recipe) if isinstance(item, Input))
        usable = list(itertools.islice((item for item in items if _is_usable(item, survey)), each))
        for item in usable:
            by_class.setdefault(item.label or (item.labels or ())[:1], []).append(item)
        if (fruitful := fruitful + bool(usable)) > 4 * count:
            break
    classes = [rng.sample(items, min(count, len(items))) for items in by_class.values()]
    rng.shuffle(classes)
    in_turn = (item for turn in itertools.zip_longest(*classes) for item in turn if item)
    return sorted(itertools.islice(in_turn, count), key=lambda i: (i.label or "", i.source))


def _is_usable(item: Input, survey: Survey) -> bool:
    if item.status != "kept":
        return False
    return item.named or likely_kind(item.path) in (survey.kind or "audio", survey.kind or "image")


def split_and_path(source: str | os.PathLike[str]) -> tuple[str | None, str]:
    """A folder may itself be called "year=2024", so a path that exists is only a path."""
    text = os.fspath(source)
    name, mark, path = text.partition("=")
    if not text or (mark and not path and "/" not in name and not os.path.lexists(text)):
        raise UsageError(f"The source {quoted(text)} names no folder or table.")
    if not mark or "/" in name or storage.stat(storage.absolute(text)):
        return None, storage.absolute(text)
    if not split_name(name):
        raise UsageError(f"In {quoted(text)}, {quoted(name)} cannot name a split. {SPLIT_RULE}.")
    return split_name(name), storage.absolute(path)


def _prefixes(named: list[tuple[str | None, str]]) -> list[str]:
    if len(named) == 1:
        return [""]
    uses = Counter(split for split, _ in named)
    return [
        (f"{split}/" if split else "") + ("" if split and uses[split] == 1 else f"{position}/")
        for position, (split, _) in enumerate(named)
    ]


def _is_folder(path: str) -> bool:
    entry = storage.stat(path)
    if entry is None:
        hint = " Wildcards are not expanded: see source.pattern." if "*" in path else ""
        raise UsageError(f"The source {as_utf8(path)} does not exist. Check the path.{hint}")
    if entry.problem:
        raise UsageError(f"The source {as_utf8(path)}: {entry.problem}. Give a folder or table.")
    return entry.is_folder


def _root_of(table: str, recipe: Recipe) -> str:
    """A relative `source.root` starts at the table, or else beside the recipe, or else here."""
    folder, root = table.rpartition("/")[0] or "/", recipe.source.root
    if root is None:
        return folder
    root = os.path.expanduser(root.replace("\\", "/"))
    starts = dict.fromkeys([folder, *search_folders(recipe)])
    tried = list(dict.fromkeys(join(start, root) for start in starts))
    for path in tried:
        if (entry := storage.stat(path)) and entry.is_folder:
            return path
    raise UsageError(
        f"Recipe key source.root: there is no folder {' or '.join(map(as_utf8, tried))}. "
        "Give it relative to the table's folder, or in full."
    )


def _check_keys_apply(parts: list[Part], recipe: Recipe) -> None:
    if recipe.source.root is not None and all(part.folder is not None for part in parts):
        raise UsageError(
            "Recipe key source.root says where a table's paths start, but no source is a table. "
            "Give the table as the source, or remove the key."
        )
    if recipe.columns.path not in (None, "path") and not any(part.file for part in parts):
        raise UsageError(
            "Recipe key columns.path names a table's column of files, but no source is a table. "
            "Give the table as the source, or remove the key."
        )
    if isinstance(recipe.columns.split, str) and all(part.split for part in parts):
        raise UsageError(
            "Recipe key columns.split is set, but every source is given as SPLIT=PATH. "
            "Remove the key, or the split names."
        )
