"""The audio features of a record, to and from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_jobs.model import Features
from beam_jobs.recipe import Recipe, sections
from readers.log_mel import LogMel
from readers.media.samples import to_float, to_stored
from readers.ops.clip import Clip


def frame_bytes(spec: sections.Audio) -> int:
    return spec.channels * (2 if spec.encoding == "pcm16" else 4)


def record_frame_bytes(recipe: Recipe) -> int:
    """With those of the pair."""
    return frame_bytes(recipe.audio) * (2 if recipe.columns.pair else 1)


def decode_clip(features: Mapping[str, Any], recipe: Recipe) -> Clip:
    clip = Clip(decode_audio(features, recipe), recipe.audio.sample_rate_hz)
    if recipe.columns.pair:
        clip.pair = decode_audio(features, recipe, "pair")
    if recipe.columns.events:
        clip.events, clip.event_labels = decode_events(features)
        clip.min_overlap = recipe.events.min_overlap
    return clip


def encode_clip(clip: Clip, recipe: Recipe) -> Features:
    features = encode_audio(clip.samples, recipe)
    if clip.pair is not None:
        features["pair"] = to_stored(clip.pair, recipe.audio.encoding).tobytes()
    if clip.events is not None:
        features["events"] = clip.events.astype(np.float32).ravel()
        features["event_labels"] = np.asarray(clip.event_labels, np.int64).tolist()
    return features


def decode_events(features: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Their times, [n, 2], and their classes."""
    times = np.array(features["events"], np.float64).reshape(-1, 2)
    return times, np.array(features["event_labels"], np.int64)


def decode_audio(features: Mapping[str, Any], recipe: Recipe, name: str = "audio") -> np.ndarray:
    """float32 [frames, channels] in ±1."""
    spec = recipe.audio
    samples = np.frombuffer(features[name], "<i2" if spec.encoding == "pcm16" else "<f4")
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
