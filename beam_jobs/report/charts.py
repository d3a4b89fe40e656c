"""Charts as inline SVG. Leather draws one in a millisecond or two, and its text stays text."""

import math
import unicodedata
import xml.etree.ElementTree as ET
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import leather
from markupsafe import Markup

from beam_jobs.media.palette import ACCENT
from beam_jobs.wording import printable

_WIDTH, _HEIGHT, _BAR_HEIGHT = 360, 200, 19
_CHAR_WIDTH = 6.4
_LABEL_CHARS = 26
_CURVE_POINTS = 120


@dataclass
class Chart:
    title: str
    svg: Markup
    legend: list[tuple[str, str]] = field(default_factory=list)
    """(colour, name)."""


class Box(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float
    fill: str
    tip: str


class _Boxes(leather.Shape):
    """Rectangles between any values. Leather's own bars neither stack nor span an interval."""

    def validate_series(self, series: Any) -> None:
        pass

    def to_svg(self, width: float, height: float, xs: Any, ys: Any, series: Any, _: Any) -> Any:
        group = ET.Element("g", {"class": "series"})
        for box in (datum.row for datum in series.data()):
            left, right = (float(xs.project(x, 0, width)) for x in (box.left, box.right))
            bottom, top = (float(ys.project(y, height, 0)) for y in (box.bottom, box.top))
            # A rare value must not vanish beside a common one.
            wide, high = max(right - left, 1), max(bottom - top, 1)
            sides = {"x": left, "y": bottom - high, "width": wide, "height": high}
            rect = ET.SubElement(
                group, "rect", {k: str(v) for k, v in sides.items()}, fill=box.fill
            )
            ET.SubElement(rect, "title").text = printable(box.tip)
        return group


class _Axis(leather.Axis):
    def __init__(self, labels: dict[float, str], name: str | None = None) -> None:
        super().__init__(list(labels), lambda value, *_: labels[value], name)
        self._labels = labels

    def _estimate_left_tick_width(self, _: Any) -> float:
        return max(map(_width, self._labels.values())) * _CHAR_WIDTH

    def estimate_label_margin(self, scale: Any, orient: str) -> float:
        # Leather's margin already holds a part of the labels.
        return super().estimate_label_margin(scale, orient) - 12


def bars(title: str, names: Sequence[str], counts: Sequence[int], fill: str = ACCENT) -> Chart:
    """One named bar for each count, from the top down."""
    size = len(names)
    boxes = [
        Box(0, count, size - place - 0.88, size - place - 0.12, fill, f"{name}: {count:,}")
        for place, (name, count) in enumerate(zip(names, counts, strict=True))
        if count
    ]
    labels = {size - place - 0.5: _label(name) for place, name in enumerate(names)}
    wide = max(map(_width, labels.values())) > 14
    ticks = _ticks(max(counts), _brief, 3 if wide else 4)
    chart = _chart(boxes, max(ticks), size, _Axis(ticks), _Axis(labels))
    return Chart(title, _svg(chart, title, 48 + _BAR_HEIGHT * size, "bars"))


def columns(
    title: str,
    boxes: Sequence[Box],
    count: int,
    labels: dict[float, str],
    name: str | None = None,
    format_: Callable[[float], str] | None = None,
) -> Chart:
    """`boxes` lie between 0 and `count` on the horizontal axis, which `labels` mark."""
    ticks = _ticks(max((box.top for box in boxes), default=1), format_ or _brief)
    chart = _chart(boxes, count, max(ticks), _Axis(labels, name), _Axis(ticks))
    return Chart(title, _svg(chart, title, _HEIGHT, "columns"))


def histogram(title: str, unit: str, data: dict[str, list]) -> Chart:
    counts, edges, values = data["counts"], data["edges"], data.get("values")
    if values:
        kept = sorted(sorted(range(len(values)), key=lambda place: -counts[place])[:12])
        return bars(title, [f"{values[k]:,} {unit}" for k in kept], [counts[k] for k in kept])
    if len(counts) == 1:
        is_exact = unit in ("pixels", "boxes", "events") and edges[1] - edges[0] == 1
        name = f"{edges[0]:g}" if is_exact else f"about {edges[0]:g}"
        return bars(title, [f"{name} {unit.partition(' ')[0]}"], counts)
    margin = max(0, (6 - len(counts)) // 2)
    boxes = [
        Box(
            *(margin + place + 0.04, margin + place + 0.96, 0, count, ACCENT),
            f"{edges[place]:g} to {edges[place + 1]:g} {unit}: {count:,}",
        )
        for place, count in enumerate(counts)
        if count
    ]
    places = range(0, len(edges), math.ceil(len(edges) / 7))
    labels: dict[float, str] = {margin + place: f"{edges[place]:g}" for place in places}
    return columns(title, boxes, len(counts) + 2 * margin, labels, unit)


def ranked(title: str, curves: dict[str, tuple[str, Sequence[int]]]) -> Chart:
    """For any number of classes: their counts from the commonest to the rarest, by colour."""
    chart, size, most = leather.Chart(), 0, 0
    for stroke, counts in curves.values():
        ordered, size = sorted(counts, reverse=True), len(counts)
        most = max(most, ordered[0])
        # Dense at the head, where a long tail falls fastest.
        places = {round((n / _CURVE_POINTS) ** 2 * (size - 1)) for n in range(_CURVE_POINTS + 1)}
        points = [(place + 1, _decades(ordered[place])) for place in sorted(places)]
        chart.add_line(points, stroke_color=stroke)
    powers = [10**power for power in range(len(str(max(most - 1, 1))) + 1)]
    ticks = {_decades(count): _brief(count) for count in [0, *powers]}
    ranks = {rank: label for rank, label in _ticks(size, _brief).items() if rank <= size}
    _frame(chart, size, max(ticks), _Axis(ranks, "classes, commonest first"), _Axis(ticks))
    legend = [(stroke, name) for name, (stroke, _) in curves.items()]
    return Chart(title, _svg(chart, title, _HEIGHT, "columns"), legend if len(legend) > 1 else [])


def _decades(count: int) -> float:
    """A logarithmic scale with a place for 0."""
    return 0.5 + math.log10(count) if count else 0


def _brief(value: float) -> str:
    for scale, suffix in [(1e9, "G"), (1e6, "M"), (1e4, "k")]:
        if value >= scale:
            return f"{value / (1e3 if suffix == 'k' else scale):g}{suffix}"
    return f"{value:,g}"


def _chart(boxes: Sequence[Box], right: float, top: float, x: _Axis, y: _Axis) -> leather.Chart:
    chart = leather.Chart()
    series = leather.Series(list(boxes) or [Box(0, 0, 0, 0, "none", "")], x=1, y=3)
    chart.add_series(series, _Boxes())
    _frame(chart, right, top, x, y)
    return chart


def _frame(chart: leather.Chart, right: float, top: float, x: _Axis, y: _Axis) -> None:
    chart.set_x_scale(_Scale(right))
    chart.set_y_scale(_Scale(top))
    chart.set_x_axis(x)
    chart.set_y_axis(y)


class _Scale(leather.Scale):
    """From 0, in floats. Leather's own works in decimals, by the caller's decimal context."""

    def __init__(self, end: float) -> None:
        self._end = end

    def contains(self, value: float) -> bool:
        return True

    def project(self, value: float, start: float, end: float) -> float:
        return start + (end - start) * value / self._end


def _ticks(high: float, format_: Callable[[float], str], most: int = 5) -> dict[float, str]:
    """Round whole numbers from 0 to `high` or just beyond."""
    rough = max(high / most, 1)
    power = 10 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    return {n * step: format_(n * step) for n in range(max(1, math.ceil(high / step)) + 1)}


def _svg(chart: leather.Chart, title: str, height: int, style: str) -> Markup:
    root = ET.Element("svg", {"class": style, "aria-label": printable(title)}, role="img")
    root.set("viewBox", f"0 8 {_WIDTH} {height - 8}")
    group = chart.to_svg_group(_WIDTH, height)
    group.remove(group[0])  # The background.
    header = group[0][0]
    header.clear()  # Legends are HTML, which wraps.
    root.append(group)
    for element in root.iter():
        # The page's style sheet sets these.
        for name in ("font-family", "font-size", "stroke-dasharray", "stroke-width"):
            element.attrib.pop(name, None)
        for name in ("x", "y", "x1", "x2", "y1", "y2", "width", "height"):
            if name in element.attrib:
                element.set(name, f"{float(element.attrib[name]):.1f}")
    return Markup(ET.tostring(root, encoding="unicode"))


def _label(name: str) -> str:
    name = printable(name[: 4 * _LABEL_CHARS])
    if _width(name) <= _LABEL_CHARS:
        return name
    while _width(name) >= _LABEL_CHARS:
        name = name[:-1]
    return f"{name}…"


def _width(text: str) -> float:
    """In average letters."""
    return sum(
        1.9 if unicodedata.east_asian_width(char) in "WF" else 1.3 if char.isupper() else 1
        for char in text
    )
