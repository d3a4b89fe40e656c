"""The raw files as a map-style dataset for a DataLoader: what one trains on without shards."""

import math
import random
import wave
from pathlib import Path

import numpy as np
from PIL import Image

from readers import Dataset

from .job import Job, clip_frames

_SUFFIXES = {"image": (".jpg", ".jpeg", ".png"), "audio": (".wav",)}


def list_raw_files(folder: str, data: Dataset) -> list[tuple[str, int]]:
    """Each file with its label. A file's class is the name of its folder."""
    labels = {name: label for label, name in enumerate(data.classes)}
    found = [
        (str(path), labels[path.parent.name])
        for path in sorted(Path(folder).rglob("[!.]*"))
        if path.suffix.lower() in _SUFFIXES[data.kind] and path.parent.name in labels
    ]
    if not found:
        example = f"{data.classes[0]}/NAME{_SUFFIXES[data.kind][0]}"
        raise ValueError(f"{folder}: has no files in folders named by class, such as {example}.")
    return found


def draw_crop(width: int, height: int) -> tuple[int, int, int, int]:
    """(left, top, right, bottom) of 8 to 100% of the area, at a ratio of 3:4 to 4:3."""
    # A DataLoader seeds the global generator differently in each worker.
    ratio = (4 / 3) ** random.uniform(-1, 1)
    largest = min(height * height * ratio, width * width / ratio)
    area = random.uniform(min(0.08 * width * height, largest), largest)
    across, down = (max(1, round(math.sqrt(area * r))) for r in (ratio, 1 / ratio))
    left, top = random.randint(0, width - across), random.randint(0, height - down)
    return left, top, left + across, top + down


def load_photo(path: str, size_px: int) -> np.ndarray:
    with Image.open(path) as file:
        image = file if file.mode == "RGB" else file.convert("RGB")
        crop = image.resize((size_px, size_px), Image.Resampling.BILINEAR, draw_crop(*image.size))
    if random.random() < 0.5:
        crop = crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return np.array(crop)


def load_clip(path: str, frames: int) -> np.ndarray:
    with wave.open(path) as file:
        if (file.getsampwidth(), file.getnchannels()) != (2, 1):
            raise ValueError(f"{path}: the DataLoader here reads only 16-bit mono WAVs.")
        samples = np.frombuffer(file.readframes(frames), "<i2")
    audio = samples * np.float32(1 / 32768)
    return audio if len(audio) == frames else np.pad(audio, (0, frames - len(audio)))


class RawFiles:
    """Examples of the same types and shapes as `read_batches` gives."""

    def __init__(self, data: Dataset, job: Job) -> None:
        self._files = list_raw_files(job.raw_folder, data)
        self._load = load_photo if data.kind == "image" else load_clip
        self._size = job.image_size_px if data.kind == "image" else clip_frames(data)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, position: int) -> tuple[np.ndarray, int]:
        path, label = self._files[position]
        return self._load(path, self._size), label
