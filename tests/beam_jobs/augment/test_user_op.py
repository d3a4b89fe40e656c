import random
import re
import sys

import numpy as np
import pytest

from beam_jobs.augment.op_list import check_ops, ops_fingerprint
from beam_jobs.errors import BuildError, UsageError
from tests.beam_jobs.augment.trials import (
    copies_of_audio,
    copies_of_image,
    pcm,
    recipe_with,
    speckle,
    tone,
)
from tests.beam_jobs.media.making import opened

MASKED = {"columns": {"mask": "{stem}.png"}}
MASK = speckle()[..., 0] // 64


@pytest.fixture
def user_op(tmp_path, monkeypatch):
    """Writes a module in the current folder, and gives the table that names its function."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(parameters, body):
        code = f"import random\nimport numpy as np\ndef change({parameters}):\n    {body}\n"
        (tmp_path / "my_ops.py").write_text(code)
        return {"op": "my_ops:change"}

    yield write
    sys.modules.pop("my_ops", None)


def test_an_audio_function_gets_its_parameters_and_the_rate(user_op):
    op = user_op("x, rng, sample_rate_hz, seconds", "return x[: int(sample_rate_hz * seconds), 0]")
    (copy,) = copies_of_audio(tone(), recipe_with(op | {"seconds": 0.25, "p": 1}), [1])
    assert pcm(copy) == pytest.approx(tone()[:4000, 0], abs=1e-4)
    fixed = recipe_with(op | {"seconds": 0.25}, audio={"duration_s": 1})
    assert len(pcm(copies_of_audio(tone(), fixed, [1])[0])) == 16000


def test_writing_in_place_does_not_reach_the_next_copy(user_op):
    op = user_op("pixels, rng", "pixels //= 2; return pixels")
    for copy in copies_of_image(speckle(), recipe_with(op, **MASKED), [1, 2], MASK):
        assert np.array_equal(opened(copy["image"]), speckle() // 2)
        assert np.array_equal(opened(copy["mask"]), MASK)


def test_changing_a_parameter_does_not_reach_the_next_copy(user_op):
    op = user_op("x, rng, gains", "gains.reverse(); return x * gains[0]")
    for copy in copies_of_audio(tone(), recipe_with(op | {"gains": [1, 0.5]}), [1, 2]):
        assert pcm(copy) == pytest.approx(tone()[:, 0] / 2, abs=1e-4)


def test_a_function_can_move_the_mask(user_op):
    op = user_op("pixels, rng, mask", "return np.rot90(pixels), np.rot90(mask)")
    (copy,) = copies_of_image(speckle(), recipe_with(op, **MASKED), [1], MASK)
    assert np.array_equal(opened(copy["image"]), np.rot90(speckle()))
    assert np.array_equal(opened(copy["mask"]), np.rot90(MASK))


def test_wide_integers_are_clipped(user_op):
    op = user_op("pixels, rng", "return pixels.astype(int) * 2 - 100")
    (copy,) = copies_of_image(speckle(), recipe_with(op), [1])
    assert np.array_equal(opened(copy["image"]), np.clip(speckle().astype(int) * 2 - 100, 0, 255))


def test_the_global_generators_repeat_and_are_left_as_they_were(user_op):
    recipe = recipe_with(user_op("x, rng", "return x * random.random() * np.random.rand()"))
    before = random.getstate(), np.random.get_state()[1].tolist()
    first, second = copies_of_audio(tone(), recipe, [1, 2])
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    random.random(), np.random.rand()
    assert copies_of_audio(tone(), recipe, [2]) == [second] != [first]


@pytest.mark.parametrize(
    ("parameters", "given", "words"),
    [
        ("samples", {}, "cannot be called with (samples, rng)"),
        ("samples, rng, depth", {}, "missing a required argument: 'depth'"),
        ("samples, rng", {"depth": 1}, "unexpected keyword argument 'depth'"),
        ("samples, rng", {"p": 2}, "from 0 to 1"),
        ("samples, rng", {"op": "my_ops:chnage"}, "has no function chnage"),
        ("samples, rng", {"op": "absent:change"}, "cannot import absent"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_before_the_job(
    user_op, parameters, given, words
):
    with pytest.raises(UsageError, match=re.escape(words)):
        check_ops(recipe_with(user_op(parameters, "return samples") | given), "audio")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("pass", "returned None"),
        ("return x.T", "float32 of shape [1, 16000]"),
        ("return x[:0]", "shape [0, 1]"),
        ("return (x * 32767).astype('int16')", "Return floats from -1 to 1"),
        ("return x + np.nan", "NaN"),
        ("return 1 / 0", "my_ops.py, line 4 (ZeroDivisionError"),
        ("raise SystemExit('no')", "my_ops.py, line 4 (SystemExit: no"),
    ],
)
def test_bad_audio_names_the_example_the_op_and_the_cause(user_op, body, words):
    with pytest.raises(BuildError, match=rf"^dog/1\.wav: .*my_ops:change.*{re.escape(words)}"):
        copies_of_audio(tone(), recipe_with(user_op("x, rng", body)), [1], "dog/1.wav")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return x / 255", "Return integers from 0 to 255"),
        ("return x[..., 0]", "[height, width, 3]"),
        ("return x[1:]", "return (pixels, mask)"),
        ("return x, mask + 1", "put the value 4 into a mask"),
        ("return x[1:], mask[1:]", "not image.size_px"),
    ],
)
def test_a_bad_image_is_never_stored(user_op, body, words):
    recipe = recipe_with(user_op("x, rng, mask", body), image={"size_px": [48, 64]}, **MASKED)
    with pytest.raises(BuildError, match=re.escape(words)):
        copies_of_image(speckle(), recipe, [1], MASK)


def test_the_fingerprint_follows_the_module(user_op):
    recipe = recipe_with(user_op("x, rng", "return x"))
    first = ops_fingerprint(recipe)
    assert ops_fingerprint(recipe) == first
    user_op("x, rng", "return -x")
    assert ops_fingerprint(recipe) != first
