"""`shardwright diff`, on datasets whose differences are planted."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from beam_jobs.cli import main
from tests.building import quick_build
from tests.files import ROOT, write_clip, write_photo

NOTHING = {"added": [], "removed": [], "relabelled": [], "moved": [], "changed": []}
ONE_SPLIT = {"split": {"validation": 0, "test": 0}}


@pytest.fixture
def diff(capsys):
    def run(old, new, *flags):
        capsys.readouterr()
        assert main(["diff", str(old), str(new), *flags]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if flags else printed

    return run


@pytest.fixture
def build(tmp_path):
    def run(name, rows, recipe):
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        quick_build(tmp_path / "rows.jsonl", tmp_path / name, recipe)
        return tmp_path / name

    return run


def lists(found):
    return {change: found[change] for change in NOTHING}


def test_each_kind_of_change_is_found_whatever_the_class_ids(tmp_path, build, diff):
    for n in range(9):
        write_clip(tmp_path / f"{n}.wav", n)
    rows = [{"path": f"{n}.wav", "label": "ab"[n % 2], "split": "train"} for n in range(9)]
    old = build("old", rows[:8], {})
    rows[1]["label"], rows[2]["split"] = "a", "test"
    write_clip(tmp_path / "3.wav", 99)
    new = build("new", rows[1:], {"source": {"classes": ["b", "a"]}})
    assert diff(old, new, "--json") == {
        **{change: [f"{n}.wav"] for change, n in zip(NOTHING, [8, 0, 1, 2, 3], strict=True)},
        "class_counts": {"train": {"b": [4, 3]}, "test": {"a": [0, 1]}},
        "recipe": {"source.classes": [None, ["b", "a"]]},
    }
    text = diff(old, new)
    for words in ["1.wav  (b -> a)", "2.wav  (train -> test)", "4 -> 3", "b (1 -> 0)"]:
        assert words in text


def test_several_labels_and_windows(tmp_path, build, diff):
    for n in range(5):
        write_clip(tmp_path / f"{n}.wav", n, frames=2400)
    rows = [{"path": f"{n}.wav", "tags": ["a", "b"]} for n in range(5)]
    recipe = {"columns": {"labels": "tags"}, "audio": {"window_s": 0.05}, **ONE_SPLIT}
    old = build("old", rows, recipe)
    rows[0]["tags"], rows[1]["tags"] = ["b", "a"], ["b"]
    (tmp_path / "f.tsv").write_text(
        "source\taction\tlabel\n2.wav#t=0.05,0.1\trelabel\ta\n3.wav#t=0,0.05\tdrop\t\n"
    )
    new = build("new", rows, recipe | {"source": {"fixes": str(tmp_path / "f.tsv")}})
    planted = {"relabelled": ["1.wav", "2.wav"], "changed": ["3.wav"]}
    assert lists(diff(old, new, "--json")) == NOTHING | planted
    recut = build("recut", rows, recipe | {"audio": {"window_s": 0.1, "sample_rate_hz": 8000}})
    assert lists(diff(old, recut, "--json")) == NOTHING | {"relabelled": ["1.wav"]}


def test_boxes(tmp_path, build, diff):
    for n in range(3):
        write_photo(tmp_path / f"{n}.png", n)
    boxes = [[1, 1, 9, 9], [5, 5, 20, 20], [9, 9, 30, 30]]
    rows = [{"path": f"{n}.png", "at": boxes, "of": ["a", "a", "b"]} for n in range(3)]
    recipe = {
        "columns": {"boxes": "at", "box_labels": "of"},
        "boxes": {"format": "xyxy"},
        **ONE_SPLIT,
    }
    old = build("old", rows, recipe)
    rows[0]["of"], rows[1]["at"] = ["a", "b", "b"], [[2, 2, 10, 10], *boxes[1:]]
    new = build("new", rows, recipe | {"source": {"classes": ["b", "a"]}})
    planted = {"relabelled": ["0.png"], "changed": ["0.png", "1.png"]}
    assert lists(diff(old, new, "--json")) == NOTHING | planted


def test_masks_whose_ids_differ(tmp_path, build, diff):
    def version(name, classes, sky_rows):
        for n, count in enumerate(sky_rows):
            write_photo(tmp_path / f"{n}.png", n)
            mask = np.full((40, 48), classes.index("ground"), np.uint8)
            mask[:count] = classes.index("sky")
            Image.fromarray(mask).save(tmp_path / f"mask{n}.png")
        rows = [{"path": f"{n}.png", "mask": f"mask{n}.png"} for n in range(3)]
        return build(
            name, rows, {"columns": {"mask": "mask"}, "source": {"classes": classes}, **ONE_SPLIT}
        )

    old, new = (
        version("old", ["ground", "sky"], [9, 9, 9]),
        version("new", ["sky", "ground"], [9, 20, 0]),
    )
    planted = {"relabelled": ["2.png"], "changed": ["1.png", "2.png"]}
    assert lists(diff(old, new, "--json")) == NOTHING | planted


@pytest.mark.parametrize("name", ["audio", "image", "mask"])
def test_a_format_1_dataset_equals_its_copy(name, diff, tmp_path):
    old = ROOT / "tests" / "format_1" / name
    found = diff(old, shutil.copytree(old, tmp_path / "new"), "--json")
    assert found == NOTHING | {"class_counts": {}, "recipe": {}}


def test_a_damaged_table_is_named(tmp_path, capsys):
    old = ROOT / "tests" / "format_1" / "audio"
    shutil.copytree(old, tmp_path / "new")
    (tmp_path / "new" / "inputs.parquet").write_bytes(b"PAR1")
    assert main(["diff", str(old), str(tmp_path / "new")]) == 1
    assert "inputs.parquet: cannot be read" in capsys.readouterr().err


def test_a_search_of_audio_is_a_change_of_recipe(tmp_path, build, diff):
    write_clip(tmp_path / "0.wav", 0)
    rows = [{"path": "0.wav", "label": "a"}]
    old = build("old", rows, ONE_SPLIT)
    new = build("new", rows, ONE_SPLIT | {"source": {"near_duplicates": "report"}})
    assert diff(old, new, "--json")["recipe"] == {"source.near_duplicates": [None, "report"]}
