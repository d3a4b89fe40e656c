"""Libraries outside the base install. Each is imported when it is first used."""

import importlib
from types import ModuleType
from typing import Any

from ..errors import OptionError


class Library:
    def __init__(self, name: str, package: str | None = None) -> None:
        self._name, self._package = name, package or name.partition(".")[0]

    def load(self, needed_by: str = "This") -> ModuleType:
        try:
            return importlib.import_module(self._name)
        except ModuleNotFoundError as error:
            raise OptionError(
                f"{needed_by} needs {self._package}, which the base install leaves out. Install "
                "it, or the extra that has it: pip install 'shardwright[ops]'"
            ) from error

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, value := getattr(self.load(), name))
        return value


cv2 = Library("cv2", "opencv-python-headless")
av, fft, signal, soundfile, soxr = map(
    Library, ("av", "scipy.fft", "scipy.signal", "soundfile", "soxr")
)
