"""Plants copies and flawed pictures among real photos, and counts what a build finds.

    python -m scripts.experiments.planted_copies ../shared/data/flowers [--set KEY=VALUE]
        [--peers PYTHON] [--scale 10000 100000]

The thresholds were chosen on the photos of COCO, YOLO and CamVid, and not on the flowers.
"""

import argparse
import hashlib
import json
import shutil
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from beam_jobs.media.image.appearance import measure_appearance
from beam_jobs.media.image.convert import convert_image
from beam_jobs.media.image.flaws import find_flaws
from beam_jobs.media.sniff import sniff_format
from beam_jobs.model import Input, Measures, row_schema
from beam_jobs.plan.image_copies import find_image_copies
from beam_jobs.recipe import Recipe, load_recipe

Findings = dict[str, list]
"""A tool's "pairs" of sources, and the sources that have each flaw."""
Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


class Planted(NamedTuple):
    source: str
    """Its path within the planted folder."""
    kind: str
    """The edit's name, or "clean"."""
    original: str
    """The `source` of the photo that it was made from. A clean photo's is its own."""


def _bordered(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """White, black or coloured, 2 to 20% of the short side: all round, or as two bars."""
    width = max(1, round(min(image.size) * rng.uniform(0.02, 0.2)))
    sides = [(width, width), (width, width), (width, 0), (0, width)][rng.integers(4)]
    colour: Any = ["white", "black", tuple(rng.integers(256, size=3).tolist())][rng.integers(3)]
    return ImageOps.expand(image, sides, colour)


def _blank(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Black, white or one colour, with up to a sensor's noise."""
    colour: Any = [0, 255, rng.integers(256, size=3)][rng.integers(3)]
    noise = rng.normal(0, rng.uniform(0, 3), (image.height, image.width, 3))
    return Image.fromarray((colour + noise).clip(0, 255).astype(np.uint8))


COPIES: dict[str, Edit] = {
    "mirrored": lambda image, rng: (ImageOps.flip if rng.random() < 0.25 else ImageOps.mirror)(
        image
    ),
    "turned": lambda image, rng: image.rotate(90 * int(rng.integers(1, 4)), expand=True),
    "bordered": _bordered,
}
FLAWS: dict[str, Edit] = {
    "blurred": lambda image, rng: image.filter(
        ImageFilter.GaussianBlur(min(image.size) * rng.uniform(0.006, 0.025))
    ),
    "dark": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(0.08, 0.3)),
    "bright": lambda image, rng: ImageEnhance.Brightness(image).enhance(rng.uniform(3, 6)),
    "blank": _blank,
}


def photos(*folders: Path) -> list[Path]:
    """Their photos, without masks, and one of those that have the same name or bytes."""
    paths = [path for folder in folders for path in sorted(folder.rglob("*"))]
    paths = [p for p in paths if p.suffix in (".jpg", ".png") and p.parent.name != "masks"]
    by_name = {path.stem: path for path in paths}
    return list(
        {hashlib.md5(path.read_bytes()).digest(): path for path in by_name.values()}.values()
    )


def plant(
    originals: Sequence[Path],
    folder: Path,
    edits: Mapping[str, Edit],
    each: int,
    seed: int = 0,
    keep_originals: bool = True,
) -> list[Planted]:
    """Writes the photos in their class folders, and `each` edited ones of each kind.

    An edited photo is saved as a JPEG of quality 60 to 95, and half of them at a smaller size.
    No photo is edited twice while another has not been.
    """
    rng = np.random.default_rng(seed)
    names = [f"{path.parent.name}/{path.name}" for path in originals]
    chosen = np.resize(rng.permutation(len(originals)), (len(edits), each))
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    truth = []
    for (kind, edit), places in zip(edits.items(), chosen.tolist(), strict=True):
        for number, place in enumerate(places):
            with Image.open(originals[place]) as file:
                image = edit(file.convert("RGB"), rng)
            if rng.random() < 0.5:
                image = ImageOps.scale(image, rng.uniform(0.6, 1))
            source = f"{names[place].rpartition('.')[0]}.{kind}{number}.jpg"
            image.save(folder / source, quality=int(rng.integers(60, 96)))
            truth.append(Planted(source, kind, names[place]))
    for place, (path, name) in enumerate(zip(originals, names, strict=True)):
        if keep_originals or place not in chosen:
            shutil.copyfile(path, folder / name)
            truth.append(Planted(name, "clean", name))
    return truth


def check(folder: Path, sources: Sequence[str], recipe: Recipe) -> Findings:
    """What Ingest and Plan find."""
    measures = []
    for source in sources:
        data = (folder / source).read_bytes()
        ((_, made),) = convert_image(data, sniff_format(data), [Input(source)], recipe)
        measures.append(asdict(made.measures))  # type: ignore[union-attr]
    rows, names = pa.Table.from_pylist(measures, row_schema()), np.array(sources)
    matches = find_image_copies(rows, np.arange(len(rows)))
    flaws = find_flaws(lambda name: rows[name].to_numpy())
    pairs = list(zip(names[matches.left], names[matches.right], strict=True))
    return {"pairs": pairs} | {name: names[scores > 0].tolist() for name, scores in flaws.items()}


def check_all(
    folder: Path, truth: Sequence[Planted], arguments: argparse.Namespace, task: str
) -> dict[str, Findings]:
    """By tool."""
    recipe = load_recipe(None, arguments.set)
    found = {"shardwright": check(folder, [planted.source for planted in truth], recipe)}
    if arguments.peers:
        script = Path(__file__).with_name("planted_peers.py")
        subprocess.run([arguments.peers, script, task, folder, folder / "peers.json"], check=True)
        found |= json.loads((folder / "peers.json").read_text())
    return found


def show_copies(originals: Sequence[Path], arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        truth = plant(originals, Path(scratch), COPIES, len(originals))
        by_tool = check_all(Path(scratch), truth, arguments, "copies")
    planted = {one.source: one for one in truth}
    for tool, findings in by_tool.items():
        pairs = {tuple(sorted(planted[name] for name in pair)) for pair in findings["pairs"]}
        both_ways = (way for pair in pairs for way in (pair, pair[::-1]))
        found = Counter(copy.kind for copy, other in both_ways if copy.original == other.source)
        print(tool)
        for kind in COPIES:
            print(f"  {kind:9} {found[kind]} of {len(originals)}")
        others = [sorted((a.original, b.original)) for a, b in pairs if a.original != b.original]
        print(f"  other pairs among {len(truth):,} photos: {len(others)}")
        for (one, two), count in Counter(map(tuple, others)).most_common(10):
            print(f"    {count} of {one} and {two}")


def show_flaws(originals: Sequence[Path], arguments: argparse.Namespace) -> None:
    totals: Counter[str] = Counter()
    flagged: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for seed in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            each = len(originals) // 20
            truth = plant(originals, Path(scratch), FLAWS, each, seed, keep_originals=False)
            by_tool = check_all(Path(scratch), truth, arguments, "flaws")
        totals.update(planted.kind for planted in truth)
        for tool, findings in by_tool.items():
            for source, kind, _ in truth:
                # A tool may name several flaws. The planted one counts first.
                if names := [name for name in FLAWS if source in findings[name]]:
                    flagged[tool][kind][kind if kind in names else names[0]] += 1
    for tool, by_kind in flagged.items():
        print(tool)
        for kind, total in totals.items():
            print(f"  {kind:9} {by_kind[kind].total()} of {total} flagged: {dict(by_kind[kind])}")


def show_scale(originals: Sequence[Path], counts: Sequence[int]) -> None:
    """Searches small random crops of the photos, whose hashes are as uneven as real ones."""
    rng, greys = np.random.default_rng(0), []
    for path in originals:
        with Image.open(path) as file:
            greys.append(np.asarray(file.convert("L").resize((320, 320))))
    measures = []
    for number in range(max(counts)):
        top, left = rng.integers(256, size=2)
        crop = greys[number % len(greys)][top : top + 64, left : left + 64]
        measure_appearance(np.ascontiguousarray(crop), one := Measures())
        measures.append({"phash": one.phash, "fingerprint": one.fingerprint})
    schema = pa.schema(map(row_schema().field, measures[0]))
    for count in counts:
        rows = pa.Table.from_pylist(measures[:count], schema)
        start_s = time.process_time()
        pairs = len(find_image_copies(rows, np.arange(count)).left)
        print(f"{count:,} images: {time.process_time() - start_s:.2f} s of CPU, {pairs:,} pairs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=4, help="of flaws, each in a fifth of all")
    parser.add_argument("--set", action="append", default=[], help="a key of the recipe")
    parser.add_argument("--peers", metavar="PYTHON", help="one that can run planted_peers.py")
    parser.add_argument("--scale", type=int, nargs="+", help="only time searches of these sizes")
    arguments = parser.parse_args()
    originals = photos(*arguments.folders)
    if arguments.scale:
        show_scale(originals, arguments.scale)
    else:
        show_copies(originals, arguments)
        show_flaws(originals, arguments)


if __name__ == "__main__":
    main()
