"""CPU time to convert one file, beside the least work that could do the job.

With --long, the time and memory to build from one long recording instead.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cv2
import numpy as np
import psutil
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


def write_recording(folder: Path, minutes: int, rate_hz: int, channels: int, events: int) -> None:
    """Noise, and an Audacity table in which one event lasts throughout."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    with soundfile.SoundFile(folder / "long.wav", "w", rate_hz, channels, "PCM_16") as file:
        for _ in range(minutes):
            file.write(rng.integers(-3000, 3000, (60 * rate_hz, channels), np.int16))
    if events:
        starts_s = rng.uniform(0, 60 * minutes - 2, events - 1)
        with (folder / "long.txt").open("w") as table:
            table.write(f"0\t{60 * minutes}\twind\n")
            for start_s in starts_s:
                end_s = start_s + rng.uniform(0.05, 2)
                table.write(f"{start_s:.4f}\t{end_s:.4f}\tbird{rng.integers(20)}\n")


def build_windows(source: Path, out: Path, *settings: str) -> tuple[float, int]:
    """The seconds that a build of one-second windows takes, and its processes' peak in bytes."""
    command = [sys.executable, "-m", "beam_jobs", "build", str(source), str(out)]
    command += ["--no-transform", "--workers", "2"]
    for setting in ("audio.window_s=1", "split.validation=0", "split.test=0", *settings):
        command += ["--set", setting]
    start, peak_bytes = time.perf_counter(), 0
    build = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while build.poll() is None:
        with contextlib.suppress(psutil.Error):
            processes = [build, *build.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in processes))
        time.sleep(0.05)
    if build.returncode:
        raise SystemExit(f"The build of {source} failed.")
    return time.perf_counter() - start, peak_bytes


def long_recordings(scale: float) -> None:
    print("| Recording | Events | Build, s | Peak memory, MB |\n|---|---|---|---|")
    for hours, rate_hz, channels, most in ((2, 44100, 2, 0), (10, 16000, 1, 100_000)):
        minutes, events = max(1, round(60 * hours * scale)), round(most * scale)
        with tempfile.TemporaryDirectory() as name:
            source = Path(name, "in")
            write_recording(source, minutes, rate_hz, channels, events)
            settings = ["columns.events={stem}.txt"] if events else []
            seconds, peak_bytes = build_windows(source, Path(name, "out"), *settings)
        title = f"{minutes / 60:.2g} h, {channels} x {rate_hz:,} Hz"
        print(f"| {title} | {events:,} | {seconds:.1f} | {peak_bytes / 1e6:,.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200, help="photos; ten times as many WAVs")
    parser.add_argument("--photos", type=Path, help="a folder of real JPEGs, to measure as well")
    parser.add_argument("--long", action="store_true", help="needs 4 GB of disk")
    parser.add_argument("--scale", type=float, default=1, help="of --long's hours and events")
    options = parser.parse_args()
    if options.long:
        long_recordings(options.scale)
        return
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
