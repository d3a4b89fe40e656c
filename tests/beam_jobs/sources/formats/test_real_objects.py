"""Real detection sets, against parsers that are not ours."""

import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from beam_jobs.annotations import Objects, Rle
from beam_jobs.recipe import Recipe
from beam_jobs.sources import survey
from tests.beam_jobs.sources.listed import listed
from tests.building import quick_build
from tests.files import manifest_of, tensorflow_records


def coco_of(shared_data, task="instances"):
    return COCO(shared_data / f"coco/annotations/{task}_train2017.json")


def coco_boxes(shared_data):
    coco = coco_of(shared_data)
    return {
        f"train2017/{image['file_name']}": [
            (coco.cats[a["category_id"]]["name"], (x, y, x + width, y + height))
            for a in coco.imgToAnns[id_]
            for x, y, width, height in [a["bbox"]]
        ]
        for id_, image in coco.imgs.items()
    }


def bccd_boxes(shared_data):
    corners = ("xmin", "ymin", "xmax", "ymax")
    return {
        f"JPEGImages/{path.stem}.jpg": [
            (each.find("name").text, [int(each.find(f"bndbox/{c}").text) for c in corners])
            for each in ElementTree.parse(path).findall("object")
        ]
        for path in (shared_data / "bccd/Annotations").iterdir()
    }


def yolo_boxes(shared_data):
    lines = (shared_data / "yolo/config.yaml").read_text().partition("names:")[2].strip()
    names = [line.partition(": ")[2] for line in lines.splitlines()]
    found = {}
    for image in (shared_data / "yolo/images/train2017").iterdir():
        labels = shared_data / f"yolo/labels/train2017/{image.stem}.txt"
        with Image.open(image) as picture:
            sides = np.tile(picture.size, 2)
        found[f"images/train2017/{image.name}"] = [
            (names[int(id_)], np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * sides)
            for id_, x, y, w, h in (np.loadtxt(labels, ndmin=2) if labels.exists() else ())
        ]
    return found


SETS = {"coco": (coco_boxes, 470), "bccd": (bccd_boxes, 4888), "yolo": (yolo_boxes, 156)}


@pytest.mark.parametrize(
    "source",
    ["coco", "coco/annotations/instances_train2017.json", "bccd", "yolo", "yolo/config.yaml"],
)
def test_every_box_is_listed_where_another_parser_has_it(shared_data, source):
    parse, count = SETS[source.partition("/")[0]]
    expected, found = parse(shared_data), listed(shared_data / source)
    assert not found.reasons("rejected")
    assert found.kept("objects").keys() == expected.keys()
    assert sum(map(len, expected.values())) == count
    for name, (objects, path) in found.kept("objects", "path").items():
        with Image.open(path) as picture:
            sides = np.tile(picture.size, 2) if objects.is_relative else 1
            assert objects.size_px in (None, picture.size[::-1])
        for ours, (label, box) in zip(objects.instances, expected[name], strict=True):
            assert (ours.label, ours.outline, ours.keypoints) == (label, (), ())
            assert np.abs(np.array(ours.box) * sides - box).max() < 0.001
    if (shared_data / source).is_dir():
        files = [path for path in (shared_data / source).rglob("*") if path.is_file()]
        assert len(found.inputs) == len(files)


def test_bccd_keeps_its_splits_and_its_two_points_are_empty(shared_data):
    found = listed(shared_data / "bccd")
    assert Counter(found.kept("split").values()) == {"train": 205, "validation": 87, "test": 72}
    empty = [
        name[-9:-4]
        for name, objects in found.kept("objects").items()
        for left, top, right, bottom in (instance.box for instance in objects.instances)
        if right <= left or bottom <= top
    ]
    assert empty == ["00338", "00343"]
    assert not found.said("warning")


@pytest.mark.parametrize("source", ["coco", "yolo"])
def test_the_classes_are_all_eighty_in_their_order(shared_data, source):
    coco = coco_of(shared_data)
    found = survey([str(shared_data / source)], Recipe(), "")
    assert list(found.classes) == [coco.cats[id_]["name"] for id_ in sorted(coco.cats)]
    assert found.recipe.columns.boxes == "boxes"


def test_yolo_has_two_backgrounds_and_says_that_validation_is_absent(shared_data):
    found = listed(shared_data / "yolo")
    assert list(found.kept("objects").values()).count(Objects(())) == 2
    assert '"images/val2017", which config.yaml names for validation' in found.said("warning")


def test_coco_joins_outlines_keypoints_and_captions(shared_data):
    keys = {"boxes": {"instances": True, "keypoints": True}}
    found = listed(shared_data / "coco", columns={"keep": {"caption": "string"}}, **keys)
    coco, posed = coco_of(shared_data), coco_of(shared_data, "person_keypoints")
    instances = [i for objects in found.kept("objects").values() for i in objects.instances]
    for ours in instances:
        theirs = coco.anns[id_ := int(ours.place.split()[1])]
        assert list(ours.keypoints) == posed.anns.get(id_, {}).get("keypoints", [])
        assert ours.is_crowd == theirs["iscrowd"] == isinstance(ours.outline, Rle)
        if ours.is_crowd:
            assert list(ours.outline.counts) == theirs["segmentation"]["counts"]
        else:
            assert list(map(list, ours.outline)) == theirs["segmentation"]
    assert sum(any(instance.keypoints) for instance in instances) == 57
    assert sum(len(kept["caption"].split("\n")) for kept in found.kept("kept").values()) == 250


def test_a_captions_file_alone_keeps_its_captions(shared_data):
    found = listed(path := shared_data / "coco/annotations/captions_train2017.json")
    objects, kept = found.kept("objects", "kept")["train2017/000000391895.jpg"]
    expected = [a for a in json.loads(path.read_text())["annotations"] if a["image_id"] == 391895]
    assert objects is None
    assert kept["caption"].split("\n") == [a["caption"].strip() for a in expected]


def test_yolo_polygons_have_the_bounds_of_the_same_images_boxes(shared_data, tmp_path):
    shutil.copytree(shared_data / "manifests/yolo_polygons", tmp_path / "labels")
    (tmp_path / "images").mkdir()
    for path in (tmp_path / "labels").iterdir():
        shutil.copy(shared_data / f"yolo/images/train2017/{path.stem}.jpg", tmp_path / "images")
    found = listed(tmp_path, boxes={"instances": True}).kept("objects")
    boxes = listed(shared_data / "yolo").kept("objects")
    assert len(found) == 6
    for name, objects in found.items():
        expected = sorted(i.box for i in boxes[name.replace("/", "/train2017/")].instances)
        # The polygons were traced from masks, and so are a few pixels off.
        assert np.allclose(sorted(i.box for i in objects.instances), expected, atol=0.015)
        assert all(len(instance.outline[0]) >= 6 for instance in objects.instances)


def stored(out):
    """By TensorFlow's reader."""
    return {
        record["source"][0].decode(): record
        for split in manifest_of(out)["splits"].values()
        for shard in split["shards"]
        for record in tensorflow_records(out / shard["file"])
    }


@pytest.mark.parametrize(
    "name", ["yolo", *(pytest.param(n, marks=pytest.mark.slow) for n in ("coco", "bccd"))]
)
def test_a_build_stores_every_box_within_a_pixel(shared_data, tmp_path, name):
    recipe = {"image": {"short_side_px": 0}, "source": {"duplicates": "keep"}}
    classes = quick_build(shared_data / name, tmp_path / "out", recipe).classes
    expected, records = SETS[name][0](shared_data), stored(tmp_path / "out")
    assert records.keys() == expected.keys()
    for source, record in records.items():
        whole = {(label, *box): None for label, box in expected[source] if box[0] < box[2]}
        assert [classes[id_] for id_ in record["box_labels"]] == [own[0] for own in whole]
        assert np.allclose(record["boxes"], np.ravel([own[1:] for own in whole]), atol=1)


def test_our_own_shards_are_a_source_with_all_their_targets(shared_data, tmp_path):
    recipe = {"boxes": {"keypoints": True, "instances": True}, "image": {"short_side_px": 48}}
    recipe |= {"shards": {"keys": "model_garden"}, "source": {"exclude": ["000000[0-3]*"]}}
    first = quick_build(shared_data / "coco", tmp_path / "first", recipe)
    second = quick_build(tmp_path / "first", tmp_path / "second")
    assert first.classes == second.classes
    old, new = stored(tmp_path / "first"), stored(tmp_path / "second")
    assert old.keys() == new.keys()
    assert any(any(record["keypoints"]) for record in old.values())
    for key in ("boxes", "box_labels", "box_crowd", "keypoints", "instances"):
        assert {n: list(r[key]) for n, r in old.items()} == {
            n: list(r[key]) for n, r in new.items()
        }
