"""Plants copies and faults among real clips, and prints how many the build's checks find.

    python scripts/experiments/planted_sounds.py ../shared/data [--tuning] [--scale 3000 100000]

The thresholds were chosen on the files that --tuning takes: three of FSDD's speakers, and folds 1
and 2 of ESC-10. Without it, the other speakers and folds are taken.

ESC-10's 3-151080-A and 5-151085-A seem to be cut from two uploads of one recording.
"""

import argparse
import io
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import soxr

from beam_jobs.media.audio.fingerprint import LANDMARK
from beam_jobs.media.audio.flaws import find_flaws
from beam_jobs.media.audio.matching import find_copies
from beam_jobs.media.convert import convert_file
from beam_jobs.media.medium import Converted
from beam_jobs.model import Input, Measures
from beam_jobs.recipe import Recipe

TUNING_SPEAKERS = ("george", "nicolas", "theo")
TUNING_FOLDS = ("1", "2")

Sound = tuple[np.ndarray, int]
"""float32 [frames, channels], and their rate."""
Edit = Callable[[np.ndarray, int, np.random.Generator], Sound]


def encoded(format_: str, subtype: str) -> Edit:
    def edit(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
        if subtype == "OPUS" and rate_hz == 44_100:
            samples, rate_hz = soxr.resample(samples, rate_hz, 48_000), 48_000
        # From middling quality to nearly the worst. Opus's scale is linear, from 256 to 6 kbit/s.
        level = rng.uniform(0.9, 0.98) if subtype == "OPUS" else rng.uniform(0.4, 0.9)
        file = io.BytesIO()
        soundfile.write(file, samples, rate_hz, subtype, format=format_, compression_level=level)
        file.seek(0)
        return soundfile.read(file, dtype="float32", always_2d=True)

    return edit


def resampled(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    new_hz = int(rng.choice([6000, 11_025, 22_050, 48_000]))
    return soxr.resample(samples, rate_hz, new_hz), new_hz


def shifted(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    """Up to 250 ms of silence before it. Half keep their length, and lose up to a quarter."""
    if rng.random() < 0.5:
        return np.pad(samples, [(int(rng.integers(1, rate_hz // 4)), 0), (0, 0)]), rate_hz
    frames = int(rng.integers(1, len(samples) // 4))
    return np.pad(samples[:-frames], [(frames, 0), (0, 0)]), rate_hz


def trimmed(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    """Loses 5 to 20% at each end."""
    start, end = (rng.uniform(0.05, 0.2, 2) * len(samples)).astype(int)
    return samples[start:-end], rate_hz


def louder(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    """Its peak goes to between 3 dB under full scale and 6 dB over, so two in three clip."""
    gain = 10 ** (rng.uniform(-3, 6) / 20) / np.abs(samples).max()
    return (samples * gain).clip(-1, 1), rate_hz


def stereo(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    return samples.repeat(2, axis=1), rate_hz


def all_at_once(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    for edit in (resampled, trimmed, louder, stereo):
        samples, rate_hz = edit(samples, rate_hz, rng)
    return COPIES["Ogg Vorbis"](samples, rate_hz, rng)


COPIES: dict[str, Edit] = {
    "MP3": encoded("MP3", "MPEG_LAYER_III"),
    "Ogg Vorbis": encoded("OGG", "VORBIS"),
    "Opus": encoded("OGG", "OPUS"),
    **{edit.__name__: edit for edit in (resampled, shifted, trimmed, louder, stereo, all_at_once)},
}


def silent(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    """Zeros, or noise in the last bit."""
    return rng.integers(-1, 2, samples.shape) * rng.integers(2) / 32768, rate_hz


def quiet(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    """30 to 45 dB lower."""
    return samples * 10 ** (rng.uniform(-45, -30) / 20), rate_hz


def clipped(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    """Its peak goes 6 to 20 dB over full scale."""
    gain = 10 ** (rng.uniform(6, 20) / 20) / np.abs(samples).max()
    return (samples * gain).clip(-1, 1), rate_hz


def clipped_and_lowered(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    return clipped(samples, rate_hz, rng)[0] * rng.uniform(0.1, 0.9), rate_hz


def lowered_and_resampled(samples: np.ndarray, rate_hz: int, rng: np.random.Generator) -> Sound:
    return resampled(*clipped_and_lowered(samples, rate_hz, rng), rng)


FLAWS: list[tuple[Edit, tuple[str, ...]]] = [
    (silent, ("silent",)),
    (quiet, ("quiet", "silent")),
    (clipped, ("clipped",)),
    (clipped_and_lowered, ("clipped",)),
    (lowered_and_resampled, ("clipped",)),
]
"""Each with the findings that count as finding it."""


def read(path: Path) -> Sound:
    return soundfile.read(path, dtype="float32", always_2d=True)


def fsdd_files(data: Path, tuning: bool) -> list[Path]:
    paths = sorted((data / "fsdd/recordings").glob("*.wav"))
    return [path for path in paths if (path.stem.split("_")[1] in TUNING_SPEAKERS) == tuning]


def esc10_files(data: Path, tuning: bool) -> list[Path]:
    paths = sorted((data / "esc10").rglob("*.ogg"))
    return [path for path in paths if (path.name[0] in TUNING_FOLDS) == tuning]


def measure(samples: np.ndarray, rate_hz: int, recipe: Recipe) -> Measures:
    """What Ingest makes of the sound as a 16-bit WAV."""
    file = io.BytesIO()
    whole = np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
    soundfile.write(file, whole, rate_hz, format="WAV")
    [(_, outcome)] = convert_file([Input("clip.wav", data=file.getvalue())], recipe)
    assert isinstance(outcome, Converted), outcome
    return outcome.measures


def take_fingerprint(sound: Sound) -> bytes:
    recipe = Recipe.from_dict({"source": {"near_duplicates": "report"}})
    return measure(*sound, recipe).fingerprint or b""


def show_copies(paths: list[Path], count: int, rng: np.random.Generator) -> list[bytes]:
    """Returns the fingerprints of the files themselves."""
    sounds = [read(path) for path in paths]
    originals = [take_fingerprint(sound) for sound in sounds]
    clean = find_copies(originals)
    print(f"  pairs among the {len(paths):,} clean clips: {len(clean.left)}")
    for left, right in zip(clean.left, clean.right, strict=True):
        print(f"    {paths[left].name} and {paths[right].name}")
    for name, edit in COPIES.items():
        chosen = rng.choice(len(paths), min(count, len(paths)), replace=False)
        copies = [take_fingerprint(edit(*sounds[int(at)], rng)) for at in chosen]
        found = find_copies(originals + copies)
        original = np.concatenate([np.arange(len(paths)), chosen])
        is_true = original[found.left] == original[found.right]
        other = np.count_nonzero(~is_true & (found.right >= len(paths)))
        print(f"  {name}: {is_true.sum()} of {len(chosen)} found, {other} other pairs")
    return originals


def show_flaws(paths: list[Path], rng: np.random.Generator) -> None:
    """Spoils one clip in twenty, in one way at a time."""
    sounds, recipe = [read(path) for path in paths], Recipe()
    clean = [measure(*sound, recipe) for sound in sounds]

    def judge(measures: list[Measures]) -> dict[str, np.ndarray]:
        return find_flaws(lambda name: np.array([getattr(each, name) for each in measures]))

    alarms = {name: int(np.count_nonzero(scores)) for name, scores in judge(clean).items()}
    print(f"  findings among the clean clips: {alarms}")
    for edit, names in FLAWS:
        found = planted = 0
        while planted < min(len(paths), 100):
            chosen, measures = rng.choice(len(paths), len(paths) // 20, replace=False), list(clean)
            for at in map(int, chosen):
                measures[at] = measure(*edit(*sounds[at], rng), recipe)
            scores = judge(measures)
            found += int(np.count_nonzero(sum(scores[name][chosen] for name in names)))
            planted += len(chosen)
        print(f"  {edit.__name__}: {found} of {planted} found")


def show_scale(real: list[bytes], count: int, rng: np.random.Generator) -> None:
    """Searches the real fingerprints, repeated with other bits flipped in each repeat.

    Each repeat is so a new set of speakers, whose takes are as alike as the real ones. One in a
    hundred is then given a copy in which 15% of the bits differ, about as after a poor MP3.
    """
    masks = rng.integers(0, 1 << 64, (count // len(real) + 1, 2), np.uint64)
    sounds = [np.frombuffer(real[at % len(real)], LANDMARK).copy() for at in range(count)]
    for at, landmarks in enumerate(sounds):
        landmarks["hash"] ^= masks[at // len(real)]
    copies = [landmarks.copy() for landmarks in sounds[::100]]
    for landmarks in copies:
        landmarks["hash"] ^= np.packbits(rng.random((len(landmarks), 128)) < 0.15, 1).view("<u8")
    fingerprints = [landmarks.tobytes() for landmarks in sounds + copies]
    tracemalloc.start()
    start_s = time.process_time()
    found = find_copies(fingerprints)
    cpu_s, peak_bytes = time.process_time() - start_s, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    true = np.count_nonzero(found.left == 100 * (found.right - count))
    print(
        f"{count:,} clips: {cpu_s:.2f} s of CPU and {peak_bytes / 1e6:.0f} MB, beside "
        f"{sum(map(len, fingerprints)) / 1e6:.0f} MB of fingerprints; "
        f"{true} of {len(copies)} copies found, {len(found.left) - true} other pairs"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds fsdd/ and esc10/")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--copies", type=int, default=200, help="of each kind")
    parser.add_argument("--scale", type=int, nargs="*", default=[], help="sizes of search to time")
    args, rng = parser.parse_args(), np.random.default_rng(0)
    for name, files in [("ESC-10", esc10_files), ("FSDD", fsdd_files)]:
        print(name)
        paths = files(args.data, args.tuning)
        show_flaws(paths, rng)
        fingerprints = show_copies(paths, args.copies, rng)
    for count in args.scale:
        show_scale(fingerprints, count, rng)


if __name__ == "__main__":
    main()
