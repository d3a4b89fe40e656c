"""Images, with their targets, as a `Medium`."""

import io
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from beam_jobs.media.image import flaws, review, stored
from beam_jobs.media.limits import check_image_file
from beam_jobs.media.medium import Measured, Medium, Outcomes, Shape, shared_shape
from beam_jobs.model import Features, Input, Notice
from beam_jobs.recipe import Recipe, sections
from beam_jobs.recipe.keypoints import keypoint_flip
from readers.format.features import has_pair
from readers.ops.libraries import cv2
from readers.ops.picture import Picture

_BEST_COMPRESSION = 30


class Image(Medium):
    noun = file_noun = "image"
    annotation_labels = "box_labels"
    classes_shown, copies_shown = 24, 5
    find_flaws = staticmethod(flaws.find_flaws)

    def convert(
        self, file: BinaryIO, head: bytes, format_: str, inputs: Sequence[Input], recipe: Recipe
    ) -> Outcomes:
        from beam_jobs.media.image.convert import convert_image

        check_image_file(file.seek(0, io.SEEK_END))
        file.seek(0)
        return convert_image(file.read(), format_, inputs, recipe)

    def estimate(self, item: Input, recipe: Recipe) -> tuple[int, float]:
        spec = recipe.image
        values = math.prod(spec.size_px or [spec.short_side_px or 4096] * 2) * spec.channels
        if spec.dtype != "uint8":
            return 1, 2 * math.prod(
                spec.size_px or [0 if spec.short_side_px else item.size_bytes // 8]
            )
        if spec.size_px:
            return 1, values / (1 if spec.encoding == "raw" else _BEST_COMPRESSION)
        return 1, min(item.size_bytes / 2, values / _BEST_COMPRESSION)

    def decode(self, features: Features, recipe: Recipe) -> Picture:
        cv2.setNumThreads(1)
        picture = Picture(*stored.decode_image(features, recipe), recipe.mask.ignore_index)
        if recipe.columns.boxes:
            picture.objects = stored.decode_objects(features, recipe)
        if recipe.columns.pair:
            picture.pair = stored.decode_pixels(features, "pair", recipe)
        return picture

    def encode(self, media: Picture, original: Features, recipe: Recipe) -> Features:
        stored_format = stored.format_of(original, recipe)
        features = stored.encode_image(media.pixels, media.mask, stored_format, recipe)
        if media.pair is not None:
            stored_format = stored.format_of(original, recipe, "pair")
            features["pair"] = stored.encode_pixels(media.pair, stored_format, recipe)
        return features | (stored.encode_objects(media.objects) if media.objects else {})

    def shape(self, features: Features, recipe: Recipe) -> Shape:
        return features["image_shape"][0], features["image_shape"][1]

    def features(self, recipe: Recipe, formats: Sequence[str] = ()) -> dict[str, dict[str, Any]]:
        image = {"type": "image", "formats": [*formats], "channels": recipe.image.channels}
        if recipe.image.dtype != "uint8":
            image |= {"formats": ["raw"], "dtype": recipe.image.dtype}
        mask = {
            "type": "mask",
            "ignore_index": recipe.mask.ignore_index,
            "bits": stored.mask_bits(recipe),
        }
        features: dict[str, Any] = {"image": image, "image_shape": {"type": "shape"}}
        if recipe.columns.mask:
            features["mask"] = mask
        if recipe.columns.pair:
            is_mixed = recipe.image.encoding == "auto" and recipe.image.dtype == "uint8"
            features["pair"] = image | ({"formats": ["jpeg", "png"]} if is_mixed else {})
        return features | (_object_features(recipe.boxes) if recipe.columns.boxes else {})

    def add_shapes(self, manifest: Any, uniform: Mapping[str, Shape | None], largest: int) -> None:
        for name, shape in uniform.items():
            manifest["splits"][name]["size_px"] = shape and list(shape)
        shape = uniform.get("train", shared_shape(uniform.values()))
        manifest["features"]["image"] |= {"size_px": shape and list(shape), "max_pixels": largest}
        if has_pair(manifest["features"]):
            up, down = (pair := manifest["features"]["pair"])["scale"]
            pair["size_px"] = shape and [side * up // down for side in shape]
            pair["max_pixels"] = largest * up**2 // down**2

    def statistics(self, measured: Measured, histogram: Callable[..., Any]) -> dict[str, Any]:
        sides = ("source_height_px", "source_width_px", "height_px", "width_px")
        return {"histograms": {side: histogram(measured.column(side)) for side in sides}}

    def annotation_measures(
        self, counts: np.ndarray, items: Callable[[str], np.ndarray]
    ) -> dict[str, np.ndarray]:
        widths, heights = items("box_widths_px"), items("box_heights_px")
        return {
            "boxes_per_image": counts,
            "box_size_px": np.sqrt(widths * heights),
            "box_aspect_ratio": widths / heights,
        }

    def review(self, measured: Measured, normalization: Any, recipe: Recipe) -> Iterator[Notice]:
        yield from review.of_defaults(measured, recipe.image)
        yield from review.of_remarks(measured)
        yield from review.of_depth(measured, recipe.image)

    def source_property(self, column: Callable[[str], Any]) -> tuple[str, Any, Callable[..., str]]:
        height, width = (
            column(side).clip(max=0xFFFF).astype(np.uint32)
            for side in ("source_height_px", "source_width_px")
        )
        return "image size", width << 16 | height, lambda size: f"{size >> 16}×{size & 0xFFFF}"

    def draw(self, features: Features, recipe: Recipe) -> Any:
        from beam_jobs.media.image.figure import draw_image

        return draw_image(features, recipe)


def _object_features(spec: sections.Boxes) -> dict[str, dict[str, Any]]:
    features: dict[str, dict[str, Any]] = {
        "boxes": {"type": "boxes", "min_visible": spec.min_visible},
        "box_labels": {"type": "box_labels"},
        "box_crowd": {"type": "box_crowd"},
    }
    if spec.keypoints:
        names = list(spec.keypoint_names or ())
        features["keypoints"] = {"type": "keypoints", "count": len(names), "names": names}
        features["keypoints"]["flip"] = keypoint_flip(spec)
    return features | ({"instances": {"type": "instances"}} if spec.instances else {})
