import io
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from beam_jobs.media.audio.stored import encode_audio
from beam_jobs.media.image import stored
from readers.ops.table import OPS
from tests.beam_jobs.augment.trials import (
    copies_of,
    copies_of_audio,
    copies_of_image,
    hiss,
    pcm,
    recipe_with,
    snr_db,
    speckle,
    tone,
    write_sound,
)
from tests.beam_jobs.media.making import opened
from tests.files import ROOT


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    write_sound(folder / "hiss.wav", hiss(5000))
    return str(folder)


def plain(name, sounds):
    return {"op": name, "p": 1} | ({"folder": sounds} if name == "background" else {})


@pytest.mark.parametrize("name", OPS["audio"])
@pytest.mark.parametrize("length", [{"duration_s": 0.5}, {"window_s": 0.5, "channels": 2}])
def test_every_audio_op_works_by_default_and_keeps_a_fixed_length(name, length, sounds):
    recipe = recipe_with(plain(name, sounds), audio={"log_mel": {}, **length})
    original, *copies = copies_of_audio(hiss(8000, recipe.audio.channels), recipe, range(4))
    for copy in copies:
        assert copy != original
        assert {k: len(v) for k, v in copy.items()} == {k: len(v) for k, v in original.items()}


@pytest.mark.parametrize("name", OPS["audio"])
@pytest.mark.parametrize("samples", [hiss(1), hiss(2), hiss(900) * 0], ids=["1", "2", "silent"])
def test_every_audio_op_takes_the_shortest_clips_and_silence(name, samples, sounds):
    recipe = recipe_with(plain(name, sounds), audio={"log_mel": {}, "encoding": "float32"})
    for copy in copies_of_audio(samples, recipe, range(1, 4)):
        assert abs(np.frombuffer(copy["audio"], "<f4")).max() <= 3 * abs(samples).max()


@pytest.mark.parametrize("name", OPS["image"])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size_px", [(40, 56), (1, 1)])
def test_every_image_op_works_by_default_and_keeps_a_fixed_size(name, channels, size_px):
    image, columns = {"size_px": size_px, "channels": channels}, {"mask": "{stem}.png"}
    recipe = recipe_with({"op": name, "p": 1}, image=image, columns=columns)
    pixels = speckle(*size_px, channels)
    original, *copies = copies_of_image(pixels, recipe, range(4), mask=pixels[..., 0] // 64)
    for copy in copies:
        assert copy["image_shape"] == [*size_px, channels]
        assert opened(copy["image"]).size == pixels.size
        assert opened(copy["mask"]).shape == size_px
    if size_px != (1, 1) and (name, channels) != ("grayscale", 1):
        assert any(copy["image"] != original["image"] for copy in copies)


def test_a_whole_clip_changes_length_with_its_speed():
    (copy,) = copies_of_audio(tone(), recipe_with({"op": "speed", "rate": 2}), [1])
    assert len(pcm(copy)) == 8000


def test_the_snr_survives_storage():
    original, copy = copies_of_audio(tone(), recipe_with({"op": "noise", "snr_db": 20}), [0, 1])
    assert snr_db(pcm(original), pcm(copy)) == pytest.approx(20, abs=0.01)


def test_too_much_gain_clips_and_does_not_wrap():
    (copy,) = copies_of_audio(tone(), recipe_with({"op": "gain", "db": 20}), [1])
    assert pcm(copy) == pytest.approx(np.clip(tone()[:, 0] * 10, -1, 1), abs=1e-3)


def test_ops_apply_in_order_and_each_with_its_own_probability():
    ops = {"op": "polarity", "p": 0.25}, {"op": "shift", "ms": 1, "p": 0.5}
    steady = np.full((32, 1), 0.5, np.float32)
    copies = np.array([pcm(c) for c in copies_of_audio(steady, recipe_with(*ops), range(1, 2001))])
    negated, shifted = copies[:, -1] < 0, copies[:, 0] == 0
    shares = negated.mean(), shifted.mean(), (negated & shifted).mean()
    assert shares == pytest.approx((0.25, 0.5, 0.125), abs=0.03)


def test_the_log_mel_is_of_the_augmented_audio_and_is_masked_last():
    masks = {"op": "spec_augment", "time_masks": 1, "frames": 10, "frequency_masks": 0}
    recipe = recipe_with(masks, {"op": "gain", "db": -20}, audio={"log_mel": {}})
    (copy,) = copies_of_audio(hiss(), recipe, [1])
    assert pcm(copy) == pytest.approx(hiss()[:, 0] / 10, abs=1e-4)
    unmasked = encode_audio(pcm(copy).astype(np.float32)[:, None], recipe)
    ours, plain = (np.frombuffer(f["log_mel"], "<f2").reshape(-1, 64) for f in (copy, unmasked))
    assert (abs(ours - plain) > 0.02).any(axis=1).sum() == 10


def test_a_mirrored_copy_is_the_mirror_of_its_draw_mask_and_all():
    ops = {"op": "random_crop", "size_px": 30}, {"op": "noise"}
    recipe = recipe_with(*ops, columns={"mask": "{stem}.png"})
    features = stored.encode_image(speckle(), speckle()[..., 0] // 64, "png", recipe)
    for draw in (0, 2):
        (left,) = copies_of(features, "a", [(draw, False)], "image", recipe)
        (right,) = copies_of(features, "a", [(draw, True)], "image", recipe)
        for name in ("image", "mask"):
            assert np.array_equal(opened(right[name]), opened(left[name])[:, ::-1])


def test_a_jpeg_stays_one_and_is_not_encoded_again_for_nothing():
    recipe = recipe_with({"op": "blur", "p": 0})
    features = stored.encode_image(speckle(), None, "jpeg", recipe)
    wanted = [(0, False), (1, False), (1, True)]
    original, unchanged, mirrored = copies_of(features, "a", wanted, "image", recipe)
    assert original == unchanged == features
    assert Image.open(io.BytesIO(mirrored["image"])).format == "JPEG"


def test_a_source_is_decoded_once_for_all_its_copies(monkeypatch):
    calls, decode = [], stored.decode_image
    monkeypatch.setattr(stored, "decode_image", lambda *args: calls.append(1) or decode(*args))
    assert len(copies_of_image(speckle(), recipe_with({"op": "rotate"}), range(6))) == 6
    assert len(calls) == 1


def test_a_copy_depends_on_seed_source_and_draw_alone():
    def made(draws, source="a", seed=0):
        return copies_of_audio(tone(), recipe_with({"op": "noise"}, seed=seed), draws, source)

    first, second, third = made([1, 2, 3])
    assert made([3, 1]) == [third, first]
    others = [second, third, *made([1], source="b"), *made([1], seed=1), *made([1], seed=2**63 - 1)]
    assert len({copy["audio"] for copy in [first, *others]}) == 6


def test_copies_are_the_same_in_another_process_with_other_threads(sounds):
    program = f"""
import hashlib
from tests.beam_jobs.augment.trials import *
from readers.ops.table import OPS
audio = [{{"op": name}} for name in OPS["audio"] if name != "background"]
audio.append({{"op": "background", "folder": {sounds!r}}})
recipe = recipe_with(*audio, audio={{"log_mel": {{}}, "encoding": "float32"}})
copies = copies_of_audio(hiss(40000), recipe, [1, 2])
recipe = recipe_with(*({{"op": name}} for name in OPS["image"]))
copies += copies_of_image(speckle(300, 400), recipe, [1, 2])
print(hashlib.sha256(repr(copies).encode()).hexdigest())
"""
    digests = [
        subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=ROOT,
            env=os.environ | dict.fromkeys(["PYTHONHASHSEED", "OPENBLAS_NUM_THREADS"], number),
        )
        for number in "14"
    ]
    assert digests[0] == digests[1] != b""
