"""A folder of backgrounds or impulse responses, decoded on demand by the dataset's own decoders."""

import dataclasses
import os
import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Self

import numpy as np
import xxhash

from beam_jobs import storage
from beam_jobs.augment.op import Op, Rng, draw_whole
from beam_jobs.errors import BuildError, UsageError
from beam_jobs.media.sniff import kind_of_name
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.user_code import search_folders
from readers.io import Entry

_CACHE_BYTES = 256 << 20
_TRIED_FILES = 32
_TRIED_BYTES = 16 << 20


@dataclass(frozen=True)
class Sound:
    samples: np.ndarray
    """float32 [frames, channels], at the dataset's rate and channel count. Never all zeros."""
    power: float
    loudest_frame: int
    onset_frame: int
    """The first frame that is half as loud as the loudest: an impulse response's direct sound."""


@dataclass(frozen=True)
class SoundFolder:
    path: str
    files: tuple[Entry, ...]
    """By name, so that a draw means the same file everywhere."""
    key: str
    """The recipe key that names the folder, for messages."""
    decoding: Recipe

    @classmethod
    def find(cls, folder: str, recipe: Recipe, key: str) -> "SoundFolder":
        path, entries = _list(folder, recipe, key)
        files = sorted((e for e in entries if _is_sound(e.name)), key=lambda entry: entry.name)
        if not files:
            raise UsageError(
                f"Recipe key {key}: {path} holds no audio files. Name a folder that does."
            )
        audio = {
            "sample_rate_hz": recipe.audio.sample_rate_hz,
            "channels": recipe.audio.channels,
            "encoding": "float32",
        }
        decoding = Recipe.from_dict({"source": {"kind": "audio"}, "audio": audio})
        return cls(path, tuple(files), key, decoding)

    def fingerprint(self) -> str:
        listing = [(file.name, file.size_bytes, file.version) for file in self.files]
        return xxhash.xxh3_128_hexdigest(ascii(listing).encode())

    def try_smallest(self) -> None:
        """Decodes the smallest files, which are the quickest and the likeliest to be damaged."""
        budget_bytes = _TRIED_BYTES
        for file in sorted(self.files, key=lambda entry: entry.size_bytes)[:_TRIED_FILES]:
            if budget_bytes > 0:
                self._load(file)
                budget_bytes -= file.size_bytes

    def draw(self, rng: Rng) -> Sound:
        return self._load(self.files[draw_whole((0, len(self.files) - 1), rng)])

    def _load(self, file: Entry) -> Sound:
        identity = (self.path, file.name, file.size_bytes, file.version, self.decoding.audio)
        return _cache.get(identity) or _cache.add(identity, self._decode(file))

    def _decode(self, file: Entry) -> Sound:
        from beam_jobs.media.audio.stored import decode_audio
        from beam_jobs.media.convert import convert_file
        from beam_jobs.media.medium import Skipped

        path = f"{self.path}/{file.name}"
        if file.problem:
            raise self._unusable(path, file.problem)
        wanted = Input("sound", path, size_bytes=file.size_bytes, named=True)
        *_, (_, result) = convert_file([wanted], self.decoding)
        if isinstance(result, Skipped):
            raise self._unusable(path, result.reason)
        samples = decode_audio(result.features, self.decoding)
        levels = np.abs(samples).max(axis=1)
        if not levels.any():
            raise self._unusable(path, "it is silent")
        loudest = int(levels.argmax())
        onset = int((levels[: loudest + 1] >= levels[loudest] / 2).argmax())
        return Sound(samples, power(samples), loudest, onset)

    def _unusable(self, path: str, reason: str) -> BuildError:
        return BuildError(
            f"{path}, in the folder of recipe key {self.key}, cannot be used: "
            f"{reason.rstrip('.')}. Replace it or take it out of that folder."
        )


@dataclass(frozen=True, kw_only=True)
class FolderOp(Op):
    """An operation that can draw its sounds from a folder."""

    folder: str | None = None
    _sounds: SoundFolder | None = None

    def resolve(self, recipe: Recipe, key: str) -> Self:
        if self.folder is None:
            return self
        sounds = SoundFolder.find(self.folder, recipe, f"{key}.folder")
        return dataclasses.replace(self, _sounds=sounds)

    def fingerprint(self) -> str:
        return self._sounds.fingerprint() if self._sounds else ""

    def try_files(self) -> None:
        if self._sounds:
            self._sounds.try_smallest()


def power(samples: np.ndarray) -> float:
    """The mean square. Not by `np.dot`, whose rounding depends on the number of BLAS threads."""
    return float(np.add.reduce(np.square(samples), axis=None)) / max(samples.size, 1)


def _list(folder: str, recipe: Recipe, key: str) -> tuple[str, list[Entry]]:
    if not folder:
        raise UsageError(f"Recipe key {key} is empty. Name a folder of audio files.")
    if storage.is_remote(folder) or os.path.isabs(os.path.expanduser(folder)):
        places = [storage.absolute(folder)]
    else:
        places = [storage.absolute(f"{start}/{folder}") for start in search_folders(recipe)]
    for path in places:
        found = storage.stat(path)
        if found and not found.is_folder:
            problem = found.problem or "a file"
            raise UsageError(f"Recipe key {key} must name a folder, but {path} is {problem}.")
        if found:
            try:
                return path, list(storage.list_tree(path))
            except OSError as error:
                raise BuildError(f"Recipe key {key}: cannot list {path} ({error}).") from error
    raise UsageError(
        f"Recipe key {key}: there is no folder {' or '.join(places)}. "
        "A relative path starts beside the recipe or in the current folder."
    )


def _is_sound(name: str) -> bool:
    is_hidden = any(part.startswith(".") for part in name.split("/"))
    return not is_hidden and kind_of_name(name) == "audio"


class _Cache:
    """The sounds that this process used last, up to a budget in bytes."""

    def __init__(self) -> None:
        self._sounds: OrderedDict[object, Sound] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, identity: object) -> Sound | None:
        with self._lock:
            if identity in self._sounds:
                self._sounds.move_to_end(identity)
            return self._sounds.get(identity)

    def add(self, identity: object, sound: Sound) -> Sound:
        with self._lock:
            if self._sounds.setdefault(identity, sound) is sound:
                self._bytes += sound.samples.nbytes
            while self._bytes > _CACHE_BYTES and len(self._sounds) > 1:
                self._bytes -= self._sounds.popitem(last=False)[1].samples.nbytes
        return sound


_cache = _Cache()
