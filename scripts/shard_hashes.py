"""Shows that a change leaves the datasets as they were: builds with every feature, and hashes.

    git worktree add /tmp/before main
    python -m scripts.shard_hashes /tmp/before before.json     # builds with that checkout
    python -m scripts.shard_hashes . after.json --compare before.json

The builds read the public datasets in ../shared/data. The hashes hold for one machine and one set
of libraries, so none is committed.
"""

import argparse
import csv
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tomli_w
from PIL import Image

_OWN_OPS = """
import numpy as np

def tremolo(samples, rng, hz, sample_rate_hz):
    time_s = np.arange(len(samples))[:, None] / sample_rate_hz
    return samples * (0.75 + 0.25 * np.sin(2 * np.pi * rng.uniform(*hz) * time_s))

def quarter_turns(pixels, rng, mask):
    turns = rng.integers(4)
    return np.rot90(pixels, turns), None if mask is None else np.rot90(mask, turns)
"""
_AUDIO_OPS = [
    *("gain", "shift", "noise", "speed", "time_stretch", "pitch_shift", "reverb", "filter"),
    *("time_mask", "polarity", "spec_augment"),
]
_MOVING_OPS = ["random_resized_crop", "flip", "rotate", "affine", "rand_augment"]
_COLOUR_OPS = ["color_jitter", "grayscale", "blur", "noise", "jpeg", "cutout"]
# These change with the scratch folder's name, its files' times, or a message's wording.
_UNCOMPARED = ("checksum", "file_checksums", "made_from", "notices")


def _sometimes(names: list[str]) -> list[dict[str, Any]]:
    return [{"op": name, "p": 0.4} for name in names]


def _make_sources(data: Path, folder: Path) -> None:
    (folder / "own_ops.py").write_text(_OWN_OPS)
    clips = sorted((data / "fsdd/recordings").glob("[0-3]_*_[0-4].wav"))
    with open(folder / "clips.csv", "w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "tags", "age", "city", "tokens", "from", "to"])
        for n, clip in enumerate(clips):
            digit, speaker, take = clip.stem.split("_")
            tags, age = f"{digit};take{take}", "" if n % 7 == 0 else n / 3
            table.writerow([clip, tags, age, speaker, [n, n % 5], 0.02, 0.12])
    # A JPEG that is decoded at reduced scale, and a PNG of its very pixels.
    for label in ("roses", "tulips"):
        shutil.copytree(data / "flowers" / label, folder / "copies" / label)
    with Image.open(min((data / "flowers/daisy").iterdir())) as photo:
        photo.resize((1200, 900)).save(folder / "copies/roses/large.jpg")
    with Image.open(folder / "copies/roses/large.jpg") as photo:
        photo.save(folder / "copies/roses/large.png")


def _builds(data: Path, folder: Path) -> dict[str, tuple[Path, dict[str, Any]]]:
    """Each source and recipe. One with `transform` is fitted, and one with `update` updated."""
    lenient = {"max_rejected_fraction": 1.0}
    masks = {"mask": str(data / "camvid/masks/{stem}.png"), "label": False}
    crop = {"op": "random_crop", "size_px": [64, 80], "padding_px": 4}
    return {
        "groups": (
            data / "fsdd/recordings",
            {"source": {"pattern": "{label}_{group}_{_}.wav"}, "audio": {"sample_rate_hz": 8000}},
        ),
        "audio_ops": (
            data / "esc10/esc10.csv",
            {
                "source": {"root": str(data / "esc10/audio")},
                "columns": {"label": "category", "group": "src_file"},
                "audio": {"duration_s": 1.0, "log_mel": {}},
                "augment": {
                    "copies": 3,
                    "ops": [
                        *_sometimes(_AUDIO_OPS),
                        {"op": "background", "folder": str(data / "ami"), "p": 0.3},
                        {"op": "own_ops:tremolo", "hz": [2, 8], "p": 0.3},
                    ],
                },
            },
        ),
        "windows": (
            data / "ami",
            {
                "audio": {"window_s": 2.0, "hop_s": 1.5, "channels": 2, "encoding": "float32"},
                "augment": {"copies": 1, "ops": [{"op": "speed"}]},
                "split": {"validation": 0.5, "test": 0},
                "shards": {"compression": "zlib"},
            },
        ),
        "kept_columns": (
            folder / "clips.csv",
            {
                "columns": {
                    "labels": "tags",
                    "start_s": "from",
                    "end_s": "to",
                    "keep": {"age": "float", "city": "string", "tokens": "list[int]"},
                },
                "augment": {"copies": 1, "ops": [{"op": "time_stretch"}]},
                "transform": {"z_score": ["age"], "vocabulary": ["city"], "buckets": {"age": 4}},
            },
        ),
        "audio_formats": (data / "formats/audio", {"source": lenient}),
        "photos": (data / "flowers", {"transform": {}}),
        "image_ops": (
            data / "flowers",
            {
                "image": {"short_side_px": 96},
                "balance": {"strategy": "oversample"},
                "augment": {"copies": 1, "ops": [crop, *_sometimes(_MOVING_OPS + _COLOUR_OPS)]},
            },
        ),
        "raw_grey": (
            data / "flowers",
            {
                "source": {"near_duplicates": "group"},
                "image": {"size_px": [48, 64], "fit": "pad", "channels": 1, "encoding": "raw"},
                "balance": {"strategy": "undersample"},
                "augment": {"mirror": True},
                "shards": {"count": 3, "compression": "gzip"},
            },
        ),
        "masks_reflected": (
            data / "camvid/images",
            {
                "columns": masks,
                "image": {"short_side_px": 120},
                "augment": {"copies": 4, "mirror": True, "ops": [crop, *_sometimes(_MOVING_OPS)]},
            },
        ),
        "masks_ignored": (
            data / "camvid/images",
            {
                "columns": masks,
                "image": {"size_px": [100, 100], "fit": "pad"},
                "mask": {"ignore_index": 255},
                "augment": {
                    "copies": 4,
                    "keep_original": False,
                    "ops": _sometimes([*_MOVING_OPS, "own_ops:quarter_turns", "cutout"]),
                },
            },
        ),
        "image_formats": (
            data / "formats/image",
            {"source": lenient, "image": {"size_px": [32, 32], "fit": "stretch"}},
        ),
        "update": (folder / "copies", {"seed": 5, "image": {"short_side_px": 64}}),
    }


def _build(tree: Path, source: Path, out: Path, *flags: str) -> dict[str, str]:
    command = [sys.executable, "-P", "-m", "beam_jobs", "build", str(source), str(out), *flags]
    environment = os.environ | {"PYTHONPATH": str(tree)}
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    manifest = json.loads((out / "manifest.json").read_text())
    contents = {name: (out / name).read_bytes() for name in manifest["files"]}
    contents = {n: data for n, data in contents.items() if ".tfrecord" in n or n.endswith(".npy")}
    for key in manifest.keys() - _UNCOMPARED:
        contents[f"manifest: {key}"] = json.dumps(manifest[key], sort_keys=True).encode()
    contents["manifest: notices"] = repr([n["topic"] for n in manifest["notices"]]).encode()
    return {name: hashlib.sha256(data).hexdigest() for name, data in sorted(contents.items())}


def hash_builds(tree: Path, data: Path, folder: Path, only: list[str]) -> dict[str, dict[str, str]]:
    _make_sources(data, folder)
    hashes = {}
    for name, (source, recipe) in _builds(data, folder).items():
        if only and name not in only:
            continue
        print(name, flush=True)
        (path := folder / f"{name}.toml").write_text(tomli_w.dumps(recipe))
        flags = [f"--recipe={path}", *["--no-transform"] * ("transform" not in recipe)]
        hashes[name] = _build(tree, source, folder / name, *flags)
        if name == "update":
            shutil.copytree(data / "flowers/sunflowers", source / "sunflowers")
            hashes["updated"] = _build(tree, source, folder / name, *flags, "--update")
    return hashes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tree", type=Path, help="the checkout to build with")
    parser.add_argument("result", type=Path, help="a JSON file to write")
    parser.add_argument("--compare", type=Path, help="an earlier result")
    parser.add_argument("--only", nargs="+", default=[], help="the names of some builds")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    tree, data = options.tree.resolve(), options.data.resolve()
    with tempfile.TemporaryDirectory() as folder:
        hashes = hash_builds(tree, data, Path(folder), options.only)
    options.result.write_text(json.dumps(hashes, indent=1))
    if not options.compare:
        return 0
    before = json.loads(options.compare.read_text())
    changed = [
        f"{build}: {name}"
        for build, files in hashes.items()
        for name in sorted(files.keys() | before[build].keys())
        if files.get(name) != before[build].get(name)
    ]
    print("\n".join(changed) or f"All {sum(map(len, hashes.values())):,} hashes are equal.")
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
