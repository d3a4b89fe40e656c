"""From the turns' durations to rates, shares of time spent waiting, and a table."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .timing import CONSTANT, Result

GOAL_SHARE = 0.02
_HEADER = ("Framework", "Network", "Device", "Feed", "Examples a second", "Waiting", "Goal")
_CPU_NOTE = (
    "On a CPU the step and the feed share the cores. Waiting is then the share of time that the "
    "feed takes from the step, not idle time, and the goal does not apply."
)


@dataclass(frozen=True)
class Row:
    """Each list has a value for each round."""

    framework: str
    network: str
    device: str
    on_cpu: bool
    feed: str
    examples_per_s: list[float]
    waiting_shares: list[float]
    """Empty for the constant batch. Noise can make one negative."""
    losses: list[float]

    @property
    def verdict(self) -> str:
        if self.on_cpu or not self.waiting_shares:
            return ""
        if min(self.waiting_shares) >= GOAL_SHARE:
            return "MISSED"
        return "met" if max(self.waiting_shares) < GOAL_SHARE else "rounds disagree"


def summarize(result: Result, examples_per_turn: int) -> list[Row]:
    rows = []
    for feed, turns in result.turns.items():
        # Against the same round's constant batch, which met the most similar conditions.
        pairs = zip(result.turns[CONSTANT], turns, strict=True)
        shares = [1 - constant.duration_s / fed.duration_s for constant, fed in pairs]
        rows.append(
            Row(
                result.framework,
                result.network,
                result.device,
                result.on_cpu,
                feed,
                examples_per_s=[examples_per_turn / turn.duration_s for turn in turns],
                waiting_shares=[] if feed == CONSTANT else shares,
                losses=[turn.loss for turn in turns],
            )
        )
    return rows


def _spread(values: Sequence[float], style: str) -> str:
    if not values:
        return ""
    return f"{statistics.median(values):{style}} ({min(values):{style}} to {max(values):{style}})"


def render(rows: Sequence[Row]) -> str:
    lines: list[Sequence[str]] = [_HEADER, ["---"] * len(_HEADER)]
    for row in rows:
        rate = _spread(row.examples_per_s, ",.0f" if min(row.examples_per_s) >= 100 else ",.1f")
        waiting = _spread(row.waiting_shares, ".1%")
        lines.append((row.framework, row.network, row.device, row.feed, rate, waiting, row.verdict))
    parts = [
        "\n".join(f"| {' | '.join(line)} |" for line in lines),
        f"Medians of the rounds, with their range. The goal is to wait under {GOAL_SHARE:.0%}.",
    ]
    if any(row.on_cpu for row in rows):
        parts.append(_CPU_NOTE)
    return "\n\n".join(parts)
