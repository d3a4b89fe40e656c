"""Plants copies and flawed pictures among real photos, and counts what a build finds.

    python -m scripts.experiments.planted_copies ../shared/data/flowers

The thresholds were chosen on the photos of COCO, YOLO and CamVid, and not on the flowers.
"""

import argparse
import hashlib
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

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
    colour = ["white", "black", tuple(rng.integers(256, size=3).tolist())][rng.integers(3)]
    return ImageOps.expand(image, sides, colour)


def _blank(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Black, white or one colour, with up to a sensor's noise."""
    colour = [0, 255, rng.integers(256, size=3)][rng.integers(3)]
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


def measure(folder: Path, truth: Sequence[Planted]) -> pa.Table:
    """The rows that Ingest gives with the default recipe, in the order of `truth`."""
    from dataclasses import asdict

    from beam_jobs.media.image.convert import convert_image
    from beam_jobs.media.sniff import sniff_format
    from beam_jobs.model import Input, row_schema
    from beam_jobs.recipe import Recipe

    rows, recipe = [], Recipe()
    for source, *_ in truth:
        data = (folder / source).read_bytes()
        ((_, made),) = convert_image(data, sniff_format(data), [Input(source)], recipe)
        rows.append(asdict(made.measures))  # type: ignore[union-attr]
    return pa.Table.from_pylist(rows, row_schema())


def count_copies(
    rows: pa.Table, truth: Sequence[Planted]
) -> tuple[Counter[str], set[tuple[str, str]], int]:
    """Copies paired with their original, by kind; the other pairs' originals; and their number."""
    from beam_jobs.plan.image_copies import find_image_copies

    matches = find_image_copies(rows, np.arange(len(rows)))
    pairs = [(truth[a], truth[b]) for a, b in zip(matches.left, matches.right, strict=True)]
    found = Counter(
        copy.kind
        for pair in pairs
        for copy, other in (pair, pair[::-1])
        if copy.original == other.source
    )
    others = [sorted((a.original, b.original)) for a, b in pairs if a.original != b.original]
    return found, {(a, b) for a, b in others}, len(others)


def count_flaws(rows: pa.Table, truth: Sequence[Planted]) -> Counter[tuple[str, str]]:
    """By what was planted and what was found."""
    from beam_jobs.media.image.flaws import find_flaws

    scores = find_flaws(lambda name: rows[name].to_numpy())
    return Counter(
        (truth[place].kind, name) for name, of in scores.items() for place in np.flatnonzero(of)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=4, help="of flaws, each in a fifth of all")
    arguments = parser.parse_args()
    originals = photos(*arguments.folders)
    each = len(originals)
    with tempfile.TemporaryDirectory() as scratch:
        truth = plant(originals, Path(scratch), COPIES, each)
        found, strangers, count = count_copies(measure(Path(scratch), truth), truth)
    for kind in COPIES:
        print(f"{kind:9} {found[kind]} of {each} ({found[kind] / each:.1%})")
    print(f"Other pairs among {len(truth):,} photos: {count}, of these originals:")
    for one, two in sorted(strangers):
        print(f"  {one} and {two}")

    flagged: Counter[tuple[str, str]] = Counter()
    totals: Counter[str] = Counter()
    for seed in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            truth = plant(originals, Path(scratch), FLAWS, each // 20, seed, keep_originals=False)
            flagged += count_flaws(measure(Path(scratch), truth), truth)
        totals.update(planted.kind for planted in truth)
    for kind, total in totals.items():
        names = {name: count for (planted, name), count in flagged.items() if planted == kind}
        count = sum(names.values())
        print(f"{kind:9} {count} of {total} flagged ({count / total:.1%}): {names}")


if __name__ == "__main__":
    main()
