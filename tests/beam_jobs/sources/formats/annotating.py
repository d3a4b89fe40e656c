"""Writes small annotation files in each format, and picks the objects out of a listing."""

import json

from pycocotools import mask as coco_masks

from beam_jobs import Recipe
from beam_jobs.sources import survey
from tests.beam_jobs.sources.listed import lay_out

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


def painted(rle):
    packed = coco_masks.frPyObjects({"size": rle.size_px, "counts": rle.counts}, *rle.size_px)
    return coco_masks.decode(packed)
