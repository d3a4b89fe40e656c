"""Boxes from tables, rows_fn and iterables."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from beam_jobs.errors import UsageError
from beam_jobs.model import Input
from beam_jobs.recipe import Recipe
from beam_jobs.sources import row_to_inputs, rows_to_inputs, survey
from tests.beam_jobs.sources.listed import HEADS, lay_out, listed, listed_table

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
BY_ROW = {"columns": {"boxes": CORNERS}, "boxes": {"format": "xyxy"}}
NESTED = {
    "columns": {"boxes": "objects.bbox", "box_labels": "objects.category"},
    "boxes": {"format": "xywh"},
}
TWO = [("cat", (1, 2, 4, 6)), ("dog", (5, 6, 12.5, 14))]


@pytest.fixture
def photos(tmp_path):
    return lay_out(tmp_path, "a.jpg", "b.jpg", "c.jpg")


def boxes(inputs):
    kept = [item for item in inputs if isinstance(item, Input) and item.status == "kept"]
    assert len({item.source for item in kept}) == len(kept)
    assert all(item.label is None and item.labels is None for item in kept)
    return {i.source: [(box.label, box.box) for box in i.objects.instances] for i in kept}


def test_rows_of_one_image_are_gathered_wherever_they_stand(photos):
    table = (
        "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "a.jpg,9,9,cat,1,2,4,6\nb.jpg,9,9,,,,,\nc.jpg,9,9,7.0,0,0,1,1\n./a,9,9,dog,5,6,12.5,14\n"
    )
    found = listed_table(photos, table, **BY_ROW)
    assert boxes(found.inputs) == {"a.jpg": TWO, "b.jpg": [], "c.jpg": [("7", (0, 0, 1, 1))]}
    objects = found.kept("objects")["a.jpg"]
    assert [box.place for box in objects.instances] == ["t.csv, line 2", "t.csv, line 5"]
    assert (objects.size_px, objects.is_relative) == (None, False)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("cat,1,2,,4,train", 'no "xmax"'),
        ("cat,1,2,wide,4,train", '"wide" is not a number'),
        (",1,2,3,4,train", "a box has no label"),
        ("cat,1,2,3,4,test", "differ in their split"),
    ],
)
def test_one_bad_row_rejects_its_image(photos, row, cause):
    table = "path,label,xmin,ymin,xmax,ymax,split\na.jpg,cat,1,2,3,4,train\n"
    found = listed_table(photos, f"{table}b.jpg,cat,1,2,3,4,train\na.jpg,{row}\n", **BY_ROW)
    assert [item.source for item in found.inputs] == ["a.jpg", "b.jpg"]
    assert cause in found.reasons("rejected")["a.jpg"]
    assert "line 4" in found.reasons("rejected")["a.jpg"]


def crowds(found):
    return [box.is_crowd for own in found.kept("objects").values() for box in own.instances]


@pytest.mark.parametrize("name", ["iscrowd", "is_crowd", "IsGroupOf", "difficult"])
def test_crowds_in_a_column_of_a_usual_name(photos, name):
    rows = ["a.jpg,1,2,3,4,1", "a.jpg,1,2,3,5,", "b.jpg,1,2,3,4,False", "c.jpg,1,2,3,4,many"]
    table = "\n".join([f"path,xmin,ymin,xmax,ymax,{name}", *rows])
    found = listed_table(photos, table, **BY_ROW)
    assert crowds(found) == [True, False, False]
    assert 'a 0 or 1 for each box, and has "many"' in found.reasons("rejected")["c.jpg"]
    assert f'"{name}" marks crowds' in found.said("note")
    without = BY_ROW | {"columns": {"boxes": CORNERS, "box_crowd": False}}
    assert crowds(listed_table(photos, table, **without)) == [False] * 4


@pytest.mark.parametrize("is_list", [False, True])
def test_crowds_among_nested_objects(photos, is_list):
    objects = {"bbox": [[1, 2, 3, 4]] * 2, "category": ["a", "b"], "group": [0, 1]}
    if is_list:
        objects = [{key: values[n] for key, values in objects.items()} for n in range(2)]
    recipe = NESTED | {"columns": NESTED["columns"] | {"box_crowd": "objects.group"}}
    row = json.dumps({"path": "a.jpg", "objects": objects})
    assert crowds(listed_table(photos, row, "t.jsonl", **recipe)) == [False, True]


def test_decimal_commas_and_a_table_without_labels(photos):
    found = listed_table(photos, "path;xmin;ymin;xmax;ymax\na.jpg;1,5;2;3,125;4\n", **BY_ROW)
    assert boxes(found.inputs) == {"a.jpg": [("object", (1.5, 2, 3.125, 4))]}
    assert "columns.box_labels" in found.said("note")


def test_open_images_columns_must_be_in_the_order_of_the_format(photos):
    table = "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/01,0.1,0.5,0.2,0.75\n"

    def read(columns, box_format):
        return listed_table(photos, table, columns={"boxes": columns}, boxes={"format": box_format})

    objects = read(CORNERS, "rel_xyxy").kept("objects")["a.jpg"]
    assert objects.is_relative
    assert objects.instances[0][:2] == ("/m/01", (0.1, 0.2, 0.5, 0.75))
    with pytest.raises(UsageError, match=r'\["XMin", "YMin", "XMax", "YMax"\].*"rel_xyxy"'):
        read(["XMin", "XMax", "YMin", "YMax"], "rel_xyxy")
    with pytest.raises(UsageError, match=r'boxes\.format = "rel_xyxy"'):
        read(CORNERS, "xyxy")


def test_the_format_is_never_guessed(photos):
    with pytest.raises(UsageError, match=r"needs boxes\.format"):
        listed_table(photos, "path,bbox\na.jpg,1 2 3 4\n", columns={"boxes": "bbox"})


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("[[1, 2, 3, 4], [5, 6, 7.5, 8]]", "['cat', 'dog']"),
        ("[(1,2,3,4),(5,6,7.5,8)]", "cat,dog"),
        ("[[1.  2.  3.  4. ]\n [5.  6.  7.5 8. ]]", "['cat' 'dog']"),
        ("[array([1, 2, 3, 4], dtype=float32), array([5, 6, 7.5, 8])]", "cat|dog"),
        ("1 2 3 4; 5 6 7.5 8", "cat; dog"),
    ],
)
def test_lists_as_text(photos, cell, labels):
    table = f'path,bbox,labels\na.jpg,"{cell}","{labels}"\nb.jpg,[],[]\nc.jpg,,\n'
    found = listed_table(photos, table, columns={"boxes": "bbox"}, boxes={"format": "xywh"})
    assert boxes(found.inputs) == {"a.jpg": TWO, "b.jpg": [], "c.jpg": []}


def test_one_box_in_a_cell_for_each_row(photos):
    table = 'path,bbox,class\na.jpg,"[1, 2, 3, 4]",cat\nb.jpg,"[1, 2, 3]",cat\na.jpg,5 6 7.5 8,dog'
    found = listed_table(photos, table, columns={"boxes": "bbox"}, boxes={"format": "xywh"})
    assert boxes(found.inputs) == {"a.jpg": TWO}
    assert "four numbers" in found.reasons("rejected")["b.jpg"]


AS_LISTS = {"bbox": [[1, 2, 3, 4], [5, 6, 7.5, 8]], "category": ["cat", "dog"]}
AS_OBJECTS = [{"bbox": b, "category": c} for b, c in zip(*AS_LISTS.values(), strict=True)]


@pytest.mark.parametrize("objects", [AS_LISTS, AS_OBJECTS, json.dumps(AS_LISTS), str(AS_OBJECTS)])
def test_nested_objects_in_tables_and_iterables(photos, objects):
    rows = [{"file_name": "a.jpg", "objects": objects}, {"file_name": "b.jpg", "objects": None}]
    found = listed_table(photos, "\n".join(map(json.dumps, rows)), "t.jsonl", **NESTED)
    assert boxes(found.inputs) == {"a.jpg": TWO, "b.jpg": []}
    recipe = Recipe.from_dict(NESTED | {"source": {"root": str(photos)}})
    assert boxes(rows_to_inputs(rows, recipe)) == {"a.jpg": TWO, "b.jpg": []}


def test_labels_that_do_not_match_the_boxes_reject_the_image(photos):
    rows = [("a.jpg", AS_LISTS), ("b.jpg", AS_LISTS | {"category": ["cat"]})]
    text = "\n".join(json.dumps({"path": path, "objects": objects}) for path, objects in rows)
    found = listed_table(photos, text, "t.jsonl", **NESTED)
    assert "differ in number: 2, 1" in found.reasons("rejected")["b.jpg"]


@pytest.mark.parametrize("is_list", [False, True])
def test_hugging_face_parquet_names_the_classes(tmp_path, is_list):
    names = {"_type": "ClassLabel", "names": ["owl", "dog", "cat"]}
    objects, feature = AS_LISTS | {"category": [2, 1]}, {"feature": {"category": names}}
    if is_list:
        objects = [{"bbox": b, "category": c} for b, c in zip(*objects.values(), strict=True)]
    info = {"info": {"features": {"objects": feature | {"_type": "Sequence"}}}}
    table = pa.Table.from_pylist(
        [{"image": {"bytes": HEADS["jpg"], "path": "a.jpg"}, "objects": objects}]
    ).replace_schema_metadata({"huggingface": json.dumps(info)})
    pq.write_table(table, tmp_path / "train-00000-of-00001.parquet")
    assert list(boxes(listed(tmp_path, **NESTED).inputs).values()) == [TWO]
    assert survey([str(tmp_path)], Recipe.from_dict(NESTED), "").classes == ("owl", "dog", "cat")


def test_a_real_hugging_face_metadata_table(tmp_path, shared_data):
    text = (shared_data / "manifests/hf_metadata.jsonl").read_text()
    rows = [json.loads(line) for line in text.splitlines()]
    lay_out(tmp_path, *(row["file_name"] for row in rows))
    (tmp_path / "metadata.jsonl").write_text(text)
    found = listed(tmp_path, columns={"boxes": "objects.bbox"}, boxes={"format": "xywh"})
    assert boxes(found.inputs) == {
        row["file_name"]: [
            (str(label), (x, y, x + w, y + h))
            for (x, y, w, h), label in zip(*row["objects"].values(), strict=True)
        ]
        for row in rows
    }
    assert 'columns.boxes = "objects.bbox"' in listed(tmp_path).said("warning")


def test_roboflow_csv_export(tmp_path):
    lay_out(tmp_path, "README.roboflow.txt", "train/a.jpg", "valid/a.jpg")
    for split in ("train", "valid"):
        (tmp_path / split / "_annotations.csv").write_text(
            "filename,width,height,class,xmin,ymin,xmax,ymax\n\n"
            "a.jpg,64,64,cat,1,2,4,6\na.jpg,64,64,dog,5,6,12.5,14\n"
        )
    found = listed(tmp_path, **BY_ROW)
    usable = [item for item in found.inputs if item.objects]
    assert boxes(usable) == {"train/a.jpg": TWO, "valid/a.jpg": TWO}
    assert [item.split for item in usable] == ["train", "validation"]
    assert "columns.boxes = [" in listed(tmp_path).said("warning")


def test_rows_from_python_may_bring_arrays_or_one_box_each():
    recipe = Recipe.from_dict({"columns": {"boxes": "boxes"}, "boxes": {"format": "xyxy"}})
    row = {
        "path": "a",
        "data": b"1",
        "boxes": np.array([b for _, b in TWO]),
        "labels": ["cat", "dog"],
    }
    assert boxes(row_to_inputs(row, recipe)) == {"a": TWO}
    rows = [
        {"path": name, "data": b"1", "label": label, **dict(zip(CORNERS, box, strict=True))}
        for label, box in TWO
        for name in "ab"
    ]
    assert boxes(rows_to_inputs(rows, Recipe.from_dict(BY_ROW))) == {"a": TWO, "b": TWO}
    with pytest.raises(UsageError, match="Group them by image"):
        list(row_to_inputs(rows[0], Recipe.from_dict(BY_ROW)))


def a_row_for_each_box(row):
    return [row | {"label": label} | dict(zip(CORNERS, box, strict=True)) for label, box in TWO]


def test_rows_fn_may_return_a_row_for_each_box(photos):
    found = listed(photos, source={"rows_fn": f"{__name__}:a_row_for_each_box"}, **BY_ROW)
    assert boxes(found.inputs) == dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"], TWO)


@pytest.mark.parametrize(
    ("header", "second", "is_warned"),
    [("x1,y1,x2,y2", "b", True), ("x,y,w,h", "a", True), ("x,y,width,height", "b", False)],
)
def test_box_columns_that_are_not_used_get_a_warning(photos, header, second, is_warned):
    table = f"path,label,{header}\na.jpg,cat,1,2,3,4\n{second}.jpg,dog,1,2,3,4\n"
    assert ("boxes.format" in listed_table(photos, table).said("warning")) == is_warned
    assert not listed_table(photos, table, columns={"boxes": False}).said("warning")


def test_a_kept_column_yields_its_name_only_to_a_feature_that_is_made(photos):
    table = "path,boxes,keypoints,xmin,ymin,xmax,ymax\na.jpg,3,1,1,2,3,4\na.jpg,3,2,1,2,3,4\n"
    assert listed_table(photos, table, columns={"keep": {"boxes": "int"}}).kept("kept")

    def keeping(name):
        columns = {"boxes": CORNERS, "keep": {name: "int"}}
        return listed_table(photos, table, **BY_ROW | {"columns": columns})

    assert "differs among the rows" in keeping("keypoints").said("warning")
    with pytest.raises(UsageError, match='"boxes_"'):
        keeping("boxes")


@pytest.mark.parametrize(
    ("side_px", "cell", "sections", "cause"),
    [
        (64, "5 6", {}, None),
        (300, "0.5 0.6", {}, None),
        (300, "5 6", {"image": {"short_side_px": 0}}, None),
        (64, "5 6", {"augment": {"copies": 1, "ops": [{"op": "blur"}]}}, None),
        (300, "5 6", {}, "image.short_side_px"),
        (64, "5 6", {"image": {"size_px": [8, 8]}}, "image.size_px"),
        (64, "5 6", {"augment": {"mirror": True}}, "augment.mirror"),
        (64, "5 6", {"augment": {"copies": 1, "ops": [{"op": "flip"}]}}, "flip"),
    ],
)
def test_kept_coordinates_are_warned_of_where_pixels_move(tmp_path, side_px, cell, sections, cause):
    Image.new("L", (side_px, side_px)).save(tmp_path / "a.png")
    keep = {"keep": {"landmarks": "list[float]", "width": "int"}}
    table = f"path,landmarks,width\na.png,{cell},9\n"
    said = listed_table(tmp_path, table, columns=keep, **sections).said("warning")
    assert cause in said and '"landmarks", which' in said if cause else not said


def test_keys_for_boxes_need_boxes(photos):
    with pytest.raises(UsageError, match=r"boxes\.format is about boxes.*Set columns\.boxes"):
        listed(photos, boxes={"format": "xyxy"})
