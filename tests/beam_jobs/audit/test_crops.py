import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from beam_jobs.audit.crops import find_crops, thumbnail
from beam_jobs.audit.neighbours import Neighbours
from tests.auditing import scene


def are_paired(*pictures):
    thumbnails = np.stack([thumbnail(np.asarray(picture.convert("L"))) for picture in pictures])
    return len(find_crops(thumbnails, Neighbours(np.array([[1], [0]]), np.ones((2, 1))))[0]) == 1


@pytest.mark.parametrize("box", [(0, 0, 112, 112), (48, 48, 160, 160), (13, 0, 141, 160)])
@pytest.mark.parametrize("edit", [ImageOps.mirror, ImageOps.equalize])
def test_a_crop_is_paired_with_its_original_alone(box, edit):
    crop = edit(scene(0).crop(box))
    assert are_paired(scene(0), crop) and are_paired(crop, scene(0))
    assert not any(are_paired(scene(seed), crop) for seed in range(1, 6))


def test_plain_shapes_are_not_paired():
    rings = [Image.new("L", (160, 160)) for _ in range(2)]
    for ring, radius in zip(rings, (30, 38), strict=True):
        ImageDraw.Draw(ring).circle((80, 80), radius, 255)
    assert not are_paired(*rings)
