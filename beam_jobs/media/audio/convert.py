"""From a recording to its clips, segments or windows, in one pass over it."""

import heapq
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np
import xxhash

from beam_jobs.errors import Rejected
from beam_jobs.media.audio.cutter import Cut, Cutter, hash_seed
from beam_jobs.media.audio.decoders import open_recording
from beam_jobs.media.audio.events import Annotator
from beam_jobs.media.audio.fingerprint import fingerprint
from beam_jobs.media.audio.flaws import SILENCE_DB, measure_clipping
from beam_jobs.media.audio.pair import BadPair, Pair, by_pair, open_pair
from beam_jobs.media.audio.recording import Recording
from beam_jobs.media.audio.samples import moments
from beam_jobs.media.audio.spans import (
    NO_SAMPLES,
    SHORTEN,
    Span,
    bounds,
    check_segment,
    check_span,
    fragment,
    is_wanted,
    spans_of,
    to_frames,
)
from beam_jobs.media.audio.stored import record_frame_bytes, stored_log_mel
from beam_jobs.media.limits import check_clip, check_record
from beam_jobs.media.medium import Converted, Outcomes, Skipped
from beam_jobs.media.sniff import HEAD_BYTES, KIND_OF_FORMAT, sniff_format
from beam_jobs.model import Features, Input, Measures
from beam_jobs.recipe import Recipe, sections
from readers.media import wav
from readers.media.samples import FULL_SCALE, count_windows

_PLAIN_BYTES = 8 << 20
# Of the compressed formats that state no length.
_MOST_BYTES_PER_S = 40_000


def convert_audio(
    file: BinaryIO, head: bytes, format_: str, inputs: Sequence[Input], recipe: Recipe
) -> Outcomes:
    """Raises `Rejected` for a fault of the file, perhaps after some of its examples."""
    spec = recipe.audio
    layout = wav.read_layout(file, head) if format_ == "wav" else None
    whole = len(inputs) == 1 and inputs[0].start_s is None and inputs[0].end_s is None
    has_targets = recipe.columns.events or recipe.columns.pair
    if layout and whole and not has_targets and _is_stored_form(layout, spec):
        yield 0, _pass_through(file, layout, recipe)
        return

    recording = open_recording(file, format_, layout)
    if recording.frames == 0:
        raise Rejected(NO_SAMPLES)
    if spec.max_windows and recording.frames is None:
        # Spreading windows evenly takes the exact length, which only decoding gives.
        recording.frames = sum(len(block) for block in recording.blocks(0))
    if not recipe.columns.pair:
        yield from _convert(recording, dict(enumerate(inputs)), None, recipe)
        return
    for group in by_pair(inputs):
        left = dict(group)
        try:
            with open_pair(next(iter(group.values())), spec) as pair:
                for index, outcome in _convert(recording, group, pair, recipe):
                    if isinstance(outcome, Skipped):
                        del left[index]
                    yield index, outcome
        except BadPair as error:
            yield from ((index, Skipped("rejected", str(error), "audio")) for index in left)


def _convert(
    recording: Recording, inputs: Mapping[int, Input], pair: Pair | None, recipe: Recipe
) -> Outcomes:
    cutter = Cutter(recording, recipe.audio)
    annotator = Annotator(inputs, cutter, recipe) if recipe.columns.events else None
    outcomes = _cut_all(cutter, inputs, pair, annotator, recipe)
    return annotator.with_corrections(outcomes) if annotator else outcomes


def _cut_all(
    cutter: Cutter,
    inputs: Mapping[int, Input],
    pair: Pair | None,
    annotator: Annotator | None,
    recipe: Recipe,
) -> Outcomes:
    spec = recipe.audio
    if pair:
        pair.check_length(cutter)
    done: set[int] = set()
    spans = {}
    queue: list[Span] = []
    for index, item in inputs.items():
        queue += itertools.islice(more := spans_of(index, item, cutter, spec, done), 1)
        if spec.window_s:
            spans[index] = more
    heapq.heapify(queue)
    while queue:
        start, index, stop = heapq.heappop(queue)
        item = inputs[index]
        fault = check_span(item, start, stop, cutter, recipe)
        if not fault:
            # Others may start as early as the next in the queue, or this input's next window.
            keep_from = min(
                queue[0][0] if queue else math.inf, start if spec.window_s else math.inf
            )
            cut = cutter.cut(start, stop, keep_from)
            fault = check_span(item, start, stop, cutter, recipe)
            if not fault and not len(cut.samples) and start == bounds(item, spec)[0]:
                fault = "empty: the segment is shorter than one sample"
        if fault:
            done.add(index)
            yield index, Skipped("rejected", fault, "audio")
        elif is_wanted(cut, start, item, spec):
            part = bool(spec.window_s) or item.start_s is not None or item.end_s is not None
            example = _example(cut, part, recipe)
            if spec.window_s:
                example.fragment = fragment(start, start + len(cut.samples), spec.sample_rate_hz)
            kept = _kept(len(cut.samples), spec)
            if pair:
                pair.add_to(example, range(start, start + len(cut.samples)), kept, keep_from)
            if annotator:
                annotator.add_to(example, index, start, kept)
            yield index, example
        for span in itertools.islice(spans.get(index, ()), 1):
            heapq.heappush(queue, span)
    if len(done) < len(inputs):
        cutter.finish()
        if pair:
            pair.finish()
            pair.check_length(cutter)
        # With windows spread thinly, the end of the file may only now have come into view.
        for index, item in inputs.items():
            if index not in done and (fault := check_segment(item, cutter.duration_s)):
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
    frames, count = to_frames(end_s - (item.start_s or 0), spec), 1
    if spec.window_s:
        window, hop = to_frames(spec.window_s, spec), to_frames(spec.hop_s or spec.window_s, spec)
        frames, count = window, min(count_windows(frames, window, hop), spec.max_windows or 1 << 62)
    frames = to_frames(spec.duration_s, spec) if spec.duration_s else frames
    return count, frames * record_frame_bytes(recipe)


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
    clipped, count = measure_clipping(samples)
    share = count / samples.size
    cut = Cut(samples, content, clipped, share, duration_s, "wav", layout.rate_hz, layout.channels)
    example = _example(cut, False, recipe, data)
    example.verbatim = layout.start, data
    return example


def _kept(frames: int, spec: sections.Audio) -> range:
    """The frames of a cut that `audio.duration_s` leaves: its centre."""
    wanted = min(to_frames(spec.duration_s, spec), frames) if spec.duration_s else frames
    start = (frames - wanted) // 2
    return range(start, start + wanted)


def _example(cut: Cut, part: bool, recipe: Recipe, data: bytes | None = None) -> Converted:
    """Fits a cut to its length and measures it. `data`, if given, are the bytes of its samples."""
    spec, samples = recipe.audio, cut.samples
    length_s = spec.duration_s or spec.window_s
    frames = to_frames(length_s, spec) if length_s else len(samples)
    if len(samples) > frames:
        kept = _kept(len(samples), spec)
        samples, data = samples[kept.start : kept.stop], None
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
        clipped_share=cut.clipped_share,
    )
    if recipe._seeks_near_duplicates("audio"):
        measures.fingerprint = fingerprint(samples, spec.sample_rate_hz)
    if spec.log_mel:
        mel = stored_log_mel(np.frombuffer(data, samples.dtype).reshape(frames, -1), recipe)
        check_record(frames * record_frame_bytes(recipe) + mel.nbytes, SHORTEN)
        features["log_mel"] = mel.tobytes()
        measures.mel_count = len(mel)
        measures.mel_sums, measures.mel_squares = moments(mel)
    return Converted("audio", "", features, measures)
