import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.beam_jobs.augment.trials import on_picture, on_pixels, speckle

IGNORE = 255


def coordinates(height, width):
    """Red is x and green is y, so a pixel tells where it came from. Blue is full."""
    y, x = np.indices((height, width))
    return np.dstack([x, y, np.full_like(x, 255)]).astype(np.uint8)


def where_a_dot_goes(op, x, y):
    """In pixels from the centre, with y downwards."""
    pixels = np.zeros((101, 201, 1), np.uint8)
    pixels[49 + y : 52 + y, 99 + x : 102 + x] = 255
    weights = on_pixels(pixels, op)[..., 0]
    rows, columns = np.indices(weights.shape)
    return np.average(columns, weights=weights) - 100, np.average(rows, weights=weights) - 50


def test_random_crop_cuts_exact_pixels_at_every_possible_place():
    pixels = coordinates(12, 23)
    corners = set()
    for seed in range(120):
        crop = on_pixels(pixels, {"op": "random_crop", "size_px": [10, 20]}, seed=seed)
        left, top = crop[0, 0, :2].tolist()
        assert np.array_equal(crop, pixels[top : top + 10, left : left + 20])
        corners.add((top, left))
    assert corners == {(top, left) for top in range(3) for left in range(4)}


def test_a_small_image_is_enlarged_to_cover_the_crop_without_distortion():
    crop = on_pixels(coordinates(50, 200), {"op": "random_crop", "size_px": 100})
    assert crop.shape == (100, 100, 3)
    assert np.ptp(crop[..., 0]) == np.ptp(crop[..., 1]) == 49
    assert crop[..., 2].min() == 255


@pytest.mark.parametrize("name", ["random_crop", "random_resized_crop"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 60000), (60000, 1)])
def test_crops_take_the_thinnest_images(name, shape):
    assert on_pixels(speckle(*shape), {"op": name}).shape == (224, 224, 3)


def test_padding_lets_a_crop_leave_the_image():
    op = {"op": "random_crop", "size_px": 8, "padding_px": 2}
    crops = [on_pixels(coordinates(8, 8), op, seed=seed) for seed in range(100)]
    assert {int((crop[..., 2] == 255).sum()) for crop in crops} == {36, 42, 48, 49, 56, 64}


def test_random_resized_crop_takes_the_area_and_shape_asked_for():
    op = {"op": "random_resized_crop", "size_px": [120, 130], "area": 0.25, "aspect_ratio": 2}
    crop = on_pixels(coordinates(160, 200), op)
    assert crop.shape == (120, 130, 3)
    assert (np.ptp(crop[..., 1]) + 1, np.ptp(crop[..., 0]) + 1) == (63, 126)


def test_shrinking_does_not_alias():
    stripes = np.zeros((300, 300, 1), np.uint8)
    stripes[:, ::2] = 255
    op = {"op": "random_resized_crop", "size_px": 31, "area": 1, "aspect_ratio": 1}
    assert abs(on_pixels(stripes, op) - 127.5).max() < 15


def test_flips():
    assert np.array_equal(on_pixels(speckle(), {"op": "flip"}), speckle()[:, ::-1])
    vertical = {"op": "flip", "direction": "vertical"}
    assert np.array_equal(on_pixels(speckle(), vertical), speckle()[::-1])


def test_rotate_turns_anticlockwise_about_the_centre():
    square = speckle(40, 40)
    assert np.array_equal(on_pixels(square, {"op": "rotate", "degrees": 90}), np.rot90(square))
    ours = on_pixels(speckle(), {"op": "rotate", "degrees": 20}).astype(int)
    pillows = np.asarray(Image.fromarray(speckle()).rotate(20, Image.Resampling.BILINEAR))
    assert abs(ours - pillows)[14:-14, 14:-14].max() <= 8


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"scale": 1.5}, (30, 15)),
        ({"translate": 0.1}, (40.1, 20.1)),
        ({"shear_degrees": 45}, (30, 10)),
        ({"degrees": 90}, (10, -20)),
        ({"shear_degrees": 45, "scale": 0.5, "degrees": 90, "translate": -0.1}, (-15.1, -25.1)),
    ],
)
def test_affine_applies_only_what_is_named(parameters, expected):
    moved = where_a_dot_goes({"op": "affine", **parameters}, x=20, y=10)
    assert moved == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(("dtype", "ignore_index"), [(np.uint8, 255), (np.uint16, 65535)])
def test_what_rotation_uncovers_is_black_and_ignored(dtype, ignore_index):
    white, mask = np.full((40, 40, 3), 255, np.uint8), np.full((40, 40), 7, dtype)
    op = {"op": "rotate", "degrees": 45}
    result = on_picture(white, op, mask=mask, ignore_index=ignore_index)
    assert result.mask.dtype == dtype
    assert set(result.mask[result.pixels[..., 0] == 0].tolist()) == {ignore_index}
    assert set(result.mask[result.pixels[..., 0] == 255].tolist()) == {7}


def test_with_no_ignore_index_the_image_is_reflected_and_no_label_is_invented():
    white, mask = np.full((40, 40, 3), 255, np.uint8), np.full((40, 40), 7, np.uint8)
    result = on_picture(white, {"op": "rotate", "degrees": 45}, mask=mask)
    assert (result.pixels.min(), np.unique(result.mask).tolist()) == (255, [7])


def test_fill_reflect_leaves_no_black():
    white = np.full((40, 40, 3), 255, np.uint8)
    assert on_pixels(white, {"op": "rotate", "degrees": 45, "fill": "reflect"}).min() == 255


GEOMETRY = st.sampled_from(
    [
        {"op": "random_crop", "size_px": [90, 110]},
        {"op": "random_crop", "size_px": 150},
        {"op": "random_crop", "size_px": 100, "padding_px": 10},
        {"op": "random_resized_crop", "size_px": [120, 100], "area": [0.6, 1]},
        {"op": "flip"},
        {"op": "flip", "direction": "vertical"},
        {"op": "rotate", "degrees": [-180, 180]},
        {"op": "affine"},
    ]
)


@given(
    ops=st.lists(GEOMETRY, min_size=1, max_size=5),
    ignore_index=st.sampled_from([IGNORE, None]),
    seed=st.integers(0, 1000),
)
def test_a_mask_stays_aligned_after_any_chain_of_geometry(ops, ignore_index, seed):
    mask = np.kron(np.random.default_rng(0).integers(0, 3, (5, 6)), np.ones((24, 24), int))
    pixels = (np.eye(3) * 255).astype(np.uint8)[mask]
    result = on_picture(
        pixels, *ops, mask=mask.astype(np.uint8) * 10, ignore_index=ignore_index, seed=seed
    )
    assert set(np.unique(result.mask).tolist()) <= {0, 10, 20, ignore_index}
    # A pixel of pure colour is wholly of one class; only a blend may go either way.
    pure, black = result.pixels.max(axis=2) >= 250, result.pixels.max(axis=2) == 0
    assert pure.mean() > 0.3
    assert (result.mask[pure] != result.pixels.argmax(axis=2)[pure] * 10).mean() < 0.001
    assert (result.mask[black] == IGNORE).all()


@pytest.mark.parametrize(
    "op",
    [
        {"op": "random_resized_crop", "size_px": 37, "area": 1, "aspect_ratio": 1},
        {"op": "random_resized_crop", "size_px": 331, "area": 1, "aspect_ratio": 1},
        {"op": "affine", "degrees": 13, "scale": 1.7},
    ],
)
def test_a_mask_is_not_offset_by_half_a_pixel(op):
    pixels = coordinates(200, 200)
    result = on_picture(pixels, op, mask=pixels[..., 0].copy())
    assert abs((result.mask.astype(int) - result.pixels[..., 0]).mean()) < 0.2
