"""The audio features of a record, to and from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_jobs.media.audio.samples import to_float, to_stored
from beam_jobs.model import Features
from beam_jobs.recipe import Recipe, sections
from readers.log_mel import LogMel


def frame_bytes(spec: sections.Audio) -> int:
    return spec.channels * (2 if spec.encoding == "pcm16" else 4)


def decode_audio(features: Mapping[str, Any], recipe: Recipe) -> np.ndarray:
    """float32 [frames, channels] in ±1."""
    spec = recipe.audio
    samples = np.frombuffer(features["audio"], "<i2" if spec.encoding == "pcm16" else "<f4")
    samples = samples.reshape(-1, spec.channels)
    return to_float(samples) if spec.encoding == "pcm16" else samples.copy()


def encode_audio(samples: np.ndarray, recipe: Recipe) -> Features:
    """Takes [frames, channels]. What lies beyond ±1 is clipped."""
    stored = to_stored(samples, recipe.audio.encoding)
    features: Features = {"audio": stored.tobytes()}
    if recipe.audio.log_mel:
        features["log_mel"] = stored_log_mel(stored, recipe).tobytes()
    return features


def stored_log_mel(stored: np.ndarray, recipe: Recipe) -> np.ndarray:
    """float16 [frames, bins], of the very samples that the record holds."""
    spec = recipe.audio
    return LogMel(spec.sample_rate_hz, **vars(spec.log_mel)).numpy(to_float(stored)).astype("<f2")
