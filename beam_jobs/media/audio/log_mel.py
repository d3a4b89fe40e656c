"""The recipe's log-mel spectrogram. It is defined in `readers`, which also serves it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_jobs.model import Notice
from beam_jobs.recipe import sections
from readers.format.transform import Fitted
from readers.log_mel import LogMel

# Bins that hold sound have a deviation of 1 to 4, so normalising scales them by 1 or less.
_MAX_USUAL_FACTOR = 10


def log_mel(samples: np.ndarray, sample_rate_hz: int, spec: sections.LogMel) -> np.ndarray:
    """Float32 `[frames, channels]` becomes float32 `[n, bins]`, with n at least 1."""
    return _front_end(sample_rate_hz, spec).numpy(samples)


def frame_count(frames: int, sample_rate_hz: int, spec: sections.LogMel) -> int:
    """The n of `log_mel`, for a clip of so many frames."""
    return _front_end(sample_rate_hz, spec).frame_count(frames)


def review_bins(normalization: Mapping[str, Any]) -> list[Notice]:
    """Warns of bins so empty in the training originals that normalising magnifies any sound."""
    if "log_mel" not in normalization:
        return []
    factors = Fitted(normalization).media_scaling("log_mel")[1]
    if not (count := np.count_nonzero(factors > _MAX_USUAL_FACTOR)):
        return []
    message = (
        f"{count} of the {len(factors)} log-mel bins hardly vary in the training originals, so "
        f"normalize=True scales them by up to {factors.max():,.0f}. Sound there, in an augmented "
        "copy or when serving, gives huge values. If the recordings were made at a lower rate "
        "than audio.sample_rate_hz, set it to theirs."
    )
    return [Notice("warning", "empty_bins", message)]


def _front_end(sample_rate_hz: int, spec: sections.LogMel) -> LogMel:
    return LogMel(sample_rate_hz, spec.bins, spec.frame_ms, spec.hop_ms)
