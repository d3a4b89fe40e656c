"""The formats of annotated images, with the traps of each."""

import base64
import io
import itertools
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks

from beam_jobs import BuildError, Recipe, UsageError
from beam_jobs.annotations import Objects
from beam_jobs.sources import survey
from beam_jobs.sources.objects import coco_file
from tests.beam_jobs.sources.listed import HEADS, lay_out, listed

CATEGORIES = [{"id": 7, "name": "ant"}, {"id": 2, "name": "zebra"}, {"id": 90, "name": "moth"}]
ROW = "1 0.5 0.5 0.25 0.5\n"
RELATIVE_BOX = (0.375, 0.25, 0.625, 0.75)


def put(folder, files):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (lay_out(folder, name) / name).write_text(text)
    return folder


def surveyed(source, **sections):
    return survey([str(source)], Recipe.from_dict(sections), "")


def boxes(found):
    return {
        name: objects and [(instance.label, instance.box) for instance in objects.instances]
        for name, objects in found.kept("objects").items()
    }


def coco(names, annotations=({},), categories=CATEGORIES):
    usual = {"image_id": 0, "category_id": 7, "bbox": [1, 2, 3, 4]}
    return {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [usual | {"id": n} | own for n, own in enumerate(annotations)],
        "categories": categories,
    }


def voc(inner="", box=(1, 2, 30, 40), name="cat", head=""):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=False)
    corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
    own = f"{inner}<name>{name}</name><bndbox>{corners}</bndbox>"
    return f"<annotation>{head}<object>{own}</object></annotation>"


def shape(kind, *points, label="cat", **more):
    return {"label": label, "points": points, "shape_type": kind, **more}


def labelme(*shapes, **more):
    return {"shapes": shapes, "imagePath": "a.jpg", "imageHeight": 50, "imageWidth": 60, **more}


def png(mask):
    Image.fromarray(mask).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def painted(rle):
    packed = coco_masks.frPyObjects({"size": rle.size_px, "counts": rle.counts}, *rle.size_px)
    return coco_masks.decode(packed)


@pytest.mark.parametrize(
    "order", [*itertools.permutations(["images", "annotations", "categories"])]
)
def test_coco_in_any_order_is_parsed_once(tmp_path, monkeypatch, order):
    document = coco(["a.jpg", "b.jpg", "c.jpg"], [{"image_id": "1"}, {"category_id": 2.0}] * 3)
    put(lay_out(tmp_path, "a.jpg", "b.jpg", "c.jpg"), {"x.json": {k: document[k] for k in order}})
    parse, calls = coco_file.CocoFile._parse, []
    monkeypatch.setattr(coco_file.CocoFile, "_parse", lambda *a: calls.append(parse(*a)))
    monkeypatch.setattr(coco_file, "_CHUNK_CHARS", 16)
    assert boxes(listed(tmp_path)) == {
        "a.jpg": [("zebra", (1, 2, 4, 6))] * 3,
        "b.jpg": [("ant", (1, 2, 4, 6))] * 3,
        "c.jpg": [],
    }
    assert len(calls) == 1
    assert surveyed(tmp_path).classes == ("zebra", "ant", "moth")


def test_the_json_parser_is_the_compiled_one():
    import ijson

    assert ijson.backend == "yajl2_c"


def test_coco_rejects_only_the_images_at_fault(tmp_path):
    names = [f"{n}.jpg" for n in range(6)]
    faults = [{"category_id": 3}, {"bbox": [1, 2, 3]}, {"bbox": [1, 2, 3, None]}, {}, {}]
    annotations = [own | {"image_id": n} for n, own in enumerate(faults)] + [{"image_id": 99}]
    put(
        lay_out(tmp_path, *names[:3], *names[4:], "spare.jpg"), {"x.json": coco(names, annotations)}
    )
    found = listed(tmp_path)
    rejected = found.reasons("rejected")
    assert 'annotation 0 has the unknown class id "3"' in rejected["0.jpg"]
    assert rejected["1.jpg"].endswith("has 3 numbers, and not 4 (x.json, image 1)")
    assert "must be numbers" in rejected["2.jpg"]
    assert "no such file" in rejected["3.jpg"]
    assert list(boxes(found)) == ["4.jpg", "5.jpg"]
    assert '1 image id ("99")' in found.said("warning")
    assert '"spare.jpg"' in found.said("warning")
    alone = listed(tmp_path, columns={"boxes": False})
    assert list(boxes(alone).values()) == [None] * 5


@pytest.mark.parametrize("chunk_chars", [1, 2, 7, 1 << 16])
def test_nan_in_coco_counts_as_null_except_in_text(tmp_path, monkeypatch, chunk_chars):
    monkeypatch.setattr(coco_file, "_CHUNK_CHARS", chunk_chars)
    nan, name = float("nan"), 'a \\" NaN, -Infinity\\'
    annotations = [
        {"area": nan, "score": -float("inf"), "keypoints": [1, 2, 2, nan, nan, 0]},
        {"image_id": 1, "bbox": [1, 2, nan, 4]},
    ]
    document = coco(["NaN.jpg", "b.jpg"], annotations, [{"id": 7, "name": name, "mean": nan}])
    put(lay_out(tmp_path, "NaN.jpg", "b.jpg"), {"x.json": document})
    found = listed(tmp_path, boxes={"keypoints": True})
    assert boxes(found) == {"NaN.jpg": [(name, (1, 2, 4, 6))]}
    assert found.kept("objects")["NaN.jpg"].instances[0].keypoints == (1, 2, 2, 0, 0, 0)
    assert "must be numbers" in found.reasons("rejected")["b.jpg"]


def test_two_coco_categories_with_one_id_are_refused(tmp_path):
    document = coco(["a.jpg"], categories=[*CATEGORIES, {"id": 7, "name": "bee"}])
    with pytest.raises(BuildError, match='"ant" and "bee" have one id'):
        listed(put(lay_out(tmp_path, "a.jpg"), {"x.json": document}))


def test_a_box_that_stands_for_a_mask_is_warned_of(tmp_path):
    annotations = [{"segmentation": [[1, 2, 4, 2, 4, 6]]}, {"image_id": 1}]
    put(lay_out(tmp_path, "a.jpg", "b.jpg"), {"x.json": coco(["a.jpg", "b.jpg"], annotations)})
    assert '1 image ("b.jpg")' in listed(tmp_path, boxes={"instances": True}).said("warning")
    assert not listed(tmp_path).said("warning")


WHOLE = json.dumps(coco(["a.jpg"]), indent=1)


@pytest.mark.parametrize(
    "files",
    [
        {"x.json": WHOLE[:-40]},
        {"x.json": WHOLE.replace('jpg"', 'jpg",')},
        {"x.json": f"// exported\n{WHOLE}"},
        {"instances_train.json": WHOLE, "instances_val.json": WHOLE[:40]},
        {"instances_val.json": ""},
    ],
)
def test_a_damaged_coco_file_fails_and_is_not_passed_over(tmp_path, files):
    put(lay_out(tmp_path, "a.jpg"), files)
    with pytest.raises(BuildError, match=r"\.json: it is not valid JSON, in lines? \d+"):
        listed(tmp_path)


def test_the_official_coco_layout(tmp_path):
    lay_out(tmp_path, "train2017/a.jpg", "val2017/a.jpg", "test2017/c.jpg")
    files = {
        "instances_train2017": coco(["a.jpg"]),
        "instances_val2017": coco(["a.jpg"], [{"category_id": 2}]),
        "stuff_val2017": coco(["a.jpg"], [{"category_id": 90}]),
        "image_info_unlabeled2017": coco(["u.jpg"], []),
        "image_info_test2017": coco(["c.jpg"], []),
    }
    put(tmp_path / "annotations", {f"{name}.json": files[name] for name in files})
    found = listed(tmp_path)
    assert found.kept("split") == {
        "train2017/a.jpg": "train",
        "val2017/a.jpg": "validation",
        "test2017/c.jpg": "test",
    }
    assert [own and own[0][0] for _, own in sorted(boxes(found).items())] == [None, "ant", "zebra"]
    assert not found.said("warning")


def roboflow(folder, format_):
    dummy = {"id": 0, "name": "pets", "supercategory": "none"}
    categories = [dummy, {"id": 1, "name": "cat", "supercategory": "pets"}]
    for split, stems in {"train": ["a_jpg.rf.1", "a_jpg.rf.2"], "valid": ["b_jpg.rf.3"]}.items():
        names = [f"{stem}.jpg" for stem in stems]
        lay_out(folder / split / ("images" if format_ == "yolo" else ""), *names)
        files = {
            "coco": {"_annotations.coco.json": coco(names, [{"category_id": 1}], categories)},
            "voc": {f"{stem}.xml": voc() for stem in stems},
            "yolo": {f"labels/{stem}.txt": "0" + ROW[1:] for stem in stems},
            "labelme": {f"{s}.json": labelme(shape("rectangle", [1, 2], [3, 4])) for s in stems},
        }
        put(folder / split, files[format_])
    config = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['cat']"
    return put(
        folder, {"README.roboflow.txt": "", **({"data.yaml": config} if format_ == "yolo" else {})}
    )


@pytest.mark.parametrize("format_", ["coco", "voc", "yolo", "labelme"])
def test_roboflow_exports_as_folders_and_archives(tmp_path, format_):
    found = listed(folder := roboflow(tmp_path / "set", format_))
    assert f'format "{format_}"' in found.said("note")
    assert not found.said("warning")
    assert list(found.kept("split", "group").values()) == [
        *[("train", "a_jpg")] * 2,
        ("validation", "b_jpg"),
    ]
    assert {label for own in boxes(found).values() for label, _ in own} == {"cat"}
    assert surveyed(folder).classes in (("cat",), ())
    for kind in ("zip", "gztar"):
        packed = listed(shutil.make_archive(tmp_path / "packed", kind, tmp_path, "set"))
        assert packed.kept("split", "objects") == found.kept("split", "objects")
        assert packed.reasons("ignored") == found.reasons("ignored")


def test_voc_objects(tmp_path):
    part = "<part><name>head</name><bndbox><xmin>5</xmin></bndbox></part><difficult>1</difficult>"
    size = "<size><width>{}</width><height>{}</height></size>"
    files = {
        "a.xml": voc(part, head=size.format(60, 50) + "<filename>renamed.jpg</filename>"),
        "b.xml": voc(box=(1.5, 2, 3, 4), head=size.format(0, 0)),
        "c.xml": "<annotation><filename>c.jpg</filename></annotation>",
    }
    lay_out(tmp_path / "JPEGImages", "a.jpg", "b.jpg", "c.jpg")
    a, b, c = listed(put(tmp_path / "Annotations", files).parent).kept("objects").values()
    assert [i[:3] for i in a.instances] == [("cat", (1, 2, 30, 40), True)]
    assert (a.size_px, b.size_px, b.instances[0].box[0], c) == ((50, 60), None, 1.5, Objects(()))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<annotation>\n<object></annotation>", "malformed: mismatched tag: line 2"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + voc(name="&e;"), "declares entities"),
        (voc(box=(1, 2, 3)), "object 1 has no <ymax>"),
        (voc(box=(1, 2, 3, "nan")), "must be numbers"),
        (voc(name=""), "object 1 has no <name>"),
    ],
)
def test_faulty_xml_rejects_its_image(tmp_path, text, cause):
    found = listed(put(lay_out(tmp_path, "a.jpg", "b.jpg"), {"a.xml": voc(), "b.xml": text}))
    assert cause in found.reasons("rejected")["b.jpg"]
    assert found.reasons("rejected")["b.jpg"].endswith("(b.xml)")


def test_voc_instances_come_from_its_object_masks(tmp_path):
    numbered = np.zeros((50, 60), np.uint8)
    numbered[1:41, :31], numbered[2:40, 1:30], numbered[5:9, 40:50] = 255, 1, 2
    second = voc(box=(40, 5, 50, 9)).removeprefix("<annotation>")
    lay_out(tmp_path, *(f"JPEGImages/{stem}.jpg" for stem in "abc"), "SegmentationObject/a.png")
    put(tmp_path / "Annotations", {f"{s}.xml": voc()[:-13] + second for s in "abc"})
    put(tmp_path / "ImageSets", {"Main/train.txt": "a\nb\nc", "Segmentation/val.txt": "a\nb"})
    for stem, values in {"a": numbered, "b": numbered[:, ::-1]}.items():
        (mask := Image.fromarray(values)).putpalette(bytes(range(256))[::-1] * 3)
        mask.save(tmp_path / f"SegmentationObject/{stem}.png")
    found = listed(tmp_path, boxes={"instances": True})
    ((split, objects),) = found.kept("split", "objects").values()
    assert split == "validation"
    masks = [painted(instance.outline) for instance in objects.instances]
    assert np.array_equal(masks, [numbered == 1, numbered == 2])
    assert "do not lie in the box of object 1" in found.reasons("rejected")["JPEGImages/b.jpg"]
    assert '("JPEGImages/c.jpg"): each is without a mask' in found.said("warning")
    assert list(listed(tmp_path).kept("split").values()) == ["train"] * 3


def test_voc_lists_within_a_devkit(tmp_path):
    year = tmp_path / "VOCdevkit/VOC2007"
    lay_out(year, *(f"JPEGImages/{stem}.jpg" for stem in "abcdeh"), "SegmentationClass/a.png")
    put(year, {f"Annotations/{stem}.xml": voc() for stem in "abceg"})
    lists = {"val": "b", "trainval": "a\nb\nc\nf\ng\nh", "test": "d", "cat_val": "a -1"}
    found = listed(put(year / "ImageSets/Main", {f"{n}.txt": lists[n] for n in lists}).parents[3])
    assert {
        n[-5]: (split, bool(o)) for n, (split, o) in found.kept("split", "objects").items()
    } == {
        "a": ("train", True),
        "b": ("validation", True),
        "c": ("train", True),
        "d": ("test", False),
    }
    g, f, h = found.reasons("rejected").values()
    assert "its image is missing" in g
    assert "no image of this name" in f
    assert "trainval.txt, line 4" in f
    assert "no XML" in h
    assert found.said("warning").count("\n") == 0
    assert "JPEGImages/e.jpg" in found.said("warning")


def test_recipes_that_read_such_a_folder_another_way_keep_their_result(tmp_path):
    lay_out(tmp_path, "JPEGImages/a.jpg", "SegmentationClass/a.png")
    put(tmp_path, {"Annotations/a.xml": voc()})
    for sections in (
        {"columns": {"mask": "SegmentationClass/{stem}.png"}},
        {"source": {"pattern": "JPEGImages/{label}.jpg"}},
        {"columns": {"label": False}},
    ):
        found = listed(tmp_path, **sections)
        sections["source"] = sections.get("source", {}) | {"format": "folders"}
        assert found.inputs == listed(tmp_path, **sections).inputs
        assert 'set source.format = "voc"' in found.said("note")


DEEP = {
    "coco": {"b1/ann.json": coco(["a.jpg"]), "b2/ann.json": coco(["a.jpg"])},
    "voc": {f"{folder}/a.xml": voc(name="ant") for folder in ("b1", "b2")},
    "labelme": {
        f"{folder}/a.json": labelme(shape("rectangle", [1, 2], [3, 4], label="ant"))
        for folder in ("b1", "b2")
    },
    "yolo": {"b1/a.txt": ROW, "b2/a.txt": ROW, "b1/classes.txt": "bee\nant"},
}


@pytest.mark.parametrize("format_", DEEP)
def test_annotations_in_folders_of_any_name_are_warned_of_and_can_be_read(tmp_path, format_):
    put(lay_out(tmp_path, "b1/a.jpg", "b2/a.jpg"), DEEP[format_])
    assert f'set source.format = "{format_}"' in listed(tmp_path).said("warning")
    assert not listed(tmp_path, source={"format": "folders"}).said("warning")
    found = boxes(listed(tmp_path, source={"format": format_}))
    assert {name: own[0][0] for name, own in found.items()} == {
        "b1/a.jpg": "ant",
        "b2/a.jpg": "ant",
    }


@pytest.mark.parametrize(
    ("xml", "image", "split"),
    [
        ("Annotations/day1/a.xml", "JPEGImages/day1/a.jpg", None),
        ("annotations/a.xml", "images/val/a.jpg", "validation"),
    ],
)
def test_voc_in_subfolders(tmp_path, xml, image, split):
    found = listed(put(lay_out(tmp_path, image), {xml: voc()}))
    assert boxes(found) == {image: [("cat", (1, 2, 30, 40))]}
    assert found.kept("split") == {image: split}


def test_an_annotation_never_takes_the_image_of_another_split(tmp_path):
    put(lay_out(tmp_path, "train/b.jpg", "test/a.jpg"), {f"train/{s}.xml": voc() for s in "ab"})
    assert "its image is missing" in listed(tmp_path).reasons("rejected")["train/a.xml"]


def test_boxes_that_cvat_has_turned(tmp_path):
    turn = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    annotation = {"bbox": [10, 20, 20, 4], "attributes": {"rotation": 90.0}}
    files = {"a.xml": voc(turn, (10, 20, 30, 24), "ant"), "x.json": coco(["a.jpg"], [annotation])}
    for name, content in files.items():
        folder = put(lay_out(tmp_path / name[0], "a.jpg"), {name: content})
        assert boxes(listed(folder)) == {"a.jpg": [("ant", (18, 12, 22, 32))]}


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


def test_what_only_resembles_annotations_is_read_as_before(tmp_path):
    table = {"images": [{"id": 1, "file_name": "cat/a.jpg", "label": "pet"}], "info": {"v": 1}}
    put(lay_out(tmp_path, "cat/a.jpg", "dog/b.jpg"), {"t.json": table, "cat/a.xml": "<photo/>"})
    put(tmp_path, {"notes.txt": "2 0 1 0 1", "settings.yaml": "names: [a]"})
    assert listed(tmp_path / "t.json").kept("label") == {"cat/a.jpg": "pet"}
    assert not listed(tmp_path).said()
    found = listed(put(tmp_path, {"boxes.json": coco(["cat/a.jpg"])}))
    assert found.kept("label").items() >= {"cat/a.jpg": "cat", "dog/b.jpg": "dog"}.items()
    assert "its folders look like classes" in found.said("warning")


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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("format_", ["coco", "voc", "yolo", "labelme"])
def test_files_as_windows_and_old_macs_save_them(tmp_path, format_, encoding):
    for path in roboflow(tmp_path, format_).rglob("*.*"):
        if path.suffix != ".jpg":
            text = re.sub(r"\bcat\b", "café", path.read_text()).replace("\n", "\r")
            path.write_bytes(text.encode(encoding))
    found = boxes(listed(tmp_path))
    assert (len(found), {label for own in found.values() for label, _ in own}) == (3, {"café"})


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


@pytest.mark.parametrize("format_", ["coco", "voc", "yolo"])
@pytest.mark.parametrize("key", ["boxes.keypoints", "boxes.instances", "columns.mask"])
def test_asking_for_what_the_source_lacks_is_refused(tmp_path, format_, key):
    section, name = key.split(".")
    with pytest.raises(UsageError, match=f"Recipe key {key} "):
        listed(roboflow(tmp_path, format_), **{section: {name: name != "mask" or "segmentation"}})


def test_labelme_shapes(tmp_path):
    piece = np.array([[1, 0, 1], [1, 1, 0]], np.uint8)
    document = labelme(
        shape("rectangle", [30, 40], [10, 20], group_id=0),
        shape("circle", [20, 20], [23, 24], label="ball"),
        shape("polygon", [1, 1], [5, 1], [5, 5], group_id=1),
        shape("polygon", [7, 7], [9, 7], [9, 8], group_id=1),
        shape("mask", [4, 5], [6, 6], mask=base64.b64encode(png(piece)).decode()),
        shape("point", [11, 22], label="nose", group_id=0),
        shape("point", [2, 1], label="tail", group_id=1),
        shape("line", [0, 0], [9, 9]),
    )
    put(lay_out(tmp_path, "a.jpg"), {"a.json": document, "other.json": {"a": 1}})
    found = listed(tmp_path, boxes={"instances": True, "keypoints": True})
    expected = [(10, 20, 30, 40), (15, 15, 25, 25), (1, 1, 9, 8), (4, 5, 7, 7)]
    assert np.allclose([box for _, box in boxes(found)["a.jpg"]], expected)
    rectangle, circle, pieces, mask = found.kept("objects")["a.jpg"].instances
    assert (rectangle.keypoints, circle.keypoints) == ((11, 22, 2, 0, 0, 0), ())
    assert (pieces.keypoints, len(pieces.outline)) == ((0, 0, 0, 2, 1, 2), 2)
    assert np.array_equal(painted(mask.outline), np.pad(piece, ((5, 43), (4, 53))))
    assert "without its lines" in found.said("warning")


def test_labelme_holds_the_image_or_rejects_the_file(tmp_path):
    box, data = shape("rectangle", [1, 2], [3, 4]), base64.b64encode(HEADS["jpg"]).decode()
    files = {"a.json": labelme(box, imageData=data), "b.json": labelme(box), "c.json": "{\n]"}
    found = listed(put(lay_out(tmp_path, "c.jpg"), files))
    assert found.kept("data") == {"a.jpg": HEADS["jpg"]}
    assert "its image is missing" in found.reasons("rejected")["b.json"]
    assert "line 2" in found.reasons("rejected")["c.jpg"]
    assert len(found.inputs) == 4


def garden_records(path, *records):
    import tensorflow as tf

    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for own in records:
            lists = {"encoded": [png(np.eye(9, dtype=np.uint8))], **own}
            feature = {f"image/{k}": {kinds[type(v[0])]: {"value": v}} for k, v in lists.items()}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())


def test_object_detection_api_records(tmp_path):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), RELATIVE_BOX, strict=True)
    box = {f"object/bbox/{name}": [value] for name, value in corners}
    mask = np.tri(9, dtype=np.uint8)
    garden_records(
        tmp_path / "train/pets.tfrecord",
        {},
        box | {"object/class/label": [2], "object/is_crowd": [1], "object/mask": [png(mask)]},
        box | {"object/class/text": [b"zebra"], "filename": [b"a_jpg.rf.1.jpg"]},
        box | {"object/class/label": [3]},
    )
    items = "item { id: 2 name: '/m/1' display_name: \"ant\" keypoints { id: 9 } }\n"
    put(tmp_path, {"train/pets_label_map.pbtxt": items + 'item {\n name: "zebra",\n id: 1\n}'})
    found = listed(tmp_path, boxes={"instances": True})
    assert list(boxes(found).values()) == [[], [("ant", RELATIVE_BOX)], [("zebra", RELATIVE_BOX)]]
    (ant,) = list(found.kept("objects").values())[1].instances
    assert ant.is_crowd
    assert np.array_equal(painted(ant.outline), mask)
    assert list(found.kept("group").values()) == [None, None, "a_jpg"]
    assert "unknown class id 3" in next(iter(found.reasons("rejected").values()))
    assert surveyed(tmp_path).classes == ("zebra", "ant")
    garden_records(path := tmp_path / "imagenet.tfrecord", box | {"class/label": [5]})
    assert list(listed(path).kept("label", "objects").values()) == [("5", None)]
