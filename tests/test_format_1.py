"""The committed datasets of format 1 open by every path, and hold what went into them."""

import io
import shutil
import wave

import numpy as np
import pytest
from PIL import Image

from readers import open_dataset
from readers.verify import verify
from tests.building import quick_build
from tests.files import ROOT, hashes, manifest_of, settings, shardwright, tensorflow_records

FOLDER = ROOT / "tests" / "format_1"
COUNT = 10
SHARDS = {"count": 2}
RECIPES = {
    "audio": {
        "audio": {"sample_rate_hz": 8000, "log_mel": {"bins": 8}},
        "columns": {"keep": {"age": "float", "city": "string"}},
        "transform": {"z_score": ["age"], "vocabulary": ["city"]},
        "shards": SHARDS,
    },
    "image": {"shards": SHARDS},
    "mask": {
        "source": {"classes": ["ground", "sky", "tree"]},
        "columns": {"mask": "mask"},
        "shards": SHARDS | {"compression": "gzip"},
    },
}


def scrambled(number, size, values):
    """By arithmetic, since a library's random numbers may change between its releases."""
    return (np.arange(1, size + 1) ** 2 * (7919 + 104729 * number) // 13) % values


def samples(number):
    return (scrambled(number, 400 + 20 * number, 20000) - 10000).astype("<i2")


def pixels(number):
    return scrambled(number, 12 * 16 * 3, 256).astype(np.uint8).reshape(12, 16, 3)


def class_ids(number):
    return scrambled(number, 12 * 16, 3).astype(np.uint8).reshape(12, 16)


def write_source(kind, folder):
    """The table that the dataset was built from."""
    folder.mkdir()
    lines = ["path,mask" if kind == "mask" else "path,label,age,city"]
    for n in range(COUNT):
        name = f"{n}.wav" if kind == "audio" else f"{n}.png"
        if kind == "audio":
            with wave.open(str(folder / name), "wb") as file:
                file.setparams((1, 2, 8000, 0, "NONE", ""))
                file.writeframes(samples(n).tobytes())
        else:
            Image.fromarray(pixels(n)).save(folder / name)
            Image.fromarray(class_ids(n)).save(folder / f"mask{n}.png")
        rest = f"mask{n}.png" if kind == "mask" else f"{'ab'[n % 2]},{20 + n},{'xyz'[n % 3]}"
        lines.append(f"{name},{rest}")
    (folder / "table.csv").write_text("\n".join(lines))
    return folder / "table.csv"


def unbatched(batches):
    return [
        {name: np.asarray(values)[row] for name, values in batch.items()}
        for batch in batches
        for row in range(len(batch["source"]))
    ]


def read(data, way):
    names = ["source", *(n for n in data.features if n not in ("source", "image_shape"))]
    if way == "examples":
        examples = data.examples(data.splits, features=names)
        return [examples[index] for index in range(len(examples))]
    if way == "batches":
        return unbatched(data.batches(data.splits, 3, features=names))
    return unbatched(data.tf_dataset(data.splits, 3, features=names, order=way))


def number_of(source):
    source = np.asarray(source).item()
    return int((source.decode() if isinstance(source, bytes) else source).partition(".")[0])


@pytest.mark.parametrize(
    ("kind", "way"),
    [
        *(
            (k, w)
            for k in ("audio", "image")
            for w in ("interleave", "indexed", "batches", "examples")
        ),
        ("mask", "interleave"),
    ],
)
def test_every_example_is_delivered(kind, way):
    examples = read(open_dataset(FOLDER / kind), way)
    assert sorted(number_of(example["source"]) for example in examples) == list(range(COUNT))
    for example in examples:
        n = number_of(example["source"])
        if kind == "audio":
            assert np.array_equal(example["audio"][: len(samples(n))], samples(n) / 32768)
            assert (example["age"], example["log_mel"].shape[-1]) == (20 + n, 8)
        else:
            assert np.array_equal(example["image"], pixels(n))
        assert np.array_equal(
            *((example["mask"], class_ids(n)) if kind == "mask" else (example["label"], n % 2))
        )


@pytest.mark.parametrize("kind", RECIPES)
def test_it_verifies_describes_itself_and_normalises(kind):
    assert verify(str(FOLDER / kind)) == []
    assert f"{COUNT} " in shardwright("inspect", FOLDER / kind).stdout
    name = "audio" if kind == "audio" else "image"
    batches = list(open_dataset(FOLDER / kind).tf_dataset("train", 1, normalize=True))
    values = np.concatenate([np.ravel(batch[name]) for batch in batches])
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.01)
    if kind == "audio":
        assert np.std([batch["age"] for batch in batches]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("kind", RECIPES)
def test_tensorflow_alone_reads_the_shards_and_the_transform(kind):
    import tensorflow as tf

    compression = "GZIP" if kind == "mask" else ""
    records = [
        r for p in (FOLDER / kind).glob("*.tfrecord") for r in tensorflow_records(p, compression)
    ]
    assert len(records) == COUNT
    for record in records:
        n = number_of(record["source"][0])
        if kind == "audio":
            assert record["audio"] == [samples(n).tobytes()]
        else:
            assert np.array_equal(Image.open(io.BytesIO(record["image"][0])), pixels(n))
    assert tf.saved_model.load(str(FOLDER / kind / "transform_fn")).signatures


@pytest.mark.parametrize("kind", ["audio", "image"])
def test_tfds_reads_it(kind):
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(FOLDER / kind)
    assert len(list(builder.as_dataset(split="all"))) == COUNT


@pytest.mark.parametrize("kind", RECIPES)
def test_an_update_keeps_its_splits(kind, tmp_path):
    def sources(folder):
        data = open_dataset(folder)
        return {
            split: sorted(
                s
                for b in data.tf_dataset(split, 16, features="source")
                for s in b["source"].numpy()
            )
            for split in data.splits
        }

    out = shutil.copytree(FOLDER / kind, tmp_path / "out")
    quick_build(
        write_source(kind, tmp_path / "source"), out, RECIPES[kind] | {"seed": 5}, update=True
    )
    assert manifest_of(out)["parent"] == manifest_of(FOLDER / kind)["fingerprint"]
    assert sources(out) == sources(FOLDER / kind)


def test_a_build_that_the_first_release_left_unfinished_ends_as_an_unbroken_one(tmp_path):
    table = write_source("audio", tmp_path / "source")
    flags = settings(audio__sample_rate_hz=8000, augment__copies=1, augment__ops='[{op="gain"}]')
    shutil.unpack_archive(FOLDER / "unfinished.tar.gz", tmp_path / "resumed")
    for out in (tmp_path / "resumed", tmp_path / "unbroken"):
        done = shardwright("build", table, out, "--no-transform", *flags)
        assert done.returncode == 0, done.stderr
    assert hashes(tmp_path / "resumed") == hashes(tmp_path / "unbroken")
    assert not (tmp_path / "resumed/.work").exists()
