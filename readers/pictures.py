"""The options of reading pictures and their boxes, settled and checked against the manifest."""

from collections.abc import Mapping
from dataclasses import replace

from .errors import OptionError
from .format.features import Feature, features_of
from .format.manifest import Manifest, target_feature
from .options import Crop, Options

DEFAULT_IMAGE_SIZE = (224, 224)


def grid_px(features: Mapping[str, Feature]) -> int:
    """The image's pixels along the side of one of the coarsest picture. Crops lie on this grid."""
    return max(feature.scale[1] for feature in features.values())


def _image_size(options: Options, manifest: Manifest) -> tuple[int, int]:
    grid, size = grid_px(features_of(manifest["features"])), options.image_size
    if size and (size[0] % grid or size[1] % grid):
        nearest = tuple(max(1, round(side / grid)) * grid for side in size)
        raise OptionError(
            f"image_size is the input's, and the pair is {grid} times smaller, so each side must "
            f"be a multiple of {grid}, which {size} is not. Use {nearest}."
        )
    height, width = size or manifest["features"]["image"].get("size_px") or DEFAULT_IMAGE_SIZE
    return -(-height // grid) * grid, -(-width // grid) * grid


def settle_pictures(options: Options, manifest: Manifest) -> Options:
    """Fills in the defaults that depend on what the dataset holds."""
    types = {entry["type"] for entry in manifest["features"].values()}
    if options.box_format and "boxes" not in types:
        raise OptionError("box_format applies to boxes, and this dataset has none.")
    if "image" not in types:
        return options
    is_for_keras_hub = options.supervised is True and target_feature(manifest) == "boxes"
    # A crop would cut off objects. A pair is cropped: resizing would smooth its differences away.
    crop: Crop = "none" if types & {"mask", "boxes"} else "center"
    return replace(
        options,
        image_size=_image_size(options, manifest),
        crop=options.crop or crop,
        box_format=options.box_format or ("yxyx" if is_for_keras_hub else "xyxy"),
    )


def check_flip(options: Options, features: Mapping[str, Feature]) -> None:
    """`features` are those that are read."""
    if options.flip and any(f.geometry == "points" and not f.mirrored for f in features.values()):
        raise OptionError(
            "flip must swap left and right keypoints, and the dataset does not say which they "
            "are. Rebuild with boxes.keypoint_flip, or leave keypoints out of features."
        )
