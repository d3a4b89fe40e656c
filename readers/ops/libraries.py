"""Libraries outside the base install. Each is imported when it is first used."""

import importlib
from typing import Any

from ..errors import OptionError


class _Library:
    def __init__(self, name: str, package: str | None = None) -> None:
        self._name, self._package = name, package or name.partition(".")[0]

    def __getattr__(self, name: str) -> Any:
        try:
            library = importlib.import_module(self._name)
        except ModuleNotFoundError as error:
            raise OptionError(
                f"This needs {self._package}, which the base install leaves out. Install it, or "
                "the extra that has it: pip install 'shardwright[beam]'"
            ) from error
        setattr(self, name, value := getattr(library, name))
        return value


cv2 = _Library("cv2", "opencv-python-headless")
av, fft, signal, soundfile, soxr = map(
    _Library, ("av", "scipy.fft", "scipy.signal", "soundfile", "soxr")
)
