"""What a COCO file's categories and annotations mean."""

from typing import Any

from beam_jobs.annotations import Instance, Rle
from beam_jobs.errors import Rejected
from beam_jobs.sources.names import quoted
from beam_jobs.sources.objects.coco_file import Annotation, CocoFile, id_key
from beam_jobs.sources.objects.shapes import bounds, class_name, numbers, turned

_FLAGS = {"None": False, "0": False, "False": False, "1": True, "True": True}


def class_names(file: CocoFile) -> dict[str, str]:
    """By id, in the order of the ids."""
    categories = file.categories
    if all(id_key(category.get("id")).isdecimal() for category in categories):
        categories = sorted(categories, key=lambda category: int(id_key(category["id"])))
    return {
        id_key(c.get("id")): class_name(c.get("name")) or id_key(c.get("id")) for c in categories
    }


def declared_classes(file: CocoFile) -> list[str]:
    """Without Roboflow's category 0, which is only the parent of the others."""
    names = class_names(file)
    parents = {class_name(c.get("supercategory")) for c in file.categories if c.get("id") != 0}
    first = next((c for c in file.categories if c.get("id") == 0), {})
    if first.get("supercategory") == "none" and parents == {names["0"]}:
        del names["0"]
    return list(names.values())


def keypoint_names(files: list[CocoFile]) -> list[str]:
    """Numerals unless all the categories that have keypoints agree."""
    lists = (category.get("keypoints") for file in files for category in file.categories)
    named = {tuple(map(class_name, names)) for names in lists if names and isinstance(names, list)}
    if not (count := max((file.keypoint_count for file in files), default=0)):
        return []
    if len(named) == 1 and len(set(names := next(iter(named)))) == len(names):
        return list(names)
    return list(map(str, range(max(map(len, named), default=count))))


def instance_of(
    annotation: Annotation, names: dict[str, str], with_outline: bool, keypoints: tuple[float, ...]
) -> Instance:
    place = _place_of(annotation)
    if not (label := names.get(id_key(annotation.category_id))):
        id_ = quoted(annotation.category_id)
        raise Rejected(f'{place} has the unknown class id {id_}, which "categories" does not list')
    outline = _outline(annotation.segmentation, place) if annotation.segmentation else ()
    if annotation.bbox:
        if len(values := numbers(annotation.bbox, f"the bbox of {place}")) != 4:
            raise Rejected(f"the bbox of {place} has {len(values)} numbers, and not 4")
        box = (values[0], values[1], values[0] + values[2], values[1] + values[3])
        if annotation.rotation:
            (degrees,) = numbers([annotation.rotation], f"the rotation of {place}")
            polygons = (turned(box, degrees),)
            box, outline = bounds(polygons), outline or polygons
    elif outline and not isinstance(outline, Rle):
        box = bounds(outline)
    else:
        raise Rejected(f"{place} has no bbox")
    if (is_crowd := _FLAGS.get(id_key(annotation.iscrowd))) is None:
        raise Rejected(f"iscrowd of {place} must be 0 or 1, and is {quoted(annotation.iscrowd)}")
    return Instance(label, box, is_crowd, keypoints, outline if with_outline else (), place)


def _place_of(annotation: Annotation) -> str:
    return "an annotation" if annotation.id is None else f"annotation {id_key(annotation.id)[:50]}"


def keypoints_of(annotation: Annotation, file: CocoFile, count: int) -> tuple[float, ...]:
    """A category that has fewer than `count` is filled up with unlabelled ones."""
    if not annotation.keypoints:
        return ()
    written = annotation.keypoints
    if isinstance(written, list) and None in written:
        # Some tools write NaN for a point that is not labelled.
        triples = (written[at : at + 3] for at in range(0, len(written), 3))
        written = [0 if None in triple else value for triple in triples for value in triple]
    values = numbers(written, f"the keypoints of {_place_of(annotation)}")
    if len(values) != 3 * count:
        own = (c for c in file.categories if id_key(c.get("id")) == id_key(annotation.category_id))
        names = next(own, {}).get("keypoints")
        if not (isinstance(names, list) and len(values) == 3 * len(names) < 3 * count):
            raise Rejected(
                f"{_place_of(annotation)} has {len(values)} numbers for {count} keypoints, which "
                f"need {3 * count}"
            )
    return values + (0.0,) * (3 * count - len(values))


def _outline(written: Any, place: str) -> tuple[tuple[float, ...], ...] | Rle:
    what = f"the segmentation of {place}"
    if isinstance(written, dict):
        size, counts = numbers(written.get("size"), f"the size of {what}"), written.get("counts")
        if len(size) != 2:
            raise Rejected(f"the size of {what} must be a height and a width")
        runs = counts if isinstance(counts, str) else tuple(map(int, numbers(counts, what)))
        return Rle((int(size[0]), int(size[1])), runs)
    # Some tools leave out the outer list.
    is_nested = isinstance(written, list) and isinstance(written[0], list)
    polygons = [numbers(polygon, what) for polygon in (written if is_nested else [written])]
    if any(len(polygon) % 2 for polygon in polygons):
        raise Rejected(f"{what} has a polygon with an odd count of numbers")
    return tuple(filter(None, polygons))
