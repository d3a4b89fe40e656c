"""A clip as a spectrogram with a player."""

import io
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from PIL import Image

from beam_jobs.media.audio.stored import decode_audio, frame_bytes
from beam_jobs.media.figure import Figure, data_url, encoded
from beam_jobs.recipe import Recipe
from readers.log_mel import LogMel

EXCERPT_S = 5
PLAYED_RATES_HZ = (8000, 22050)
"""Browsers refuse very low rates, and high ones would fill the page."""

_MAX_COLUMNS = 180
_RANGE = 14.0
"""Of a spectrogram's colours, in natural logarithms of power: about 60 dB."""
_HEAT = np.array([(8, 6, 28), (84, 24, 120), (186, 58, 112), (250, 140, 80), (252, 250, 190)])
_PALETTE = np.stack(
    [np.interp(np.linspace(0, 4, 64), range(5), channel) for channel in _HEAT.T], axis=1
).astype(np.uint8)


def draw_audio(features: Mapping[str, Any], recipe: Recipe) -> Figure:
    spec = recipe.audio
    rate_hz = spec.sample_rate_hz
    second_bytes = frame_bytes(spec) * rate_hz
    duration_s = len(features["audio"]) / second_bytes
    is_cut = duration_s > 1.1 * EXCERPT_S
    excerpt = {"audio": features["audio"][: EXCERPT_S * second_bytes if is_cut else None]}
    samples = decode_audio(excerpt, recipe).mean(axis=1)
    shown_s = len(samples) / rate_hz

    if spec.log_mel and "log_mel" in features:
        # The stored one, since an operation may have masked it.
        mel = np.frombuffer(features["log_mel"], "<f2").reshape(-1, spec.log_mel.bins)
        mel = mel[: max(1, round(len(mel) * shown_s / duration_s))].astype(np.float32)
    else:
        hop_ms = max(5.0, 1000 * shown_s / _MAX_COLUMNS)
        mel = LogMel(rate_hz, 48, 25.0, 5.0 * round(hop_ms / 5)).numpy(samples)
    # The lower limits keep silence dark.
    top = max(float(mel.max()), -4.0)
    low = max(top - _RANGE, -11.5)
    levels = ((mel.T[::-1] - low) / (top - low)).clip(0, 1) * (len(_PALETTE) - 1)
    image = Image.fromarray(np.ascontiguousarray(levels, np.uint8))
    if image.width > 2 * _MAX_COLUMNS:
        image = image.resize((2 * _MAX_COLUMNS, image.height), Image.Resampling.BOX)
    image.putpalette(_PALETTE.tobytes())

    shape = f"first {EXCERPT_S} of {duration_s:,.1f} s" if is_cut else f"{duration_s:.2f} s"
    # Each spectrogram has its own colours, so a change of level would not show.
    power = float(np.square(samples, dtype=np.float64).mean())
    shape += f" · {10 * np.log10(power):.0f} dB" if power else " · silent"
    return Figure(encoded(image, "png", compress_level=1), shape, _wav(samples, rate_hz))


def _wav(samples: np.ndarray, rate_hz: int) -> Markup:
    low_hz, high_hz = PLAYED_RATES_HZ
    if not low_hz <= rate_hz <= high_hz:
        import soxr

        played_hz = min(max(rate_hz, low_hz), high_hz)
        samples, rate_hz = soxr.resample(samples, rate_hz, played_hz, "LQ"), played_hz
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, rate_hz, 0, "NONE", ""))
        file.writeframes((samples * 32768).round().clip(-32768, 32767).astype("<i2").tobytes())
    return data_url("audio/wav", buffer.getvalue())
