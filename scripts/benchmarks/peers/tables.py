"""A row's results: a table of measurements, and the goals judged from them."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

_TESTS = {
    "at least": operator.ge,
    "at most": operator.le,
    "under": operator.lt,
    "over": operator.gt,
}


@dataclass(frozen=True)
class Goal:
    """`measured` is NaN where a contender was left out or did not finish.

    With no `test` it is only shown.
    """

    subject: str
    measured: float
    test: str
    bound: float
    unit: str = "×"

    @property
    def target(self) -> str:
        return f"{self.test} {self.bound:,.4g}{self.unit}" if self.test else "none"

    @property
    def verdict(self) -> str:
        if math.isnan(self.measured):
            return "not measured"
        if not self.test:
            return ""
        return "met" if _TESTS[self.test](self.measured, self.bound) else "MISSED"


@dataclass
class Table:
    title: str
    header: Sequence[str]
    lines: list[Sequence[str]] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)


def ratio(above: float, below: float) -> float:
    """NaN unless both are positive: on tiny inputs noise can turn a difference of times over."""
    return above / below if above > 0 and below > 0 else math.nan


def figure(value: float, unit: str = "") -> str:
    if math.isnan(value):
        return ""
    digits = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{digits}f}{unit}"


def render(table: Table) -> str:
    parts = [f"### {table.title}", _markdown(table.header, table.lines)]
    if table.goals:
        parts.append(render_goals(table.goals))
    return "\n\n".join(parts) + "\n"


def render_goals(goals: Sequence[Goal]) -> str:
    lines = [(g.subject, figure(g.measured, g.unit), g.target, g.verdict) for g in goals]
    return _markdown(("Measure", "Result", "Goal", "Verdict"), lines)


def _markdown(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rows = [header, ["---"] * len(header), *lines]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )
