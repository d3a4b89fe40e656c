"""The objects in a TFRecord's record: by the Object Detection API's keys, or by ours."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from beam_jobs.annotations import Instance, Objects
from beam_jobs.errors import Rejected
from beam_jobs.sources.objects import shapes
from beam_jobs.sources.tfrecords import Record

XMIN, MASKS = "image/object/bbox/xmin", "image/object/mask"

_CORNERS = [f"image/object/bbox/{name}" for name in ("xmin", "ymin", "xmax", "ymax")]
_TEXTS, _IDS = "image/object/class/text", "image/object/class/label"
_FLAGS = ("image/object/is_crowd", "image/object/difficult", "image/object/group_of")
_TOKEN = re.compile(r"""#.*|[{}]|(\w+)\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+)""")


def label_map(text: str) -> dict[int, str]:
    """Of a .pbtxt file, in the order of the ids. An item may hold others, such as keypoints."""
    names, item, depth = {}, dict[str, str](), 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "{") - (token[0] == "}")
        if token[1] and depth == 1:
            value = token[2] if token[2].isdecimal() else token[2][1:-1]
            item[token[1]] = re.sub(r"""\\(["'\\])""", r"\1", value)
        elif token[0] == "}" and not depth:
            if item.get("id", "").isdecimal():
                name = item.get("display_name") or item.get("name") or item["id"]
                names[int(item["id"])] = shapes.class_name(name)
            item = {}
    return dict(sorted(names.items()))


def _lists(record: Record, keys: Sequence[str]) -> dict[str, list[Any]]:
    from readers.format.example import decode_example

    found = decode_example(record.data, frozenset(keys))
    return {key: list(found.get(key, ())) for key in keys}


def garden_objects(record: Record, names: Mapping[int, str], with_masks: bool) -> Objects:
    keys = [*_CORNERS, _TEXTS, _IDS, *_FLAGS, *[MASKS] * with_masks]
    lists = _lists(record, [*keys, "image/height", "image/width"])
    count = len(lists[XMIN])
    for key in keys:
        if len(lists[key]) != count and (lists[key] or key in _CORNERS):
            raise Rejected(f"{key} has {len(lists[key])} values, and {XMIN} has {count}")
    if count and not (lists[_TEXTS] or lists[_IDS]):
        raise Rejected(f"its boxes have neither {_TEXTS} nor {_IDS}")
    instances = []
    for n in range(count):
        place = f"object {n + 1}"
        own = {key: lists[key][n] for key in keys if lists[key]}
        text, id_ = own.get(_TEXTS), own.get(_IDS, -1)
        label = shapes.class_name(
            text.decode(errors="replace") if isinstance(text, bytes) else text
        )
        if not (label := label or (names.get(id_, "") if names else str(id_))):
            raise Rejected(f"{place} has the unknown class id {id_}, which the label map lacks")
        left, top, right, bottom = shapes.numbers([own[k] for k in _CORNERS], f"the box of {place}")
        outline = shapes.rle_of_png(own[MASKS]) if MASKS in own else ()
        is_crowd = any(own.get(key) for key in _FLAGS)
        instances.append(Instance(label, (left, top, right, bottom), is_crowd, (), outline, place))
    height, width = (next(iter(lists[f"image/{side}"]), 0) for side in ("height", "width"))
    return Objects(tuple(instances), True, shapes.stated_size(height, width))


def our_objects(record: Record, classes: Sequence[str], targets: Sequence[str]) -> Objects:
    """`targets` may name "keypoints" and "instances"."""
    import numpy as np

    lists = _lists(record, ["boxes", "box_labels", "box_crowd", "image_shape", *targets])
    if not (count := len(lists["box_labels"])):
        return Objects(())
    boxes = np.reshape(lists["boxes"], (count, 4)).tolist()
    keypoints = np.reshape(lists.get("keypoints", []), (count, -1)).tolist()
    outlines: list[Any] = [()] * count
    if "instances" in targets:
        from readers.format.instances import decode_runs

        masks = decode_runs(np.frombuffer(lists["instances"][0], "<u4"))
        outlines = list(map(shapes.rle_of, masks.reshape(count, *lists["image_shape"][:2])))
    each = zip(lists["box_labels"], boxes, lists["box_crowd"], keypoints, outlines, strict=True)
    return Objects(
        tuple(
            Instance(classes[id_], tuple(box), bool(crowd), tuple(points), outline, f"object {n}")
            for n, (id_, box, crowd, points, outline) in enumerate(each, 1)
        )
    )
