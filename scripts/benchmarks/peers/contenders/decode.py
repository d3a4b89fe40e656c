"""Decoding for WebDataset and Grain, with OpenCV, which is quicker than their examples' Pillow."""

import random

import cv2
import numpy as np

from .epochs import CROP_PX


def decode(data: bytes | memoryview, work: str) -> np.ndarray:
    if work == "clips":
        return np.frombuffer(data, "<i2") * np.float32(1 / 32768)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    assert pixels is not None
    top, left = (random.randint(0, side - CROP_PX) for side in pixels.shape[:2])
    return pixels[top : top + CROP_PX, left : left + CROP_PX]
