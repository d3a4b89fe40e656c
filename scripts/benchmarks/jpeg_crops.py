"""What other ways of storing photos would give: their size, and the time to decode a crop.

python -m scripts.benchmarks.jpeg_crops [FOLDER]

The photos, generated or from FOLDER, are brought to a short side of 256 pixels. Only the decoder
is timed, on one core, as the best of seven rounds in turns.
"""

import argparse
import io
import itertools
import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

from readers.arrays.pixels import cut_jpegs
from readers.ops.crops import DRAWS, crop_boxes
from scripts.benchmarks.peers.inputs import find_files
from scripts.benchmarks.peers.synthetic import make_photo

COUNT, ROUNDS, SIZE_PX = 300, 7, (224, 224)
BLOCK_PX = 16
Box = list[int]
Decoder = Callable[[], object]
ROOM = np.empty(1 << 24, np.uint8)


def shrunk(data: bytes) -> Image.Image:
    photo = Image.open(io.BytesIO(data)).convert("RGB")
    width, height = (round(side * 256 / min(photo.size)) for side in photo.size)
    return photo.resize((width, height), Image.Resampling.BOX)


def encoded(photo: Image.Image, quality: int = 90, **options: int) -> bytes:
    photo.save(file := io.BytesIO(), "JPEG", quality=quality, **options)
    return file.getvalue()


def as_read(photo: Image.Image, box: Box, quality: int = 90) -> tuple[int, Decoder]:
    data = np.frombuffer(encoded(photo, quality), np.uint8).copy()
    span = np.array([data.ctypes.data]), np.array([len(data)])
    cut_jpegs(*span, np.array([[photo.height, photo.width, *box, 0]]), 0, 1)
    return len(data), lambda: simplejpeg.decode_jpeg(data, buffer=ROOM, strict=False)


def whole(photo: Image.Image, box: Box) -> tuple[int, Decoder]:
    data = encoded(photo)
    return len(data), lambda: simplejpeg.decode_jpeg(data, buffer=ROOM)


def with_restarts(photo: Image.Image, box: Box) -> tuple[int, Decoder]:
    """A restart marker after each block lets the crop's blocks be cut out as a JPEG of their own.

    The cutting, which a compiled loop would do, is not timed.
    """
    data = encoded(photo, restart_marker_blocks=1)
    scan = data.index(b"\xff\xda") + 14
    blocks = re.split(b"\xff[\xd0-\xd9]", data[scan:])
    rows, columns = (
        range(max(start - 2, 0) // BLOCK_PX, -(-min(start + length + 2, side) // BLOCK_PX))
        for start, length, side in zip(box[:2], box[2:], (photo.height, photo.width), strict=True)
    )
    across = -(-photo.width // BLOCK_PX)
    cut, sides = bytearray(data[:scan]), data.index(b"\xff\xc0") + 5
    cut[sides : sides + 4] = b"".join((len(n) * BLOCK_PX).to_bytes(2) for n in (rows, columns))
    for number, (row, column) in enumerate(itertools.product(rows, columns)):
        cut += blocks[row * across + column] + bytes([0xFF, 0xD0 + number % 8])
    cut[-1] = 0xD9

    def crop_of(jpeg: bytes | bytearray, top: int, left: int) -> np.ndarray:
        return simplejpeg.decode_jpeg(jpeg)[top : top + box[2] - 2, left : left + box[3] - 2]

    inner = box[0] - rows[0] * BLOCK_PX, box[1] - columns[0] * BLOCK_PX
    if not np.array_equal(crop_of(cut, *inner), crop_of(data, *box[:2])):
        raise RuntimeError("The blocks that were cut out give other pixels")
    return len(data), lambda: simplejpeg.decode_jpeg(cut, buffer=ROOM)


ENCODINGS: dict[str, Callable[[Image.Image, Box], tuple[int, Decoder]]] = {
    "JPEG, decoded whole": whole,
    "JPEG, down to the crop's last row, as the engine does": as_read,
    "The same at quality 75": lambda photo, box: as_read(photo, box, 75),
    "JPEG with a restart marker after each block": with_restarts,
}


def measure(photos: list[Image.Image], crop: str) -> dict[str, tuple[float, float]]:
    """For each encoding, a photo's mean kilobytes and microseconds."""
    widths, heights = np.array([photo.size for photo in photos], np.float32).T
    draws = np.random.default_rng(0).random((len(photos), DRAWS), np.float32)
    boxes = crop_boxes(np, heights, widths, draws, SIZE_PX, crop).astype(int).tolist()
    stored = {name: list(map(store, photos, boxes)) for name, store in ENCODINGS.items()}
    best = dict.fromkeys(stored, np.inf)
    for _, name in itertools.product(range(ROUNDS), stored):
        began = time.thread_time()
        for _, decode in stored[name]:
            decode()
        best[name] = min(best[name], time.thread_time() - began)
    return {
        name: (sum(size for size, _ in items) / len(items) / 1e3, best[name] / len(items) * 1e6)
        for name, items in stored.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of JPEGs")
    folder = parser.parse_args().folder
    paths = find_files(folder, "photos")[:COUNT] if folder else []
    if folder and not paths:
        parser.error(f"{folder} holds no JPEG")
    files = map(Path.read_bytes, paths) if folder else map(make_photo, range(COUNT))
    photos = list(map(shrunk, files))
    fixed, resized = measure(photos, "random"), measure(photos, "random_resized")
    print("| Stored as | kB | Fixed crop, µs | ImageNet recipe, µs |\n|---|--:|--:|--:|")
    for name, (size_kb, fixed_us) in fixed.items():
        print(f"| {name} | {size_kb:.1f} | {fixed_us:.0f} | {resized[name][1]:.0f} |")


if __name__ == "__main__":
    main()
