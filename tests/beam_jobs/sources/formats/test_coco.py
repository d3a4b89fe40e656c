"""COCO files, with their traps."""

import itertools
import json

import pytest

from beam_jobs import BuildError
from beam_jobs.sources.objects import coco_file
from tests.beam_jobs.sources.formats.annotating import CATEGORIES, boxes, coco, put, surveyed
from tests.beam_jobs.sources.listed import lay_out, listed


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
