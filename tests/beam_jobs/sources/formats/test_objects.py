"""What the formats of annotated images share; labelme; the Object Detection API's records."""

import base64
import re
import shutil

import numpy as np
import pytest

from beam_jobs import UsageError
from tests.beam_jobs.media.making import by_pillow
from tests.beam_jobs.sources.formats.annotating import (
    RELATIVE_BOX,
    ROW,
    boxes,
    coco,
    labelme,
    painted,
    put,
    shape,
    surveyed,
    voc,
)
from tests.beam_jobs.sources.listed import HEADS, lay_out, listed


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


def test_boxes_that_cvat_has_turned(tmp_path):
    turn = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    annotation = {"bbox": [10, 20, 20, 4], "attributes": {"rotation": 90.0}}
    files = {"a.xml": voc(turn, (10, 20, 30, 24), "ant"), "x.json": coco(["a.jpg"], [annotation])}
    for name, content in files.items():
        folder = put(lay_out(tmp_path / name[0], "a.jpg"), {name: content})
        assert boxes(listed(folder)) == {"a.jpg": [("ant", (18, 12, 22, 32))]}


CREATE_ML = {"label": "cat", "coordinates": {"x": 9, "y": 9, "width": 4, "height": 4}}
KITTI = "Car 0.00 0 -1.57 1.00 2.00 30.00 40.00 1.50 1.60 3.90 0.10 1.70 20.00 -1.56\r\n"
OTHER_FORMATS = {
    "CVAT XML": {"annotations.xml": "<annotations>\n <version>1.1</version>\n </annotations>"},
    "CreateML JSON": {"boxes.json": [{"image": "a.jpg", "annotations": [CREATE_ML]}]},
    "KITTI text": {f"calib/{s}.txt": "P0: 7.2e+02 0" for s in "abcd"} | {"label_2/a.txt": KITTI},
    "XML": {"set.xml": "<dataset><image file='a.jpg'><box top='1' left='2'/></image></dataset>"},
    "JSON": {"det.json": [{"name": "a.jpg", "labels": [{"box2d": {"x1": 1, "y1": 2}}]}]},
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
@pytest.mark.parametrize("image", ["a.jpg", "images/a.jpg"])
@pytest.mark.parametrize("split", ["", "train"])
def test_annotations_in_a_format_that_is_not_read_are_warned_of(tmp_path, name, image, split):
    put(lay_out(tmp_path / split, image), OTHER_FORMATS[name])
    assert listed(tmp_path).said("warning").count(f"as {name}, which are not read") == 1
    assert "annotations of" not in listed(tmp_path, columns={"boxes": False}).said()


def test_what_only_resembles_annotations_is_read_as_before(tmp_path):
    table = {"images": [{"id": 1, "file_name": "cat/a.jpg", "label": "pet"}], "info": {"v": 1}}
    put(lay_out(tmp_path, "cat/a.jpg", "dog/b.jpg"), {"t.json": table, "cat/a.xml": "<photo/>"})
    put(tmp_path, {"notes.txt": "2 0 1 0 1", "settings.yaml": "names: [a]"})
    assert listed(tmp_path / "t.json").kept("label") == {"cat/a.jpg": "pet"}
    assert not listed(tmp_path).said()
    found = listed(put(tmp_path, {"boxes.json": coco(["cat/a.jpg"])}))
    assert found.kept("label").items() >= {"cat/a.jpg": "cat", "dog/b.jpg": "dog"}.items()
    assert "its folders look like classes" in found.said("warning")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("format_", ["coco", "voc", "yolo", "labelme"])
def test_files_as_windows_and_old_macs_save_them(tmp_path, format_, encoding):
    for path in roboflow(tmp_path, format_).rglob("*.*"):
        if path.suffix != ".jpg":
            text = re.sub(r"\bcat\b", "café", path.read_text()).replace("\n", "\r")
            path.write_bytes(text.encode(encoding))
    found = boxes(listed(tmp_path))
    assert (len(found), {label for own in found.values() for label, _ in own}) == (3, {"café"})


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
        shape("mask", [4, 5], [6, 6], mask=base64.b64encode(by_pillow(piece)).decode()),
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
            lists = {"encoded": [by_pillow(np.eye(9, dtype=np.uint8))], **own}
            feature = {f"image/{k}": {kinds[type(v[0])]: {"value": v}} for k, v in lists.items()}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())


def test_object_detection_api_records(tmp_path):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), RELATIVE_BOX, strict=True)
    box = {f"object/bbox/{name}": [value] for name, value in corners}
    mask = np.tri(9, dtype=np.uint8)
    garden_records(
        tmp_path / "train/pets.tfrecord",
        {},
        box | {"object/class/label": [2], "object/is_crowd": [1], "object/mask": [by_pillow(mask)]},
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
