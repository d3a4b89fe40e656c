"""A shell expands a glob into several sources, whose names still tell their splits."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.beam_jobs.sources.listed import HEADS, lay_out, listed
from tests.beam_jobs.sources.packing import saved, tar

SPLITS = ["test", "train"]


def parquet(path):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"image": [{"bytes": HEADS["jpg"], "path": None}], "label": [0]}), path)
    return path


def shard(folder, split):
    return saved(folder / f"{split}-000.tar", tar({"1.jpg": HEADS["jpg"], "1.cls": b"0"}))


def manifest(folder, split):
    lay_out(folder, f"{split}.wav")
    return saved(folder / f"{split}.json", json.dumps({"audio_filepath": f"{split}.wav"}).encode())


def repository(folder, split):
    return parquet(folder / f"{split}-00000-of-00001.parquet")


@pytest.mark.parametrize("make", [shard, manifest, repository])
def test_shards_and_manifests_keep_their_splits(tmp_path, make):
    paths = [make(tmp_path, split) for split in SPLITS]
    for sources in (paths, [tmp_path / f"*{paths[0].suffix}"]):
        found = listed(*sources)
        assert sorted(found.kept("split").values()) == SPLITS
        assert not found.said("warning") and "is taken from" not in found.said()
    assert set(listed(*paths, columns={"split": False}).kept("split").values()) == {None}
    assert set(listed(paths[0]).kept("split").values()) == {None}


def test_folders_and_tables_are_pooled_with_a_warning(tmp_path):
    lay_out(tmp_path, *(f"{split}/{label}/1.jpg" for split in SPLITS for label in "ab"))
    found = listed(*(tmp_path / split for split in SPLITS))
    assert (set(found.kept("split").values()), "SPLIT=PATH" in found.said("warning")) == (
        {None},
        True,
    )
    assert not listed(*(f"{split}={tmp_path / split}" for split in SPLITS)).said("warning")
    assert not listed(tmp_path / "train/a", tmp_path / "train/b").said("warning")


def test_a_repositorys_folders_give_the_splits_where_its_files_do_not(tmp_path):
    for split in SPLITS:
        parquet(tmp_path / split / "data-00000-of-00001.parquet")
    assert sorted(listed(tmp_path).kept("split").values()) == SPLITS
