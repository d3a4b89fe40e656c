"""A stored example as a figure for a page: a thumbnail, or a spectrogram with a player."""

import base64
import io
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from PIL import Image


@dataclass
class Figure:
    picture: Markup
    """A data URL, as `sound` is."""
    shape: str
    sound: Markup | None = None
    mask_ids: list[int] = field(default_factory=list)
    """The classes whose colours are in it."""
    title: str = ""
    note: str = ""
    pair_sound: Markup | None = None

    @property
    def size_bytes(self) -> int:
        return len(self.picture) + len(self.sound or "") + len(self.pair_sound or "")


def encoded(image: Image.Image, format_: str, **options: Any) -> Markup:
    buffer = io.BytesIO()
    image.save(buffer, format_, **options)
    return data_url(f"image/{format_}", buffer.getvalue())


def data_url(type_: str, data: bytes) -> Markup:
    return Markup(f"data:{type_};base64,{base64.b64encode(data).decode()}")
