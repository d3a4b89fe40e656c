"""An embedded ICC profile as a transform to sRGB, through Little CMS."""

import functools
import io
from typing import Any

import numpy as np
from PIL import ImageCms

_LEVELS = np.linspace(0, 255, 12).astype(np.uint8)
PROBE = np.stack(np.meshgrid(_LEVELS, _LEVELS, _LEVELS), axis=-1).reshape(1, -1, 3)
"""A row of colours from the whole RGB cube, on which to compare transforms."""


@functools.lru_cache(maxsize=32)
def srgb_transform(profile: bytes, mode: str) -> Any:
    """From pixels of that Pillow mode. None if the profile is broken."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError, ValueError):
        return None
