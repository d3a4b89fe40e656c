import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from beam_jobs.media.medium import medium_of
from beam_jobs.model import Input
from tests.beam_jobs.augment.trials import copies_of, recipe_with, speckle
from tests.beam_jobs.media.making import by_pillow, converted, reason

CUTS = [{"op": "flip"}, {"op": "random_crop", "size_px": [24, 30], "padding_px": 5}]
RESAMPLINGS = [{"op": "affine"}, {"op": "rotate"}, {"op": "random_resized_crop", "size_px": 36}]


def enlarged(pixels, factor):
    return pixels.repeat(factor, axis=0).repeat(factor, axis=1)


def augmented(image, pair, ops, seed=0, **sizes):
    recipe = recipe_with(*ops, columns={"pair": "pair"}, seed=seed, image=sizes)
    features = converted(
        by_pillow(image), recipe, pair=Input("pair", data=by_pillow(pair))
    ).features
    [copy] = copies_of(features, "a", [(1, False)], "image", recipe)
    picture = medium_of("image").decode(copy, recipe)
    return picture.pixels, picture.pair


@given(
    ops=st.lists(st.sampled_from(CUTS), min_size=1, max_size=3),
    factors=st.sampled_from([(1, 1), (1, 3), (2, 1)]),
    size_px=st.sampled_from([None, [36, 32]]),
    seed=st.integers(0, 99),
)
def test_cuts_keep_a_pair_aligned_to_the_pixel(ops, factors, size_px, seed):
    scene = speckle(36, 47)
    size_px = size_px and [side * factors[0] for side in size_px]
    image, pair = augmented(*(enlarged(scene, f) for f in factors), ops, seed, size_px=size_px)
    assert np.array_equal(enlarged(image, factors[1]), enlarged(pair, factors[0]))


@given(
    ops=st.lists(st.sampled_from(CUTS + RESAMPLINGS), min_size=1, max_size=3),
    seed=st.integers(0, 99),
)
def test_resampling_moves_a_larger_pair_alike(ops, seed):
    def ramps(factor):
        """A pixel's value tells where its centre was."""
        y, x = (np.mgrid[: 48 * factor, : 48 * factor] + 0.5) / factor * 5
        return np.rint(np.dstack([x, y, np.full_like(x, 255)])).astype(np.uint8)

    image, pair = augmented(ramps(1), ramps(4), ops, seed)
    blocks = pair.reshape(len(image), 4, -1, 4, 3)
    is_inside = (image[..., 2] == 255) & (blocks[..., 2].min(axis=(1, 3)) == 255)
    # A tenth of the image's pixel.
    assert np.abs((blocks.mean(axis=(1, 3)) - image)[is_inside].mean(axis=0)).max() < 0.5


def test_a_pair_gets_no_noise_or_colour_change():
    ops = [{"op": name, "p": 1} for name in ("noise", "color_jitter", "blur", "jpeg", "cutout")]
    image, pair = augmented(speckle(), speckle(), ops)
    assert np.array_equal(pair, speckle())
    assert not np.array_equal(image, speckle())


def test_any_other_mismatch_rejects_the_row():
    recipe = recipe_with({"op": "flip"}, columns={"pair": "pair"})
    for data, words in (
        (by_pillow(speckle(72, 96)), "96 x 72 pixels, and the image is 64"),
        (b"text", "not an"),
    ):
        assert words in reason(by_pillow(speckle()), recipe, pair=Input("b.png", data=data))
