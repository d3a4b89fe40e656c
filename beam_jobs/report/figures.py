"""A stored example as a figure for a page: a thumbnail, or a spectrogram with a player."""

import base64
import io
import wave
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from markupsafe import Markup
from PIL import Image

from beam_jobs.media.audio.stored import decode_audio
from beam_jobs.media.image.stored import decode_image
from beam_jobs.recipe import Recipe
from beam_jobs.report.colours import colour
from readers.log_mel import LogMel

EXCERPT_S = 5
PLAYED_RATES_HZ = (8000, 22050)
"""Browsers refuse very low rates, and high ones would fill the page."""

_SIDE_PX, _MASKED_SIDE_PX = 224, 320
_MAX_COLUMNS = 180
_RANGE = 14.0
"""Of a spectrogram's colours, in natural logarithms of power: about 60 dB."""
_HEAT = np.array([(8, 6, 28), (84, 24, 120), (186, 58, 112), (250, 140, 80), (252, 250, 190)])
_PALETTE = np.stack(
    [np.interp(np.linspace(0, 4, 64), range(5), channel) for channel in _HEAT.T], axis=1
).astype(np.uint8)


@dataclass
class Figure:
    picture: Markup
    """A data URL, as `sound` is."""
    shape: str
    sound: Markup | None = None
    mask_ids: list[int] = field(default_factory=list)
    title: str = ""
    note: str = ""

    @property
    def size_bytes(self) -> int:
        return len(self.picture) + len(self.sound or "")


def draw(features: Mapping[str, Any], recipe: Recipe) -> Figure:
    return (_of_audio if "audio" in features else _of_image)(features, recipe)


def copy_title(draw: int, mirrored: bool) -> str:
    return (f"copy {draw}" if draw else "original") + ", mirrored" * mirrored


def _of_image(features: Mapping[str, Any], recipe: Recipe) -> Figure:
    pixels, mask, _ = decode_image(features, recipe)
    height, width, channels = pixels.shape
    image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
    scale = (_SIDE_PX if mask is None else _MASKED_SIDE_PX) / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    if scale < 1:
        image = image.resize(size, Image.Resampling.BOX)
    elif scale > 2:  # A small picture's own pixels say more than a blur.
        image = image.resize(size, Image.Resampling.NEAREST)
    ids: list[int] = []
    if mask is not None:
        image, ids = _overlay(image, mask, recipe.mask.ignore_index)
    return Figure(_encoded(image, "jpeg", quality=75), f"{width} × {height}", mask_ids=ids)


def _overlay(
    image: Image.Image, mask: np.ndarray, ignored: int | None
) -> tuple[Image.Image, list[int]]:
    rows = ((np.arange(image.height) + 0.5) * mask.shape[0] / image.height).astype(int)
    columns = ((np.arange(image.width) + 0.5) * mask.shape[1] / image.width).astype(int)
    mask = mask[rows][:, columns]
    ids = [id_ for id_ in np.flatnonzero(np.bincount(mask.ravel())).tolist() if id_ != ignored]
    tints = np.zeros((int(mask.max()) + 1, 4), np.uint8)
    for id_ in ids:
        tints[id_] = [*bytes.fromhex(colour(id_)[1:]), 130]
    tint = Image.fromarray(tints[mask])
    image = image.convert("RGB")
    image.paste(tint, mask=tint)
    return image, ids


def _of_audio(features: Mapping[str, Any], recipe: Recipe) -> Figure:
    spec = recipe.audio
    rate_hz = spec.sample_rate_hz
    frame_bytes = spec.channels * (2 if spec.encoding == "pcm16" else 4)
    duration_s = len(features["audio"]) / frame_bytes / rate_hz
    is_cut = duration_s > 1.1 * EXCERPT_S
    excerpt = {"audio": features["audio"][: EXCERPT_S * rate_hz * frame_bytes if is_cut else None]}
    samples = decode_audio(excerpt, recipe).mean(axis=1)
    shown_s = len(samples) / rate_hz

    if spec.log_mel and "log_mel" in features:
        # The stored one, since an operation may have masked it.
        mel = np.frombuffer(features["log_mel"], "<f2").reshape(-1, spec.log_mel.bins)
        mel = mel[: max(1, round(len(mel) * shown_s / duration_s))].astype(np.float32)
    else:
        hop_ms = max(5.0, 1000 * shown_s / _MAX_COLUMNS)
        mel = LogMel(rate_hz, 48, 25.0, 5.0 * round(hop_ms / 5)).numpy(samples)
    # The floor keeps silence dark.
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
    return Figure(_encoded(image, "png", compress_level=1), shape, _wav(samples, rate_hz))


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
    return _data_url("audio/wav", buffer.getvalue())


def _encoded(image: Image.Image, format_: str, **options: Any) -> Markup:
    buffer = io.BytesIO()
    image.save(buffer, format_, **options)
    return _data_url(f"image/{format_}", buffer.getvalue())


def _data_url(type_: str, data: bytes) -> Markup:
    return Markup(f"data:{type_};base64,{base64.b64encode(data).decode()}")
