"""A clip as a spectrogram with a player."""

import io
import math
import wave
from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from PIL import Image, ImageDraw

from beam_jobs.media.audio.stored import decode_audio, decode_events, frame_bytes
from beam_jobs.media.figure import Figure, data_url, encoded
from beam_jobs.media.palette import colour
from beam_jobs.recipe import Recipe
from beam_jobs.wording import counted
from readers.log_mel import LogMel

EXCERPT_S = 5
PLAYED_RATES_HZ = (8000, 22050)
"""Browsers refuse very low rates, and high ones would fill the page."""

_MAX_COLUMNS = 180
_MAX_LANES = 6
_RANGE = 14.0
"""Of a spectrogram's colours, in natural logarithms of power: about 60 dB."""
_HEAT = np.array([(8, 6, 28), (84, 24, 120), (186, 58, 112), (250, 140, 80), (252, 250, 190)])
_PALETTE = np.stack(
    [np.interp(np.linspace(0, 4, 64), range(5), channel) for channel in _HEAT.T], axis=1
).astype(np.uint8)


def draw_audio(features: Mapping[str, Any], recipe: Recipe) -> Figure:
    """A pair is drawn below its input, in the same colours, and events over both."""
    spec = recipe.audio
    rate_hz, each = spec.sample_rate_hz, frame_bytes(spec)
    duration_s = len(features["audio"]) / each / rate_hz
    events, ids = decode_events(features) if recipe.columns.events else (np.empty((0, 2)), [])
    is_cut = duration_s > 1.1 * EXCERPT_S
    from_s = 0
    if is_cut and len(events) and (first_s := events[:, 0].min()) > EXCERPT_S - 1:
        from_s = min(int(first_s - 1), math.ceil(duration_s - EXCERPT_S))
    second = rate_hz * each
    excerpt = slice(from_s * second, (from_s + EXCERPT_S) * second if is_cut else None)
    tracks = [
        decode_audio({"audio": features[name][excerpt]}, recipe).mean(axis=1)
        for name in (["audio", "pair"] if recipe.columns.pair else ["audio"])
    ]
    shown_s = len(tracks[0]) / rate_hz

    if spec.log_mel and "log_mel" in features:
        # The stored one, since an operation may have masked it.
        mel = np.frombuffer(features["log_mel"], "<f2").reshape(-1, spec.log_mel.bins)
        first, count = (round(len(mel) * time_s / duration_s) for time_s in (from_s, shown_s))
        mels = [mel[first : first + max(1, count)].astype(np.float32)]
        mels += [LogMel(rate_hz, **vars(spec.log_mel)).numpy(track) for track in tracks[1:]]
    else:
        hop_ms = max(5.0, 1000 * shown_s / _MAX_COLUMNS)
        mels = [LogMel(rate_hz, 48, 25.0, 5.0 * round(hop_ms / 5)).numpy(track) for track in tracks]
    image = _spectrograms(mels)
    is_shown = (events[:, 1] >= from_s) & (events[:, 0] <= from_s + shown_s)
    shown_ids = np.asarray(ids)[is_shown].tolist()
    if shown_ids:
        image = _with_events(image, (events[is_shown] - from_s) / shown_s, shown_ids)

    shape = f"{duration_s:.2f} s"
    if is_cut:
        part = f"{from_s:,} to {from_s + shown_s:,.0f}" if from_s else f"first {EXCERPT_S}"
        shape = f"{part} of {duration_s:,.1f} s"
    # Each spectrogram has its own colours, so a change of level would not show.
    power = float(np.square(tracks[0], dtype=np.float64).mean())
    shape += f" · {10 * np.log10(power):.0f} dB" if power else " · silent"
    if recipe.columns.events:
        shape += f" · {counted(len(events), 'event')}"
    picture = encoded(image, "png", compress_level=1)
    figure = Figure(picture, shape, _wav(tracks[0], rate_hz), sorted(set(shown_ids)))
    if recipe.columns.pair:
        figure.shape += " · pair below"
        figure.pair_sound = _wav(tracks[1], rate_hz)
    return figure


def _spectrograms(mels: list[np.ndarray]) -> Image.Image:
    """One below the other, with a bright line between them."""
    # The lower limits keep silence dark.
    top = max(*(float(mel.max()) for mel in mels), -4.0)
    low = max(top - _RANGE, -11.5)
    columns = min(map(len, mels))
    line = np.full((1, columns), top, np.float32)
    rows = np.concatenate([part for mel in mels for part in (line, mel[:columns].T[::-1])][1:])
    levels = ((rows - low) / (top - low)).clip(0, 1) * (len(_PALETTE) - 1)
    image = Image.fromarray(np.ascontiguousarray(levels, np.uint8))
    if image.width > 2 * _MAX_COLUMNS:
        image = image.resize((2 * _MAX_COLUMNS, image.height), Image.Resampling.BOX)
    image.putpalette(_PALETTE.tobytes())
    return image


def _with_events(spectrogram: Image.Image, shares: np.ndarray, ids: list[int]) -> Image.Image:
    """Each class has a lane of bars above the spectrogram, and a line marks each event's ends.

    `shares` are the events' times as shares of the picture's width.
    """
    lanes = {id_: lane % _MAX_LANES for lane, id_ in enumerate(sorted(set(ids)))}
    width, lane_px = 2 * _MAX_COLUMNS, max(spectrogram.height // 10, 2)
    top = (max(lanes.values()) + 1) * lane_px
    image = Image.new("P", (width, top + spectrogram.height), len(_PALETTE))
    image.putpalette(_PALETTE.tobytes() + b"\xff\xff\xff")
    image.paste(spectrogram.resize((width, spectrogram.height), Image.Resampling.NEAREST), (0, top))
    if len(lanes) > 255 - len(_PALETTE):
        image = image.convert("RGB")
    pen = ImageDraw.Draw(image)
    for (left, right), id_ in zip((shares.clip(0, 1) * (width - 1)).round(), ids, strict=True):
        y, fill = lanes[id_] * lane_px, colour(id_)
        pen.rectangle((left - 1, y, right + 1, y + lane_px - 1), fill)
        for x in (left, right):
            pen.line((x, y, x, image.height), fill)
    return image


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
