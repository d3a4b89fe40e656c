"""`channels_first`, and normalising by numbers of the user's."""

import numpy as np
import pytest

from readers import OptionError
from tests.readers import samples
from tests.readers.annotated import EACH_FACE, read_in

IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@EACH_FACE
def test_imagenets_numbers_with_channels_first(face):
    data, options = samples.pictures(masks=True), {"image_size": (18, 31), "crop": "pad"}
    (raw,) = read_in(face, data, 12, **options)
    (made,) = read_in(face, data, 12, normalize="imagenet", channels_first=True, **options)
    expected = (raw["image"] / 255 - IMAGENET[0]) / IMAGENET[1]
    assert made["image"].dtype == np.float32 and made["image"].flags.c_contiguous
    np.testing.assert_allclose(made["image"], expected.transpose(0, 3, 1, 2), atol=1e-5)
    assert np.array_equal(made["mask"], raw["mask"])


def test_bytes_with_channels_first_and_numbers_as_arrays():
    data = samples.pictures()
    raw, planar, named, given = (
        next(data.batches("train", 12, image_size=20, **options))["image"]
        for options in (
            {},
            {"channels_first": True},
            {"normalize": "imagenet"},
            {"normalize": IMAGENET},
        )
    )
    assert planar.dtype == np.uint8 and np.array_equal(planar, raw.transpose(0, 3, 1, 2))
    assert np.array_equal(named, given)


@EACH_FACE
def test_stereo_clips_have_their_channels_first(face):
    options = {"features": ["audio", "log_mel"]}
    (last,) = read_in(face, samples.columns(), 12, **options)
    (first,) = read_in(face, samples.columns(), 12, channels_first=True, **options)
    assert np.array_equal(first["audio"], last["audio"].swapaxes(1, 2))
    assert np.array_equal(first["log_mel"], last["log_mel"])


@pytest.mark.parametrize(
    ("normalize", "message"),
    [("imagnet", "Did you mean 'imagenet'"), ((0.5, 0), "std above 0"), (0.5, r"\(mean, std\)")],
)
def test_wrong_numbers_are_refused(normalize, message):
    with pytest.raises(OptionError, match=message):
        samples.pictures().batches("train", 2, normalize=normalize)
