"""An operation is one class and one line in the table, and its map says where points go."""

from typing import Annotated

import numpy as np
import pytest

from beam_jobs import UsageError
from readers.ops.clip import Clip
from readers.ops.maps import Crop
from readers.ops.op import Op
from readers.ops.picture import Picture
from readers.ops.table import OPS
from readers.validation import between
from tests.beam_jobs.augment.trials import on_audio, on_picture, speckle


class Trim(Op):
    margin_px: Annotated[int, between(1, 9)] = 1

    def __call__(self, picture, rng):
        height, width = (side - 2 * self.margin_px for side in picture.pixels.shape[:2])
        return picture.moved(Crop((self.margin_px, self.margin_px, height, width)))


def test_a_new_operation_is_checked_and_moves_the_mask(monkeypatch):
    monkeypatch.setitem(OPS["image"], "trim", Trim)
    pixels = speckle()
    result = on_picture(pixels, {"op": "trim", "margin_px": 3}, mask=pixels[..., 0])
    assert np.array_equal(result.pixels, pixels[3:-3, 3:-3])
    assert np.array_equal(result.mask, pixels[3:-3, 3:-3, 0])
    with pytest.raises(UsageError, match="margin_px of trim must be from 1 to 9"):
        on_picture(pixels, {"op": "trim", "margin_px": 10})


@pytest.fixture
def maps(monkeypatch):
    """The maps that operations apply, in order."""
    drawn = []
    for kind in (Picture, Clip):

        def moved(self, by, *more, original=kind.moved):
            drawn.append(by)
            return original(self, by, *more)

        monkeypatch.setattr(kind, "moved", moved)
    return drawn


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "op",
    [
        {"op": "flip"},
        {"op": "flip", "direction": "vertical"},
        {"op": "rotate", "degrees": [-180, 180]},
        {"op": "affine"},
        {"op": "random_crop", "size_px": [70, 90], "padding_px": 4},
        {"op": "random_resized_crop", "size_px": [120, 100], "area": [0.8, 1]},
    ],
)
def test_a_point_goes_where_its_pixels_go(maps, op, seed):
    pixels = np.zeros((80, 100, 1), np.uint8)
    pixels[32:38, 54:60] = 255
    weights = on_picture(pixels, op, seed=seed).pixels[..., 0]
    ys, xs = np.indices(weights.shape) + 0.5
    centre = np.average(xs, weights=weights), np.average(ys, weights=weights)
    (drawn,) = maps
    np.testing.assert_allclose(drawn.points(np.array([57.0, 35.0])), centre, atol=0.1)


@pytest.mark.parametrize("op", [{"op": "shift"}, {"op": "speed", "rate": [0.5, 2]}])
def test_a_moment_goes_where_its_samples_go(maps, op):
    samples = np.zeros((8000, 1), np.float32)
    samples[3000] = 1
    moved = on_audio(samples, op)
    assert abs(maps[0].points(3000) - moved.argmax()) <= 1
