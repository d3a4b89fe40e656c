"""Gives each example of a recording its events, and lists those that were clipped or dropped."""

import bisect
import math
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from beam_jobs.annotations import UNUSED, Event
from beam_jobs.media.audio.cutter import Cutter
from beam_jobs.media.audio.spans import bounds
from beam_jobs.media.medium import Converted, Outcomes, Skipped
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from readers.ops.clip import ROUNDING_S, has_event

# Tables round their times, so one that ends with the recording may pass it by this much.
_SLACK_S = 0.001


class _Timeline:
    """The events of one table that make sense, in order of time."""

    def __init__(self, events: Sequence[Event]) -> None:
        self.events: list[Event] = []
        self._faults: list[str] = []
        timed = []
        for event in events:
            if fault := _fault(event):
                self._faults.append(_correction("dropped", event, fault))
            else:
                timed.append(event)
        for event in sorted(timed, key=lambda event: (event.start_s, event.end_s, event.label)):
            if self.events and event[:3] == self.events[-1][:3]:
                repeated = self.events[-1].place or "another"
                self._faults.append(_correction("dropped", event, f"it repeats {repeated}"))
            else:
                self.events.append(event)
        self.times = np.fromiter((event[1:3] for event in self.events), (float, 2))
        self._starts_s = self.times[:, 0].tolist()
        self._begun, self._lasting = 0, list[int]()

    def near(self, start_s: float, end_s: float) -> list[int]:
        """Those that touch a span. `start_s` never falls, so each is passed over only once."""
        begun = bisect.bisect_left(self._starts_s, start_s)
        candidates = (*self._lasting, *range(self._begun, begun))
        self._lasting = [at for at in candidates if self.events[at].end_s >= start_s]
        self._begun = begun
        return [*self._lasting, *range(begun, bisect.bisect_right(self._starts_s, end_s))]

    def corrections(
        self, duration_s: float, segments: list[tuple[float, float]], taken: Container[Event]
    ) -> Iterator[str]:
        """The listing tells of events outside all `segments`. Any example has those `taken`."""
        yield from self._faults
        starts_s, ends_s = self.times.T
        is_past = np.where(
            starts_s == ends_s, starts_s > duration_s + _SLACK_S, starts_s >= duration_s
        )
        is_clipped = (starts_s < 0) | (ends_s > duration_s + _SLACK_S)
        is_taken = np.fromiter((event in taken for event in self.events), bool)
        is_unused = ~is_taken & _touch(self.times, segments)
        lasts = f"the recording lasts {_seconds(duration_s)} s"
        for at in np.flatnonzero(is_past | is_unused | is_clipped):
            event = self.events[at]
            if is_past[at] or is_unused[at]:
                yield _correction("dropped", event, lasts if is_past[at] else UNUSED)
            else:
                whys = ["it starts before 0"] * (event.start_s < 0)
                whys += [lasts] * (event.end_s > duration_s + _SLACK_S)
                yield _correction("clipped", event, " and ".join(whys))


class Annotator:
    """For the inputs that are cut from one recording, by ascending start."""

    def __init__(self, inputs: Mapping[int, Input], cutter: Cutter, recipe: Recipe) -> None:
        self._inputs, self._cutter, self._recipe = dict(inputs), cutter, recipe
        # Segments mostly share the very same tuple, which need not be hashed for each.
        tables = {id(item.events): item.events or () for item in inputs.values()}
        distinct = {events: _Timeline(events) for events in dict.fromkeys(tables.values())}
        by_id = {id_: distinct[events] for id_, events in tables.items()}
        self._timelines = {index: by_id[id(item.events)] for index, item in inputs.items()}
        self._taken: set[Event] = set()

    def add_to(self, example: Converted, index: int, start: int, kept: range) -> None:
        """Its cut begins at frame `start`, and `kept` are the frames within it that are stored."""
        spec, timeline = self._recipe.audio, self._timelines[index]
        rate_hz, stop = spec.sample_rate_hz, start + kept.stop
        from_s, duration_s = (start + kept.start) / rate_hz, len(kept) / rate_hz
        # An event is shorter than its table says if the recording ends first.
        self._cutter.look_ahead(stop + (len(kept) if spec.window_s else 0))
        near = timeline.near(start / rate_hz - _SLACK_S, stop / rate_hz + 2 * _SLACK_S)
        found = []
        for at, start_s, end_s in self._in_segment(index, near, stop):
            start_s, end_s = start_s - from_s, end_s - from_s
            if has_event(start_s, end_s, duration_s, self._recipe.events.min_overlap):
                self._taken.add(timeline.events[at])
                end_s = min(max(0.0, end_s), duration_s)
                found.append((min(max(0.0, start_s), end_s), end_s, timeline.events[at].label))
        found.sort()
        stored = np.array([time_s for event in found for time_s in event[:2]], np.float32)
        example.features["events"], measures = stored, example.measures
        measures.annotation_labels = labels = tuple([event[2] for event in found])
        measures.event_durations_s = tuple([end_s - start_s for start_s, end_s, _ in found])
        target = stored.tobytes() + ascii(labels).encode()
        measures.mask_hash = xxh3_64_intdigest(target, measures.mask_hash)

    def with_corrections(self, outcomes: Outcomes) -> Outcomes:
        """Holds one example back to carry them, since only the recording's end settles them.

        It is one of the segment that ends first, which is the last that this end could reject.
        """
        held: tuple[int, Converted] | None = None
        for index, outcome in outcomes:
            if isinstance(outcome, Skipped):
                del self._inputs[index]
                held = None if held and held[0] == index else held
                yield index, outcome
            elif held and (self._inputs[index].end_s or 0) > (self._inputs[held[0]].end_s or 0):
                yield index, outcome
            else:
                if held:
                    yield held
                held = index, outcome
        if held:
            segments: dict[_Timeline, list[tuple[float, float]]] = {
                timeline: [] for timeline in self._timelines.values()
            }
            for index, item in self._inputs.items():
                segments[self._timelines[index]].append(_segment(item))
            duration_s = self._cutter.duration_s or 0
            texts = (
                text
                for timeline, spans in segments.items()
                for text in timeline.corrections(duration_s, spans, self._taken)
            )
            held[1].measures.corrections = tuple(dict.fromkeys(texts))
            yield held

    def _in_segment(
        self, index: int, near: list[int], stop: int
    ) -> Iterator[tuple[int, float, float]]:
        """Those of `near` that are in the segment, clipped to it. A point must be before `stop`.

        The segment's own times decide, not its frames, whose rounding would let in a sliver of
        the event that ends where it starts.
        """
        item, events = self._inputs[index], self._timelines[index].events
        rate_hz, (from_s, to_s) = self._recipe.audio.sample_rate_hz, _segment(item)
        file_s = self._cutter.duration_s or math.inf
        first, last = bounds(item, self._recipe.audio)
        end = min(last or math.inf, self._cutter.frames or math.inf)
        if stop < end:
            latest_point_s = stop / rate_hz - ROUNDING_S
        else:
            latest_point_s = file_s + _SLACK_S if to_s >= file_s else to_s - ROUNDING_S
        low_s, high_s = first / rate_hz, end / rate_hz
        for at in near:
            _, start_s, end_s, _ = events[at]
            if start_s == end_s:
                is_in = from_s - ROUNDING_S <= start_s <= latest_point_s
            else:
                is_in = min(end_s, to_s, file_s) - max(start_s, from_s) > ROUNDING_S
            if is_in:
                yield at, min(max(start_s, low_s), high_s), min(max(end_s, low_s), high_s)


def _segment(item: Input) -> tuple[float, float]:
    return item.start_s or 0.0, item.end_s or math.inf


def _touch(times: np.ndarray, segments: list[tuple[float, float]]) -> np.ndarray:
    """Which events reach into any of the segments."""
    spans = np.array([(-math.inf, -math.inf), *sorted(segments)])
    starts_s, ends_s = times.T
    begun = np.searchsorted(spans[:, 0], np.maximum(ends_s - ROUNDING_S, starts_s), "right")
    return np.maximum.accumulate(spans[:, 1])[begun - 1] > starts_s + ROUNDING_S


def _fault(event: Event) -> str:
    if not (math.isfinite(event.start_s) and math.isfinite(event.end_s)):
        return "its times are not finite"
    if event.end_s < event.start_s:
        return "it ends before it starts"
    if event.start_s < 0 and event.end_s <= 0:
        return "it ends before the recording starts"
    return ""


def _correction(what: str, event: Event, why: str) -> str:
    which = f"{event.label} from {_seconds(event.start_s)} to {_seconds(event.end_s)} s"
    return f"{what}: {which} ({event.place}), {why}" if event.place else f"{what}: {which}, {why}"


def _seconds(time_s: float) -> str:
    return f"{round(time_s, 6):.12g}"
