"""The scanned columns are the records' own, and their cache is only ever a copy."""

import os
import shutil

import numpy as np
import pytest

from readers import DatasetError, open_dataset
from readers.arrays import scan, tables
from readers.arrays.tables import Columns
from tests.files import ROOT
from tests.readers import samples


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDWRIGHT_COLUMNS", str(tmp_path / "columns"))
    return tmp_path / "columns"


def columns_of(root):
    data = open_dataset(root)
    return Columns(data, data._parts_of(data.splits))


@pytest.fixture(params=["heads", "whole"])
def either_way(request, monkeypatch):
    if request.param == "heads":
        monkeypatch.setattr(scan, "_SEEK_FROM_BYTES", 0)
        monkeypatch.setattr(scan, "_FIRST_HEAD_BYTES", 1)
        monkeypatch.setattr(scan, "_CHUNK_RECORDS", 2)


def test_each_kind_of_column_is_what_the_table_said(either_way):
    columns = columns_of(samples.columns().root)
    rows = [samples.columns_of(n) for n in columns["n"].tolist()]
    assert sorted(columns["n"]) == list(range(12))
    assert columns["source"].tolist() == [f"{n}.wav" for n in columns["n"]]
    assert columns["text"].tolist() == [row["text"] for row in rows]
    np.testing.assert_array_equal(columns["age"], np.array([row["age"] for row in rows], float))
    assert columns["year"].tolist() == [row["year"] or 0 for row in rows]
    assert columns["year_present"].tolist() == [row["year"] is not None for row in rows]
    assert columns["tokens_length"].tolist() == [len(row["tokens"]) for row in rows]
    assert columns["labels"].tolist() == [
        [c in row["tags"] for c in samples.CLASSES] for row in rows
    ]
    assert columns["audio_length"].tolist() == [len(samples.samples_of(n)) for n in columns["n"]]
    (batch,) = samples.columns().batches("train", 12, shuffle=False)
    assert columns["log_mel_length"].tolist() == batch["log_mel_length"].tolist()


@pytest.mark.parametrize("name", ["audio", "image", "mask"])
def test_a_released_dataset_has_columns(name, either_way):
    data = open_dataset(ROOT / "tests/format_1" / name)
    (batch,) = data.batches(data.splits, 999, shuffle=False, features=["id", "source"], cache=True)
    columns = columns_of(data.root)
    assert columns["id"].tolist() == batch["id"].tolist()
    assert columns["source"].tolist() == batch["source"].tolist()


def test_compressed_shards_give_the_same_columns():
    plain, packed = (columns_of(samples.clips(64, way).root) for way in ("none", "gzip"))
    assert {n: v.tolist() for n, v in plain.items()} == {n: v.tolist() for n, v in packed.items()}


def test_a_second_opening_reads_no_record_and_the_dataset_gains_no_file(monkeypatch):
    root = samples.clips().root
    files = sorted(os.walk(root))
    first = columns_of(root)["n"]
    monkeypatch.delattr(tables, "small_features")
    assert columns_of(root)["n"].tolist() == first.tolist()
    assert sorted(os.walk(root)) == files


def test_a_damaged_cache_is_made_again(cache):
    root = samples.columns().root
    expected = {name: values.tobytes() for name, values in columns_of(root).items() if name == "id"}
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    places = [whole.index(expected["id"]), *range(0, len(whole), len(whole) // 20), len(whole) - 5]
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in places]
    for damaged in [b"", whole[:200], *flipped]:
        file.write_bytes(damaged)
        assert columns_of(root)["id"].tobytes() == expected["id"]


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.write_text("a file where the folder should be")
    assert sorted(columns_of(samples.clips().root)["n"]) == list(range(53))


def test_only_its_own_old_files_are_removed(cache):
    cache.mkdir()
    for name in ("mine.npz", "0" * 32 + ".npz"):
        (cache / name).touch()
        os.utime(cache / name, (0, 0))
    columns_of(samples.columns().root)["n"]
    assert (cache / "mine.npz").exists()
    assert not (cache / ("0" * 32 + ".npz")).exists()


def test_columns_of_a_damaged_shard_do_not_outlive_it(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "_SEEK_FROM_BYTES", 0)
    root = shutil.copytree(samples.clips().root, tmp_path / "out")
    shard = next(root.glob("train-00000*"))
    whole = shard.read_bytes()
    shard.write_bytes(b".bad".join(whole.rsplit(b".wav", 1)))
    assert any(name.endswith(".bad") for name in columns_of(root)["source"])
    shard.unlink()
    shard.write_bytes(whole)
    assert all(name.endswith(".wav") for name in columns_of(root)["source"])
    shard.write_bytes(whole[:-1])
    with pytest.raises(DatasetError, match=shard.name):
        columns_of(root)["source"]
