"""The manifest's figures, from Ingest's rows and the plan. No media is opened."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from beam_jobs.dataset.statistics.annotations import annotation_histograms, overlap_s
from beam_jobs.dataset.statistics.class_balance import describe_splits, recount
from beam_jobs.dataset.statistics.flaws import (
    score_flaws,
    tell_of_flaws,
    tell_of_unchecked,
    worst_rows,
)
from beam_jobs.dataset.statistics.media import (
    count_formats,
    fit_normalization,
    histogram,
    weigh_finite,
)
from beam_jobs.dataset.statistics.shortcuts import find_shortcuts
from beam_jobs.media.medium import Measured, medium_of
from beam_jobs.model import Notice
from beam_jobs.plan import Plan, columns
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted

__all__ = ["describe", "recount", "score_flaws", "weigh_finite", "worst_rows"]


def describe(rows: pa.Table, plan: Plan, recipe: Recipe) -> dict[str, Any]:
    """`splits`, `normalization` and `statistics` as plain data, and `notices` beyond the plan's."""
    # The examples of all splits, each counted once.
    medium, (stored, flaws) = medium_of(plan.kind), score_flaws(rows, plan)
    measured = Measured(
        medium.noun,
        lambda name: columns.numbers(rows[name])[stored],
        lambda where: min(columns.pick(rows["source"], stored[where])),
    )
    statistics: dict[str, Any] = {"source_formats": count_formats(rows, stored)}
    statistics["grouped"] = int(columns.numbers(rows["group"].is_valid())[stored].sum())
    statistics |= medium.statistics(measured, histogram)
    statistics |= {name: int(np.count_nonzero(scores)) for name, scores in flaws.items()}
    if plan.annotation_ids is not None:
        statistics["histograms"] |= annotation_histograms(rows, plan)
    if recipe.columns.events:
        statistics["overlap_s"] = overlap_s(rows, plan)
    if recipe.image.dtype == "float32":
        statistics["non_finite"] = int(measured.column("non_finite").sum())
    if recipe._seeks_near_duplicates(plan.kind):
        statistics["near_duplicates"] = {
            "total": plan.near_duplicate_total,
            "spanning_splits": plan.near_duplicates_spanning,
            "labels_differ": plan.near_duplicates_disputed,
            "pairs": [pair._asdict() for pair in plan.near_duplicates],
        }
    normalization = fit_normalization(rows, plan)
    return {
        "splits": describe_splits(rows, plan, recipe),
        "normalization": normalization,
        "statistics": statistics,
        "notices": [
            *find_shortcuts(rows, plan),
            *medium.review(measured, normalization, recipe),
            *tell_of_flaws(measured, flaws),
            *tell_of_unchecked(rows, stored, measured),
            *_warn_of_non_finite(measured),
        ],
    }


def _warn_of_non_finite(measured: Measured) -> Iterator[Notice]:
    counts = measured.column("non_finite")
    if counts.any():
        yield Notice(
            "warning",
            "non_finite",
            f"Found {counted(int(counts.sum()), 'NaN or infinite value')} in "
            f"{measured.share(counts > 0)}, such as {measured.first_source(counts > 0)}. They are "
            "stored as they are, and one makes a loss NaN. Replace or mask them before the model, "
            "as with np.nan_to_num.",
        )
