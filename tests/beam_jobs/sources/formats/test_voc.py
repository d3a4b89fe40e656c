"""Pascal VOC folders, with their traps."""

import numpy as np
import pytest
from PIL import Image

from beam_jobs.annotations import Objects
from tests.beam_jobs.sources.formats.annotating import boxes, painted, put, voc
from tests.beam_jobs.sources.listed import lay_out, listed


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
