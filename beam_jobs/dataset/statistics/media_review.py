"""Notices of what conversion lost, and of media that may spoil training."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from beam_jobs.model import Notice
from beam_jobs.plan import Plan, columns
from beam_jobs.recipe import Recipe, sections
from beam_jobs.wording import counted, listed


class _Stored:
    """The rows that are in the dataset."""

    def __init__(self, rows: pa.Table, plan: Plan) -> None:
        self.rows = rows
        self.places = np.flatnonzero(plan.split_ids >= 0)
        self.noun = "clip" if plan.kind == "audio" else "image"

    def __getitem__(self, column: str) -> np.ndarray:
        return columns.numbers(self.rows[column])[self.places]

    def share(self, where: np.ndarray) -> str:
        return f"{np.count_nonzero(where):,} of {counted(len(where), self.noun)}"

    def example(self, where: np.ndarray) -> str:
        return min(columns.pick(self.rows["source"], self.places[where]))


def review_media(rows: pa.Table, plan: Plan, recipe: Recipe) -> list[Notice]:
    stored = _Stored(rows, plan)
    if plan.kind == "image":
        return list(_image_defaults(stored, recipe.image))
    return [*_audio_defaults(stored, recipe.audio), *_cuts(stored, recipe), *_levels(stored)]


def _image_defaults(stored: _Stored, image: sections.Image) -> Iterator[Notice]:
    default = sections.Image()
    height, width = stored["source_height_px"], stored["source_width_px"]
    if image.size_px is None and image.short_side_px == default.short_side_px:
        shrunk = np.minimum(height, width) > image.short_side_px
        if shrunk.any():
            yield _lossy(
                f"image.short_side_px = {image.short_side_px} shrinks {stored.share(shrunk)}. "
                "Set it to 0 to keep their size."
            )
    if image.size_px is not None and image.fit == default.fit:
        cropped = abs(height * image.size_px[1] / (width * image.size_px[0]) - 1) > 0.01
        if cropped.any():
            yield _lossy(
                f'image.fit = "crop" cuts the edges off {stored.share(cropped)} to reach '
                'image.size_px. "pad" and "stretch" keep the whole picture.'
            )
    if (
        image.channels == default.channels
        and (extra := np.isin(stored["source_channels"], (2, 4))).any()
    ):
        yield _lossy(
            f"image.channels = 3 stores {stored.share(extra)} with an alpha or fourth channel as "
            "RGB. What was transparent is white."
        )


def _audio_defaults(stored: _Stored, audio: sections.Audio) -> Iterator[Notice]:
    default = sections.Audio()
    rates, channels = stored["source_rate_hz"], stored["source_channels"]
    if audio.sample_rate_hz == default.sample_rate_hz:
        if (lowered := rates > audio.sample_rate_hz).any():
            yield _lossy(
                f"audio.sample_rate_hz = {audio.sample_rate_hz} resamples {stored.share(lowered)} "
                f"down from up to {rates.max():,} Hz, which drops all above "
                f"{audio.sample_rate_hz // 2:,} Hz. Set it to {rates.max()} to keep that."
            )
        elif rates.max() < audio.sample_rate_hz:
            yield Notice(
                "note",
                "upsampled",
                f"audio.sample_rate_hz = {audio.sample_rate_hz} is above every source's rate. "
                f"Set it to {rates.max()} to store the same sound in less space.",
            )
    if audio.channels == default.channels and (mixed := channels > audio.channels).any():
        yield _lossy(
            f"audio.channels = {audio.channels} mixes {stored.share(mixed)} down to mono. "
            f"Set it to {channels.max()} to keep their channels."
        )


def _cuts(stored: _Stored, recipe: Recipe) -> Iterator[Notice]:
    audio = recipe.audio
    texts = [
        name for name, type_ in recipe.columns.keep.items() if type_ in ("string", "list[int]")
    ]
    if audio.window_s is not None:
        key, windows = "audio.window_s", stored["window"]
        cut = (windows > 0) | np.append(windows[1:] > 0, False)
    elif audio.duration_s is not None:
        key = "audio.duration_s"
        cut = stored["source_duration_s"] > audio.duration_s + 1 / audio.sample_rate_hz
        if cut.any():
            yield Notice(
                "note",
                "cut",
                f"{key} = {audio.duration_s:g} keeps only the centre of {stored.share(cut)}.",
            )
    else:
        return
    if texts and cut.any():
        yield Notice(
            "warning",
            "cut_transcript",
            f"{key} cuts {stored.share(cut)}, such as {stored.example(cut)}, but columns.keep "
            f"stores {listed(texts)} whole. A transcript would no longer match its audio: if that "
            f"is one, remove {key}.",
        )


def _levels(stored: _Stored) -> Iterator[Notice]:
    for topic, advice in [
        ("silent", "A label on silence teaches nothing: check the recordings."),
        ("clipped", "They reach full scale and may be distorted."),
    ]:
        if (where := stored[topic]).any():
            yield Notice(
                "warning" if topic == "silent" else "note",
                topic,
                f"{topic.capitalize()}: {stored.share(where)}, such as {stored.example(where)}. "
                f"{advice}",
            )


def _lossy(message: str) -> Notice:
    return Notice("note", "lossy_default", f"The default {message}")
