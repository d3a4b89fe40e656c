"""A folder of backgrounds or impulse responses, for operations at read time."""

from collections.abc import Sequence
from typing import Any

from .. import io as storage
from ..errors import OptionError, Rejected
from ..media import AUDIO_EXTENSIONS
from ..ops.sounds import Sound
from .audio import prepare_audio
from .settings import AudioSettings

_CACHE_BYTES = 256 << 20
_TRIED_FILES = 4


class SoundFolder(Sequence[Sound]):
    """In order of name, as in a build. Threads may share it, and a pickle holds no sound."""

    def __init__(self, rate_hz: int, channels: int, folder: str, key: str) -> None:
        self._settings = AudioSettings(rate_hz, channels, "float32", None, None, ())
        self._path, self._key = storage.absolute(folder), key
        found = storage.stat(self._path) if folder else None
        if not (found and found.is_folder):
            raise OptionError(f"{key}: there is no folder {folder and self._path!r}.")
        sizes = {e.name: e.size_bytes for e in storage.list_tree(self._path) if _is_sound(e.name)}
        if not sizes:
            raise OptionError(f"{key}: {self._path} holds no audio files. Name a folder that does.")
        self._names = sorted(sizes)
        self._kept: dict[str, Sound] = {}
        self._kept_bytes = 0
        # One of each format, so that a missing decoder is named now.
        smallest_last = sorted(sizes, key=sizes.__getitem__, reverse=True)
        formats = {name.rpartition(".")[2].lower(): name for name in smallest_last}
        for name in [*formats.values(), *smallest_last[-_TRIED_FILES:]]:
            self._load(name)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}, "_kept_bytes": 0}

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: Any) -> Any:
        return self._load(self._names[index])

    def _load(self, name: str) -> Sound:
        if name in self._kept:
            return self._kept[name]
        path = f"{self._path}/{name}"
        try:
            (samples,) = prepare_audio(storage.read_bytes(path), self._settings)
            if not samples.any():
                raise Rejected("it is silent")
        except (Rejected, OSError) as error:
            raise OptionError(
                f"{path}, in the folder of {self._key}, cannot be used: {error}. "
                "Replace it or take it out of that folder."
            ) from None
        sound = Sound(samples)
        # Draws are uniform, so the first sounds are as well worth keeping as the latest.
        if self._kept_bytes < _CACHE_BYTES and self._kept.setdefault(name, sound) is sound:
            self._kept_bytes += samples.nbytes
        return sound


def _is_sound(name: str) -> bool:
    is_hidden = any(part.startswith(".") for part in name.split("/"))
    return not is_hidden and name.rpartition(".")[2].lower() in AUDIO_EXTENSIONS.split()
