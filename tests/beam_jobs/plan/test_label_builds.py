"""Labels whose meaning shows only in all the rows together."""

import numpy as np
import pytest

from beam_jobs import BuildError
from tests.building import quick_build
from tests.files import class_folders, manifest_of, write_clip

WHOLE = {"split": {"validation": 0, "test": 0}}


def built(tmp_path, rows, **sections):
    """Takes (a clip's number, other cells). Gives the dataset, its labels and its notices."""
    for number, _ in rows:
        write_clip(tmp_path / f"{number}.wav", number)
    rows = [{"path": str(tmp_path / f"{number}.wav"), **cells} for number, cells in rows]
    data = quick_build(rows, tmp_path / "out", WHOLE | sections)
    labels = {}
    for split in data.splits:
        examples = data.examples(split, features=[n for n in data.features if n != "audio"])
        for example in (examples[at] for at in range(len(examples))):
            ids = np.flatnonzero(example["labels"]) if "labels" in example else [example["label"]]
            number = int(example["source"].rpartition("/")[2].removesuffix(".wav"))
            labels[number] = [data.classes[id_] for id_ in ids if id_ >= 0]
    notices = manifest_of(tmp_path / "out")["notices"]
    return data, labels, {notice["topic"]: notice["level"] for notice in notices}


@pytest.mark.parametrize(
    ("given", "fixed", "classes", "level"),
    [
        ([-1, 0, 1, 2], None, ["0", "1", "2"], "note"),
        ([-1, "cat", "dog"], None, ["cat", "dog"], "note"),
        ([-1, 1], None, ["-1", "1"], None),
        ([-2, -1, 0, 1], None, ["-2", "-1", "0", "1"], None),
        ([-1, 0, 1], None, ["-1", "0", "1"], "warning"),
        ([-1, 0, 1], ["0", "1"], ["0", "1"], "note"),
        ([-1, 0, 1, 2], ["-1", "0", "1", "2"], ["-1", "0", "1", "2"], None),
    ],
)
def test_minus_one_is_no_label_unless_it_is_a_class(tmp_path, given, fixed, classes, level):
    rows = [(number, {"label": label}) for number, label in enumerate(given * 2)]
    data, labels, notices = built(tmp_path, rows, source={"classes": fixed})
    assert list(data.classes) == classes and notices.get("minus_one") == level
    assert labels == {n: [str(row["label"])] * (str(row["label"]) in classes) for n, row in rows}


def test_a_test_split_of_minus_one_is_unlabelled(tmp_path):
    cells = [("train", 0), ("train", 1), ("test", -1)] * 2
    rows = [(n, {"split": split, "label": label}) for n, (split, label) in enumerate(cells)]
    assert list(built(tmp_path, rows)[0].classes) == ["0", "1"]


@pytest.mark.parametrize("split", ["train", "test"])
def test_rows_of_one_file_are_merged_into_its_labels(tmp_path, split):
    expected = {number: list("abc"[: number % 3 + 1]) for number in range(9)}
    pairs = [(n, tag) for tag in "abc" for n, tags in expected.items() if tag in tags]
    _, labels, _ = built(tmp_path, [(n, {"labels": tag, "split": split}) for n, tag in pairs])
    assert labels == expected
    with pytest.raises(BuildError, match=r"different labels to 6 files.*columns\.labels"):
        built(tmp_path, [(n, {"label": tag, "split": split}) for n, tag in pairs])


def test_an_empty_list_means_none_of_the_classes(tmp_path):
    rows = [(number, {"labels": tags}) for number, tags in enumerate([["a"], [], ["a", "b"], ""])]
    data, labels, notices = built(tmp_path, rows)
    assert labels == {0: ["a"], 1: [], 2: ["a", "b"], 3: []}
    assert "warning" not in notices.values()
    (batch,) = data.batches("train", 4, weights="positive")
    assert (batch["weight"] > 0).all()


def test_vectors_from_code_need_their_classes_named(tmp_path):
    rows = [(n, {"labels": np.array([n % 2, 1 - n % 2, 0.0])}) for n in range(6)]
    with pytest.raises(BuildError, match=r"multi-hot.*source\.classes"):
        built(tmp_path, rows)
    assert built(tmp_path, rows, source={"classes": list("xyz")})[1][1] == ["x"]


def test_a_position_that_no_vector_sets_keeps_its_id(tmp_path):
    class_folders(tmp_path, {"a": 4})
    rows = [f'a/{n:05}.wav,"{n % 2},0,1"' for n in range(4)]
    (tmp_path / "t.csv").write_text("\n".join(["path,labels", *rows]))
    data = quick_build(tmp_path / "t.csv", tmp_path / "out", WHOLE)
    assert data.examples("train")[0]["labels"][1:].tolist() == [0, 1]


def test_a_leak_under_another_label_is_shown_as_a_conflict_too(tmp_path):
    class_folders(tmp_path / "in/train", {"moth": 3, "wasp": 3})
    class_folders(tmp_path / "in/test", {"moth": 1, "wasp": 1}, first=5)
    (tmp_path / "in/test/moth/same.wav").hardlink_to(tmp_path / "in/train/wasp/00001.wav")
    quick_build(tmp_path / "in", tmp_path / "out")
    (told,) = [n for n in manifest_of(tmp_path / "out")["notices"] if n["topic"] == "conflict"]
    assert "00001.wav is labelled wasp, and test/moth/same.wav is labelled moth" in told["message"]
    assert "labelled moth: the labels differ" in (tmp_path / "out/skipped.csv").read_text()


def test_nearly_every_class_with_one_example_gets_a_warning(tmp_path):
    notices = built(tmp_path, [(n, {"label": f"take {n}"}) for n in range(10)])[2]
    assert notices["rare_classes"] == "warning"
