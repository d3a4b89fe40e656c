"""Times each augmentation beside audiomentations' or torchvision's, on one core.

    python -m venv /tmp/peers
    /tmp/peers/bin/pip install -r scripts/benchmarks/requirements-operations.txt
    /tmp/peers/bin/python -m scripts.benchmarks.operations

Both sides draw from the same ranges and return a decoded example. Where the peer has several
ways to do the job, all are timed and its fastest is reported.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

# Thread pools are sized when their library is loaded.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np

from beam_jobs.augment.op_list import read_steps
from beam_jobs.model import Kind
from beam_jobs.recipe import Recipe
from readers.ops.clip import Clip
from readers.ops.picture import Picture

Call = Callable[[], object]
_ROUNDS = 5


@dataclass(frozen=True)
class Case:
    name: str
    ours: Call
    peers: dict[str, Call]


def our_case(
    op: dict[str, Any], peers: dict[str, Call], example: object, kind: Kind, audio: dict[str, Any]
) -> Case:
    recipe = Recipe.from_dict({"audio": audio, "augment": {"copies": 1, "ops": [op]}})
    (step,) = read_steps(recipe, kind)
    name = " ".join(op[key] for key in ("op", "color", "type") if key in op)
    return Case(name, partial(step.op, example, np.random.default_rng(0)), peers)


def audio_cases(seconds: float, rate_hz: int, folder: Path) -> Iterator[Case]:
    import audiomentations as am
    import soundfile

    from readers.log_mel import LogMel

    rng = np.random.default_rng(0)
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    samples = (0.2 * np.sin(1400 * time_s) + rng.normal(0, 0.02, len(time_s))).astype(np.float32)
    sounds, rooms = str(folder / "sounds"), str(folder / "rooms")
    for path, envelope in ((sounds, np.ones(30 * rate_hz)), (rooms, np.geomspace(1, 1e-3, 8000))):
        os.mkdir(path)
        for index in range(4):
            noise = envelope * rng.uniform(-0.5, 0.5, len(envelope))
            soundfile.write(f"{path}/{index}.wav", noise, rate_hz)

    def case(op: dict[str, Any], *peers: Any) -> Case:
        calls: dict[str, Call] = {
            f"{type(peer).__name__} {getattr(peer, 'method', '')}": partial(peer, samples, rate_hz)
            for peer in peers
        }
        return our_case(
            op, calls, Clip(samples[:, None], rate_hz), "audio", {"sample_rate_hz": rate_hz}
        )

    slope = {"min_rolloff": 24, "max_rolloff": 24, "p": 1}
    methods = ("signalsmith_stretch", "librosa_phase_vocoder")
    yield case({"op": "gain"}, am.Gain(-6, 6, p=1))
    yield case({"op": "shift"}, am.Shift(-0.1, 0.1, rollover=False, fade_duration=0, p=1))
    yield case({"op": "noise", "color": "white"}, am.AddGaussianSNR(10, 30, p=1))
    yield case({"op": "noise", "color": "pink"}, am.AddColorNoise(10, 30, -3.01, -3.01, p=1))
    yield case({"op": "background", "folder": sounds}, am.AddBackgroundNoise(sounds, 5, 20, p=1))
    yield case({"op": "speed"}, am.Resample(round(rate_hz / 1.1), round(rate_hz / 0.9), p=1))
    yield case({"op": "time_stretch"}, *(am.TimeStretch(0.8, 1.25, False, m, p=1) for m in methods))
    yield case({"op": "pitch_shift"}, *(am.PitchShift(-2, 2, m, p=1) for m in methods))
    yield case({"op": "reverb", "folder": rooms}, am.ApplyImpulseResponse(rooms, p=1))
    yield case(
        {"op": "filter", "type": "low_pass", "cutoff_hz": [1000, 3000]},
        am.LowPassFilter(1000, 3000, **slope),
    )
    yield case(
        {"op": "filter", "type": "high_pass", "cutoff_hz": [40, 400]},
        am.HighPassFilter(40, 400, **slope),
    )
    yield case(
        {"op": "filter", "type": "band_pass", "low_hz": [200, 800], "high_hz": [1500, 3000]},
        am.BandPassFilter(900, 1800, 1, 1.5, **slope),
    )
    yield case({"op": "time_mask"}, am.TimeMask(0.02, 0.15, fade_duration=0, p=1))
    yield case({"op": "polarity"}, am.PolarityInversion(p=1))
    spectrogram = LogMel(rate_hz).numpy(samples).astype(np.float16)
    yield our_case({"op": "spec_augment"}, {}, spectrogram, "audio", {"log_mel": {}})


def image_cases(height: int, width: int, crop_px: int) -> Iterator[Case]:
    import cv2
    import torch
    from PIL import Image
    from torchvision.transforms import v2

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    # Smooth shapes with a little grain, so that JPEG has about a photo's work to do.
    shapes = cv2.resize(rng.integers(0, 240, (12, 16, 3), np.uint8), (width, height))
    pixels = shapes + rng.integers(0, 16, shapes.shape, np.uint8)
    channels_last = torch.from_numpy(pixels).permute(2, 0, 1)
    layouts = {
        "planar tensor": channels_last.contiguous(),
        "interleaved tensor": channels_last,
        "Pillow": Image.fromarray(pixels),
    }

    def case(op: dict[str, Any], peer: Any, name: str = "") -> Case:
        calls: dict[str, Call] = {
            f"{name or type(peer).__name__}, {layout}": partial(peer, image)
            for layout, image in layouts.items()
            if not (layout == "Pillow" and op["op"] in ("noise", "cutout"))  # Tensors only.
        }
        return our_case(op, calls, Picture(pixels), "image", {})

    linear = v2.InterpolationMode.BILINEAR
    yield case({"op": "random_crop", "size_px": crop_px}, v2.RandomCrop(crop_px))
    yield case(
        {"op": "random_resized_crop", "size_px": crop_px}, v2.RandomResizedCrop(crop_px, (0.3, 1))
    )
    yield case({"op": "flip"}, v2.RandomHorizontalFlip(1))
    yield case({"op": "rotate"}, v2.RandomRotation(15, linear))
    yield case({"op": "affine"}, v2.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), 5, linear))
    yield case({"op": "color_jitter"}, v2.ColorJitter(0.2, 0.2, 0.2, 10 / 360))
    yield case({"op": "grayscale"}, v2.Grayscale(3))
    yield case({"op": "blur"}, v2.GaussianBlur(7, (0.3, 1.5)))
    yield case({"op": "noise"}, v2.GaussianNoise(sigma=7 / 255))
    yield case({"op": "jpeg"}, v2.JPEG((30, 90)))
    yield case({"op": "cutout"}, v2.RandomErasing(1, (0.02, 0.15), value=128))
    yield case({"op": "rand_augment"}, v2.RandAugment(2, 9, interpolation=linear))


def microseconds(calls: Sequence[Call], budget_s: float) -> list[float]:
    """Each call's median CPU time. They take turns, so that a slow spell slows them all."""
    counts = []
    for call in calls:
        call()
        start, count = time.process_time(), 0
        while time.process_time() - start < budget_s / (_ROUNDS + 1):
            call()
            count += 1
        counts.append(count)
    times = np.empty((_ROUNDS, len(calls)))
    for row in times:
        for index, (call, count) in enumerate(zip(calls, counts, strict=True)):
            start = time.process_time()
            for _ in range(count):
                call()
            row[index] = (time.process_time() - start) / count
    return (np.median(times, axis=0) * 1e6).tolist()


def print_table(title: str, peer: str, cases: Iterator[Case], arguments: Any) -> None:
    print(f"\n| {title} | Ours, µs | {peer}, µs | Times as fast | The peer's fastest |")
    print("|---|--:|--:|--:|---|")
    for case in cases:
        if arguments.only and case.name.split()[0] not in arguments.only:
            continue
        ours, *peers = microseconds([case.ours, *case.peers.values()], arguments.budget_s)
        if peers:
            best, name = min(zip(peers, case.peers, strict=True))
            beside = f"{best:,.1f} | {best / ours:.1f} | {name.strip()}"
        else:
            beside = "| | none"
        print(f"| {case.name} | {ours:,.1f} | {beside} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--kind", choices=["audio", "image"], help="default: both")
    parser.add_argument("--only", nargs="+", metavar="OP", help="default: every operation")
    parser.add_argument("--seconds", type=float, default=1.0, help="the clip's length")
    parser.add_argument("--sample-rate-hz", type=int, default=16000)
    parser.add_argument("--size-px", type=int, nargs=2, default=[256, 341], metavar=("H", "W"))
    parser.add_argument("--budget-s", type=float, default=1.0, help="CPU time for each figure")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    try:
        if arguments.kind != "image":
            with tempfile.TemporaryDirectory() as folder:
                cases = audio_cases(arguments.seconds, arguments.sample_rate_hz, Path(folder))
                title = f"{arguments.seconds:g} s at {arguments.sample_rate_hz} Hz"
                print_table(title, "audiomentations", cases, arguments)
        if arguments.kind != "audio":
            height, width = arguments.size_px
            cases = image_cases(height, width, min(height, width) * 7 // 8)
            print_table(f"{height} × {width} RGB", "torchvision", cases, arguments)
    except ModuleNotFoundError as error:
        parser.error(f"{error}. Install scripts/benchmarks/requirements-operations.txt; see -h.")


if __name__ == "__main__":
    main()
