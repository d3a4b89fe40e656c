"""Draws when each stage and the training step were at work, for both readers."""

import io
import itertools
from typing import Any

from matplotlib.figure import Figure

from .results import STAGES, STEP, Measured, Results

_COLOURS = dict(
    zip([*STAGES, STEP], ["#2f6fb7", "#35b8c4", "#f28e2b", "#8e6bbf", "#3fa34d"], strict=True)
)
_WAITING = "#f6c9c9"


def draw_timeline(results: Results, format_: str) -> bytes:
    figure = Figure(figsize=(10, 4.8), dpi=110, layout="constrained")
    readers = {"Naive reader": results.naive, "Shardwright's reader": results.tuned}
    end_ms = 1000 * min(max(span.end_s for span in m.spans) for m in readers.values())
    panels = figure.subplots(2, sharex=True)
    for axes, (name, measured) in zip(panels, readers.items(), strict=True):
        _draw_rows(axes, measured)
        title = f"{name}: training waits {measured.wait_fraction:.1%} of the time"
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
    panels[0].legend(loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False, borderpad=0)
    panels[1].set_xlim(0, end_ms)
    panels[1].set_xlabel(
        f"milliseconds, with batches of {results.batch_size:,} and a step of "
        f"{results.step_ms:g} ms, on {results.cores} cores"
    )
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format_)
    return buffer.getvalue()


def _draw_rows(axes: Any, measured: Measured) -> None:
    for row, (stage, colour) in enumerate(_COLOURS.items()):
        spans = sorted((1000 * s, 1000 * e) for name, s, e in measured.spans if name == stage)
        bars, band = [(start, end - start) for start, end in spans], (row - 0.36, 0.72)
        if stage == STEP:
            gaps = [(a[1], b[0] - a[1]) for a, b in itertools.pairwise([(0, 0), *spans])]
            axes.broken_barh(gaps, band, facecolor=_WAITING, label="waiting, or taking a batch")
            axes.broken_barh(bars, band, facecolor=colour, edgecolor="white", linewidth=0.8)
        elif not bars and stage == "read":
            place = {"transform": axes.get_yaxis_transform(), "va": "center", "color": "grey"}
            axes.text(0.005, row, "done earlier: the records are in the shuffle buffer", **place)
        else:
            # The edge keeps the shortest in sight.
            axes.broken_barh(bars, band, color=colour, linewidth=0.3)
    axes.set_yticks(range(len(_COLOURS)), list(_COLOURS))
    axes.set_ylim(len(_COLOURS) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
