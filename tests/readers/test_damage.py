"""Damaged, replaced and cached files: for each way of reading."""

from pathlib import Path

import numpy as np
import pytest

from readers import DatasetError, open_dataset
from readers.format.index import decode_index
from tests.readers.damaging import DAMAGES, INDEX, SHARD, copy_of, cut_between_records, flip
from tests.readers.samples import WAYS, clips, joined, pictures, read


@pytest.mark.parametrize("way", WAYS)
def test_damage_after_the_dataset_was_made_names_the_file(way, tmp_path):
    import tensorflow as tf

    data = open_dataset(copy_of(clips(), tmp_path))
    made = data.batches("train", 8) if way == "numpy" else data.tf_dataset("train", 8, order=way)
    for damage in DAMAGES.values():
        damage(copy_of(clips(), tmp_path) / SHARD)
        with pytest.raises((DatasetError, tf.errors.OpError), match=SHARD):
            list(made)


@pytest.mark.parametrize("way", WAYS)
def test_sizes_are_checked_each_time_a_dataset_is_made(way, tmp_path):
    data = open_dataset(root := copy_of(clips(), tmp_path))
    cut_between_records(root / SHARD)
    with pytest.raises(DatasetError, match=f"{SHARD}: found .* bytes"):
        read(way, data, "train", 8, steps=0)
    copy_of(clips(seed=1), tmp_path)
    with pytest.raises(DatasetError, match="was rebuilt"):
        read(way, data, "train", 8, steps=0)


def test_a_folder_cache_serves_later_readers_and_heals(tmp_path):
    root, cache = copy_of(pictures(), tmp_path), tmp_path / "cache"
    options = {"image_size": 16, "cache": cache}
    expected = read("numpy", open_dataset(root), "train", 5, **options)
    files = sorted(cache.glob("*.tfrecord"))
    flip(files[0], 100)
    files[1].write_bytes(files[1].read_bytes()[:-9])
    Path(f"{files[2]}.npy").unlink()
    np.testing.assert_equal(read("numpy", open_dataset(root), "train", 5, **options), expected)
    for shard in root.glob("*.tfrecord"):
        shard.write_bytes(bytes(shard.stat().st_size))
    np.testing.assert_equal(read("numpy", open_dataset(root), "train", 5, **options), expected)


def test_a_cache_is_never_stale_or_half_written(tmp_path):
    cache = tmp_path / "cache"
    flip(copy_of(clips(), tmp_path) / SHARD, 900)
    with pytest.raises(DatasetError, match=SHARD):
        read("numpy", open_dataset(tmp_path / "out"), "train", 40, cache=cache)
    assert not [path for path in cache.iterdir() if SHARD in path.name]
    for data in (clips(), clips(seed=1), clips(compression="gzip", seed=1)):
        copy = open_dataset(copy_of(data, tmp_path))
        cached = read("numpy", copy, "train", 40, cache=cache, shuffle=False)
        stored = read("interleave", data, "train", 40, shuffle=False)
        np.testing.assert_array_equal(joined(cached), joined(stored))


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("damage", ["flipped", "cut"])
def test_damage_in_any_block_of_a_shard_ends_the_epoch_with_its_name(compression, damage, tmp_path):
    import tensorflow as tf

    data = open_dataset(root := copy_of(clips(compression=compression), tmp_path))
    # So little memory that a shard of seven records is read in blocks of two or three.
    made, whole = data.tf_dataset("train", 4, memory_mb=0.7), (root / SHARD).read_bytes()
    offsets = decode_index((root / INDEX).read_bytes(), INDEX)["offset"].tolist()
    places = offsets[1::2] if compression == "none" else [len(whole) // 3, len(whole) * 3 // 4]
    for at in places:
        (root / SHARD).write_bytes(whole[:at] if damage == "cut" else whole)
        if damage == "flipped":
            flip(root / SHARD, at + 40)
        with pytest.raises(tf.errors.OpError, match=SHARD):
            list(made)


@pytest.mark.parametrize("way", [*WAYS, "examples"])
def test_a_damaged_byte_anywhere_in_a_record_names_the_shard(way, tmp_path):
    import tensorflow as tf

    data = open_dataset(root := copy_of(clips(), tmp_path))
    options = {"features": "label"}
    if way in ("examples", "numpy"):
        made = data.examples("train", **options) if way == "examples" else data.batches("train", 40)
    else:
        made = data.tf_dataset("train", 40, order=way, **options)
    first, stop = decode_index((root / INDEX).read_bytes(), INDEX)["offset"][2:4].tolist()
    places = range(first, stop)
    for at in (
        places if way in ("examples", "numpy") else [*places[:12:4], *places[12::40], stop - 1]
    ):
        flip(root / SHARD, at)
        with pytest.raises((DatasetError, tf.errors.OpError), match=SHARD):
            list(made)
        flip(root / SHARD, at)
    assert list(made)
