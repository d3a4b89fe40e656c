"""The engine against TensorFlow's own decoding, and what it promises about memory and threads."""

import gc
import os
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from readers import DatasetError, open_dataset
from readers.arrays import buffers
from readers.order import budget
from tests.building import quick_build
from tests.files import ROOT, environment, tensorflow_records
from tests.readers.samples import ALL_TRAIN, build_rows, by_id, clips, columns, pictures, read

each_face = pytest.mark.parametrize("way", ["numpy", "indexed"])


def stored(data):
    folder = ROOT / data.root
    return {r["id"][0]: r for path in folder.glob("*.tfrecord") for r in tensorflow_records(path)}


def resized(pixels, size):
    shrinks = any(old > int(1.5 * new) for old, new in zip(pixels.shape, size, strict=False))
    return tf.image.resize(pixels, size, antialias=shrinks).numpy()


@pytest.fixture(scope="module")
def real(shared_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    sources = {
        "fsdd/recordings": {
            "source": {"pattern": "{label}_{speaker}_{take}.wav"},
            "audio": {"sample_rate_hz": 8000},
        },
        "flowers": {},
        "camvid": {"columns": {"mask": "masks/{stem}.png"}},
    }
    return {
        name[:4]: quick_build(shared_data / name, folder / name[:4], recipe | {"split": ALL_TRAIN})
        for name, recipe in sources.items()
    }


@each_face
def test_spoken_digits_equal_tensorflows_decoding_of_the_wavs(way, real, shared_data):
    found = by_id(read(way, real["fsdd"], "train", 128, features=["id", "audio", "source"]))
    assert len(found) == 3000
    for example in found.values():
        wav = (shared_data / "fsdd/recordings" / os.fsdecode(example["source"])).read_bytes()
        expected = tf.audio.decode_wav(wav).audio.numpy()[:, 0]
        assert example["audio_length"] == len(expected)
        assert np.array_equal(example["audio"][: len(expected)], expected)
        assert not example["audio"][len(expected) :].any()


@each_face
@pytest.mark.parametrize("name", ["flow", "camv"])
@pytest.mark.parametrize(
    ("crop", "size"), [("center", (120, 136)), ("none", (224, 300)), ("none", (64, 50))]
)
def test_photos_and_masks_equal_tensorflows_decoding(way, name, crop, size, real):
    records = stored(real[name])
    found = by_id(read(way, real[name], "train", 32, crop=crop, image_size=size))
    assert found.keys() == records.keys()
    for id_, example in found.items():
        image = tf.io.decode_jpeg(records[id_]["image"][0], 3, dct_method="INTEGER_ACCURATE")
        top, left = (np.array(image.shape[:2]) - size) // 2
        centre = np.s_[top : top + size[0], left : left + size[1]]
        if crop == "center":
            assert np.array_equal(example["image"], image.numpy()[centre])
        else:
            assert np.abs(example["image"] - resized(image, size)).max() < 0.52
        if name == "camv":
            mask = tf.io.decode_png(records[id_]["mask"][0])
            mask = mask[centre] if crop == "center" else tf.image.resize(mask, size, "nearest")
            assert np.array_equal(example["mask"], mask[..., 0])


@pytest.mark.parametrize(("channels", "encoding"), [(1, "png"), (3, "raw")])
def test_every_small_size_is_resized_and_flipped_as_in_the_pure_graph(channels, encoding):
    shapes = [(1, 1), (1, 9), (7, 1), (2, 2), (3, 3), (4, 3), (5, 40), (33, 4), (90, 70)]

    def rows(folder):
        for n, shape in enumerate(shapes):
            noise = np.random.default_rng(n).integers(0, 256, (*shape, 3), np.uint8)
            Image.fromarray(noise).save(folder / f"{n}.png")
        return [{"path": f"{n}.png", "label": "noise"} for n in range(len(shapes))]

    image = {"channels": channels, "encoding": encoding}
    data = build_rows("sizes", rows, {"split": ALL_TRAIN, "image": image})
    for crop, size in [
        ("random", 1),
        ("random", 2),
        ("random", (3, 3)),
        ("random_resized", (6, 4)),
    ]:
        options = {"crop": crop, "image_size": size, "flip": True, "shuffle": False, "epochs": 4}
        ours, theirs = (read(way, data, "train", 9, **options) for way in ("indexed", "interleave"))
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a["image"].astype(int), b["image"], atol=1)


@each_face
@pytest.mark.parametrize(
    ("data", "options"),
    [(clips, {}), (columns, {}), (pictures, {"crop": "random_resized", "flip": True})],
)
def test_normalising_while_decoding_equals_the_transform_afterwards(way, data, options):
    plain = read(way, data(), "train", 5, **options)
    fused = read(way, data(), "train", 5, normalize=True, **options)
    for batch, found in zip(plain, fused, strict=True):
        for name, expected in data().transform()(batch).items():
            np.testing.assert_array_equal(found[name], expected)


@each_face
@pytest.mark.parametrize("data", [clips, lambda: pictures(masks=True)])
def test_whatever_a_caller_keeps_of_a_batch_never_changes(way, data, monkeypatch):
    monkeypatch.setattr(buffers, "_LEAST_BYTES", 1)
    data, name = data(), data().kind
    options = {"epochs": 8} | ({"crop": "random_resized"} if name == "image" else {})
    if way == "numpy":
        made = data.batches("train", 4, **options)
    else:
        made = data.tf_dataset("train", 4, order="indexed", **options)
    keepers = [lambda x: x, lambda x: x[1:], np.from_dlpack if way == "numpy" else np.asarray]
    keepers += [memoryview, lambda x: np.asarray(x).T[::2], None, None]
    kept = []
    for step, batch in enumerate(made):
        if keep := keepers[step % len(keepers)]:
            kept.append((part := keep(batch[name]), np.array(part)))
    for _ in made:
        pass
    del made, batch
    gc.collect()
    assert len(kept) > 12
    assert all(np.array_equal(part, copy) for part, copy in kept)


def test_memory_that_nobody_sees_is_used_again():
    made = pictures().batches("train", 12, epochs=60)
    # Holding the blocks keeps the allocator from giving out the same address by itself.
    blocks = [batch["image"].base.base.obj for batch in made]
    assert len({id(block) for block in blocks}) < len(blocks) / 3


def test_unused_memory_goes_back_with_the_last_array():
    pool = buffers.Buffers(4)
    first, second = (pool.empty("image", (1 << 20,), np.uint8) for _ in range(2))
    block = weakref.ref(first.base.base.obj)
    del first
    assert block() is not None
    del second
    assert block() is None


@each_face
def test_a_batch_shared_among_many_threads_is_the_same(way, monkeypatch):
    options = {"crop": "random_resized", "flip": True, "epochs": 2, "memory_mb": 1}
    data = pictures("auto", masks=True)
    expected = read(way, data, "train", 7, **options)
    monkeypatch.setattr(budget, "usable_cores", lambda: 16)
    np.testing.assert_equal(read(way, data, "train", 7, **options), expected)


def test_a_system_without_positioned_reads_gives_the_same(monkeypatch):
    expected = read("numpy", columns(), "train", 5)
    monkeypatch.delattr(os, "pread")
    np.testing.assert_equal(read("numpy", columns(), "train", 5), expected)


@pytest.mark.slow
def test_a_processor_without_a_crc_instruction_and_no_place_for_compiled_code(tmp_path):
    code = f"""
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes.clear()
import readers
from readers.arrays import compiled
assert compiled.CRC_INSTRUCTION is None
print(next(readers.open_dataset({clips().root!r}).batches("train", 40))["audio"].sum())
"""
    env = environment(NUMBA_CPU_NAME="generic")
    found = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert found.strip() == str(next(clips().batches("train", 40))["audio"].sum())


def test_more_shards_than_a_process_may_open(tmp_path):
    from scripts.benchmarks.reader_limits import write_clips

    root = write_clips(tmp_path, np.zeros(300, int), 300, 10)
    code = f"""
import resource, readers
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
(batch,) = readers.open_dataset({str(root)!r}).batches("train", 300)
assert sorted(batch["id"]) == list(range(300))
"""
    subprocess.run([sys.executable, "-c", code], env=environment(), check=True)


@pytest.mark.parametrize(
    ("data", "name", "change"),
    [
        (clips, "audio", {"frames": 65}),
        (clips, "audio", {"channels": 3, "frames": None}),
        (clips, "n", {"type": "float"}),
        (lambda: pictures("raw"), "image", {"channels": 1}),
        (pictures, "image", {"formats": ["raw"]}),
        (lambda: pictures("raw"), "image", {"formats": ["jpeg"]}),
        (lambda: pictures("auto"), "image", {"max_pixels": 100}),
    ],
)
def test_records_that_are_not_as_the_manifest_says_name_their_shard(data, name, change):
    data = open_dataset(data().root)
    data.features[name].update(change)
    with pytest.raises(DatasetError, match=r"train-\d+-of-\d+\.tfrecord: a record does not hold"):
        read("numpy", data, "train", 5)


def test_media_that_a_users_function_would_take_is_normalised_when_that_does_not_run():
    data, options = open_dataset(pictures().root), {"normalize": True, "supervised": True}
    expected = read("numpy", data, "train", 5, **options)
    data.manifest["transform"] = {
        "normalization": data.manifest["normalization"],
        "preprocessing_fn": {"mixed": ["image", "n"]},
    }
    np.testing.assert_equal(read("numpy", data, "train", 5, **options), expected)
    with pytest.raises(DatasetError, match="only TensorFlow can run it"):
        read("numpy", data, "train", 5, normalize=True)


def test_pictures_come_first_in_a_batch():
    assert list(next(pictures(masks=True).batches("train", 2)))[:2] == ["image", "mask"]


@pytest.mark.slow
def test_a_copy_of_the_package_works_under_another_name(tmp_path):
    next(clips().batches("train", 4))
    shutil.copytree(ROOT / "readers", tmp_path / "mine" / "readers")
    code = f"""
import sys
sys.modules["readers"] = None
from mine.readers import open_dataset
assert len(list(open_dataset({clips().root!r}).batches("train", 4))) == 10
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
