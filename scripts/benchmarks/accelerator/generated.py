"""Generated raw files and their dataset, written without the builder, so without Beam."""

import functools
import io
import json
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from PIL import Image, ImageOps

from readers.cores import usable_cores
from readers.format.example import bytes_entry, example_header, ints_entry
from readers.format.framing import FRAME_BYTES, write_record
from readers.format.index import encode_index, index_file
from readers.format.manifest import FORMAT_VERSION, MANIFEST_FILE, shard_file
from scripts.benchmarks.peers.synthetic import SAMPLE_RATE_HZ, make_photo, make_wav

_CLASSES = [f"class{label}" for label in range(10)]
_SHARDS = 8
# As a build stores photos by default.
_SHORT_SIDE_PX, _QUALITY = 256, 90
_FEATURES: dict[str, dict[str, Any]] = {
    "image": {
        "image": {"type": "image", "formats": ["jpeg"], "channels": 3},
        "image_shape": {"type": "shape"},
    },
    "audio": {
        "audio": {"type": "audio", "encoding": "pcm16", "channels": 1}
        | dict.fromkeys(("sample_rate_hz", "frames", "max_frames"), SAMPLE_RATE_HZ)
    },
}


def _photo_entries(raw: bytes) -> bytes:
    photo = ImageOps.cover(Image.open(io.BytesIO(raw)), (_SHORT_SIDE_PX, _SHORT_SIDE_PX))
    stored = io.BytesIO()
    photo.save(stored, "JPEG", quality=_QUALITY)
    shape = ints_entry("image_shape", [photo.height, photo.width, 3])
    return shape + bytes_entry("image", stored.getvalue())


def _clip_entries(raw: bytes) -> bytes:
    with wave.open(io.BytesIO(raw)) as file:
        return bytes_entry("audio", file.readframes(file.getnframes()))


def _write_example(kind: str, raw_folder: Path, number: int) -> bytes:
    """Writes the raw file, and returns the entries of its record."""
    make, convert, suffix = (
        (make_photo, _photo_entries, "jpg") if kind == "image" else (make_wav, _clip_entries, "wav")
    )
    raw, label = make(number), number % len(_CLASSES)
    path = raw_folder / _CLASSES[label] / f"{number}.{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(raw)
    return ints_entry("id", [number]) + ints_entry("label", [label]) + convert(raw)


def _write_shard(root: Path, file: str, records: list[bytes], labels: np.ndarray) -> dict[str, Any]:
    """Returns its part of the manifest."""
    parts: list[bytes] = []
    sizes = np.array([write_record(parts.append, [example_header(len(r)), r]) for r in records])
    data = b"".join(parts)
    index = encode_index(np.cumsum(sizes) - sizes, sizes - FRAME_BYTES, labels)
    (root / file).write_bytes(data)
    (root / index_file(file)).write_bytes(index)
    return (
        {"file": file, "examples": len(records), "bytes": len(data)}
        | {"crc32c": google_crc32c.value(data), "index_crc32c": google_crc32c.value(index)}
        | {"record_bytes": len(data), "max_record_bytes": int(sizes.max())}
    )


def generate(kind: str, count: int, folder: Path) -> tuple[str, str]:
    """Returns the dataset and its raw folder. A record's `id` is its raw file's name."""
    root, raw_folder = folder / "dataset", folder / "raw"
    (root / "index").mkdir(parents=True)
    groups = np.array_split(np.arange(count), min(count, _SHARDS))
    write_example = functools.partial(_write_example, kind, raw_folder)
    with ThreadPoolExecutor(usable_cores()) as pool:
        shards = [
            _write_shard(
                root,
                shard_file("train", place, len(groups)),
                list(pool.map(write_example, numbers.tolist())),
                numbers % len(_CLASSES),
            )
            for place, numbers in enumerate(groups)
        ]
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "classes": _CLASSES,
        "compression": "none",
        "fingerprint": "0",
        "features": {"id": {"type": "int"}, "label": {"type": "label"}} | _FEATURES[kind],
        "splits": {"train": {"examples": count, "shards": shards}},
    }
    (root / MANIFEST_FILE).write_text(json.dumps(manifest))
    return str(root), str(raw_folder)
