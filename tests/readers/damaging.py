"""Ways to damage a copy of a sample dataset."""

import shutil
from pathlib import Path

from readers.format.index import decode_index

SHARD = "train-00002-of-00006.tfrecord"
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
