import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from readers.ops.picture import Picture
from readers.ops.rand_augment import CHANGES
from tests.beam_jobs.augment.trials import on_pixels, speckle

AT_HALF_STRENGTH = {
    "identity": lambda image: image,
    "brightness": lambda image: ImageEnhance.Brightness(image).enhance(1.45),
    "contrast": lambda image: ImageEnhance.Contrast(image).enhance(1.45),
    "saturation": lambda image: ImageEnhance.Color(image).enhance(1.45),
    "sharpness": lambda image: ImageEnhance.Sharpness(image).enhance(1.45),
    "posterize": lambda image: ImageOps.posterize(image, 6),
    "solarize": lambda image: ImageOps.solarize(image, 128),
    "auto_contrast": ImageOps.autocontrast,
    "equalize": ImageOps.equalize,
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", AT_HALF_STRENGTH)
def test_changes_of_color_agree_with_pillow_and_leave_the_mask(name, channels):
    pixels, mask = speckle(256, 256, channels) // 2 + 50, speckle(256, 256)[..., 0]
    result = CHANGES[name](Picture(pixels, mask, 255), 0.5, None)
    expected = np.asarray(AT_HALF_STRENGTH[name](Image.fromarray(pixels.squeeze())))
    assert abs(result.pixels.squeeze() - expected.astype(int))[1:-1, 1:-1].max() <= 2
    assert np.array_equal(result.mask, mask)


@pytest.mark.parametrize("name", sorted(CHANGES.keys() - AT_HALF_STRENGTH.keys()))
def test_changes_of_geometry_move_the_mask(name):
    mask = np.zeros((60, 60), np.uint8)
    mask[5:20, 10:25] = 1
    result = CHANGES[name](Picture(mask[..., None] * 255, mask, 9), 0.8, None)
    assert (result.mask[mask == 1] != 1).mean() > 0.1
    assert (result.mask[result.pixels[..., 0] > 200] == 1).all()
    assert (result.mask[result.pixels[..., 0] < 50] != 1).all()


def test_a_greater_magnitude_or_count_changes_more():
    pixels = np.repeat(np.arange(256, dtype=np.uint8), 48).reshape(64, 64, 3)

    def change(**parameters):
        op = {"op": "rand_augment", **parameters}
        results = [on_pixels(pixels, op, seed=seed) for seed in range(60)]
        return abs(np.array(results, int) - pixels).mean()

    assert change(count=0) == 0
    assert change(magnitude=0) < 1 < change() < change(magnitude=25) / 2
    assert change() < change(count=5) / 1.5
