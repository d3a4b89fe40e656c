import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import ndimage, stats

from tests.beam_jobs.augment.trials import on_picture, on_pixels, speckle


def distance(ours, theirs):
    return abs(ours.astype(int) - np.asarray(theirs).reshape(ours.shape)).max()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("factor", [0, 0.6, 1.8])
@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_color_jitter_agrees_with_pillow_and_never_wraps(name, enhancer, factor, channels):
    pixels = speckle(channels=channels)
    expected = enhancer(Image.fromarray(pixels.squeeze())).enhance(factor)
    assert distance(on_pixels(pixels, {"op": "color_jitter", name: factor}), expected) <= 1


def test_the_factors_of_color_jitter_combine():
    pixels = speckle() // 2 + 40
    image = ImageEnhance.Brightness(Image.fromarray(pixels)).enhance(1.2)
    image = ImageEnhance.Color(ImageEnhance.Contrast(image).enhance(0.7)).enhance(1.3)
    op = {"op": "color_jitter", "brightness": 1.2, "contrast": 0.7, "saturation": 1.3}
    assert distance(on_pixels(pixels, op), image) <= 3


def test_a_third_of_a_turn_of_hue_makes_red_green():
    result = on_pixels(speckle(), {"op": "color_jitter", "hue_degrees": 120})
    assert np.array_equal(result, np.roll(speckle(), 1, axis=2))


def test_grayscale_keeps_three_channels_of_luma():
    expected = Image.fromarray(speckle()).convert("L").convert("RGB")
    assert distance(on_pixels(speckle(), {"op": "grayscale"}), expected) <= 1


@pytest.mark.parametrize("sigma_px", [0, 0.8, 2.5])
def test_blur_is_gaussian(sigma_px):
    sigmas = (sigma_px, sigma_px, 0)
    expected = ndimage.gaussian_filter(speckle().astype(float), sigmas, mode="mirror")
    assert distance(on_pixels(speckle(), {"op": "blur", "sigma_px": sigma_px}), expected) < 2


def test_noise_is_normal_and_independent_at_its_deviation():
    grey = np.full((201, 201, 3), 128, np.uint8)
    noise = on_pixels(grey, {"op": "noise", "sigma_levels": 10}).ravel() - 128.0
    assert (noise.mean(), noise.std()) == pytest.approx((0, 10), abs=0.1)
    assert stats.kurtosis(noise) == pytest.approx(0, abs=0.06)
    assert abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.01


def test_noise_does_not_wrap_at_black_or_white():
    op = {"op": "noise", "sigma_levels": 10}
    assert on_pixels(np.zeros((50, 50, 1), np.uint8), op).max() < 50
    assert on_pixels(np.full((50, 50, 1), 255, np.uint8), op).min() > 205


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("quality", [10, 75])
def test_jpeg_leaves_the_marks_of_its_quality(quality, channels):
    pixels, file = speckle(channels=channels), io.BytesIO()
    Image.fromarray(pixels.squeeze()).save(file, "JPEG", quality=quality)
    assert distance(on_pixels(pixels, {"op": "jpeg", "quality": quality}), Image.open(file)) <= 2


def test_cutout_fills_a_box_of_its_area():
    white = np.full((40, 60, 3), 255, np.uint8)
    result = on_pixels(white, {"op": "cutout", "area": 0.25, "level": 9})
    rows, columns = np.nonzero((result == 9).all(axis=2))
    assert (len(rows), np.ptp(rows) + 1, np.ptp(columns) + 1) == (600, 20, 30)
    assert (result == 255).sum() == 1800 * 3


@pytest.mark.parametrize("name", ["color_jitter", "grayscale", "blur", "noise", "jpeg", "cutout"])
def test_color_never_touches_the_mask(name):
    mask = speckle(seed=2)[..., 0]
    result = on_picture(speckle(), {"op": name}, mask=mask, ignore_index=255)
    assert not np.array_equal(result.pixels, speckle())
    assert np.array_equal(result.mask, mask)
