"""Notices of what converting the recordings lost, and of those that may spoil training."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from beam_jobs.media.medium import Measured, lossy_default
from beam_jobs.model import Notice, Remark
from beam_jobs.recipe import Recipe, sections
from beam_jobs.wording import listed
from readers.format.transform import Fitted

# Bins that hold sound have a deviation of 1 to 4, so normalising scales them by 1 or less.
_MAX_USUAL_FACTOR = 10
_REMARKS = [
    (
        "note",
        Remark.rescaled,
        "Float samples on the scale of 16-bit integers were divided by 32,768, in {}.",
    ),
    (
        "warning",
        Remark.overloud,
        "Many float samples lie beyond ±1 and are clipped, in {}. Lower those files' level.",
    ),
    (
        "warning",
        Remark.opposite_phase,
        "The channels are in opposite phase and would cancel, in {}. One was inverted before "
        "they were mixed. To keep them apart, set audio.channels.",
    ),
    (
        "note",
        Remark.short_end,
        "The header or the last frame promises a little more than is there, in {}. All whole "
        "frames are kept.",
    ),
    (
        "warning",
        Remark.video,
        "The source is a video for {}, and only its sound is stored. If that is meant, set "
        'source.kind = "audio". For a dataset of pictures, extract the frames first.',
    ),
]


def of_defaults(measured: Measured, audio: sections.Audio) -> Iterator[Notice]:
    default = sections.Audio()
    rates, channels = measured.column("source_rate_hz"), measured.column("source_channels")
    if audio.sample_rate_hz == default.sample_rate_hz:
        if (lowered := rates > audio.sample_rate_hz).any():
            yield lossy_default(
                f"audio.sample_rate_hz = {audio.sample_rate_hz} resamples "
                f"{measured.share(lowered)} down from up to {rates.max():,} Hz, which drops all "
                f"above {audio.sample_rate_hz // 2:,} Hz. Set it to {rates.max()} to keep that."
            )
        elif rates.max() < audio.sample_rate_hz:
            yield Notice(
                "note",
                "upsampled",
                f"audio.sample_rate_hz = {audio.sample_rate_hz} is above every source's rate. "
                f"Set it to {rates.max()} to store the same sound in less space.",
            )
    if audio.channels == default.channels and (mixed := channels > audio.channels).any():
        yield lossy_default(
            f"audio.channels = {audio.channels} mixes {measured.share(mixed)} down to mono. "
            f"Set it to {channels.max()} to keep their channels."
        )


def of_remarks(measured: Measured, recipe: Recipe) -> Iterator[Notice]:
    for level, remark, words in _REMARKS:
        if not (remark == Remark.video and recipe.source.kind):
            yield from measured.told(level, remark, words)


def of_cuts(measured: Measured, recipe: Recipe) -> Iterator[Notice]:
    audio = recipe.audio
    texts = [
        name for name, type_ in recipe.columns.keep.items() if type_ in ("string", "list[int]")
    ]
    if audio.window_s is not None:
        key, windows = "audio.window_s", measured.column("window")
        cut = (windows > 0) | np.append(windows[1:] > 0, False)
    elif audio.duration_s is not None:
        key = "audio.duration_s"
        cut = measured.column("source_duration_s") > audio.duration_s + 1 / audio.sample_rate_hz
        if cut.any():
            yield Notice(
                "note",
                "cut",
                f"{key} = {audio.duration_s:g} keeps only the centre of {measured.share(cut)}.",
            )
    else:
        return
    if texts and cut.any():
        yield Notice(
            "warning",
            "cut_transcript",
            f"{key} cuts {measured.share(cut)}, such as {measured.first_source(cut)}, but "
            f"columns.keep stores {listed(texts)} whole. A transcript would no longer match its "
            f"audio: if that is one, remove {key}.",
        )


def of_bins(normalization: Mapping[str, Any]) -> Iterator[Notice]:
    """Warns of bins so empty in the training originals that normalising magnifies any sound."""
    if "log_mel" not in normalization:
        return
    factors = Fitted(normalization).media_scaling("log_mel")[1]
    if count := np.count_nonzero(factors > _MAX_USUAL_FACTOR):
        message = (
            f"{count} of the {len(factors)} log-mel bins hardly vary in the training originals, so "
            f"normalize=True scales them by up to {factors.max():,.0f}. Sound there, in an "
            "augmented copy or when serving, gives huge values. If the recordings were made at a "
            "lower rate than audio.sample_rate_hz, set it to theirs."
        )
        yield Notice("warning", "empty_bins", message)
