"""Small datasets from the real builder, whose every value follows from the example's number."""

import csv
import functools
import json
import tempfile
import wave
from pathlib import Path

import numpy as np
from PIL import Image

from tests.building import quick_build

_FOLDER = tempfile.TemporaryDirectory(prefix="shardwright-samples-")
ALL_TRAIN = {"validation": 0, "test": 0}
CLASSES = ["cat", "dog", "owl"]


def samples_of(number, frames=None, channels=1):
    shape = (frames or 400 + 37 * number % 800, channels)
    return np.random.default_rng(number).integers(-30000, 30000, shape, np.int16)


def label_of(number):
    return 0 if number % 8 < 5 else 1 if number % 8 < 7 else 2


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def build_rows(name, rows, recipe):
    """`rows(folder)` writes the media and returns the table's rows."""
    folder = Path(tempfile.mkdtemp(prefix=name, dir=_FOLDER.name))
    table = rows(folder)
    with open(folder / "table.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(table[0]))
        writer.writeheader()
        writer.writerows(table)
    # Brackets, since TensorFlow's usual file functions take them for a pattern.
    return quick_build(folder / "table.csv", folder / "out [1]", recipe)


def _clip_rows(folder, count, frames, channels=1):
    for n in range(count):
        write_wav(folder / f"{n}.wav", samples_of(n, frames, channels))
    return [{"path": f"{n}.wav", "n": n, "label": CLASSES[label_of(n)]} for n in range(count)]


@functools.cache
def clips(frames=64, compression="none", seed=0):
    """40 training clips in 6 shards, 25 : 10 : 5, and 13 test clips."""
    recipe = {
        "seed": seed,
        "columns": {"keep": {"n": "int"}},
        "shards": {"count": 6, "compression": compression},
    }

    def rows(folder):
        found = _clip_rows(folder, 53, frames)
        return [row | {"split": "train" if row["n"] < 40 else "test"} for row in found]

    return build_rows("clips", rows, recipe)


def columns_of(number):
    return {
        "tags": [CLASSES[i] for i in range(3) if (number % 7 + 1) >> i & 1],
        "age": None if number % 3 == 0 else number / 2,
        "year": None if number % 4 == 1 else -number,
        "text": "" if number % 5 == 0 else f"żółw {number}",
        "tokens": list(range(number % 4)),
        "point": [number, 0.5],
    }


@functools.cache
def columns():
    """12 stereo clips of many lengths, with log-mel, several labels and each kind of column."""
    keep = {"n": "int", "age": "float", "year": "int", "text": "string"}
    recipe = {
        "columns": {
            "labels": "tags",
            "keep": keep | {"tokens": "list[int]", "point": "list[float]"},
        },
        "audio": {"channels": 2, "log_mel": {"bins": 8}},
        "split": ALL_TRAIN,
    }

    def rows(folder):
        table = []
        for row in _clip_rows(folder, 12, None, 2):
            values = columns_of(row["n"])
            lists = {name: json.dumps(values[name]) for name in ("tokens", "point")}
            tags = {"tags": ",".join(values["tags"])}
            table.append({"path": row["path"], "n": row["n"]} | values | lists | tags)
        return table

    return build_rows("columns", rows, recipe)


def pixels_of(number):
    """Red tells the row and green the column, so that a crop shows where it came from."""
    height, width = (12, 20) if number % 6 == 5 else (40 + number, 60 - number)
    rows, columns = np.mgrid[:height, :width]
    blue = np.random.default_rng(number).integers(0, 256, rows.shape)
    return np.stack([4 * rows, 4 * columns, blue], -1).astype(np.uint8)


def mask_of(number):
    rows, columns = pixels_of(number)[..., :2].transpose(2, 0, 1) // 4
    return np.where(rows < 4, 255, (columns >= 8) + (columns >= 30) * 1).astype(np.uint8)


@functools.cache
def pictures(encoding="png", masks=False):
    """12 images of many sizes in 3 shards. "auto" stores JPEGs and PNGs in turn."""

    def rows(folder):
        table = []
        for n in range(12):
            name = f"{n}.jpg" if encoding == "auto" and n % 2 else f"{n}.png"
            Image.fromarray(pixels_of(n)).save(folder / name)
            Image.fromarray(mask_of(n)).save(folder / f"{n}_mask.png")
            table.append({"path": name, "n": n} | ({} if masks else {"label": label_of(n)}))
        return table

    recipe = {
        "columns": {"keep": {"n": "int"}} | ({"mask": "{stem}_mask.png"} if masks else {}),
        "image": {"encoding": encoding},
        "split": ALL_TRAIN,
        "shards": {"count": 3},
    }
    if masks:
        recipe |= {"mask": {"ignore_index": 255}, "source": {"classes": CLASSES}}
    return build_rows("pictures", rows, recipe)


def read(way, data, split, batch_size, steps=None, **options):
    """The batches as NumPy arrays, by "numpy", or by TensorFlow in the order `way`."""
    if way == "numpy":
        batches = iter(data.batches(split, batch_size, **options))
        return list(batches) if steps is None else [next(batches) for _ in range(steps)]
    dataset = data.tf_dataset(split, batch_size, order=way, **options)
    return list((dataset if steps is None else dataset.take(steps)).as_numpy_iterator())


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def by_id(batches):
    """Each example, whatever the order."""
    return {
        int(id_): {name: values[row] for name, values in batch.items()}
        for batch in batches
        for row, id_ in enumerate(batch["id"])
    }


def joined(batches, name="n"):
    return np.concatenate([batch[name] for batch in batches])


WAYS = ["interleave", "indexed", "numpy"]
