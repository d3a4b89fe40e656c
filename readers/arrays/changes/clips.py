"""One record of audio through `duration_s`, the operations and the log-mel, as in a build."""

from collections.abc import Callable

import numpy as np

from ...log_mel import LogMel
from ...media.samples import to_float, to_stored
from ...ops.clip import Clip, events_within, placed
from ...request import Request
from .stretching import fill_clear_starts
from .values import Values


class Clips:
    """Each method changes `values` in place. A log-mel that no longer fits is taken out."""

    def __init__(self, request: Request) -> None:
        entries = request.manifest["features"]
        self._rate_hz = entries["audio"]["sample_rate_hz"]
        self._encoding = entries["audio"]["encoding"]
        self._tracks = [name for name in ("audio", "pair") if name in request.sources]
        self._min_overlap = entries.get("events", {}).get("min_overlap", 0.5)
        self._front_end = LogMel.of(entries["log_mel"]) if "log_mel" in request.sources else None
        self._frames, self._is_random = request.duration_frames, request.options.crop == "random"
        self._keeps_length = request.fixed_lengths["audio"] is not None

    def cut(self, values: Values, bits: int) -> None:
        """To `duration_s`. `bits` are 64 random ones."""
        if not (frames := self._frames) or frames == len(values["audio"]):
            return
        spare = max(len(values["audio"]) - frames, 0)
        start = bits * (spare + 1) >> 64 if self._is_random else spare // 2
        for name in self._tracks:
            values[name] = placed(values[name], frames, -start)
        if "events" in values:
            times = values["events"].astype(float) - start / self._rate_hz
            times, kept = events_within(times, frames / self._rate_hz, self._min_overlap)
            self._set_events(values, times, values["event_labels"][kept])
        values.pop("log_mel", None)

    def change(self, values: Values, apply: Callable[[Clip, Clip | None], Clip]) -> None:
        """`apply` takes the clip, and the one whose length it is to keep."""
        before = Clip(to_float(values["audio"]), self._rate_hz, min_overlap=self._min_overlap)
        before.shortcut = fill_clear_starts
        if "pair" in values:
            before.pair = to_float(values["pair"])
        if "events" in values:
            before.events = values["events"].astype(float)
            before.event_labels = values["event_labels"]
        clip = apply(before, before if self._keeps_length else None)
        if clip is before:
            return
        values["audio"] = to_stored(clip.samples, self._encoding)
        if clip.pair is not None:
            values["pair"] = to_stored(clip.pair, self._encoding)
        if clip.events is not None:
            self._set_events(values, clip.events, np.asarray(clip.event_labels))
        values.pop("log_mel", None)

    def blend(self, values: Values, other: np.ndarray, share: float) -> None:
        """The result is as long as the longer."""
        frames = max(len(values["audio"]), len(other))
        own, theirs = (placed(to_float(track), frames) for track in (values["audio"], other))
        values["audio"] = to_stored(own + (theirs - own) * np.float32(share), self._encoding)
        values.pop("log_mel", None)

    def add_log_mel(self, values: Values) -> None:
        if self._front_end and "log_mel" not in values:
            values["log_mel"] = self._front_end.numpy(to_float(values["audio"])).astype(np.float16)

    def _set_events(self, values: Values, times: np.ndarray, labels: np.ndarray) -> None:
        values |= {"events": times.astype(np.float32), "event_labels": labels, "labels": labels}
