import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from beam_jobs.errors import BuildError
from beam_jobs.recipe import Recipe
from tests.beam_jobs.media.making import by_pillow, converted, opened, reason, scene

IDS = scene(seed=3)[..., 0] // 64
COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [224, 224, 192]], np.uint8)
COLOUR_IDS = {"#000000": 0, "#800000": 1, "#008000": 2, "#E0E0C0": 3}
PHOTO = by_pillow(scene())


def recipe(**sections):
    return Recipe(columns={"mask": "{stem}.png"}, **sections)


def paletted(ids):
    image = Image.fromarray(ids)
    image.putpalette(COLOURS.tobytes())
    return image


@pytest.fixture
def run(tmp_path):
    def run(file, photo=PHOTO, expect=converted, **sections):
        (tmp_path / "mask").write_bytes(file)
        found = expect(photo, recipe(**sections), mask_path=str(tmp_path / "mask"))
        return found if expect is reason else opened(found.features["mask"])

    return run


def test_camvid_masks_hold_only_their_own_values_and_equal_them_at_full_size(shared_data):
    for path in sorted((shared_data / "camvid" / "masks").iterdir()):
        photo, original = path.parents[1] / "images" / path.name, opened(path.read_bytes())
        full = converted(photo, recipe(image={"short_side_px": 0}), mask_path=str(path))
        assert np.array_equal(opened(full.features["mask"]), original)
        small = converted(photo, recipe(), mask_path=str(path))
        mask = opened(small.features["mask"])
        assert mask.shape == (256, 341) and set(mask.flat) <= set(np.unique(original))
        assert np.mean(mask == np.asarray(Image.open(path).resize((341, 256), 0))) > 0.995
        ids, pixels = np.unique(mask, return_counts=True)
        assert (small.measures.mask_ids, small.measures.mask_pixels) == (tuple(ids), tuple(pixels))
        assert small.measures.mask_hash == full.measures.mask_hash != 0


def test_every_way_to_save_ids_gives_the_ids(run):
    for mask in (
        *(by_pillow(IDS, name) for name in ("PNG", "TIFF", "BMP", "PPM")),
        *(by_pillow(paletted(IDS), name) for name in ("PNG", "TIFF", "BMP", "GIF")),
        *(by_pillow(IDS.astype(np.uint16), name) for name in ("PNG", "TIFF", "PPM")),
        *(by_pillow(IDS.astype(dtype), "TIFF") for dtype in (np.int32, np.float32)),
        by_pillow(paletted(IDS), transparency=0),
        by_pillow(np.dstack([IDS] * 3)),
        by_pillow(IDS, "WEBP", lossless=True),
        cv2.imencode(".png", np.dstack([IDS] * 3).astype(np.uint16))[1].tobytes(),
        b"P5 64 48 3\n" + IDS.tobytes(),
    ):
        assert np.array_equal(run(mask), IDS), mask[:30]


def test_colours_are_mapped_in_rgb_and_in_palettes(run):
    rgba = np.dstack([COLOURS[IDS], np.full_like(IDS, 255)])
    for mask in (
        by_pillow(COLOURS[IDS]),
        by_pillow(rgba),
        by_pillow(paletted(3 - IDS)),
    ):
        expected = 3 - IDS if mask[25] == 3 else IDS
        assert np.array_equal(run(mask, mask={"values": COLOUR_IDS}), expected)
    assert "#800000" in run(by_pillow(COLOURS[IDS]), expect=reason)


def test_255_must_be_explained(run):
    binary = IDS > 1
    mask = by_pillow(binary.astype(np.uint8) * 255)
    with pytest.raises(BuildError, match=r"mask\.ignore_index = 255"):
        run(mask)
    assert np.array_equal(run(mask, mask={"ignore_index": 255}), binary * 255)
    for file in (mask, by_pillow(binary)):
        assert np.array_equal(run(file, mask={"values": {"0": 0, "255": 1}}), binary)
    assert np.array_equal(run(by_pillow(binary)), binary)


def test_ids_above_255_are_stored_in_16_bits(run):
    deep = IDS.astype(np.uint16) * 100
    classes = {"classes": [str(number) for number in range(301)]}
    assert np.array_equal(run(by_pillow(deep), source=classes), deep)
    assert run(by_pillow(IDS), source=classes).dtype == np.uint16
    assert "unknown value 300" in run(by_pillow(deep), expect=reason)


def test_faults_are_named(run, tmp_path):
    assert "63 x 48" in run(by_pillow(IDS[:, 1:]), expect=reason)
    assert "unknown value 2, 3" in run(
        by_pillow(IDS), expect=reason, source={"classes": ["a", "b"]}
    )
    assert "unknown value 1" in run(by_pillow(IDS), expect=reason, mask={"values": {"0": 0}})
    assert "cut short" in run(by_pillow(IDS)[:-30], expect=reason)
    assert "lossy" in run(by_pillow(IDS, "JPEG"), expect=reason)
    assert "gone.png: missing" in reason(PHOTO, recipe(), mask_path=str(tmp_path / "gone.png"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_turns_with_its_image(run, orientation):
    tagged = by_pillow(IDS, "PNG", orientation)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(tagged))))
    masks = [tagged, by_pillow(IDS, "TIFF", orientation), by_pillow(IDS)]
    masks += [by_pillow(upright)] * (orientation > 4)
    for photo_format in ("JPEG", "TIFF"):
        photo = by_pillow(scene(), photo_format, orientation)
        assert all(np.array_equal(run(mask, photo), upright) for mask in masks)


@pytest.mark.parametrize("size", [(31, 31), (101, 60), (20, 90)])
@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_a_mask_lies_on_its_image_after_any_fit(fit, size, tmp_path):
    ids = np.kron(np.arange(12, dtype=np.uint8).reshape(3, 4), np.ones((15, 17), np.uint8))
    (tmp_path / "mask").write_bytes(by_pillow(ids))
    fitting = recipe(image={"size_px": size, "fit": fit}, mask={"ignore_index": 99})
    example = converted(
        by_pillow(ids * 20 + 20, "PNG", 6), fitting, mask_path=str(tmp_path / "mask")
    )
    pixels, mask = opened(example.features["image"])[..., 0], opened(example.features["mask"])
    assert mask.shape == size and np.array_equal(mask == 99, pixels == 0)
    assert np.all(np.abs(pixels - (mask * 20.0 + 20))[mask != 99] <= 50)
    assert np.mean((pixels == mask * 20 + 20)[mask != 99]) > 0.6


@pytest.mark.parametrize("file_format", ["PNG", "GIF"])
@pytest.mark.parametrize("white_rows", [0, 5, len(IDS)])
def test_a_grey_mask_saved_as_a_palette_is_read_by_its_greys(run, file_format, white_rows):
    white = np.zeros_like(IDS)
    white[:white_rows] = 1
    image = Image.fromarray(1 - white)
    image.putpalette([255, 255, 255, 0, 0, 0])
    file = by_pillow(image, file_format)
    assert np.array_equal(run(file, mask={"values": {"0": 0, "255": 1}}), white)
    by_index = run(by_pillow(image), mask={"values": {"0": 7, "1": 9}})
    assert np.array_equal(by_index, np.where(white, 7, 9))
