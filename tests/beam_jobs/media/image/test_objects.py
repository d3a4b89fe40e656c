import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from beam_jobs.annotations import Instance, Objects, Rle
from beam_jobs.augment import check_for_kind
from beam_jobs.errors import UsageError
from beam_jobs.media.image import stored
from beam_jobs.media.medium import medium_of
from beam_jobs.model import Remark
from beam_jobs.recipe import Recipe
from beam_jobs.recipe.keypoints import keypoint_flip
from readers.format.example import decode_example
from tests.beam_jobs.augment.trials import copies_of
from tests.beam_jobs.media.making import converted, reason
from tests.building import quick_build

HEIGHT, WIDTH = 96, 128
RECTANGLES = [(8, 10, 48, 40), (70, 20, 120, 50), (30, 60, 90, 92)]
POINTS = ["nose", "left_eye", "right_eye"]


def recipe(**sections):
    columns = {"boxes": "boxes"} | sections.pop("columns", {})
    return Recipe.from_dict({"columns": columns, **sections})


def painted(orientation=1):
    """Rectangle n is white in channel n."""
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for channel, (left, top, right, bottom) in enumerate(RECTANGLES):
        pixels[top:bottom, left:right, channel] = 255
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file, "PNG", exif=exif)
    return file.getvalue()


def objects_of(*boxes, **options):
    return Objects(tuple(Instance(str(n), tuple(box)) for n, box in enumerate(boxes)), **options)


def extent(is_set):
    ys, xs = np.nonzero(is_set)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


OPS = [
    {"op": "flip"},
    {"op": "flip", "direction": "vertical"},
    {"op": "rotate", "degrees": [-180, 180]},
    {"op": "affine", "degrees": [-30, 30], "scale": [0.8, 1.2], "translate": [-0.2, 0.2]},
    {"op": "affine", "shear_degrees": [-20, 20]},
    {"op": "random_crop", "size_px": [80, 96], "padding_px": 12},
    {"op": "random_resized_crop", "size_px": [90, 110], "area": [0.6, 1]},
]
SIZES = [
    {},
    {"short_side_px": 70},
    *({"size_px": [88, 88], "fit": f} for f in ("crop", "pad", "stretch")),
]


@given(
    ops=st.lists(st.sampled_from(OPS), min_size=1, max_size=4),
    image=st.sampled_from([*SIZES, {"size_px": [140, 120]}]),
    orientation=st.integers(1, 8),
    instances=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_painted_rectangles_fill_their_boxes_after_any_chain(
    ops, image, orientation, instances, seed
):
    boxes = {"instances": instances, "orientation": "stored", "min_visible": 0.3}
    settings = recipe(seed=seed, image=image, boxes=boxes, augment={"copies": 1, "ops": ops})
    example = converted(painted(orientation), settings, objects=objects_of(*RECTANGLES))
    features = example.features | {"box_labels": list(map(int, example.measures.annotation_labels))}
    for copy in copies_of(features, "a", [(0, False), (1, False), (1, True)], "image", settings):
        picture = medium_of("image").decode(copy, settings)
        found = picture.objects
        for at, (channel, box) in enumerate(zip(found.labels, found.boxes, strict=True)):
            paint = picture.pixels[..., channel]
            # Each resampling blunts a sharp corner, and blurs an edge.
            assert np.allclose(extent(paint > 90), box, atol=2 + len(ops))
            if instances:
                assert (found.instances[at] & (paint > 90)).sum() > 0.85 * (paint > 160).sum()
                assert (found.instances[at] & (paint < 10)).sum() < 0.05 * (paint > 90).sum()


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_stated_size_tells_which_view_was_annotated(orientation):
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(painted(orientation)))))
    right = [extent(upright[..., channel]) for channel in range(3)]
    views = [objects_of(*right, size_px=upright.shape[:2]), objects_of(*right)]
    views += [objects_of(*RECTANGLES, size_px=(HEIGHT, WIDTH))] * (orientation > 4)
    for view in views:
        example = converted(painted(orientation), recipe(), objects=view)
        assert example.features["boxes"].reshape(-1, 4).tolist() == right
        is_told = view.size_px and orientation > 4
        assert (Remark.boxes_unturned in Remark(example.measures.remarks)) != bool(is_told)


def test_each_clipped_or_dropped_box_is_listed():
    boxes = [(-5, 2, 20, 200), (4, 4, 4, 9), (300, 1, 310, 5), (1, 1, 9, 9), (1, 1, 9, 9)]
    objects = Objects((*(Instance("cat", box) for box in boxes), Instance("dog", (1, 1, 9, 9))))
    example = converted(painted(), recipe(), objects=objects)
    assert example.features["boxes"].tolist() == [0, 2, 20, 96, *[1, 1, 9, 9] * 2]
    assert example.measures.annotation_labels == ("cat", "cat", "dog")
    assert example.measures.corrections == (
        "clipped: the cat box [-5, 2, 20, 200] (number 1) passes the picture of 128 x 96",
        "dropped: the cat box [4, 4, 4, 9] (number 2) is empty",
        "dropped: the cat box [300, 1, 310, 5] (number 3) lies outside the picture of 128 x 96",
        "dropped: the cat box [1, 1, 9, 9] (number 5) repeats an earlier one",
    )
    cropped = recipe(image={"size_px": [96, 40]})
    example = converted(painted(), cropped, objects=objects_of(*RECTANGLES))
    assert example.measures.annotation_labels == ("1", "2")
    assert "boxes.min_visible" in example.measures.corrections[0]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (
            objects_of((1, 1, 5, 5), size_px=(48, 64)),
            "picture of 64 x 48 pixels, and the image is 128",
        ),
        (objects_of((10, 10, 50, 50), is_relative=True), "from 0 to 1"),
        (objects_of((0.1, 0.1, 0.5, 0.5)), "should be in pixels"),
        (objects_of((1, 1, float("nan"), 5)), "no number"),
        (Objects((Instance("a", (1, 1, 5, 5), outline=Rle((96, 128), (5, 5))),)), "do not fill"),
        (Objects((Instance("a", (1, 1, 5, 5), outline=((0, 0, 1e9, 0, 5, 5),)),)), "far outside"),
    ],
)
def test_objects_that_cannot_be_of_this_picture_reject_it(objects, words):
    assert words in reason(painted(), recipe(boxes={"instances": True}), objects=objects)


def test_a_mirror_swaps_left_and_right_keypoints():
    settings = recipe(boxes={"keypoints": True, "keypoint_names": POINTS}, augment={"mirror": True})
    face = Instance("0", (8, 10, 48, 40), keypoints=(20, 30, 2, 30, 15, 1, 0, 0, 0))
    features = converted(painted(), settings, objects=Objects((face,))).features
    [copy] = copies_of(features | {"box_labels": [0]}, "a", [(0, True)], "image", settings)
    assert copy["keypoints"].tolist() == [108, 30, 2, 0, 0, 0, 98, 15, 1]


@pytest.mark.parametrize(
    ("names", "flip"),
    [
        (["L_Eye", "R_Eye", "root"], [1, 0, 2]),
        (["LShoulder", "Leg", "RShoulder"], [2, 1, 0]),
        (["wristLeft", "wristRight"], [1, 0]),
        (["0", "1"], None),
    ],
)
def test_names_tell_which_keypoints_change_places(names, flip):
    settings = recipe(boxes={"keypoints": True, "keypoint_names": names}, augment={"mirror": True})
    assert keypoint_flip(settings.boxes) == flip
    if flip is None:
        with pytest.raises(UsageError, match=r"boxes\.keypoint_flip"):
            check_for_kind(settings, "image")


def test_a_turned_box_is_fitted_to_its_polygon():
    settings = recipe(augment={"copies": 1, "ops": [{"op": "rotate", "degrees": 45}]})
    diamond = Instance("0", (44, 28, 84, 68), outline=((64, 28, 84, 48, 64, 68, 44, 48),))
    for instance, half_px in ((diamond, 10 * 2**0.5), (diamond._replace(outline=()), 20 * 2**0.5)):
        features = converted(painted(), settings, objects=Objects((instance,))).features
        [copy] = copies_of(features | {"box_labels": [0]}, "a", [(1, False)], "image", settings)
        assert np.allclose(copy["boxes"], np.add([64, 48] * 2, [-half_px] * 2 + [half_px] * 2))


def test_outlines_paint_an_ordinary_mask_with_the_smaller_on_top():
    settings = recipe(columns={"mask": "boxes"}, source={"classes": ["background", "1", "0"]})
    example = converted(painted(), settings, objects=objects_of((4, 4, 8, 8), (0, 0, 20, 10)))
    expected = np.zeros((HEIGHT, WIDTH))
    expected[:10, :20], expected[4:8, 4:8] = 1, 2
    assert np.array_equal(stored.decode_mask(example.features["mask"]), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_cocos_masks_equal_those_of_pycocotools(shared_data, tmp_path):
    [file] = (shared_data / "coco").rglob("instances*.json")
    coco = COCO(file)
    settings = {"boxes": {"instances": True}, "image": {"short_side_px": 0}}
    data = quick_build(shared_data / "coco", tmp_path / "out", settings)
    ids = {image["file_name"]: image["id"] for image in json.loads(file.read_text())["images"]}
    seen = 0
    for features in records_of(data):
        image_id = ids[features["source"][0].decode().rpartition("/")[2]]
        expected = [coco.annToMask(each) for each in coco.imgToAnns[image_id]]
        found = stored.decode_instances(features | {"instances": features["instances"][0]})
        assert np.array_equal(found, np.reshape(expected, found.shape))
        seen += len(found)
    assert seen == 470
    # The form of run lengths that COCO's own file does not use.
    speckles = np.asfortranarray(np.random.default_rng(0).random((HEIGHT, WIDTH)) < 0.02, np.uint8)
    rle = Rle((HEIGHT, WIDTH), coco_mask.encode(speckles)["counts"].decode())
    objects = Objects((Instance("0", (0, 0, WIDTH, HEIGHT), outline=rle),))
    example = converted(painted(), recipe(boxes={"instances": True}), objects=objects)
    assert np.array_equal(stored.decode_instances(example.features)[0], speckles)


def records_of(data):
    import tensorflow as tf

    files = tf.io.gfile.glob(f"{data.root}/*.tfrecord")
    return map(decode_example, tf.data.TFRecordDataset(files).as_numpy_iterator())
