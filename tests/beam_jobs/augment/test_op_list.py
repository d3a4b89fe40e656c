import re
import subprocess
import sys

import pytest

from beam_jobs.augment.op_list import check_ops
from beam_jobs.errors import UsageError
from tests.beam_jobs.augment.trials import recipe_with
from tests.files import ROOT


@pytest.mark.parametrize("known", [True, False], ids=["kind known", "kind unknown"])
@pytest.mark.parametrize(
    ("kind", "op", "words"),
    [
        ("audio", {"db": 3}, "must name its operation"),
        ("audio", {"op": "gian"}, 'no operation "gian". Did you mean gain?'),
        ("audio", {"op": "gain", "max_gain_db": 3}, "no parameter max_gain_db. Did you mean db?"),
        ("audio", {"op": "noise", "snr": 3}, "Did you mean snr_db?"),
        ("audio", {"op": "gain", "db": "loud"}, "db of gain must be a number or a list of 2"),
        ("audio", {"op": "gain", "db": [1, 2, 3]}, "db of gain must be a number or a list of 2"),
        ("audio", {"op": "gain", "db": float("nan")}, "db of gain must be a number"),
        ("audio", {"op": "gain", "db": [6, -6]}, "Swap the two"),
        ("audio", {"op": "gain", "p": 50}, "p of gain must be from 0 to 1, not 50"),
        ("audio", {"op": "speed", "rate": [0, 2]}, "from 0.25 to 4"),
        ("audio", {"op": "shift", "ms": 1, "fraction": 0.1}, "both ms and fraction"),
        ("audio", {"op": "noise", "color": "pnik"}, "Did you mean pink?"),
        ("audio", {"op": "background"}, "needs a folder"),
        ("audio", {"op": "reverb", "folder": ".", "rt60_s": 1}, "both folder and rt60_s"),
        ("audio", {"op": "filter", "cutoff_hz": [100, 8000]}, "below 8000 Hz"),
        ("audio", {"op": "filter", "low_hz": 100}, 'type "low_pass" takes cutoff_hz'),
        ("audio", {"op": "filter", "type": "band_pass", "low_hz": 5000}, "can leave no band"),
        ("audio", {"op": "spec_augment"}, "Add log_mel"),
        ("image", {"op": "noise", "sigma_levels": -1}, "from 0 to 255"),
        ("image", {"op": "random_crop", "size": 224}, "Did you mean size_px?"),
        ("image", {"op": "random_crop", "size_px": [0, 5]}, "from 1 to 16,384"),
        ("image", {"op": "jpeg", "quality": 0.5}, "a whole number"),
    ],
)
def test_a_mistake_names_its_key_and_cause(kind, op, words, known):
    with pytest.raises(UsageError, match=re.escape(words)) as caught:
        check_ops(recipe_with({"op": "noise"}, op), kind if known else None)
    assert "augment.ops[1]" in str(caught.value)


def test_an_op_of_the_other_kind_is_refused():
    with pytest.raises(UsageError, match="flip is for images, but this dataset holds audio"):
        check_ops(recipe_with({"op": "flip"}), "audio")
    with pytest.raises(UsageError, match="flip is for images, but the other operations are for"):
        check_ops(recipe_with({"op": "gain"}, {"op": "flip"}), None)


def test_noise_waits_for_the_kind():
    recipe = recipe_with({"op": "noise", "sigma_levels": 3})
    assert check_ops(recipe, None) == check_ops(recipe, "image") == []
    with pytest.raises(UsageError, match="no parameter sigma_levels"):
        check_ops(recipe, "audio")


def test_black_borders_need_a_mask_value():
    op, columns = {"op": "rotate", "fill": "black"}, {"mask": "{stem}.png"}
    with pytest.raises(UsageError, match=r"Set mask\.ignore_index"):
        check_ops(recipe_with(op, columns=columns), "image")
    assert check_ops(recipe_with(op, columns=columns, mask={"ignore_index": 255}), "image") == []


@pytest.mark.parametrize(
    ("op", "image", "words"),
    [
        ({"op": "random_crop", "size_px": 32}, {"size_px": [32, 32]}, "no room to move"),
        ({"op": "random_resized_crop", "size_px": 384}, {}, "Raise image.short_side_px"),
        ({"op": "color_jitter", "contrast": 0.2}, {}, "contrast = [0.8, 1.2]"),
        ({"op": "color_jitter", "hue_degrees": 5}, {"channels": 1}, "no saturation or hue"),
        ({"op": "grayscale"}, {"channels": 1}, "changes nothing"),
    ],
)
def test_what_looks_unintended_is_a_warning(op, image, words):
    (notice,) = check_ops(recipe_with(op, image=image), "image")
    assert notice.level == "warning"
    assert words in notice.message


def test_checking_loads_no_heavy_library():
    program = """
import sys
from beam_jobs.augment.op_list import check_ops
from beam_jobs.recipe import Recipe
for kind, name in (("audio", "filter"), ("image", "rand_augment")):
    check_ops(Recipe(augment={"copies": 1, "ops": [{"op": name}]}), kind)
print(sorted({"cv2", "scipy", "soxr", "av", "apache_beam"} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.strip() == "[]", run.stderr
