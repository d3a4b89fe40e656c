"""The manifest's figures, from Ingest's rows and the plan. No media is opened."""

from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.dataset.statistics.class_balance import describe_splits
from beam_jobs.dataset.statistics.media import count_formats, fit_normalization, histogram
from beam_jobs.dataset.statistics.shortcuts import find_shortcuts
from beam_jobs.media.medium import Measured, medium_of
from beam_jobs.plan import Plan, columns
from beam_jobs.recipe import Recipe

__all__ = ["describe"]


def describe(rows: pa.Table, plan: Plan, recipe: Recipe) -> dict[str, Any]:
    """`splits`, `normalization` and `statistics` as plain data, and `notices` beyond the plan's."""
    # The examples of all splits, each counted once.
    medium, stored = medium_of(plan.kind), np.flatnonzero(plan.split_ids >= 0)
    measured = Measured(
        medium.noun,
        lambda name: columns.numbers(rows[name])[stored],
        lambda where: min(columns.pick(rows["source"], stored[where])),
    )
    statistics: dict[str, Any] = {"source_formats": count_formats(rows, stored)}
    statistics |= medium.statistics(measured, histogram)
    if medium.has_near_duplicates and recipe.source.near_duplicates != "off":
        statistics["near_duplicates"] = {
            "total": plan.near_duplicate_total,
            "spanning_splits": plan.near_duplicates_spanning,
            "pairs": [pair._asdict() for pair in plan.near_duplicates],
        }
    normalization = fit_normalization(rows, plan)
    return {
        "splits": describe_splits(rows, plan, recipe),
        "normalization": normalization,
        "statistics": statistics,
        "notices": [*find_shortcuts(rows, plan), *medium.review(measured, normalization, recipe)],
    }
