"""Lists a part in full, or a sample of all parts."""

import itertools
import random
from collections.abc import Iterator

from beam_jobs.model import Input, Notice
from beam_jobs.recipe import Recipe
from beam_jobs.sources.folders import folder_reader, list_folder
from beam_jobs.sources.parts import Part
from beam_jobs.sources.surveying import Survey
from beam_jobs.sources.table_rows import OpenTable
from beam_jobs.sources.walk import likely_kind

_SAMPLED_INPUTS = 20_000


def list_part(part: Part, recipe: Recipe) -> Iterator[Input | Notice]:
    """Every input of the part, whatever its status, and what the user should know of them."""
    if part.table is not None:
        return OpenTable(part, recipe).inputs()
    return list_folder(part, folder_reader(part, recipe))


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
