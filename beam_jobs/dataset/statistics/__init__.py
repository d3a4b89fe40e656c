"""The manifest's figures, from Ingest's rows and the plan. No media is opened."""

from typing import Any

import pyarrow as pa

from beam_jobs.dataset.statistics.class_balance import describe_splits
from beam_jobs.dataset.statistics.media import describe_media, fit_normalization
from beam_jobs.dataset.statistics.media_review import review_media
from beam_jobs.dataset.statistics.shortcuts import find_shortcuts
from beam_jobs.media.audio.log_mel import review_bins
from beam_jobs.plan import Plan
from beam_jobs.recipe import Recipe

__all__ = ["describe"]


def describe(rows: pa.Table, plan: Plan, recipe: Recipe) -> dict[str, Any]:
    """`splits`, `normalization` and `statistics` as plain data, and `notices` beyond the plan's."""
    statistics = describe_media(rows, plan)
    if plan.kind == "image" and recipe.source.near_duplicates != "off":
        statistics["near_duplicates"] = {
            "total": plan.near_duplicate_total,
            "spanning_splits": plan.near_duplicates_spanning,
            "pairs": [pair._asdict() for pair in plan.near_duplicates],
        }
    normalization = fit_normalization(rows, plan)
    notices = find_shortcuts(rows, plan) + review_media(rows, plan, recipe)
    return {
        "splits": describe_splits(rows, plan, recipe),
        "normalization": normalization,
        "statistics": statistics,
        "notices": notices + review_bins(normalization),
    }
