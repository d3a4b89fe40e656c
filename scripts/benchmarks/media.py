"""CPU time to convert one file, beside the least work that could do the job."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np
import soundfile

from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Converted
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe

RECIPE = Recipe()


def convert(item: Input) -> None:
    ((_, outcome),) = convert_file([item], RECIPE)
    if not isinstance(outcome, Converted):
        raise SystemExit(f"{item.path}: {outcome.reason}")


def read(item: Input) -> bytes:
    with open(item.path, "rb", buffering=0) as file:
        return file.readall()


def shrink_with_opencv(item: Input) -> None:
    pixels = cv2.imdecode(np.frombuffer(read(item), np.uint8), cv2.IMREAD_COLOR)
    assert pixels is not None
    height, width = pixels.shape[:2]
    if (scale := 256 / min(height, width)) < 1:
        size = round(width * scale), round(height * scale)
        if scale > 0.5:  # Our quicker way of averaging, which the baseline must have too.
            pixels = cv2.resize(pixels, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_AREA)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])


def mean_us(works: Sequence[Callable[[Input], object]], inputs: Sequence[Input]) -> list[float]:
    """The best of three runs. The works take turns, so that a busy machine slows them alike."""
    times = np.zeros((3, len(works)))
    for run in times:
        for first in range(0, len(inputs), 10):
            for which, work in enumerate(works):
                start = time.process_time()
                for item in inputs[first : first + 10]:
                    work(item)
                run[which] += time.process_time() - start
    return (times.min(axis=0) / len(inputs) * 1e6).tolist()


def make_photo(path: Path, height: int, width: int, rng: np.random.Generator) -> Path:
    """Noise whose strength falls with its frequency, as a photo's detail does."""
    pixels = np.full((height, width, 3), 128, np.float32)
    for cell, strength in ((100, 45), (20, 20), (4, 10), (1, 3)):
        noise = rng.standard_normal((height // cell, width // cell, 3), np.float32)
        pixels += strength * cv2.resize(noise, (width, height))
    cv2.imwrite(str(path), pixels.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return path


def reduced_psnr_db(path: Path) -> float:
    """Against a full decode, which is what bytes without a path get."""
    pixels = []
    for item in (Input("a", str(path)), Input("a", data=path.read_bytes())):
        ((_, outcome),) = convert_file([item], Recipe.from_dict({"image": {"encoding": "raw"}}))
        assert isinstance(outcome, Converted)
        pixels.append(np.frombuffer(bytes(outcome.features["image"]), np.uint8))
    return cv2.PSNR(pixels[0], pixels[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200, help="photos; ten times as many WAVs")
    parser.add_argument("--photos", type=Path, help="a folder of real JPEGs, to measure as well")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        soundfile.write(folder / "a.wav", rng.normal(0, 0.1, 16000), 16000, "PCM_16")
        small = make_photo(folder / "small.jpg", 375, 500, rng)
        large = make_photo(folder / "large.jpg", 3000, 4000, rng)
        cases: list[tuple[str, list[Path], Callable[[Input], object]]] = [
            ("One-second 16 kHz WAV", [folder / "a.wav"] * options.files * 10, read),
            ("500 x 375 JPEG", [small] * options.files, shrink_with_opencv),
            ("12-megapixel JPEG", [large] * max(1, options.files // 50), shrink_with_opencv),
        ]
        if options.photos:
            paths = sorted(options.photos.rglob("*.jp*g"))[: options.files]
            cases.append((options.photos.name, paths, shrink_with_opencv))
        print("| File | Baseline | Baseline, µs | Ours, µs | Ratio |\n|---|---|---|---|---|")
        for title, paths, baseline in cases:
            inputs = [Input(path.name, str(path), size_bytes=path.stat().st_size) for path in paths]
            least, ours = mean_us([baseline, convert], inputs)
            work = "read" if baseline is read else "OpenCV decode, resize, encode"
            print(f"| {title} | {work} | {least:,.0f} | {ours:,.0f} | {ours / least:.2f} |")
        print(f"\nThe 12-megapixel JPEG against its full decode: {reduced_psnr_db(large):.1f} dB")


if __name__ == "__main__":
    main()
