"""Counts the examples that are blank, dark, silent or otherwise flawed, and names the worst."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from beam_jobs.media.medium import Measured, medium_of
from beam_jobs.model import Notice
from beam_jobs.plan import Plan, columns

_UNLIKE = "All are kept, and the report shows the worst."
_ADVICE = {
    "blank": "A label on a blank picture teaches nothing: check the files.",
    "dark": f"They are far darker than the rest. {_UNLIKE}",
    "bright": f"They are far brighter than the rest. {_UNLIKE}",
    "blurred": f"They have far less detail than the rest. {_UNLIKE}",
    "silent": "A label on silence teaches nothing: check the recordings.",
    "quiet": "They are far quieter than the rest. All are kept, and the report plays the worst.",
    "clipped": "Their peaks are cut flat, so they may be distorted.",
}


def score_flaws(rows: pa.Table, plan: Plan) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The stored rows, and each finding's score for them."""
    stored = np.flatnonzero(plan.split_ids >= 0)
    return stored, medium_of(plan.kind).find_flaws(lambda name: columns.numbers(rows[name])[stored])


def worst_rows(rows: pa.Table, stored: np.ndarray, scores: np.ndarray, most: int) -> list[int]:
    """Worst first. Names settle ties, since the order of the rows depends on the workers."""
    found = np.flatnonzero(scores)
    if len(found) > most:
        found = found[scores[found] >= np.partition(scores[found], -most)[-most]]
    names = (columns.pick(rows[name], stored[found]) for name in ("source", "window"))
    ranked = sorted(zip((-scores[found]).tolist(), *names, stored[found].tolist(), strict=True))
    return [row for *_, row in ranked[:most]]


def tell_of_unchecked(rows: pa.Table, stored: np.ndarray, measured: Measured) -> Iterator[Notice]:
    unchecked = columns.numbers(rows["highlight"].is_null())[stored]
    if unchecked.any():
        yield Notice(
            "note",
            "unchecked",
            f"An earlier release decoded {measured.share(unchecked)}, and took fewer measures, so "
            "flaws and edited copies among them may be missed. `shardwright audit` checks them "
            "in full, as does a build into a new folder.",
        )


def tell_of_flaws(measured: Measured, flaws: Mapping[str, np.ndarray]) -> Iterator[Notice]:
    for name, scores in flaws.items():
        if scores.any():
            yield Notice(
                "warning" if name in ("blank", "silent") else "note",
                name,
                f"{name.capitalize()}: {measured.share(scores > 0)}, such as "
                f"{measured.first_source(scores == scores.max())}. {_ADVICE[name]}",
            )
