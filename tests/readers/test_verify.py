"""What `verify` names, and what it lets pass."""

import json
import shutil
from pathlib import Path

import pytest

from readers.format.index import decode_index
from readers.verify import verify
from tests.readers.samples import clips

SHARD, OTHER = "train-00002-of-00006.tfrecord", "train-00003-of-00006.tfrecord"
INDEX = "index/train-00002-of-00006.npy"


def copy_of(data, tmp_path):
    return Path(shutil.copytree(data.root, tmp_path / "out", dirs_exist_ok=True))


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1 << at % 8
    path.write_bytes(data)


def cut_between_records(path):
    index = decode_index((path.parent / INDEX).read_bytes(), INDEX)
    path.write_bytes(path.read_bytes()[: index["offset"][-1]])


DAMAGES = {"missing": Path.unlink, "cut": cut_between_records, "flipped": lambda p: flip(p, 300)}


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_verify_names_a_flipped_bit_anywhere(compression, tmp_path):
    root, seen = copy_of(clips(compression=compression), tmp_path), []
    assert verify(str(root), seen.append) == []
    assert sorted(seen) == sorted(path.name for path in root.glob("*.tfrecord"))
    for name in (SHARD, INDEX):
        size = (root / name).stat().st_size
        for at in {*range(0, size, 41), 4, 9, size - 1, size - 5}:
            flip(root / name, at)
            (problem,) = verify(str(root))
            assert name in problem
            flip(root / name, at)


@pytest.mark.parametrize("damage", DAMAGES)
def test_verify_names_a_damaged_shard(damage, tmp_path):
    root = copy_of(clips(), tmp_path)
    DAMAGES[damage](root / SHARD)
    assert [SHARD in problem for problem in verify(str(root))] == [True]


def test_verify_names_swapped_shards_and_wrong_counts(tmp_path):
    root = copy_of(clips(), tmp_path)
    first, second = (root / SHARD).read_bytes(), (root / OTHER).read_bytes()
    (root / SHARD).write_bytes(second)
    (root / OTHER).write_bytes(first)
    manifest = json.loads((root / "manifest.json").read_text())
    manifest["splits"]["test"]["class_counts"].reverse()
    (root / "manifest.json").write_text(json.dumps(manifest))
    names = sorted(Path(problem.split(":")[0]).name for problem in verify(str(root)))
    assert names == ["manifest.json", SHARD, OTHER]
