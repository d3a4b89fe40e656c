"""A second file as the target; and NumPy files as images."""

import re
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_jobs.errors import BuildError, UsageError
from beam_jobs.recipe import Recipe
from beam_jobs.sources import row_to_inputs
from tests.beam_jobs.sources.listed import HEADS, lay_out, listed, listed_table


def pairs(found):
    assert set(found.kept("label").values()) == {None}
    return {source: pair.source for source, pair in found.kept("pair").items()}


def test_files_that_are_pairs_are_no_inputs(tmp_path):
    lay_out(tmp_path, "noisy/a.wav", "clean/a.wav", "noisy/b.wav", "clean/c.wav")
    found = listed(tmp_path, columns={"pair": "clean/{stem}.wav"})
    assert pairs(found) == {"noisy/a.wav": "clean/a.wav"}
    assert "the pair is missing" in found.reasons("rejected")["noisy/b.wav"]
    assert found.reasons("ignored") == {"clean/c.wav": "a pair that belongs to no input"}
    assert '"clean/c.wav"' in found.said("warning")


def test_a_file_may_be_its_own_pair(tmp_path):
    found = listed(lay_out(tmp_path, "a.wav", "x/b.wav"), columns={"pair": "path"})
    assert pairs(found) == {"a.wav": "a.wav", "x/b.wav": "x/b.wav"}


def test_a_tables_column_of_pairs_is_neither_its_path_nor_its_label(tmp_path):
    lay_out(tmp_path, "1.wav", "2.wav", "t.wav")
    found = listed_table(tmp_path, "input,target\n1.wav,t.wav\n2,t\n", columns={"pair": "target"})
    assert pairs(found) == {"1.wav": "t.wav", "2.wav": "t.wav"}


def test_pairs_in_an_archive_in_parquet_and_from_python(tmp_path):
    clean = HEADS["wav"] + b"clean"
    lay_out(tmp_path / "in", "noisy/a.wav", "clean/a.wav").joinpath("clean/a.wav").write_bytes(
        clean
    )
    archive = shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")
    row = {
        "noisy": {"bytes": HEADS["wav"], "path": "a.wav"},
        "clean": {"bytes": clean, "path": "a"},
    }
    pq.write_table(pa.Table.from_pylist([row]), table := tmp_path / "t.parquet")
    recipe = Recipe(columns={"pair": "clean"})
    items = [
        *listed(archive, columns={"pair": "clean/{stem}.wav"}).inputs,
        *listed(table, columns={"pair": "clean"}).inputs,
        *row_to_inputs({"data": HEADS["wav"], "clean": clean}, recipe),
    ]
    assert [(i.open().read(), i.pair.open().read()) for i in items] == [(HEADS["wav"], clean)] * 3


@pytest.mark.parametrize(
    ("given", "target"),
    [
        ("noisy/{}.wav", "clean/{}.wav"),
        ("noisy_trainset_wav/{}.wav", "clean_trainset_wav/{}.wav"),
        ("LR/{}.jpg", "HR/{}.png"),
        ("train/input/{}.png", "train/target/{}.png"),
        ("street/blur/{}.png", "street/sharp/{}.png"),
        ("DIV2K_train_LR_bicubic/X4/000{}x4.png", "DIV2K_train_HR/000{}.png"),
        ("noisy/a{}_noisy.wav", "clean/a{}_clean.wav"),
        ("train/street/blur/{}.png", "train/street/sharp/{}.png"),
        ("noisy/test/{}.wav", "clean/test/{}.wav"),
        ("test/noisy/anna/{}.wav", "test/clean/anna/{}.wav"),
    ],
)
def test_the_keys_that_paired_folders_are_told_to_set_work(tmp_path, given, target):
    expected = {given.format(n): target.format(n) for n in range(3)}
    lay_out(tmp_path, *expected, *expected.values())
    with pytest.raises(UsageError, match="hold the same names") as error:
        listed(tmp_path)
    keys = re.findall(r'(\w+)\.(pair|pattern) = "(.*?)"', str(error.value))
    found = listed(tmp_path, **{part: {key: value} for part, key, value in keys})
    assert pairs(found) == expected
    splits = {"train", "test"}.intersection(given.split("/"))
    assert set(found.kept("split").values()) == (splits or {None})
    assert all(listed(tmp_path, columns={"label": "label"}).kept("label").values())


def test_noise_beside_paired_folders_is_to_be_left_out(tmp_path):
    lay_out(tmp_path, "noisy/a.wav", "clean/a.wav", "noise/a.wav")
    keys = 'columns.pair = "clean/{stem}.wav" and source.exclude = ["**/noise/**"]'
    assert keys in listed(tmp_path).said("warning")
    sections = {"columns": {"pair": "clean/{stem}.wav"}, "source": {"exclude": ["**/noise/**"]}}
    assert pairs(listed(tmp_path, **sections)) == {"noisy/a.wav": "clean/a.wav"}


@pytest.mark.parametrize(
    "names",
    [
        ["cat/1.jpg", "dog/1.jpg"],
        ["blur/1.jpg", "sharp/2.jpg"],
        ["clean/1.jpg", "noisy/1.jpg", "dusty/1.jpg"],
        ["high/1.jpg", "low/1.jpg"],
    ],
)
def test_classes_that_share_names_stay_classes(tmp_path, names):
    found = listed(lay_out(tmp_path, *names))
    assert found.kept("label") == {name: name.partition("/")[0] for name in names}


def test_numpy_files_are_images_only_for_a_deep_dtype(tmp_path):
    for name in ("train/a/1", "train/b/2", "test/a/3"):
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        np.save(tmp_path / "in" / name, np.zeros((2, 2, 5), np.uint16))
    deep = {"image": {"dtype": "uint16"}}
    for source in (tmp_path / "in", shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in")):
        found = listed(source, **deep)
        assert found.kind == "image"
        assert sorted(found.kept("split", "label").values()) == [
            *[("test", "a"), ("train", "a"), ("train", "b")]
        ]
    columns = {"pair": "train/b/{other}"}
    found = listed_table(tmp_path / "in", "file,other\ntrain/a/1,2\n", columns=columns, **deep)
    assert (found.kind, pairs(found)) == ("image", {"train/a/1.npy": "train/b/2.npy"})
    with pytest.raises(BuildError, match="no audio or images"):
        listed(tmp_path / "in")
