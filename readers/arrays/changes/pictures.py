"""One record of an image, to and from the `Picture` that operations take."""

import numpy as np

from ...format.features import Feature
from ...format.instances import decode_runs, encode_runs, split_outlines
from ...ops.picture import Picture
from ...ops.picture_objects import Objects
from ...request import Request
from ..images import decode_picture
from .values import Values


def _pixels(data: np.ndarray, feature: Feature, size_px: list[int]) -> np.ndarray:
    height, width = map(feature.scaled, size_px)
    if not feature.is_raw:
        data = decode_picture(data.data, feature, (height, width))
    pixels = data.view(feature.dtype).reshape(height, width, *feature.frame)
    return pixels if pixels.flags.aligned else pixels.copy()


def _objects(request: Request, values: Values, size_px: list[int]) -> Objects:
    boxes, count = values["boxes"], len(values["boxes"])
    labels, crowd = values["box_labels"].reshape(count), values["box_crowd"].reshape(count)
    objects = Objects(boxes, labels, crowd > 0, min_visible=request.sources["boxes"].min_visible)
    if "keypoints" in values:
        objects.keypoints = values["keypoints"].reshape(count, *values["keypoints"].shape[1:])
        objects.keypoint_flip = list(request.sources["keypoints"].mirrored or ()) or None
    if "instances" in values:
        runs = values["instances"].ravel()
        if runs.sum(dtype=np.int64) != count * size_px[0] * size_px[1]:
            raise ValueError("instances should have a mask of image_shape for each box")
        objects.instances = decode_runs(runs).reshape(count, *size_px)
    if len(points := values["box_outlines"]):
        objects.outlines = split_outlines(points)
    return objects


def to_picture(request: Request, values: Values) -> Picture:
    """Raises one of `DECODER_ERRORS` if the values do not fit together."""
    size_px = values["image_shape"][:2].tolist()
    pixels = {
        name: _pixels(values[name], feature, size_px)
        for name, feature in request.sources.items()
        if feature.form == "picture"
    }
    ignore_index = request.manifest["features"].get("mask", {}).get("ignore_index")
    objects = _objects(request, values, size_px) if "boxes" in values else None
    return Picture(pixels["image"], pixels.get("mask"), ignore_index, objects, pixels.get("pair"))


def from_picture(picture: Picture) -> Values:
    """With raw pixels, of which none lie in a larger picture and so keep it in memory."""
    planes = {"image": picture.pixels, "mask": picture.mask, "pair": picture.pair}
    values = {name: np.ascontiguousarray(p) for name, p in planes.items() if p is not None}
    values["image_shape"] = np.array(picture.pixels.shape)
    if objects := picture.objects:
        values |= {"boxes": objects.boxes, "box_labels": objects.labels, "box_crowd": objects.crowd}
        if objects.keypoints is not None:
            values["keypoints"] = objects.keypoints
        if objects.instances is not None:
            values["instances"] = encode_runs(objects.instances.ravel())
    return values
