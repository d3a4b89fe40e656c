"""YOLO folders, with their traps."""

import pytest

from beam_jobs import BuildError
from tests.beam_jobs.sources.formats.annotating import RELATIVE_BOX, ROW, boxes, put, surveyed
from tests.beam_jobs.sources.listed import lay_out, listed


def test_yolo_labels_are_not_lost_to_their_names(tmp_path):
    lay_out(tmp_path, "README.md", *(f"data/images/{stem}.jpg" for stem in "aBc"))
    files = {"labels/a.jpg.txt": ROW, "labels/b.txt": ROW, "data.yaml": "names: [cat, dog]"}
    found = listed(put(tmp_path / "data", files).parent)
    assert boxes(found)["data/images/a.jpg"] == [("dog", RELATIVE_BOX)]
    assert list(found.reasons("rejected")) == ["data/labels/b.txt"]
    assert "no label file was found for 2 images" in found.said("warning")


def test_yolo_lists_of_classes_must_agree(tmp_path):
    for split, names in {"train": "cat", "val": "cat\ndog"}.items():
        put(lay_out(tmp_path / split, "a.jpg"), {"a.txt": ROW, "classes.txt": names})
    assert surveyed(tmp_path).classes == ("cat", "dog")
    with pytest.raises(
        BuildError, match=r'class 0 is "dog" in train/classes\.txt and "cat" in val'
    ):
        listed(put(tmp_path, {"train/classes.txt": "dog\ncat"}))


@pytest.mark.parametrize(
    "paths",
    [
        "path: /home/ann/pets\ntrain: images/train\nval: [images/val]\ntest: images/test",
        "train: C:\\pets\\images\\train\nval: /content/pets/images/val/\ntest: ./images/test",
        "train: train.txt\nval: images/val\ntest: images/test",
        "",
    ],
)
def test_yolo_splits_backgrounds_and_names(tmp_path, paths):
    images = ["images/train/a.jpg", "images/train/b.jpg", "images/val/c.jpg", "images/test/d.jpg"]
    files = {"labels/train/a.txt": ROW, "labels/val/c.txt": "\n", "labels/val/classes.txt": "x"}
    files |= {"pets.yaml": f"{paths}\nnames:\n  1: no\n  0: 007\n"}
    files |= (
        {"train.txt": "/old/images/train/a.jpg\n/old/images/train/b.jpg"} if ".txt" in paths else {}
    )
    put(lay_out(tmp_path, *images), files)
    for source in (tmp_path, tmp_path / "pets.yaml"):
        found = listed(source)
        assert [boxes(found)[name] for name in images] == [[("no", RELATIVE_BOX)], [], [], None]
        assert [found.kept("split")[n] for n in images] == ["train", "train", "validation", "test"]
        assert not found.said("warning")
        assert surveyed(source).classes == ("007", "no")


def test_a_yaml_elsewhere_whose_validation_is_its_train(tmp_path):
    config = "path: ../sets/pets\ntrain: images\nval: images\nnc: 2"
    put(
        lay_out(tmp_path, "sets/pets/images/a.jpg"),
        {"sets/pets/labels/a.txt": ROW, "cfg/p.yaml": config},
    )
    found = listed(tmp_path / "cfg/p.yaml")
    assert [(item.source, item.split) for item in found.inputs] == [("images/a.jpg", "train")]
    assert "is also its train" in found.said("warning")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2 .5 .5 .1 .1", "line 2 has the unknown class id 2"),
        ("0.5 .5 .5 .1 .1", "line 2 has the unknown class id 0.5"),
        ("0 .5 .5 .1", "line 2 has 4 numbers"),
        ("0 .5 .5 .1 .1 .9", "line 2 has 6 numbers"),
        ("0 0,5 0,5 0,1 0,1", "line 2 must be numbers"),
    ],
)
def test_a_faulty_yolo_row_rejects_its_image(tmp_path, row, cause):
    files = {"a.txt": ROW, "b.txt": ROW + row, "gone.txt": ROW, "classes.txt": "cat\ndog\n"}
    found = listed(put(lay_out(tmp_path, "a.jpg", "b.jpg"), files))
    assert boxes(found) == {"a.jpg": [("dog", RELATIVE_BOX)]}
    assert cause in found.reasons("rejected")["b.jpg"]
    assert "its image is missing" in found.reasons("rejected")["gone.txt"]
    assert len(found.inputs) == 6


@pytest.mark.parametrize(("width", "points"), [(3, ".1 .2 2 0 0 0"), (2, ".1 .2 0 0")])
def test_yolo_pose(tmp_path, width, points):
    config = f"names: [a, b]\nkpt_shape: [2, {width}]\nflip_idx: [1, 0]"
    put(
        lay_out(tmp_path, "images/a.jpg"),
        {"labels/a.txt": f"{ROW[:-1]} {points}", "d.yaml": config},
    )
    (objects,) = listed(tmp_path, boxes={"keypoints": True}).kept("objects").values()
    assert objects.instances[0][1:4] == (RELATIVE_BOX, False, (0.1, 0.2, 2, 0, 0, 0))
    keys = surveyed(tmp_path, boxes={"keypoints": True}).recipe.boxes
    assert (keys.keypoint_names, keys.keypoint_flip) == (("0", "1"), (1, 0))
    assert boxes(listed(tmp_path)) == {"images/a.jpg": [("b", RELATIVE_BOX)]}


def test_an_oriented_box_has_its_outline_only_where_that_is_used(tmp_path):
    corners = (0.5, 0.1, 0.9, 0.5, 0.5, 0.9, 0.2, 0.5)
    put(lay_out(tmp_path, "images/a.jpg"), {"labels/a.txt": "1 " + " ".join(map(str, corners))})
    turning = {"augment": {"copies": 1, "ops": [{"op": "rotate"}]}}
    for sections, outline in [({}, ()), (turning, (corners,))]:
        (objects,) = listed(tmp_path, **sections).kept("objects").values()
        assert objects.instances[0][:5] == ("1", (0.2, 0.1, 0.9, 0.9), False, (), outline)
    recipe = surveyed(tmp_path, columns={"mask": "segmentation"}).recipe
    assert (recipe.source.classes, recipe.columns.boxes) == (("background", "0", "1"), None)
    assert boxes(listed(tmp_path, columns={"mask": "segmentation"}))["images/a.jpg"][0][0] == "1"
