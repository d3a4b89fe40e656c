"""From a recording to its clips, segments or windows, in one pass over it."""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np
import xxhash

from beam_jobs.errors import Rejected
from beam_jobs.media.audio import wav
from beam_jobs.media.audio.cutter import Cut, Cutter, hash_seed
from beam_jobs.media.audio.decoders import open_recording
from beam_jobs.media.audio.samples import FULL_SCALE, is_clipped, moments
from beam_jobs.media.audio.stored import frame_bytes, stored_log_mel
from beam_jobs.media.limits import check_clip, check_record
from beam_jobs.media.medium import Converted, Outcomes, Skipped
from beam_jobs.media.sniff import HEAD_BYTES, KIND_OF_FORMAT, sniff_format
from beam_jobs.model import Features, Input, Measures
from beam_jobs.recipe import Recipe, sections

SILENCE_DB = -80.0
END_TOLERANCE_S = 0.25
"""How far a segment may overrun its file: tables round their times, and codecs trim."""

_NO_SAMPLES = "empty: the file holds no samples"
_PLAIN_BYTES = 8 << 20
# Of the compressed formats that state no length.
_MOST_BYTES_PER_S = 40_000
_SHORTEN = "Set audio.window_s to cut it into shorter examples"

# A span to cut, in frames at the stored rate: its start, the input's index, its end.
_Span = tuple[int, int, int | None]


def convert_audio(
    file: BinaryIO, head: bytes, format_: str, inputs: Sequence[Input], recipe: Recipe
) -> Outcomes:
    """Raises `Rejected` for a fault of the file, perhaps after some of its examples."""
    spec = recipe.audio
    layout = wav.read_layout(file, head) if format_ == "wav" else None
    whole = len(inputs) == 1 and inputs[0].start_s is None and inputs[0].end_s is None
    if layout and whole and _is_stored_form(layout, spec):
        yield 0, _pass_through(file, layout, recipe)
        return

    recording = open_recording(file, format_, layout)
    if recording.frames == 0:
        raise Rejected(_NO_SAMPLES)
    if spec.max_windows and recording.frames is None:
        # Spreading windows evenly takes the exact length, which only decoding gives.
        recording.frames = sum(len(block) for block in recording.blocks(0))
    cutter = Cutter(recording, spec)
    done: set[int] = set()
    spans = {}
    queue: list[_Span] = []
    for index, item in enumerate(inputs):
        queue += itertools.islice(more := _spans(index, item, cutter, spec, done), 1)
        if spec.window_s:
            spans[index] = more
    heapq.heapify(queue)
    while queue:
        start, index, stop = heapq.heappop(queue)
        item = inputs[index]
        fault = _check_span(item, start, stop, cutter, spec)
        if not fault:
            # Others may start as early as the next in the queue, or this input's next window.
            keep_from = min(
                queue[0][0] if queue else math.inf, start if spec.window_s else math.inf
            )
            cut = cutter.cut(start, stop, keep_from)
            fault = _check_span(item, start, stop, cutter, spec)
            if not fault and not len(cut.samples) and start == _bounds(item, spec)[0]:
                fault = "empty: the segment is shorter than one sample"
        if fault:
            done.add(index)
            yield index, Skipped("rejected", fault, "audio")
        elif _is_wanted(cut, start, item, spec):
            part = bool(spec.window_s) or item.start_s is not None or item.end_s is not None
            example = _example(cut, part, recipe)
            if spec.window_s:
                example.fragment = _fragment(start, start + len(cut.samples), spec.sample_rate_hz)
            yield index, example
        for span in itertools.islice(spans.get(index, ()), 1):
            heapq.heappush(queue, span)
    if len(done) < len(inputs):
        cutter.finish()
        # With windows spread thinly, the end of the file may only now have come into view.
        for index, item in enumerate(inputs):
            if index not in done and (fault := _check_segment(item, cutter.duration_s)):
                yield index, Skipped("rejected", fault, "audio")


def estimate_audio(item: Input, recipe: Recipe) -> tuple[int, float]:
    spec = recipe.audio
    with item.open() as file:
        format_ = sniff_format(head := file.read(HEAD_BYTES))
        if KIND_OF_FORMAT.get(format_) != "audio":
            raise Rejected("not audio")
        layout = wav.read_layout(file, head) if format_ == "wav" else None
        recording = open_recording(file, format_, layout)
    file_s = (recording.frames or 0) / recording.rate_hz or recording.about_s
    end_s = item.end_s or file_s or item.size_bytes / _MOST_BYTES_PER_S
    frames, count = _frames(end_s - (item.start_s or 0), spec), 1
    if spec.window_s:
        window, hop = _frames(spec.window_s, spec), _frames(spec.hop_s or spec.window_s, spec)
        frames, count = window, min(count_windows(frames, window, hop), spec.max_windows or 1 << 62)
    return count, (_frames(spec.duration_s, spec) if spec.duration_s else frames) * frame_bytes(
        spec
    )


def _is_stored_form(layout: wav.Layout, spec: sections.Audio) -> bool:
    return (
        layout[:4] == (wav.PCM, spec.channels, spec.sample_rate_hz, 2 * spec.channels)
        and layout.order == "<"
        and spec.encoding == "pcm16"
        and not (spec.window_s or layout.is_overstated)
        and layout.frame_bytes <= layout.size_bytes <= _PLAIN_BYTES
    )


def _pass_through(file: BinaryIO, layout: wav.Layout, recipe: Recipe) -> Converted:
    file.seek(layout.start)
    data = file.read(layout.size_bytes - layout.size_bytes % layout.frame_bytes)
    samples = np.ndarray((len(data) // layout.frame_bytes, layout.channels), "<i2", data)
    duration_s = len(samples) / layout.rate_hz
    check_clip(duration_s)
    content = xxhash.xxh3_128_intdigest(data, hash_seed(layout.rate_hz, layout.channels))
    cut = Cut(
        samples, content, is_clipped(samples), duration_s, "wav", layout.rate_hz, layout.channels
    )
    return _example(cut, False, recipe, data)


def _frames(seconds: float, spec: sections.Audio) -> int:
    return max(1, round(seconds * spec.sample_rate_hz))


def _bounds(item: Input, spec: sections.Audio) -> tuple[int, int | None]:
    """A segment's first frame and its end. Times that make no sense are left to `_check_span`."""
    if _check_segment(item, None):
        return 0, None
    rate_hz = spec.sample_rate_hz
    stop = None if item.end_s is None else round(item.end_s * rate_hz)
    return round((item.start_s or 0) * rate_hz), stop


def _spans(
    index: int, item: Input, cutter: Cutter, spec: sections.Audio, done: set[int]
) -> Iterator[_Span]:
    """An input's spans. Each is cut before the next is asked for, which reveals the file's end."""
    first, last = _bounds(item, spec)
    if not spec.window_s:
        yield first, index, last
        return
    window, hop = _frames(spec.window_s, spec), _frames(spec.hop_s or spec.window_s, spec)

    def end() -> float:
        return min(math.inf if bound is None else bound for bound in (last, cutter.frames))

    steps: Iterator[int] = itertools.count()
    if spec.max_windows:
        count = count_windows(int(end()) - first, window, hop)
        steps = iter(spread(count, spec.max_windows))
    for step in steps:
        start = first + step * hop
        if index in done or (step and step >= count_windows(end() - first, window, hop)):
            return
        yield start, index, start + window if last is None else min(start + window, last)


def count_windows(frames: float, window: int, hop: int) -> int:
    """The full windows, and one more for a tail that holds new samples and fills half a window.

    A recording shorter than that still gives one.
    """
    if frames == math.inf:
        return 1 << 62
    if frames <= window:
        return 1
    full, uncovered = divmod(int(frames) - window, hop)
    return full + 1 + (uncovered > 0 and 2 * (frames - (full + 1) * hop) >= window)


def spread(count: int, wanted: int) -> Sequence[int]:
    """Up to `wanted` of `count` positions, evenly from first to last. One is the middle."""
    if count <= wanted:
        return range(count)
    if wanted == 1:
        return [(count - 1) // 2]
    return [round(step * (count - 1) / (wanted - 1)) for step in range(wanted)]


def _is_wanted(cut: Cut, start: int, item: Input, spec: sections.Audio) -> bool:
    """False for a last window that proved too short, in a stream of unknown length."""
    if not spec.window_s:
        return True
    window, hop = _frames(spec.window_s, spec), _frames(spec.hop_s or spec.window_s, spec)
    offset = start - _bounds(item, spec)[0]
    return offset // hop < count_windows(offset + len(cut.samples), window, hop)


def _check_segment(item: Input, file_s: float | None) -> str:
    """What is wrong with an input's times, or ""."""
    start_s, end_s = item.start_s or 0.0, item.end_s
    if not 0 <= start_s < 1e9 or (end_s is not None and not start_s < end_s < 1e9):
        return f"its segment runs from {start_s:g} s to {end_s} s. It needs 0 <= start < end"
    if file_s is None:
        return ""
    if file_s == 0:
        return _NO_SAMPLES
    if start_s >= file_s:
        return f"its segment starts at {start_s:g} s, but the file lasts {file_s:g} s"
    if end_s is not None and end_s > file_s + END_TOLERANCE_S:
        return f"its segment ends at {end_s:g} s, but the file lasts {file_s:g} s"
    return ""


def _check_span(
    item: Input, start: int, stop: int | None, cutter: Cutter, spec: sections.Audio
) -> str:
    """Why a span cannot be an example, by all that is known of the file so far, or ""."""
    if fault := _check_segment(item, cutter.duration_s):
        return fault
    frames = (cutter.least_frames if stop is None else stop) - start
    try:
        check_clip(frames / spec.sample_rate_hz)
        check_record(frames * frame_bytes(spec), _SHORTEN)
    except Rejected as error:
        return str(error)
    return ""


def _fragment(start: int, stop: int, rate_hz: int) -> str:
    times = (f"{frame / rate_hz:.6f}".rstrip("0").rstrip(".") for frame in (start, stop))
    return "#t=" + ",".join(times)


def _example(cut: Cut, part: bool, recipe: Recipe, data: bytes | None = None) -> Converted:
    """Fits a cut to its length and measures it. `data`, if given, are the bytes of its samples."""
    spec, samples = recipe.audio, cut.samples
    length_s = spec.duration_s or spec.window_s
    frames = _frames(length_s, spec) if length_s else len(samples)
    if len(samples) > frames:
        start = (len(samples) - frames) // 2
        samples, data = samples[start : start + frames], None
    sums, squares = moments(samples, 1 / FULL_SCALE if spec.encoding == "pcm16" else 1.0)
    loudness_db = 10 * math.log10(max(sum(squares) / samples.size, 1e-12))
    silent = loudness_db < SILENCE_DB
    content = 0 if silent and part else cut.content
    data = data or samples.tobytes()
    if len(samples) < frames:
        data = data.ljust(frames * spec.channels * samples.itemsize, b"\0")
    features: Features = {"audio": data}
    measures = Measures(
        content >> 64,
        content & 0xFFFF_FFFF_FFFF_FFFF,
        cut.source_format,
        cut.source_channels,
        frames,
        sums,
        squares,
        cut.source_rate_hz,
        cut.duration_s,
        loudness_db,
        silent,
        cut.clipped,
        remarks=cut.remarks,
    )
    if spec.log_mel:
        mel = stored_log_mel(np.frombuffer(data, samples.dtype).reshape(frames, -1), recipe)
        check_record(len(data) + mel.nbytes, _SHORTEN)
        features["log_mel"] = mel.tobytes()
        measures.mel_count = len(mel)
        measures.mel_sums, measures.mel_squares = moments(mel)
    return Converted("audio", "", features, measures)
