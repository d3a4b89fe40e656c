"""Libraries outside the base install. Each is imported when an operation first uses it."""

import importlib
from typing import Any


class _Library:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(importlib.import_module(self._name), name))
        return value


cv2, fft, signal, soxr = map(_Library, ("cv2", "scipy.fft", "scipy.signal", "soxr"))
